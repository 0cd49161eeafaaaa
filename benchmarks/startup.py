"""Start-up of this checkout against a commit: `python -m benchmarks.startup [COMMIT]`.

Both sides are compiled first, and run in turns with this environment's Python and libraries. CPU
time covers all threads. Where valgrind is installed, it counts instructions, which load does not
change.
"""

import compileall
import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "4862b5e"
MODEL = "anthropic/claude-sonnet-5-5"
ROUNDS = 11
# What the installed `warmline` script does.
SCRIPT = "from warmline.cli import main; main()"
# Keys are read earlier, but this is shown once the session is open and a message can be sent.
WELCOME = b"/ for commands"
PATIENCE_SECONDS = 600

Start = Callable[..., subprocess.Popen[bytes]]


@contextmanager
def model_flags() -> Iterator[tuple[socket.socket, list[str]]]:
    """A server that never answers, and the flags that point at it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_SECONDS)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        yield server, ["--model", MODEL, "--base-url", url]


def stop(process: subprocess.Popen[bytes]) -> float:
    # Warmline has no handler for this signal, so it does no more work, and valgrind still reports.
    os.kill(process.pid, signal.SIGUSR1)
    return cpu_seconds(process, expected_code=-signal.SIGUSR1)


def cpu_seconds(process: subprocess.Popen[bytes], expected_code: int) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected_code:
        sys.exit(f"{process.args} ended with code {process.returncode}.")
    return usage.ru_utime + usage.ru_stime


def first_request(start: Start) -> float:
    with model_flags() as (server, flags):
        process = start("run", *flags, "hello", stdin=subprocess.DEVNULL)
        connection, _ = server.accept()
        with connection:
            connection.recv(1)
            return stop(process)


def first_prompt(start: Start) -> float:
    screen, terminal = os.openpty()
    with model_flags() as (_, flags), os.fdopen(screen, "rb", buffering=0) as output:
        process = start(*flags, stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)
        shown = b""
        while WELCOME not in shown:
            try:
                shown += output.read(4096)
            except OSError:
                sys.exit(f"No prompt came after: {shown.decode()}")
        return stop(process)


def help_page(start: Start) -> float:
    return cpu_seconds(start("--help", stdout=subprocess.DEVNULL), expected_code=0)


CASES = {
    "`warmline run`, to its first request": first_request,
    "`warmline`, to its first prompt": first_prompt,
    "`warmline --help`": help_page,
}


def starter(source: Path, workspace: Path, *wrapper: str) -> Start:
    environ = {
        "PATH": os.environ["PATH"],
        "HOME": str(source.with_name("home")),
        "CLAUDE_CODE_MANAGED_SETTINGS_PATH": str(source.with_name("managed")),
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(source),
        "PYTHONHASHSEED": "0",
        "ANTHROPIC_API_KEY": "dummy",
    }
    return lambda *arguments, **streams: subprocess.Popen(
        [*wrapper, sys.executable, "-c", SCRIPT, *arguments], env=environ, cwd=workspace, **streams
    )


def median_seconds(case, sources: list[Path], workspace: Path) -> list[float]:
    rounds = [[case(starter(source, workspace)) for source in sources] for _ in range(1 + ROUNDS)]
    return [statistics.median(side) for side in zip(*rounds[1:], strict=True)]


def instructions(case, source: Path, workspace: Path) -> int:
    counts = source.with_name("counts")
    counts.mkdir(exist_ok=True)
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--log-file={os.devnull}"]
    start = starter(source, workspace, *valgrind, f"--cachegrind-out-file={counts}/%p")
    started = []
    case(lambda *args, **streams: started.append(start(*args, **streams)) or started[0])
    return int(re.search(r"^summary: (\d+)", (counts / str(started[0].pid)).read_text(), re.M)[1])


def compiled_sources(commit: str, scratch: Path) -> list[Path]:
    """The commit's, then this checkout's."""
    then, now = scratch / "old", scratch / "new"
    then.mkdir()
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"Cannot read the commit {commit}.")
    subprocess.run(["tar", "-x", "-C", then], input=archive.stdout, check=True)
    shutil.copytree(ROOT / "src", now / "src")
    for side in (then, now):
        compileall.compile_dir(side / "src", quiet=1)
    return [then / "src", now / "src"]


def main() -> None:
    commit = sys.argv[1] if len(sys.argv) > 1 else FIRST_RELEASE
    with tempfile.TemporaryDirectory() as scratch:
        sources = compiled_sources(commit, Path(scratch))
        workspace = Path(scratch, "repository")
        subprocess.run(["git", "init", "-q", workspace], check=True)
        (workspace / "AGENTS.md").write_text("Use tabs.\n")
        print(f"| Start | Measure | {commit} | This checkout | Ratio |")
        print("| --- | --- | --: | --: | --: |")
        for name, case in CASES.items():
            then, now = (1e3 * each for each in median_seconds(case, sources, workspace))
            print(f"| {name} | CPU | {then:.0f} ms | {now:.0f} ms | {now / then:.2f}x |")
            if shutil.which("valgrind"):
                then, now = (instructions(case, source, workspace) / 1e6 for source in sources)
                print(f"| | Instructions | {then:,.0f}M | {now:,.0f}M | {now / then:.2f}x |")


if __name__ == "__main__":
    main()
