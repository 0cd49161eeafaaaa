"""Bills a day again, with the keep-alives that a harness would have sent on a fixed schedule."""

from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from benchmarks.day.record import Record, Sent
from benchmarks.day.workload import LEFT_OPEN
from warmline.cache.rules import rules_for
from warmline.cache.simulator import Simulator


class Pings(Struct, frozen=True):
    every: float
    most: int


def with_pings(record: Record, pings: Pings) -> Record:
    simulator, rules = Simulator(), rules_for(record.model)

    def billed(sent: Sent) -> Sent:
        return replace(sent, usage=simulator.bill(sent.prompt, rules, sent.at))

    sessions = [list(map(billed, _pinged(session, pings))) for session in record.sessions]
    return replace(record, sessions=sessions)


def _pinged(session: list[Sent], pings: Pings) -> list[Sent]:
    sent: list[Sent] = []
    step = None
    for request, following in zip_longest(session, session[1:]):
        sent.append(request)
        step = request if request.purpose == "step" else step
        gap = following.at - request.at if following else LEFT_OPEN
        for number in range(1, min(int(gap // pings.every), pings.most) + 1):
            if step:
                sent.append(
                    replace(step, at=request.at + number * pings.every, purpose="keepalive")
                )
    return sent
