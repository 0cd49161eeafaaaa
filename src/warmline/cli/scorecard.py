"""The lab's scorecard, as text that is also Markdown."""

from collections.abc import Iterator, Sequence

from warmline.lab.peers.driver import drivers
from warmline.lab.peers.scenarios import SCENARIOS
from warmline.lab.peers.scorecard import Cell
from warmline.text import printable

# More would not fit a terminal.
_PEERS_A_TABLE = 3
_LEGEND = (
    "Input cost, simulated: Warmline's in dollars, and each peer's as a multiple of it.\n"
    "After a cost come the kinds of break that the proxy found."
)


def format_scorecard(cells: Sequence[Cell]) -> str:
    cells = sorted(cells, key=lambda cell: list(SCENARIOS).index(cell.scenario))
    parts = [_LEGEND]
    for model in sorted({cell.model for cell in cells}):
        ours = _column(cells, model, "warmline")
        names = sorted({cell.peer for cell in cells if cell.model == model} - {"warmline"})
        peers = [_column(cells, model, name) for name in names]
        for start in range(0, len(peers) or 1, _PEERS_A_TABLE):
            parts.append(_table(model, ours, peers[start : start + _PEERS_A_TABLE]))
        parts.append("\n".join(line for column in (ours, *peers) for line in _remarks(column)))
    return printable("\n\n".join(filter(None, parts)))


def _column(cells: Sequence[Cell], model: str, peer: str) -> list[Cell]:
    return [cell for cell in cells if (cell.model, cell.peer) == (model, peer)]


def _table(model: str, ours: list[Cell], peers: list[list[Cell]]) -> str:
    titles = (f"{drivers()[each[0].peer].title} {each[0].version}" for each in (ours, *peers))
    rows = [[model.partition("/")[2], *titles]]
    for own, *others in zip(ours, *peers, strict=True):
        rows.append([own.scenario, format_cell(own), *(format_cell(cell, own) for cell in others)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def format_cell(cell: Cell, ours: Cell | None = None) -> str:
    if cell.status != "ran":
        return cell.status
    if cell.dollars is None:
        cost = "unpriced"
    elif ours and ours.dollars:
        cost = f"{cell.dollars / ours.dollars:.2f}x"
    else:
        cost = f"${cell.dollars:.4f}"
    return f"{cost} {', '.join(dict.fromkeys(cell.breaks))}".strip()


def _remarks(column: list[Cell]) -> Iterator[str]:
    scenarios: dict[str, list[str]] = {}
    for cell in column:
        for remark in cell.remarks:
            scenarios.setdefault(remark, []).append(cell.scenario)
    for remark, names in scenarios.items():
        where = "" if len(names) == len(column) > 1 else f" ({', '.join(names)})"
        yield f"- {drivers()[column[0].peer].title}{where}: {remark}."
