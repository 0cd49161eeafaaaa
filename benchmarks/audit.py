"""`warmline audit` beside ccusage, on 100 MB and on 1 GB of Claude Code transcripts.

    python -m benchmarks.audit [FOLDER...]

Each FOLDER holds a `projects` folder, and is only read. Without any, two corpora are generated in
a temporary folder. The two programs take turns. Needs Linux, for /proc, and npm.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.transcripts import Corpus

CCUSAGE = "20.0.24"
ROUNDS = 5
# With this, a call takes about 10 kB of transcript, as in public sessions.
RESULT_BYTES = 3500
WARMLINE = str(Path(sys.executable).with_name("warmline"))


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def install_ccusage() -> str:
    folder = Path(".cache", f"ccusage-{CCUSAGE}").resolve()
    if not folder.exists():
        install = ["npm", "install", "--silent", "--prefix", folder, f"ccusage@{CCUSAGE}"]
        subprocess.run(install, check=True)
    return str(folder / "node_modules/.bin/ccusage")


def generate(folder: Path, megabytes: int) -> Path:
    corpus, day = Corpus(folder, result_bytes=RESULT_BYTES), 0
    while corpus.size < megabytes * 1e6:
        day += 1
        corpus.add_session(10 + day * 37 % 150, day=day % 25)
    return folder


def memory(process: int) -> float:
    """Megabytes of a process and its descendants, with shared pages counted once."""
    try:
        rollup = Path(f"/proc/{process}/smaps_rollup").read_text()
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        own = int(rollup.partition("\nPss:")[2].split()[0]) / 1000
    except (OSError, IndexError):
        return 0
    return own + sum(memory(int(child)) for child in children)


def measure(command: list[str], home: Path, corpus: Path, *, watched: bool) -> tuple[Run, str]:
    """Memory is sampled only if `watched`, since sampling slows the program down."""
    environ = {"PATH": os.environ["PATH"], "HOME": str(home), "CLAUDE_CONFIG_DIR": str(corpus)}
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.monotonic(), 0.0
        process = subprocess.Popen(command, env=environ, stdout=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG if watched else 0))[0]:
            peak = max(peak, memory(process.pid))
            time.sleep(0.03)
        wall, (_, process.returncode, used) = time.monotonic() - started, ended
        assert process.returncode == 0, command
        output.seek(0)
        return Run(wall, used.ru_utime + used.ru_stime, peak), output.read()


def compare(corpus: Path, ccusage: str) -> None:
    runs: dict[str, list[Run]] = {"ccusage": [], "first audit": [], "second audit": []}
    commands = [[ccusage, "claude", "daily", "--offline"], *[[WARMLINE, "audit"]] * 2]
    peaks = {}
    # The first round is for memory, and brings the files into the page cache.
    for watched in [True] + [False] * ROUNDS:
        with tempfile.TemporaryDirectory() as home:
            for name, command in zip(runs, commands, strict=True):
                run, shown = measure(command, Path(home), corpus, watched=watched)
                if watched:
                    peaks[name] = run.megabytes
                else:
                    runs[name].append(run._replace(megabytes=peaks[name]))
                if name == "ccusage":
                    theirs = shown
            as_json = [WARMLINE, "audit", "--json"]
            ours = json.loads(measure(as_json, Path(home), corpus, watched=False)[1])
    agree = f"${ours['dollars']:.2f}" in theirs and f"{ours['totals']['cache_read']:,}" in theirs
    size = sum(path.stat().st_size for path in corpus.rglob("*.jsonl"))
    print(f"{size / 1e6:,.0f} MB, {ours['totals']['calls']:,} calls; totals agree: {agree}")
    medians = {name: Run(*map(statistics.median, zip(*runs[name], strict=True))) for name in runs}
    for name, run in medians.items():
        wall, cpu, peak = (a / b for a, b in zip(run, medians["ccusage"], strict=True))
        print(
            f"  {name:<13} wall {run.wall:5.2f} s ({wall:.2f}x)   CPU {run.cpu:5.2f} s ({cpu:.2f}x)"
            f"   memory {run.megabytes:4.0f} MB ({peak:.2f}x)"
        )
    print(f"  load average {os.getloadavg()[0]:.1f}")


def main() -> None:
    ccusage = install_ccusage()
    with tempfile.TemporaryDirectory() as scratch:
        given = [Path(name).resolve() for name in sys.argv[1:]]
        for corpus in given or (generate(Path(scratch, str(size)), size) for size in (100, 1000)):
            compare(corpus, ccusage)


if __name__ == "__main__":
    main()
