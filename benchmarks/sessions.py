"""Replays real sessions through the agent's admission, fold and wait policy. All is simulated."""

import argparse
import gc
import os
import sys
from pathlib import Path

import msgspec

from warmline.errors import InputError
from warmline.profiler.replay.content.compare import replay_content
from warmline.profiler.replay.content.neutral import SUFFIX, read_recording


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sessions", description=__doc__)
    data = os.environ.get("WARMLINE_DATA")
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=data and Path(data) / "sessions",
        help=f"holds one *{SUFFIX} a session (default: $WARMLINE_DATA/sessions)",
    )
    parser.add_argument("--read-multiplier", type=float, default=0.1, metavar="X")
    parser.add_argument("--new-user", action="store_true", help="learn no waits and no lifetime")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    if not 0 <= given.read_multiplier <= 1:
        parser.error("--read-multiplier must be from 0 to 1")
    return given


def table(outcomes):
    yield "| Policy | Cost | Saving | Median session | Dearer | Miss | Folds | Pings |"
    yield "|---|--:|--:|--:|--:|--:|--:|--:|"
    for name, each in outcomes.items():
        shares = (each.saving, each.median_saving, each.made_dearer, each.miss_rate)
        cells = [f"{each.cost:,.0f}", *(f"{share:.1%}" for share in shares), each.folds, each.pings]
        yield f"| `{name}` | {' | '.join(map(str, cells))} |"


def main():
    given = arguments()
    if not given.folder:
        print("Skipped: name a folder of sessions, or set WARMLINE_DATA.", file=sys.stderr)
        return
    # Millions of small objects, none of them in a cycle.
    gc.disable()
    try:
        recordings = [read_recording(path) for path in sorted(given.folder.glob(f"*{SUFFIX}"))]
        if not any(recording.steps for recording in recordings):
            raise InputError(f"{given.folder} holds no *{SUFFIX} with a model call.")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    outcomes = replay_content(recordings, given.read_multiplier, learns=not given.new_user)
    print(msgspec.json.encode(outcomes).decode() if given.json else "\n".join(table(outcomes)))


if __name__ == "__main__":
    main()
