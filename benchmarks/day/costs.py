"""Input cost by cause, and the floor that no harness can go below without losing something."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache

from msgspec.structs import replace

from benchmarks.day.record import Record, Sent
from benchmarks.day.workload import Day
from warmline.cache.price_list import tariff_for
from warmline.cache.prices import Rates
from warmline.cache.rules import rules_for
from warmline.cache.simulator import BYTES_PER_TOKEN, tokens_of
from warmline.lab.peers.actions import Action, Batch, Read, Shell

READ_MULTIPLES = (0.1, 0.05)
CAUSES = ("history", "new", "head", "expiry", "keeping", "breaks")
_PRICED_AT = datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()


@cache
def list_rates(model: str) -> Rates:
    """The shortest contexts' rates stand for all, so that sizes alone set harnesses apart."""
    tariff = tariff_for(model, rules_for(model), _PRICED_AT)
    assert tariff, f"{model} is not in the price list"
    return tariff.rates(0)


def rates_at(model: str, multiple: float) -> Rates:
    rates = list_rates(model)
    return replace(rates, read=rates.input * multiple, output=0)


def cost_by_cause(record: Record, multiple: float) -> Counter[str]:
    rates = rates_at(record.model, multiple)
    lifetime = rules_for(record.model).seconds() or math.inf
    costs: Counter[str] = Counter()
    for session in record.sessions:
        seen: dict[int, float] = {}
        for sent in session:
            usage = sent.usage
            unread = _unread_by_cause(sent, seen, lifetime)
            if sent.purpose == "keepalive":
                costs["keeping"] += rates.cost(usage)
                continue
            head = min(sent.head, usage.cache_read)
            costs["head"] += head * rates.read
            costs["history"] += (usage.cache_read - head) * rates.read
            plain = replace(usage, writes_by_ttl={})
            costs["keeping"] += rates.cost(usage) - rates.cost(plain)
            written = rates.cost(replace(plain, cache_read=0))
            for cause, tokens in unread.items():
                costs[cause] += written * tokens / unread.total()
    return costs


def _unread_by_cause(sent: Sent, seen: dict[int, float], lifetime: float) -> Counter[str]:
    """`seen` says when each prefix was last sent, and each block apart from its place."""
    tokens: Counter[str] = Counter()
    copies: Counter[str] = Counter()
    prefix = end = 0
    for block in sent.prompt.blocks:
        copies[block.digest] += 1
        prefix, alone = hash((prefix, block.digest)), hash((block.digest, copies[block.digest]))
        end += tokens_of(block)
        if (unread := min(tokens_of(block), end - sent.usage.cache_read)) > 0:
            if block.section != "messages":
                tokens["head"] += unread
            elif prefix in seen:
                tokens["expiry" if sent.at - seen[prefix] >= lifetime else "breaks"] += unread
            else:
                tokens["breaks" if alone in seen or sent.purpose == "summary" else "new"] += unread
        seen[prefix] = seen[alone] = sent.at
    return tokens


def floor(day: Day, model: str, multiple: float) -> float:
    """Each byte of the work is written once and read at every later step, and nothing expires.

    There is no head and no wrapping. Reading a file again, subagents and compaction are free.
    """
    rates = rates_at(model, multiple)
    cost = 0.0
    for messages in day.sessions:
        held = added = 0
        for turn in (message.turn for message in messages):
            if "compact" in turn.options:
                held = added = 0
            added += len(turn.prompt)
            batches = (action for action in turn.actions if isinstance(action, Batch))
            sizes = (len(each.words) + sum(_output(day, each)) for each in batches)
            for size in (*sizes, len(turn.reply)):
                cost += held * rates.read + added * rates.write
                held, added = held + added, size
    return cost / BYTES_PER_TOKEN


def _output(day: Day, action: Action) -> Iterator[int]:
    match action:
        case Batch():
            yield from (size for each in action.actions for size in _output(day, each))
        case Read() | Shell() if action.expect:
            yield len(day.files[action.expect.split()[-1]])
