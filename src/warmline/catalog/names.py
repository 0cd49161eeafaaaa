"""The note that names the catalog's entries, and the later ones that give only its changes.

Models overlook what they cannot see, so as much is named as fits a fixed number of bytes.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from warmline.catalog.entries import TEAM, Entry
from warmline.text import one_line

# With the router's ceiling, this keeps what any catalog adds to a first request under 4 KB.
MOST_BYTES = 2_800
_MOST_CHANGE_BYTES = 1_200
_DESCRIPTION_WIDTHS = (200, 100, 60)
_TITLES = {"tool": "Tools", "skill": "Skills", "agent": "Agents", "policy": "Policies"}
_OPENING = "Find any of these with discover, and call or load one with use."

_Groups = dict[str, list[Entry]]


def names_text(entries: Iterable[Entry], unlisted_servers: Sequence[str]) -> str:
    lines = [_OPENING]
    if unlisted_servers:
        servers = one_line(", ".join(unlisted_servers), 200)
        lines.append(f"MCP servers whose tools discover will list: {servers}")
    room = MOST_BYTES - size("\n".join(lines))
    return "\n".join([*lines, _describe(entries, room)])


def changes_text(
    listed: Mapping[str, str], changes: Mapping[str, str], entries: Mapping[str, Entry]
) -> str:
    """Describe changes. Both mappings hold versions by name; an empty one marks a removal."""
    added = [entries[name] for name in changes if name not in listed]
    changed = [name for name, version in changes.items() if version and name in listed]
    removed = [name for name, version in changes.items() if not version]
    lines = [f"New in the catalog:\n{_describe(added, _MOST_CHANGE_BYTES)}"] if added else []
    for title, names in (("Changed, so look again before use", changed), ("Gone", removed)):
        if names:
            lines.append(f"{title} ({len(names):,}): {one_line(', '.join(names), 300)}")
    return "\n".join(lines)


def size(text: str) -> int:
    """The bytes that a text takes in a request, with JSON's escapes."""
    return len(msgspec.json.encode(text))


def _describe(entries: Iterable[Entry], room: int) -> str:
    """List MCP tools by name, and other entries with descriptions: their names say less.

    That also keeps what a server wrote out of a note, which may travel as a system message.
    """
    described: _Groups = {}
    served: _Groups = {}
    for entry in entries:
        if entry.remote_name:
            served.setdefault(f"{entry.group}__*", []).append(entry)
        elif entry.group == TEAM and entry.kind == "tool":
            served.setdefault("The team's tools, not set up here", []).append(entry)
        else:
            described.setdefault(_TITLES[entry.kind], []).append(entry)
    share = room - min(size(_names(served, room)), room // 2)
    texts = (_descriptions(described, width) for width in _DESCRIPTION_WIDTHS)
    few = sum(map(len, described.values())) < share
    first = next((text for text in texts if size(text) <= share), None) if few else None
    first = _names(described, share) if first is None else first
    return "\n".join(filter(None, [first, _names(served, room - size(first))]))


def _descriptions(groups: _Groups, width: int) -> str:
    lines = []
    for title, entries in groups.items():
        lines.append(f"{title}:")
        for entry in entries:
            lines.append(f"- {entry.name}: {one_line(_purpose(entry), width)}")
    return "\n".join(lines)


def _purpose(entry: Entry) -> str:
    if entry.always:
        return "Always applies."
    # The first sentence of a built-in says what it is for.
    return entry.description.partition(". ")[0] if entry.schema else entry.description


def _names(groups: _Groups, room: int) -> str:
    """As many groups as fit, and then the same number of names from each."""
    titles = list(groups)

    def text(group_count: int, name_count: int) -> str:
        lines = [_line(title, groups[title], name_count) for title in titles[:group_count]]
        if rest := sum(len(groups[title]) for title in titles[group_count:]):
            lines.append(f"And {rest:,} more.")
        return "\n".join(lines)

    group_count = _most(len(titles), lambda count: text(count, 0), room)
    longest = max(map(len, groups.values()), default=0)
    return text(group_count, _most(longest, lambda count: text(group_count, count), room))


def _line(title: str, entries: Sequence[Entry], count: int) -> str:
    prefix = title.removesuffix("*") if title.endswith("*") else ""
    names = ", ".join(entry.name.removeprefix(prefix) for entry in entries[:count])
    if count >= len(entries):
        return f"{title}: {names}"
    return f"{title} ({len(entries):,}): {names}, …" if names else f"{title} ({len(entries):,})"


def _most(limit: int, text: Callable[[int], str], room: int) -> int:
    counts = range(1, min(limit, room) + 1)
    return bisect_right(counts, room, key=lambda count: size(text(count)))
