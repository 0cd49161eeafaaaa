"""What one head for a whole team saves, where all work the same day on one provider account."""

from msgspec.structs import replace

from benchmarks.day.costs import cost_by_cause, rates_at
from benchmarks.day.record import Record
from warmline.cache.rules import rules_for
from warmline.cache.simulator import Simulator

TEAMS = (1, 10, 100)
# People begin their day at even intervals over this time.
_ARRIVALS = 2 * 3600


def share_saved(record: Record, people: int, multiple: float) -> float:
    """Against a head for each person. Histories are never shared, so only heads are replayed."""
    saved = people * _cost_of_heads(record, 1, multiple) - _cost_of_heads(record, people, multiple)
    return saved / (people * cost_by_cause(record, multiple).total())


def _cost_of_heads(record: Record, people: int, multiple: float) -> float:
    simulator, rules = Simulator(), rules_for(record.model)
    rates = rates_at(record.model, multiple)
    heads = [
        (sent.at, replace(sent.prompt, blocks=[b for b in blocks if b.section != "messages"]))
        for sent in record.requests
        if (blocks := sent.prompt.blocks)
    ]
    requests = [
        (at + person * _ARRIVALS / people, head) for person in range(people) for at, head in heads
    ]
    requests.sort(key=lambda request: request[0])
    return sum(rates.cost(simulator.bill(head, rules, at)) for at, head in requests)
