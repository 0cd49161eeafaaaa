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
from warmline.wire.prompt import Block

# The longest text that is taken for a mark in place of what was cut, and not for new content.
_LONGEST_MARK = 400
_SAVES_ROOM = re.compile(
    rb"prun|truncat|clear|omit|elid|compact|trimm|shorten|evict|collaps|snip|\bcut\b|to save"
    rb"|too (?:long|large)|(?:lines|characters|chars|bytes|tokens) (?:removed|hidden|dropped)"
    rb"|(?:old|earlier|previous) (?:tool |command )?(?:result|output)",
    re.IGNORECASE,
)
_OUT_OF_DATE = re.compile(rb"supersed|outdated|out of date|stale|newer", re.IGNORECASE)
_HIDES = re.compile(
    rb"redact|secret|sensitiv|confidential|privat|privacy|credential|password|mask|withheld|censor"
    rb"|scrub|sanitiz|polic|secur|unsafe|inject|malicious|blocked|\bpii\b|personal|\bkeys?\b|\*\*\*",
    re.IGNORECASE,
)
_CREDENTIAL = re.compile(
    rb"\b(?:sk-[\w-]{16}|gh[pousr]_\w{20}|AKIA[0-9A-Z]{16}|xox[abp]-\w)|PRIVATE KEY-----"
    rb"|(?:PASSWORD|SECRET|TOKEN|_KEY)\w{0,20}=[^\s$]{6}"
)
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
    elif isinstance(value, str):
        yield value


def _review_result(old: Block, old_text: bytes, new: Block, new_text: bytes) -> list[str]:
    """Only a cut that says it was made to save room, or for being out of date, may be undone."""
    start = shared_bytes(old_text, new_text)
    end = shared_bytes(old_text[start:][::-1], new_text[start:][::-1])
    mark, cut = new_text[start : len(new_text) - end], old_text[start : len(old_text) - end]
    # A mark can begin or end with the same few bytes as the text that it replaced.
    words = new_text if len(new_text) <= _LONGEST_MARK else mark
    is_stale = _OUT_OF_DATE.search(words) and not _OUT_OF_DATE.search(old_text[:start])
    if _HIDES.search(words) or _CREDENTIAL.search(old_text[max(start - 40, 0) :][: len(cut) + 80]):
        raise UnsafeEditError("a result may have been redacted")
    is_pruned = is_stale or (_SAVES_ROOM.search(words) and 4 * len(cut) > len(old_text))
    if not is_pruned or len(mark) > _LONGEST_MARK or count_images(old) != count_images(new):
        raise UnsafeEditError("a result was changed, and not plainly to save room")
    if not is_stale:
        return []
    opening = old_text.partition(b"\n")[0][:60].decode(errors="ignore")
    return [as_note("A result", f'Was: "{opening}…"\nNow: {words.decode(errors="ignore")}')]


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
