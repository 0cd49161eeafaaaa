import asyncio
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workbench import until
from warmline.errors import InputError
from warmline.tools.base import ToolError
from warmline.tools.jobs import list_jobs
from warmline.tools.supervisor import SEGMENT_BYTES

ROOT = Path(__file__).parents[2]
# A grandchild that ignores SIGTERM, and holds a lock for as long as it lives.
STUBBORN = (
    f'{sys.executable} -S -c "import fcntl, signal, time; signal.signal(15, signal.SIG_IGN);'
    "f = open('lock', 'w'); fcntl.flock(f, 2); open('up', 'w'); time.sleep(90)\" & wait"
)
AGENT = """
import asyncio, pathlib, sys
from tests.support.workbench import SandboxSettings, Workbench
async def main(workspace, boxed, command):
    bench = Workbench(pathlib.Path(workspace))
    bench.set(sandbox=SandboxSettings(enabled=boxed == "True"))
    await bench.call("shell", command="read line; echo got $line", background=True)
    await bench.call("shell", command=command)
asyncio.run(main(*sys.argv[1:]))
"""


def lock_is_free(bench):
    with (bench.workspace / "lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def warmline(bench, *arguments):
    command = [Path(sys.executable).with_name("warmline"), *arguments]
    return subprocess.run(command, cwd=bench.workspace, capture_output=True, text=True, check=False)


async def test_output_and_exit_code_arrive_and_nothing_is_left(either):
    outcome = await either.call("shell", command="cat; yes | head -1; pwd >&2; exit 3")
    assert (outcome.text, outcome.is_error) == (f"y\n{either.workspace}\n[exit code 3]", True)
    assert not list(either.context.jobs_folder.iterdir())
    with pytest.raises(ToolError, match="Write it to a file"):
        await either.call("shell", command="#" * 200_000)


async def test_a_timeout_ends_the_whole_group(either):
    assert "timed out after 0.5s" in await either.text("shell", command=STUBBORN, timeout=0.5)
    await until(lambda: lock_is_free(either))


async def test_cancelling_ends_the_whole_group(either):
    call = asyncio.create_task(either.call("shell", command=STUBBORN))
    await until((either.workspace / "up").exists)
    assert not lock_is_free(either)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: lock_is_free(either))


async def test_killing_the_agent_ends_its_command_but_not_its_job(either):
    arguments = [str(either.workspace), str(either.context.sandbox.enabled), STUBBORN]
    with subprocess.Popen([sys.executable, "-c", AGENT, *arguments], cwd=ROOT) as agent:
        try:
            await until((either.workspace / "up").exists)
        finally:
            agent.kill()
    await until(lambda: lock_is_free(either))
    first = await either.text("job", id=1, action="input", text="hello")
    last = await either.call("job", id=1, action="wait")
    assert (first + last.text).count("got hello") == 1
    assert "exited with code 0" in last.text and last.ended_job == "1"


async def test_a_job_is_lost_when_its_supervisor_dies(bench):
    await bench.call("shell", command="echo $PPID $$; exec sleep 90", background=True)
    (job,) = list_jobs(bench.context.jobs_folder)
    await until(lambda: job.output_from(0)[0])
    for pid in job.output_from(0)[0].split():
        os.kill(int(pid), signal.SIGKILL)
    assert "was lost" in await bench.text("job", id="1", action="wait")
    with pytest.raises(ToolError, match="not reading input"):
        await bench.call("job", id="1", action="input", text="x")


async def test_a_command_can_carry_on_as_a_job_and_be_killed(either):
    assert (await either.call("shell", command=STUBBORN, timeout=0.05, background=True)).job == "1"
    await until((either.workspace / "up").exists)
    assert "was killed" in await either.text("job", id="1", action="kill")
    await until(lambda: lock_is_free(either))
    with pytest.raises(ToolError, match="no job 7"):
        await either.call("job", id="7", action="wait")


async def test_output_on_disk_is_bounded(bench):
    command = "read; echo first; yes | head -c 30000000; echo last"
    await bench.call("shell", command=command, background=True)
    (job,) = list_jobs(bench.context.jobs_folder)
    job.send_input(b"\n")
    text = await bench.text("job", id="1", action="wait")
    assert "output:\nfirst" in text and "bytes were not kept" in text and text.endswith("last\n")
    assert sum(path.stat().st_size for path in job.folder.iterdir()) < 3.1 * SEGMENT_BYTES


async def test_a_later_command_reaches_the_server_of_a_job(either):
    script = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); "
        "print(s.getsockname()[1], flush=True); s.accept()[0].send(b'hi')"
    )
    await either.call("shell", command=f'{sys.executable} -c "{script}"', background=True)
    (job,) = list_jobs(either.context.jobs_folder)
    await until(lambda: job.output_from(0)[0].endswith("\n"))
    port = int(job.output_from(0)[0])
    assert await either.text("shell", command=f"cat < /dev/tcp/127.0.0.1/{port}") == "hi"


async def test_the_user_lists_and_kills_jobs(bench):
    shutil.copytree(ROOT / "tests/fixtures/job-1", bench.context.jobs_folder)
    await bench.call("shell", command="sleep 90", background=True)
    assert warmline(bench, "jobs").stdout == "   1  exit 2    make test\n   2  running   sleep 90\n"
    assert warmline(bench, "jobs", "kill", "2").stdout == "Job 2 (sleep 90) was killed.\n"
    jobs = json.loads(warmline(bench, "jobs", "--json").stdout)["jobs"]
    assert [(job["state"], job["exit_code"]) for job in jobs] == [("exited", 2), ("killed", None)]
    assert warmline(bench, "jobs", "kill", "3").returncode == 2


async def test_a_job_in_a_newer_format_is_refused(bench):
    bench.put(bench.context.jobs_folder / "1/job.json", '{"format": 2}')
    with pytest.raises(InputError, match="newer Warmline"):
        await bench.call("job", id="1", action="output")


async def test_a_program_that_is_ended_gets_time_to_clean_up(either):
    either.put("tidy.sh", "trap 'sleep 0.05; rm lock; exit' TERM; touch lock; sleep 90 & wait")
    await either.call("shell", command="sh tidy.sh; touch after", background=True)
    await until((either.workspace / "lock").exists)
    await either.call("job", id="1", action="kill")
    assert [path.name for path in either.workspace.iterdir()] == ["tidy.sh"]
