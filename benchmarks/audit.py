"""`warmline audit` beside ccusage, on Claude Code transcripts, and beside decoding, on exports.

    python -m benchmarks.audit [FOLDER...]

Each FOLDER holds a `projects` folder, and is only read. Without any, two corpora and three exports
of a million rows are generated in a temporary folder. The programs take turns.
Needs Linux, for /proc, and npm.
"""

import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.support.transcripts import SONNET, Corpus, iso

CCUSAGE = "20.0.24"
ROUNDS = 5
# With this, a call takes about 10 kB of transcript, as in public sessions.
RESULT_BYTES = 3500
EXPORT_ROWS = 1_000_000
EXPORT_ROUNDS = 3
# Each decodes every row of sys.argv[1] into Python objects, with the standard library.
DECODERS = {
    "usage.csv": "for row in csv.DictReader(file): pass",
    "litellm.csv": "for row in csv.DictReader(file): json.loads(row['metadata'])",
    "litellm.jsonl": "for line in file: json.loads(line)",
}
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
        process = subprocess.Popen(command, env=environ, stdout=output, stderr=subprocess.DEVNULL)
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


def calls(count: int) -> Iterator[dict]:
    """Two hundred people at once over a month, in sessions of about 50 calls."""
    pick, contexts, sessions = random.Random(0), {}, dict(enumerate(range(200)))
    for number in range(count):
        person = pick.randrange(200)
        if pick.random() < 0.02:
            sessions[person], contexts[person] = number + 200, 0
        context = contexts.get(person, 0)
        read = context if pick.random() > 0.03 else 0
        contexts[person] = prompt = (context or 20_000) + pick.randrange(200, 3000)
        yield {
            "id": f"chatcmpl-{pick.getrandbits(96):x}",
            "timestamp": iso(number * 2.5),
            "model": SONNET,
            "session": f"session-{sessions[person]}",
            "user": f"user-{person}",
            "team": f"team-{person % 12}",
            "prompt": prompt,
            "cache_read": read,
            "cache_write": prompt - read,
            "output": pick.randrange(20, 900),
        }


def as_litellm(call: dict) -> dict:
    usage = {"prompt_tokens": call["prompt"], "completion_tokens": call["output"]}
    cached = {
        "cache_read_input_tokens": call["cache_read"],
        "cache_creation_input_tokens": call["cache_write"],
    }
    return {
        "request_id": call["id"],
        "call_type": "acompletion",
        "api_key": f"hash-{call['user']}",
        "spend": round(call["cache_read"] * 3e-7 + call["cache_write"] * 3.75e-6, 6),
        "total_tokens": call["prompt"] + call["output"],
        **usage,
        "startTime": call["timestamp"],
        "endTime": call["timestamp"],
        "model": call["model"],
        "custom_llm_provider": "anthropic",
        "user": call["user"],
        "metadata": {"user_api_key_alias": f"key-{call['user']}", "usage_object": usage | cached},
        "cache_hit": "False",
        "team_id": call["team"],
        "session_id": call["session"],
        "status": "success",
    }


def generate_export(path: Path, count: int) -> Path:
    rows = map(as_litellm, calls(count)) if path.stem == "litellm" else calls(count)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        for number, row in enumerate(rows):
            if path.suffix == ".jsonl":
                file.write(json.dumps(row) + "\n")
                continue
            cells = [json.dumps(cell) if isinstance(cell, dict) else cell for cell in row.values()]
            writer.writerows([cells] if number else [row, cells])
    return path


def compare_export(path: Path) -> None:
    script = f"import csv, json, sys\nfile = open(sys.argv[1], newline='')\n{DECODERS[path.name]}"
    commands = [[sys.executable, "-c", script, str(path)], [WARMLINE, "audit", str(path)]]
    rounds = []
    for _ in range(EXPORT_ROUNDS):
        with tempfile.TemporaryDirectory() as home:
            rounds.append([measure(each, Path(home), path, watched=True)[0] for each in commands])
    decoding, audit = (
        statistics.median(run.cpu for run in runs) for runs in zip(*rounds, strict=True)
    )
    peak = max(run.megabytes for _, run in rounds)
    print(
        f"{path.name}, {path.stat().st_size / 1e6:,.0f} MB: decoding {decoding:.1f} s of CPU, "
        f"first audit {audit:.1f} s ({audit / decoding:.2f}x), memory {peak:.0f} MB"
    )


def main() -> None:
    ccusage = install_ccusage()
    with tempfile.TemporaryDirectory() as scratch:
        given = [Path(name).resolve() for name in sys.argv[1:]]
        for corpus in given or (generate(Path(scratch, str(size)), size) for size in (100, 1000)):
            compare(corpus, ccusage)
        for name in () if given else DECODERS:
            compare_export(generate_export(Path(scratch, name), EXPORT_ROWS))


if __name__ == "__main__":
    main()
