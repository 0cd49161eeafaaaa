"""Names the kind of a break, from the blocks on either side of it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from warmline.cache.kinds import Kind
from warmline.wire.prompt import ATTRIBUTION, Block

_REMINDER = re.compile(rb"<[\w-]*(?:reminder|environment|context|notice)[\w-]*[ >]", re.IGNORECASE)
_MOST_REMINDERS = 64
_TAGGED = re.compile(rb"\s*<([\w-]+)[^>]*>.*</\1>\s*", re.DOTALL)
_SUMMARY = re.compile(
    rb"<summary>|\[summary|\Asummary\b"
    rb"|\b(?:produced|wrote) a summary\b"
    rb"|\b(?:summary|checkpoint)\b.{0,60}\b(?:conversation|session|so far|earlier|previous)"
    rb"|\b(?:conversation|session|context|history)\b.{0,100}\b(?:summar|compact)",
    re.IGNORECASE | re.DOTALL,
)
# How harnesses introduce a summary. A person who asks for one, or about one, writes none of these.
_SUMMARY_FRAME = re.compile(
    rb"\A\s*(?:<[^>]{1,60}>\s*)?\W{0,4}(?:"
    rb"this (?:session|conversation) (?:is (?:being )?continued|continues) (?:from|an?|the)\b"
    rb"|this checkpoint stands in\b"
    rb"|(?:another language model|an? (?:earlier|previous) model)\b.{0,100}\bproduced a summary\b"
    rb"|(?:the )?(?:earlier |previous )?(?:conversation|context|history)\b[^\n.?]{0,60}"
    rb"\b(?:was|were|has been) (?:compacted|summari[sz]ed) (?:into|as|below)\b"
    rb"|(?:(?:here|below|the following) is )?(?:an? |the )?(?:summary|checkpoint) of (?:the |our )?"
    rb"(?:earlier |previous |prior )?(?:conversation|session|context|work)\b[^\n,.?]{0,30}"
    rb"[:.\]\n]\s*\S"
    rb"|(?:conversation|context|session) summary\W?[:\]\n]\s*\S"
    rb")|\A\s*(?:\[summary\]|<(?:[\w-]*summary|state_snapshot)>)",
    re.IGNORECASE | re.DOTALL,
)
_FOLD_OPENING = b"Earlier steps are folded"
_ASKS_FOR_SUMMARY = re.compile(rb"\bsummar(?:y|i[sz]e)\b|snapshot\b", re.IGNORECASE)
_IMAGE = re.compile(rb'"type":"(?:input_)?image(?:_url)?"|"inlineData":|"image":\{')
_RESULT_TEXT = re.compile(rb'"(?:content|output|text)":"([^"\\]*)')
_CALL_ID = re.compile(rb'"(?:tool_use_id|tool_call_id|call_id|toolUseId)":"([^"]*)"')


def name_break(earlier: Sequence[Block], later: Sequence[Block], at: int) -> Kind:
    """`at` is the first block of `earlier` that `later` does not repeat."""
    old = earlier[at]
    new = later[at] if at < len(later) else None
    if new and old.type == new.type != "text" and _same_data(old, new):
        return "key_order"
    sections = {old.section, new.section if new else None}
    if sections != {"messages"} and is_summary_request(earlier, later):
        return "compaction"
    if "tools" in sections:
        return "tool_order" if _tools(earlier) == _tools(later) else "tool_set"
    if "system" in sections:
        return _name_system_change(earlier[at:], later[at:])
    return _name_history_change(earlier[at:], later[at:]) if new else "history_edit"


def is_reminder(block: Block) -> bool:
    """Text that a harness injected, as opposed to what a person or the model wrote."""
    if block.type != "text" or block.role == "assistant":
        return False
    if block.role in ("system", "developer"):
        return True
    return bool(_REMINDER.match(block.content.lstrip()) or _TAGGED.fullmatch(block.content))


def split_reminders(text: bytes) -> tuple[bytes, list[bytes]]:
    """A text without its tagged reminders, and those reminders."""
    rest, reminders, start = [], [], 0
    for opening in islice(_REMINDER.finditer(text), _MOST_REMINDERS):
        closing = b"</%s>" % opening[0][1:-1]
        if opening.start() >= start and (end := text.find(closing, opening.end())) >= 0:
            rest.append(text[start : opening.start()])
            start = end + len(closing)
            reminders.append(text[opening.start() : start])
    return b"".join([*rest, text[start:]]).strip(), reminders


def is_fold(block: Block) -> bool:
    """Warmline's own replacement for old steps."""
    return block.type == "text" and block.role == "user" and block.content.startswith(_FOLD_OPENING)


def is_framed_as_summary(block: Block) -> bool:
    """Whether a text says that it stands for an earlier history. Needs no other evidence."""
    return is_fold(block) or (
        block.type == "text" and bool(_SUMMARY_FRAME.match(block.content[:600]))
    )


def reads_as_summary(block: Block) -> bool:
    """A looser test, for two requests that are already known to be of one conversation."""
    return block.type == "text" and bool(_SUMMARY.search(block.content[:600]))


def is_summary_request(earlier: Sequence[Block], later: Sequence[Block]) -> bool:
    """Whether `later` sends the history of `earlier` in another shape, to have it summarised."""
    return asks_for_summary(earlier, later) or quotes(later, earlier)


def asks_for_summary(earlier: Sequence[Block], later: Sequence[Block]) -> bool:
    """A conversation that merely talks of summaries keeps its tools."""
    had, has = (any(block.section == "tools" for block in side) for side in (earlier, later))
    return bool(had and not has and later and _ASKS_FOR_SUMMARY.search(later[-1].content[:600]))


def quotes(later: Sequence[Block], earlier: Sequence[Block]) -> bool:
    """Whether `later` holds the messages of `earlier` flattened into a text."""
    said = [block for block in earlier if block.section == "messages" and not is_reminder(block)]
    openings = set(map(_opening, said[:32]))
    samples = [opening for opening in openings if len(opening) >= 8]
    answered = any(block.role == "assistant" for block in earlier)
    if len(samples) < 2 or not answered or any(block.role == "assistant" for block in later):
        return False
    texts = [b.content for b in later if b.section == "messages" and b.type == "text"]
    found = max((sum(sample in text for sample in samples) for text in texts), default=0)
    return found >= max(2, len(samples) / 2)


def _opening(block: Block) -> bytes:
    if block.type == "tool_result" and (match := _RESULT_TEXT.search(block.content)):
        return match[1].strip()[:60]
    return block.content.strip().partition(b"\n")[0][:60] if block.type == "text" else b""


def _name_system_change(old: Sequence[Block], new: Sequence[Block]) -> Kind:
    if new and new[0].section == "system" and old[0].section == "messages":
        dropped_history = _size(new) < _size(old)
        return "compaction" if dropped_history and reads_as_summary(new[0]) else "system_text"
    lines = [side[0].content.partition(b"\n")[0] for side in (old, new) if side]
    if len(set(lines)) > 1 and any(line.startswith(ATTRIBUTION) for line in lines):
        return "attribution_block"
    return "system_text"


def _name_history_change(old: Sequence[Block], new: Sequence[Block]) -> Kind:
    """Both sides begin at the break."""
    was, now = old[0], new[0]
    folds = {block.digest for block in new[:8] if is_fold(block)}
    if folds.difference(block.digest for block in old):
        return "fold"
    if was.type == now.type == "tool_result" and call_ids(was) == call_ids(now):
        return _name_result_change(was, now)
    if was.type == "reasoning" and now.role == "assistant" and _answer(old) == _answer(new):
        return "thinking_dropped"
    if was.type == "image" and now.type != "image":
        return "image_evicted"
    if was.type == now.type == "text" and was.content.lstrip().startswith(b"<think"):
        return "history_edit" if b"<think" in now.content else "thinking_dropped"
    if _is_summarised(old, new):
        return "compaction"
    dropped, inserted = _replaced(old, new)
    if any(block.role == "assistant" for block in dropped):
        return _name_removal(dropped, inserted, kept_rest=len(dropped) < len(old))
    if _is_reminder_change(was, now, dropped, inserted, new):
        return "reminder_moved"
    if dropped and not inserted and was.path.partition(".")[0].endswith("[0]"):
        return "sliding_window" if old[len(dropped)].role == "assistant" else "history_edit"
    return "history_edit"


def _is_summarised(old: Sequence[Block], new: Sequence[Block]) -> bool:
    """Turns of the model's are gone, and a summary has appeared near the break."""
    before, after = ({block.digest for block in side} for side in (old, new))
    gone = [block for block in old if block.digest not in after]
    appeared = [block for block in new[:8] if block.digest not in before]
    lost_turns = len(gone) > 1 and any(block.role == "assistant" for block in gone)
    return lost_turns and any(map(reads_as_summary, appeared))


def _name_result_change(was: Block, now: Block) -> Kind:
    if count_images(now) < count_images(was):
        return "image_evicted"
    if len(_REMINDER.findall(now.content)) != len(_REMINDER.findall(was.content)):
        # A result that lost a reminder and little else, or gained one.
        reminder = _REMINDER.search(was.content)
        if reminder is None or now.size >= reminder.start():
            return "reminder_moved"
    return "result_pruned" if now.size < was.size else "history_edit"


def _name_removal(dropped: Sequence[Block], inserted: Sequence[Block], *, kept_rest: bool) -> Kind:
    """Whole turns are gone, or have something else in their place."""
    if not inserted:
        return "sliding_window" if len(dropped) > 1 else "history_edit"
    # With no telling words, a summary is a short text in place of many turns from the start.
    replaces_many = len(dropped) > 2 * len(inserted) and _size(inserted) < _size(dropped)
    from_start = kept_rest or re.match(r"\w+\[[01]\]", dropped[0].path)
    is_text = inserted[0].type == "text"
    return "compaction" if replaces_many and from_start and is_text else "history_edit"


def _is_reminder_change(
    was: Block,
    now: Block,
    dropped: Sequence[Block],
    inserted: Sequence[Block],
    new: Sequence[Block],
) -> bool:
    if (dropped and is_reminder(was)) or (not dropped and is_reminder(now)):
        return True
    if was.type != "text" or was.role == "assistant":
        return False
    if any(block.digest == was.digest for block in new[1:]) and now.role == "assistant":
        return True
    if now.type != "text" or not inserted:
        return False
    # The same words, with and without something wrapped around them.
    short, long = sorted((was.content.strip(), now.content.strip()), key=len)
    added = long.replace(short, b"", 1) if short in long else b""
    if _REMINDER.search(added) or _TAGGED.fullmatch(added):
        return True
    tags = [_REMINDER.search(block.content) for block in (was, now)]
    before = {
        block.content[: tag.start()] for block, tag in zip((was, now), tags, strict=True) if tag
    }
    return all(tags) and len(before) == 1


def _replaced(
    old: Sequence[Block], new: Sequence[Block]
) -> tuple[Sequence[Block], Sequence[Block]]:
    """What each side holds before the nearest block that they have in common again."""
    places: dict[str, int] = {}
    for index, block in enumerate(new):
        places.setdefault(block.digest, index)
    meetings = [(i, places[block.digest]) for i, block in enumerate(old) if block.digest in places]
    at_old, at_new = min(meetings, key=lambda pair: (sum(pair), pair[1]), default=(None, None))
    return old[:at_old], new[:at_new]


def _tools(blocks: Sequence[Block]) -> list[bytes]:
    return sorted(sorted_json(block.content) for block in blocks if block.section == "tools")


def _same_data(old: Block, new: Block) -> bool:
    return old.role == new.role and sorted_json(old.content) == sorted_json(new.content)


def sorted_json(content: bytes) -> bytes:
    return msgspec.json.encode(_with_parsed_arguments(msgspec.json.decode(content)), order="sorted")


def _with_parsed_arguments(value: Any) -> Any:
    """The OpenAI dialects carry a call's arguments as JSON inside a string."""
    call = value.get("function", value)
    if isinstance(call, dict) and isinstance(call.get("arguments"), str):
        with suppress(msgspec.DecodeError, RecursionError):
            call["arguments"] = msgspec.json.decode(call["arguments"])
    return value


def _answer(blocks: Sequence[Block]) -> str | None:
    return next((block.digest for block in blocks if block.type != "reasoning"), None)


def count_images(result: Block) -> int:
    return len(_IMAGE.findall(result.content))


def call_ids(result: Block) -> list[bytes]:
    return _CALL_ID.findall(result.content)


def _size(blocks: Sequence[Block]) -> int:
    return sum(block.size for block in blocks)
