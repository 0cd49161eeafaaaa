"""Fits the wait policy's prior to the public traces, and scores it as a new user has it.

No waits are learned. Out of sample, each fifth of the sessions gets the fit of the other four.
"""

import math
import os
import sys
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace

from warmline.cache import prior
from warmline.cache.policy import Situation
from warmline.profiler.replay.billing import bill
from warmline.profiler.replay.compare import SPLITS, reference_model
from warmline.profiler.replay.reading import read_streams
from warmline.profiler.replay.strategies import FixedPings, Keeper

READS = (0.1, 0.05)
# The tail is fitted through its values at one interval and at this many.
FAR = 5


def fit_tail(waits):
    def returning_after(seconds):
        return sum(w.tokens * w.reused for w in waits if w.returned and w.seconds > seconds)

    near, far = returning_after(prior.INTERVAL), returning_after(FAR * prior.INTERVAL)
    waiting = sum(wait.tokens for wait in waits if wait.seconds > prior.INTERVAL)
    return prior.Tail(round(waiting / near - 1, 2), round(math.log(near / far, FAR), 2))


def fit(streams):
    waits = [wait for stream in streams for wait in stream.waits]
    return {
        "AFTER_CALL": fit_tail([wait for wait in waits if wait.kind != "user"]),
        "AFTER_ANSWER": fit_tail([wait for wait in waits if wait.kind == "user"]),
    }


def costs(streams, read):
    rules, rates = reference_model(read)
    new = Situation(kind="user", tokens=0, rules=rules, rates=rates, watched=False, can_ping=True)

    def cost(some, strategy, setting=new):
        return sum(bill(stream, strategy, setting).cost for stream in some)

    held_out = 0
    for split in range(SPLITS):
        with patch.multiple(prior, **fit([s for s in streams if s.trace % SPLITS != split])):
            held_out += cost([s for s in streams if s.trace % SPLITS == split], Keeper())
    return {
        "No keep-alives": cost(streams, FixedPings(0)),
        "Three keep-alives": cost(streams, FixedPings(3)),
        "The prior, out of sample": held_out,
        "The prior as shipped": cost(streams, Keeper()),
        "The same, taking every call for a running command": cost(
            streams, Keeper(), replace(new, watched=True)
        ),
    }


def main():
    if not os.environ.get("WARMLINE_DATA"):
        print("Skipped: set WARMLINE_DATA to the folder of public traces.", file=sys.stderr)
        return
    everything = read_streams(Path(os.environ["WARMLINE_DATA"]) / "traces", print)
    streams = [stream for stream in everything if not stream.subagent]
    columns = [costs(streams, read) for read in READS]
    print(f"Fitted to all sessions: {fit(streams)}\n")
    print("| Simulated saving | Reads at 0.1x | At 0.05x |\n|---|--:|--:|")
    for name in list(columns[0])[1:]:
        savings = (f"{1 - each[name] / each['No keep-alives']:.1%}" for each in columns)
        print(f"| {name} | {' | '.join(savings)} |")


if __name__ == "__main__":
    main()
