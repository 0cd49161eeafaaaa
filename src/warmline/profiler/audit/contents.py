"""The bill by class of content, and the dearest files, commands and MCP servers."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from msgspec import Struct

from warmline.profiler.audit.rows import Row, Tally
from warmline.profiler.transcripts.content import MCP_PREFIX

_DEAREST = 10


class Share(Struct):
    tokens: int = 0
    """As billed: content counts again at each step that sends it."""
    dollars: float | None = None


class NamedShare(Struct, frozen=True):
    name: str
    tokens: int
    dollars: float | None


def by_class(rows: Sequence[Row], total: Tally, cost: dict[str, float] | None) -> dict[str, Share]:
    """The parts add up to the bill, in tokens and in dollars. `cost` is None if it is unpriced."""
    shares: dict[str, Share] = defaultdict(Share)
    for row in rows:
        for kind, _, tokens, amount in row.content:
            _add(shares[kind], tokens, amount)
    if shares:
        shares.setdefault("file_reads", Share(0, 0.0 if cost else None))
    # What is left is from sources without content, and from calls beside the conversation.
    rest = Share(total.prompt - sum(share.tokens for share in shares.values()))
    if cost:
        known = sum(share.dollars or 0 for share in shares.values())
        rest.dollars = max(sum(cost.values()) - cost["output"] - known, 0)
    if rest.tokens or (rest.dollars or 0) > 1e-9:
        shares["not_recorded"] = rest
    shares["output"] = Share(total.output, cost["output"] if cost and cost["output"] else None)
    return dict(sorted(shares.items(), key=lambda item: _dearest_first(item[1])))


def dearest_content(rows: Sequence[Row], *, with_paths: bool) -> dict[str, list[NamedShare]]:
    groups: dict[str, dict[str, Share]] = {
        group: defaultdict(Share) for group in ("files", "commands", "servers")
    }
    for row in rows:
        for kind, name, tokens, amount in row.content:
            if kind.startswith(MCP_PREFIX):
                _add(groups["servers"][kind.removeprefix(MCP_PREFIX)], tokens, amount)
            elif name and kind == "commands":
                _add(groups["commands"][name], tokens, amount)
            elif name:
                _add(groups["files"][_in_project(name, row)], tokens, amount)
    return {
        group: [
            NamedShare(
                name if with_paths or group != "files" else _without_path(name, number),
                share.tokens,
                share.dollars,
            )
            for number, (name, share) in enumerate(
                sorted(shares.items(), key=lambda item: _dearest_first(item[1]))[:_DEAREST], start=1
            )
        ]
        for group, shares in groups.items()
    }


def _add(share: Share, tokens: int, amount: float | None) -> None:
    share.tokens += tokens
    if amount is not None:
        share.dollars = (share.dollars or 0) + amount


def _dearest_first(share: Share) -> tuple[float, int]:
    return -(share.dollars or 0), -share.tokens


def _in_project(path: str, row: Row) -> str:
    """One name for a file, whichever clone it was read in."""
    inside = path.removeprefix(f"{row.key.folder or row.key.project}/").removeprefix("./")
    is_relative = row.key.project and not inside.startswith(("/", "~")) and ":" not in inside[:2]
    return f"{row.key.project}/{inside}" if is_relative else path


def _without_path(path: str, number: int) -> str:
    ending = PurePosixPath(path).suffix
    return (
        f"file {number} ({ending})"
        if ending[1:].isalnum() and len(ending) < 7
        else f"file {number}"
    )
