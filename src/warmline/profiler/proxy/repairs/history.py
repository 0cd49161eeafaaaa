"""The `history` repair: whether turns that the client edited may be sent as they were."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from warmline.cache.classify import count_images, split_reminders
from warmline.cache.difference import shared_bytes
from warmline.profiler.proxy.repairs.changes import as_note, describe_change
from warmline.profiler.proxy.repairs.parts import SYSTEM_ROLES, Items, blocks_of
from warmline.profiler.proxy.repairs.redaction import holds_credential, is_masked, speaks_of_hiding
from warmline.wire.prompt import Block

# The longest text that is taken for a mark in place of what was cut, and not for new content.
_LONGEST_MARK = 400
_SAVES_ROOM = re.compile(
    r"\b(?:pruned|truncated|cleared|omitted|elided|compacted|trimmed|shortened|evicted|collapsed"
    r"|snip(?:ped)?|cut|to save|too (?:long|large)"
    r"|(?:lines|characters|chars|bytes|tokens) (?:removed|hidden|dropped)"
    r"|(?:old|earlier|previous) (?:tool |command )?(?:result|output))\b",
    re.IGNORECASE,
)
_OUT_OF_DATE = re.compile(r"supersed|outdated|out of date|stale|newer", re.IGNORECASE)
# "[Table truncated]" is a mark, as is "Output truncated". "Table truncated" is a new result.
_IS_ABOUT_TEXT = re.compile(
    r"[\[<(…]|\.\.\.|\A\W*\w+\W*\Z"
    r"|\b(?:output|result|content|context|read|line|character|char|byte|token|to save)s?\b",
    re.IGNORECASE,
)
# Who cut it or why, where that is anything but room or age.
_OTHER_REASON = re.compile(
    r"\b(?:user|admin\w*|operator|request|contain(?:s|ed|ing)|held|reasons?|wrong|incorrect|invalid"
    r"|harmful|inappropriate|filter\w*|guardrails?)\b(?![./_-]\w)"
    r"|\b(?:because|due to)\b(?!.*\b(?:size|length|long|large|context|tokens?|limits?|age|old)\b)",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"\[[^\[\]]*\]")
# How far a credential that a cut runs through is followed into unchanged text.
_MARGIN = 40
_LONGEST_OVERLAP = 16
_ENVELOPE = frozenset(
    ("type", "role", "id", "name", "tool_use_id", "tool_call_id", "call_id", "toolUseId")
)


class Edits(Struct):
    """What the client did to turns that it had already sent."""

    reordered_keys: bool = False
    changed_text: bool = False
    notes: list[str] = []
    """What the model must be told, if it is to be shown the turns as they were."""


class UnsafeEditError(Exception):
    """The model must see this edit. The message says what it is."""


def review_edits(
    changed: Sequence[tuple[Items, Items]], turns: Sequence[Items], known: int
) -> Edits:
    """`changed` pairs each edited turn's last version with its new one.

    `turns` is the client's whole history, of which the first `known` were sent before.
    """
    edits = Edits()
    before: Counter[bytes] = Counter()
    after: Counter[bytes] = Counter()
    for old, new in changed:
        (was, old_reminders), (now, new_reminders) = _split(old), _split(new)
        before.update(old_reminders)
        after.update(new_reminders)
        for (old_block, old_text), (new_block, new_text) in zip(was, now, strict=True):
            if old_block.digest == new_block.digest:
                continue
            if old_block.type == "tool_call":
                edits.reordered_keys = True
                continue
            edits.changed_text = True
            if old_text != new_text:
                edits.notes += _review_result(old_block, old_text, new_block, new_text)
            elif old_block.type == "tool_result" and old_reminders == new_reminders:
                raise UnsafeEditError("a result changed")
        edits.changed_text |= bool(old_reminders or new_reminders)
    gone, came = list(before - after), list(after - before)
    edits.notes += _review_reminders(gone, came, _reminders(turns[known:]) if gone else [])
    return edits


def rewrite_tokens(
    sizes: Sequence[int], first_edit: int, entries: Mapping[int, int] | None, look_back: int
) -> int:
    """The tokens bought again if an edit goes through. `sizes` are those of the turns sent before.

    On a provider that caches at markers, `entries` maps each turn that ends a live entry to its
    distance in blocks from the next marker. Elsewhere it is None.
    """
    if entries is None:
        return sum(sizes[first_edit:])
    usable = (turn for turn, gap in entries.items() if turn < first_edit and gap < look_back)
    return sum(sizes[max(usable, default=-1) + 1 :])


def _split(turn: Items) -> tuple[list[tuple[Block, bytes]], list[bytes]]:
    """A turn's lasting blocks, each with its text apart from reminders, and those reminders."""
    lasting, reminders = [], []
    for block in blocks_of(turn):
        if block.type == "text" and block.role in SYSTEM_ROLES:
            reminders.append(block.content.strip())
        elif block.role == "assistant" or block.type not in ("text", "tool_result"):
            lasting.append((block, b""))
        else:
            text, found = split_reminders(_text(block))
            reminders += found
            if text or block.type == "tool_result":
                lasting.append((block, text))
    return lasting, reminders


def _reminders(turns: Iterable[Items]) -> list[bytes]:
    return [reminder for turn in turns for reminder in _split(turn)[1]]


def _text(block: Block) -> bytes:
    if block.type == "text":
        return block.content
    return "\n".join(_strings(msgspec.json.decode(block.content))).encode()


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [member for key, member in value.items() if key not in _ENVELOPE]
    if isinstance(value, list):
        for member in value:
            yield from _strings(member)
    elif not isinstance(value, bool | None):
        yield str(value)


def _review_result(old: Block, old_text: bytes, new: Block, new_text: bytes) -> list[str]:
    """Only a cut that says it was made to save room, or for being out of date, may be undone."""
    start = shared_bytes(old_text, new_text)
    end = shared_bytes(old_text[start:][::-1], new_text[start:][::-1])
    cut = old_text[max(start - _MARGIN, 0) : len(old_text) - max(end - _MARGIN, 0)]
    # A mark can begin or end with the same few bytes as the text that it replaced.
    start, end = (length if length > _LONGEST_OVERLAP else 0 for length in (start, end))
    mark = new_text[start : len(new_text) - end].decode(errors="ignore")
    is_hidden = speaks_of_hiding(mark) or _OTHER_REASON.search(mark) or _is_partly_masked(mark)
    if is_hidden or holds_credential(cut.decode(errors="ignore")):
        raise UnsafeEditError("a result may have been redacted")
    is_stale = _OUT_OF_DATE.search(mark)
    is_large = 4 * (len(old_text) - start - end) > len(old_text)
    is_pruned = (is_stale or (is_large and _SAVES_ROOM.search(mark))) and _IS_ABOUT_TEXT.search(
        mark
    )
    if not is_pruned or len(mark) > _LONGEST_MARK or count_images(old) != count_images(new):
        raise UnsafeEditError("a result was changed, and not plainly to save room")
    if not is_stale:
        return []
    opening = old_text.partition(b"\n")[0][:60].decode(errors="ignore")
    return [as_note("A result", f'Was: "{opening}…"\nNow: {mark}')]


def _is_partly_masked(mark: str) -> bool:
    """Whether something else was replaced, besides the cut that the mark explains."""
    rest = _BRACKETED.sub(lambda each: "" if _explains_cut(each[0]) else each[0], mark)
    return is_masked(rest) or (rest != mark and bool(_BRACKETED.search(rest)))


def _explains_cut(text: str) -> bool:
    return bool(_SAVES_ROOM.search(text) or _OUT_OF_DATE.search(text))


def _review_reminders(gone: list[bytes], came: list[bytes], latest: list[bytes]) -> list[str]:
    """Each reminder that left needs a successor: in an old turn (`came`) or a new one."""
    notes = []
    for reminder in gone:
        if reminder in latest:
            continue
        for successor in (*came, *latest):
            change = describe_change(reminder.decode(), successor.decode())
            if change is not None:
                break
        else:
            raise UnsafeEditError("a reminder was withdrawn or reworded")
        if successor in came:
            came.remove(successor)
            notes += [as_note("A reminder", change)] if change else []
    return notes + [reminder.decode() for reminder in came]
