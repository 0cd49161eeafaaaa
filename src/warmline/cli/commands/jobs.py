"""`warmline jobs`: the commands that outlived a run."""

import json
from pathlib import Path

import click

from warmline.errors import InputError
from warmline.text import one_line


@click.group("jobs", invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List this repository's background jobs, or end one."""
    if context.invoked_subcommand:
        return
    from warmline.tools.jobs import list_jobs

    rows = []
    for job in list_jobs(_folder()):
        ending = job.ending or "running"
        exited = ending not in ("running", "killed", "lost")
        rows.append(
            {
                "id": job.id,
                "state": "exited" if exited else ending,
                "exit_code": int(ending) if exited else None,
                "started": job.details.started,
                "command": job.details.command,
            }
        )
    if as_json:
        click.echo(json.dumps({"jobs": rows}))
        return
    if not rows:
        click.echo("No jobs in this repository.", err=True)
    for row in rows:
        state = row["state"] if row["exit_code"] is None else f"exit {row['exit_code']}"
        click.echo(f"{row['id']:>4}  {state:<8}  {one_line(str(row['command']))}")


@command.command()
@click.argument("job_id", metavar="ID")
def kill(job_id: str) -> None:
    """End a job, and all that it started."""
    import asyncio

    from warmline.tools.jobs import find_job

    job = find_job(_folder(), job_id)
    if job is None:
        raise InputError(f"There is no job {job_id!r} in this repository. See `warmline jobs`.")
    asyncio.run(job.kill())
    click.echo(f"{job.title} {job.state}.")


def _folder() -> Path:
    from warmline.config.places import Home
    from warmline.session.store import project_folder

    return project_folder(Home.find(), Path.cwd()) / "jobs"
