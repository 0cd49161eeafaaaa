"""Chooses the handoff policy's two constants out of sample, on the public traces.

Each split is scored with the pair that saves most on the other four while staying within the
budget of handoffs at both read prices. Its wait history comes from those four as well.
"""

import os
import sys
from itertools import product
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace

from warmline.cache import handoff
from warmline.cache.policy import Situation
from warmline.profiler.replay.billing import bill
from warmline.profiler.replay.compare import SPLITS, fit, reference_model
from warmline.profiler.replay.reading import read_streams
from warmline.profiler.replay.strategies import FixedPings, Keeper

READS = (0.1, 0.05)
HANDOFFS_PER_REQUEST = 0.015
PAIRS = list(product((10_000, 20_000, 30_000, 40_000), (75_000, 80_000, 85_000, 90_000)))


def bills_by_pair(streams, read):
    """The plain cache's bills, and for each pair the bills with checkpoints."""
    rules, rates = reference_model(read)
    plain = Situation(kind="user", tokens=0, rules=rules, rates=rates, watched=False, can_ping=True)
    fitted = list(zip(streams, fit(streams, replace(plain, checkpoint="allowed")), strict=True))
    bills = {"plain": [bill(stream, FixedPings(0), plain) for stream in streams]}
    for lost, least in PAIRS:
        with patch.multiple(handoff, LOST_DETAIL_TOKENS=lost, LEAST_DROPPED_TOKENS=least):
            bills[lost, least] = [bill(stream, Keeper(), setting) for stream, setting in fitted]
    return bills


def choose(streams, bills, split):
    others = [at for at, stream in enumerate(streams) if stream.trace % SPLITS != split]
    budget = HANDOFFS_PER_REQUEST * sum(len(streams[at].steps) for at in others)
    within = [
        pair
        for pair in PAIRS
        if all(sum(bills[read][pair][at].handoffs for at in others) <= budget for read in READS)
    ]
    return min(
        within, key=lambda pair: sum(bills[read][pair][at].cost for read in READS for at in others)
    )


def main():
    if not os.environ.get("WARMLINE_DATA"):
        print("Skipped: set WARMLINE_DATA to the folder of public traces.", file=sys.stderr)
        return
    everything = read_streams(Path(os.environ["WARMLINE_DATA"]) / "traces", print)
    streams = [stream for stream in everything if not stream.subagent]
    requests = sum(len(stream.steps) for stream in streams)
    bills = {read: bills_by_pair(streams, read) for read in READS}
    chosen = [choose(streams, bills, split) for split in range(SPLITS)]
    built_in = (handoff.LOST_DETAIL_TOKENS, handoff.LEAST_DROPPED_TOKENS)
    print(f"(lost detail, least dropped) by split: {chosen}; built in: {built_in}")
    for read, (name, pairs) in product(
        READS, {"held out": chosen, "built in": [built_in] * SPLITS}.items()
    ):
        scored = [bills[read][pairs[each.trace % SPLITS]][at] for at, each in enumerate(streams)]
        change = sum(each.cost for each in scored) / sum(each.cost for each in bills[read]["plain"])
        rate = 100 * sum(each.handoffs for each in scored) / requests
        print(f"reads at {read}x, {name}: {change - 1:+.2%} simulated, {rate:.2f} handoffs in 100")


if __name__ == "__main__":
    main()
