"""The benchmark's tables, as Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from benchmarks.day.costs import CAUSES, READ_MULTIPLES, cost_by_cause
from benchmarks.day.entrants import WarmlineSettings
from benchmarks.day.footprint import Footprint
from benchmarks.day.record import Record
from warmline.lab.peers.driver import drivers
from warmline.lab.peers.install import version_of

_SETTINGS = get_args(WarmlineSettings)


class Outcome(Struct, frozen=True):
    model: str
    harness: str
    settings: str
    multiple: float
    sessions: list[Counter[str]]
    """The dollars of each, by cause."""
    requests: Counter[str]
    """By purpose."""
    largest_prompt: int
    shortenings: int
    """How often a request was smaller than the last: folds, compactions and pruning."""

    @classmethod
    def of(cls, record: Record, harness: str, settings: str, multiple: float) -> "Outcome":
        sessions = [cost_by_cause(replace(record, sessions=[s]), multiple) for s in record.sessions]
        requests = Counter[str](sent.purpose for sent in record.requests)
        sizes = [
            [sent.usage.prompt for sent in session if sent.purpose in ("step", "recall")]
            for session in record.sessions
        ]
        shortenings = sum(after < before for each in sizes for before, after in pairwise(each))
        largest = max(map(max, sizes))
        return cls(
            record.model, harness, settings, multiple, sessions, requests, largest, shortenings
        )

    @property
    def dollars(self) -> float:
        return sum(costs.total() for costs in self.sessions)

    @property
    def title(self) -> str:
        title = drivers()[self.harness].title
        return title if self.settings == "defaults" else f"{title}, {self.settings}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> str:
    """The first `names` columns are text, and the others numbers."""
    rule = ["---"] * names + ["--:"] * (len(header) - names)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def saving_table(outcomes: Sequence[Outcome]) -> str:
    """Against each peer at its best settings, and at its defaults where those cost more."""
    header = ["Peer", "Model", "Reads", "Its cost", *map(str.capitalize, _SETTINGS)]

    def rows() -> Iterator[list[object]]:
        for harness, multiple in dict.fromkeys((e.harness, e.multiple) for e in _peers(outcomes)):
            own = [
                each for each in outcomes if (each.harness, each.multiple) == (harness, multiple)
            ]
            best = min(own, key=lambda each: each.dollars)
            usual = [each for each in own if each.settings == "defaults" and each is not best]
            for peer in (best, *usual):
                title = f"**{peer.title}**" if peer is best else peer.title
                savings = (f"{1 - e.dollars / peer.dollars:.1%}" for e in _ours(outcomes, peer))
                yield [title, _name(peer.model), f"{multiple}x", f"${peer.dollars:.2f}", *savings]

    return table(header, rows(), names=3)


def session_table(names: Sequence[str], outcomes: Sequence[Outcome]) -> str:
    """Against the peer that Warmline saves least on, with reads at their highest price."""
    peers = (each for each in _peers(outcomes) if each.multiple == max(READ_MULTIPLES))
    peer = min(peers, key=lambda each: each.dollars / _ours(outcomes, each)[0].dollars)
    header = [
        "Session",
        f"{peer.title}, reads at {peer.multiple}x",
        *map(str.capitalize, _SETTINGS),
    ]

    def rows() -> Iterator[list[object]]:
        for number, name in enumerate(names):
            theirs = peer.sessions[number].total()
            ours = (each.sessions[number].total() for each in _ours(outcomes, peer))
            yield [name, f"${theirs:.2f}", *(f"{1 - cost / theirs:.1%}" for cost in ours)]

    return table(header, rows())


def cost_table(outcomes: Sequence[Outcome]) -> str:
    header = ["Harness", "Model", "Reads", "Total", *map(str.capitalize, CAUSES)]
    header += ["Keep-alives", "Shortened", "Extra steps", "Largest prompt"]

    def row(outcome: Outcome) -> list[object]:
        causes = (sum(costs[cause] for costs in outcome.sessions) for cause in CAUSES)
        return [
            *(outcome.title, _name(outcome.model), f"{outcome.multiple}x"),
            *(f"{abs(dollars):.2f}" for dollars in (outcome.dollars, *causes)),
            *(outcome.requests["keepalive"], outcome.shortenings, outcome.requests["recall"]),
            f"{outcome.largest_prompt // 1000}k",
        ]

    ordered = sorted(outcomes, key=lambda each: (each.model, -each.multiple))
    return table(header, map(row, ordered), names=3)


def _peers(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [each for each in outcomes if each.harness != "warmline"]


def _ours(outcomes: Sequence[Outcome], peer: Outcome) -> list[Outcome]:
    """Warmline at each of its settings, on the peer's model and prices."""
    return [
        each
        for each in outcomes
        if (each.harness, each.model, each.multiple) == ("warmline", peer.model, peer.multiple)
    ]


def _name(model: str) -> str:
    return model.partition("/")[2]


def footprint_table(footprints: Mapping[str, Footprint]) -> str:
    ours = footprints["warmline"]
    rows = (
        (
            f"{drivers()[name].title} {version_of(drivers()[name])}",
            f"{each.head_bytes / 1000:.1f} KB",
            f"{each.seconds:.2f} s",
            f"{ours.seconds / each.seconds:.2f}x",
            f"{each.megabytes:.0f} MB",
        )
        for name, each in footprints.items()
    )
    return table(["Harness", "Head", "Start-up", "Warmline's against it", "Memory"], rows)
