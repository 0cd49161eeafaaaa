"""Input cost by cause."""

import math
from collections import Counter
from datetime import UTC, datetime
from functools import cache

from msgspec.structs import replace

from benchmarks.day.record import Record, Sent
from warmline.cache.price_list import tariff_for
from warmline.cache.prices import Rates
from warmline.cache.rules import rules_for
from warmline.cache.simulator import tokens_of

READ_MULTIPLES = (0.1, 0.05)
CAUSES = ("history", "new", "head", "expiry", "keeping", "breaks", "recalls")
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
        for before, sent in zip([None, *session], session, strict=False):
            usage = sent.usage
            unread = _unread_by_cause(sent, seen, lifetime)
            if sent.purpose == "keepalive":
                costs["keeping"] += rates.cost(usage)
                continue
            if before and sent.purpose == "recall":
                # No other harness writes the call that asks for it, so that output counts too.
                asking = before.usage.output * list_rates(record.model).output
                costs["recalls"] += rates.cost(usage) + asking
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
