"""Decides whether a change to instructions can be told in a note, and writes that note.

A date, a status and an added rule can. A rule that was removed or reworded cannot, since the model
would still be shown it. The tests read English, and whatever they do not recognise is refused.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from warmline.cache.difference import shared_length
from warmline.profiler.proxy.repairs.redaction import holds_credential, is_masked

# Past this many changed sentences a text was rewritten, and comparing them would be slow.
_MOST_CHANGED = 400
_LONGEST_QUOTE = 80
_SENTENCE_END = re.compile(r"(?<=\n)|(?<=[a-z)][.!?] )(?=[A-Z])")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b"
_TIMES = re.compile(
    rf"\b(?:{_WEEKDAY},? )?(?:\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}"
    rf"|{_MONTH} +{_DAY}\b(?:,? \d{{4}})?|{_DAY} {_MONTH}(?:,? \d{{4}})?|{_MONTH} \d{{4}})"
    rf"(?:,? \(?{_WEEKDAY}\)?)?"
    r"|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m\b)?|\b1\d{9}(?:\.?\d+)?\b"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    re.IGNORECASE,
)
_RULE_WORDS = re.compile(
    r"\b(?:must|never|always|should|shall|may|only|cannot|do not|don't|avoid|at most|at least"
    r"|(?:dis)?allow\w*|forbid\w*|den(?:y|ied)|permi\w+|(?:en|dis)abled|approv\w+|sandbox\w*"
    r"|mode|access|limit|max\w*|polic\w+|rules?|requir\w+|redact\w*|on|off|optional|mandatory"
    r"|(?:un)?(?:protected|locked|restricted|trusted|safe)|frozen|writ[ae]*ble|read-?only|can|ok to"
    r"|unless|until|before|after|when|each|every|under|over|up to|within|than|exceed\w*"
    r"|budget|timeout|retries)\b(?![./_-]\w)(?! branch)"
    # An order, at the start of a sentence or after its label.
    r"|(?:^\W*|: +)(?:use|run|keep|skip|ask|write|edit|push|deploy|answer|reply|respond|prefer|stop"
    r"|make|delete|wait|ignore|round|follow|stay|work|read|touch|change|call)\b(?![./_:-])",
    re.IGNORECASE,
)
# A time after one of these is a deadline, and not the present.
_DEADLINE = re.compile(
    r"\b(?:must|never|only|do not|don't|until|before|after|by|between|deadline|due)\b[^.;]{0,40}\Z",
    re.IGNORECASE,
)
_STATE = (
    r"(?:date|today|time|timestamp|now|status|branch|head|commit|directory|folder|cwd|path|platform"
    r"|usage|used|remaining|left|cost|spent|elapsed|turn|step|count|tokens|id|build|tests"
    r"|(?:open|visible|changed|modified|untracked) (?:files?|tabs?)|recent commits)"
)
_LABELLED = re.compile(
    rf"\W*((?:[\w']+[ _-]){{0,4}}?{_STATE}(?: \([^)]*\))?\W{{0,2}} ?(?::|=|>| is\b| are\b)"
    r"|(?:you are )?on branch\b)",
    re.IGNORECASE,
)
# "The branch is open" may be a rule. "The current branch is open" gives its name.
_PRESENT = re.compile(r"\b(?:current|today|now|working|status|time|date)|[:=>]\Z|branch\Z", re.I)
_COUNTED = re.compile(rf"\b(?:{_STATE}|files?)\b|: *\$?\d", re.IGNORECASE)
_NUMBER = re.compile(r"\d[\d,.]*k?")
# Lines of `git status --short` and `git log --oneline`, and the long status's file lines.
_LISTED = re.compile(
    r"(?:[MADRCU?]{1,2}|modified:|new file:|deleted:|renamed:) +\S+(?: -> \S+)?\Z"
    r"|(?=[a-f]*\d)[0-9a-f]{7,40} |\(?(?:clean|none)\)?\Z|nothing to commit"
)
_TASK_STATE = re.compile(r"\[[ xX~-]\]|\b(?:pending|in[_ ]progress|completed|done)\b")
# A box that is ticked to grant something, as opposed to a task.
_SETTING = re.compile(
    r"\b(?:may|can|must|never|always|only|(?:dis)?allow\w*|permi\w+|(?:auto-)?approv\w+)\b", re.I
)
# An opening tag has a line to itself, unlike a mention of one.
_IN_STATE_SECTION = re.compile(
    r"^<[\w-]*(?:env|status)[\w-]*>$|<(/)[\w-]*(?:env|status)[\w-]*>", re.IGNORECASE | re.MULTILINE
)
# A name, a path or a labelled value. More words than that may be a rule.
_FACT = re.compile(r"\W*(?:\S+(?: \S+)?|[^:]{1,40}: .*)(?<![.!>])")
_NEGATIONS = frozenset(("not", "no", "never", "don't", "avoid", "cannot", "stop", "longer"))
_FILLERS = frozenset(("always", "do", "you", "must", "should", "may", "can", "please", "now"))
_REVOKES = re.compile(
    r"\b(?:ignore|disregard|forget)\b.{0,40}\b(?:above|earlier|previous|rules?)\b"
    r"|\bno longer\b|\b(?:revoked|withdrawn|rescinded)\b",
    re.IGNORECASE,
)


def describe_change(old: str, new: str) -> str | None:
    """What a note must say: "" if only spacing changed, and None if no note is safe."""
    before, after = _sentences(old), _sentences(new)
    was, now = [each.strip() for each in before], [each.strip() for each in after]
    start = shared_length(was, now)
    end = shared_length(was[start:][::-1], now[start:][::-1])
    changed_was, changed_now = was[start : len(was) - end], now[start : len(now) - end]
    if len(set(changed_was) ^ set(changed_now)) > _MOST_CHANGED:
        return None
    told = []
    matcher = SequenceMatcher(None, changed_was, changed_now)
    for action, *bounds in matcher.get_opcodes():
        if action == "equal":
            continue
        first, last, new_first, new_last = (start + bound for bound in bounds)
        gone, came = was[first:last], now[new_first:new_last]
        if any(map(holds_credential, gone)) or (gone and any(map(is_masked, came))):
            return None
        in_state_section = _is_in_state_section(was[:first])
        if not all(_is_outdated_state(each, came, in_state_section) for each in gone):
            return None
        added = [each for each in came if not any(_restates(each, other) for other in gone)]
        if _reverses(added, was):
            return None
        text = "".join(after[new_first:new_last]).strip()
        told.append(_describe(was[first - 1] if first else "", gone, text))
    return "\n".join(told)


def as_note(subject: str, change: str) -> str:
    return (
        f"<system-reminder>\n{subject} has changed. This update replaces what was said earlier.\n"
        f"{change}\n</system-reminder>"
    )


def _sentences(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(text) if each.strip()]


def _describe(previous: str, gone: Sequence[str], came: str) -> str:
    if not gone:
        place = f'after "{previous[-_LONGEST_QUOTE:]}"' if previous else "at the start"
        return f"Added {place}:\n{came}"
    listed = "\n".join(gone)
    return f"Was: {listed}\nNow: {came}" if came else f"No longer so: {listed}"


def _is_outdated_state(sentence: str, came: Sequence[str], in_state_section: bool) -> bool:
    if _LISTED.match(sentence) or any(_restates(each, sentence) for each in came):
        return True
    return in_state_section and not _RULE_WORDS.search(sentence) and bool(_FACT.fullmatch(sentence))


def _restates(new: str, old: str) -> bool:
    """Whether two sentences give the same fact another value."""
    was, now = _without_clock(old), _without_clock(new)
    if was == now:
        return True
    if _TASK_STATE.sub("", was) == _TASK_STATE.sub("", now):
        return not _SETTING.search(old)
    if _RULE_WORDS.search(old) or _RULE_WORDS.search(new):
        return False
    if _COUNTED.search(old) and _NUMBER.sub("", old) == _NUMBER.sub("", new):
        return True
    label = _LABELLED.match(old)
    return bool(label and new.startswith(label[0]) and _PRESENT.search(label[0]))


def _without_clock(sentence: str) -> str:
    return _TIMES.sub(
        lambda time: time[0] if _DEADLINE.search(sentence, 0, time.start()) else "", sentence
    )


def _is_in_state_section(preceding: Sequence[str]) -> bool:
    """Inside a tag such as <env>, which harnesses fill with facts."""
    tags = _IN_STATE_SECTION.findall("\n".join(preceding[-_MOST_CHANGED:]))
    return bool(tags) and tags[-1] != "/"


def _reverses(added: Sequence[str], existing: Sequence[str]) -> bool:
    """Whether an added sentence revokes rules, or is an existing one with or without a "not"."""
    if not added:
        return False
    claims = set(map(_claim, existing))
    opposites = ((words, not negated) for words, negated in map(_claim, added) if words)
    return any(map(_REVOKES.search, added)) or not claims.isdisjoint(opposites)


def _claim(sentence: str) -> tuple[frozenset[str], bool]:
    words = frozenset(re.findall(r"[\w']+", sentence.lower()))
    return words - _NEGATIONS - _FILLERS, not words.isdisjoint(_NEGATIONS)
