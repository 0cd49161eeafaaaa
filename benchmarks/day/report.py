"""The benchmark's tables, as Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from benchmarks.day.costs import CAUSES, READ_MULTIPLES, floor
from benchmarks.day.footprint import Footprint
from benchmarks.day.workload import Day
from warmline.lab.peers.driver import drivers
from warmline.lab.peers.install import version_of


class Outcome(Struct, frozen=True):
    model: str
    harness: str
    settings: str
    multiple: float
    costs: Counter[str]
    largest_prompt: int
    summaries: int

    @property
    def dollars(self) -> float:
        return self.costs.total()

    @property
    def title(self) -> str:
        title = drivers()[self.harness].title
        return title if self.settings == "defaults" else f"{title}, {self.settings}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> str:
    """The first `names` columns are text, and the others numbers."""
    rule = ["---"] * names + ["--:"] * (len(header) - names)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def cost_table(day: Day, outcomes: Sequence[Outcome]) -> str:
    lowest = min(READ_MULTIPLES)
    prices = [f"Reads at {multiple}x" for multiple in READ_MULTIPLES]
    header = ["Harness", *prices, *map(str.capitalize, CAUSES), "Largest prompt", "Summaries"]

    def rows() -> Iterator[list[object]]:
        for model in dict.fromkeys(each.model for each in outcomes):
            floors = {multiple: floor(day, model, multiple) for multiple in READ_MULTIPLES}
            blanks = [""] * (len(header) - 1 - len(floors))
            name = f"**Floor on {model.partition('/')[2]}**"
            yield [name, *(f"${cost:.2f}" for cost in floors.values()), *blanks]
            own = {(each.title, each.multiple): each for each in outcomes if each.model == model}
            for title in dict.fromkeys(title for title, _ in own):
                totals = (f"{own[title, m].dollars / cost:.2f}" for m, cost in floors.items())
                last = own[title, lowest]
                causes = (f"{abs(last.costs[cause]) / floors[lowest]:.2f}" for cause in CAUSES)
                yield [title, *totals, *causes, f"{last.largest_prompt // 1000}k", last.summaries]

    return table(header, rows())


def saving_table(outcomes: Sequence[Outcome]) -> str:
    header = ["Model", "Reads", "Best peer at its defaults", "Best at any settings"]
    header += ["Saving on the first", "Waits", "Head", "Re-reads", "Other"]
    header += ["Saving on the second", "With checkpoints, on the first"]

    def rows() -> Iterator[list[object]]:
        for model, multiple in dict.fromkeys((each.model, each.multiple) for each in outcomes):
            group = [each for each in outcomes if (each.model, each.multiple) == (model, multiple)]
            ours = {each.settings: each for each in group if each.harness == "warmline"}
            peers = sorted((e for e in group if e.harness != "warmline"), key=lambda e: e.dollars)
            if not peers:
                continue
            usual = next(each for each in peers if each.settings == "defaults")
            lossless = ours["defaults"].dollars
            shares = (
                1 - lossless / usual.dollars,
                *(part / usual.dollars for part in _parts(usual, ours)),
                1 - lossless / peers[0].dollars,
                1 - ours["with checkpoints"].dollars / usual.dollars,
            )
            names = (model.partition("/")[2], f"{multiple}x", usual.title, peers[0].title)
            yield [*names, *(f"{each:.1%}" for each in shares)]

    return table(header, rows(), names=4)


def _parts(peer: Outcome, ours: Mapping[str, Outcome]) -> tuple[float, ...]:
    """Dollars saved on waits, the head, re-reads and the rest."""
    in_full = ours["re-reads in full"]
    waits = sum(peer.costs[cause] - in_full.costs[cause] for cause in ("expiry", "keeping"))
    head = peer.costs["head"] - in_full.costs["head"]
    re_reads = in_full.dollars - ours["defaults"].dollars
    return waits, head, re_reads, peer.dollars - in_full.dollars - waits - head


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
