"""OpenCode 1 and 2, and Kilo: a SQLite database or, in the oldest versions, a file a message."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, field, json

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread
from warmline.profiler.transcripts.content import PROMPT, REASONING, TEXT, Additions
from warmline.profiler.transcripts.source import MOST_TOKENS, Count, Source, UnknownFormatError
from warmline.wire.usage import Usage

# Version 1's tables freeze at an upgrade, and version 2's can be there and empty before it.
_QUERIES = {
    "session_message": "SELECT NULL, session_id, type, time_created, data FROM session_message",
    "message": "SELECT id, session_id, NULL, time_created, data FROM message",
}
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"


class _Cache(Struct):
    read: Count = None
    write: Count = None


class _Tokens(Struct):
    input: Count = None
    output: Count = None
    reasoning: Count = None
    total: Count = None
    cache: _Cache = field(default_factory=_Cache)

    def usage(self) -> Usage:
        prompt = (self.input or 0, self.cache.write or 0, self.cache.read or 0)
        output = self.output or 0
        # Earlier versions counted reasoning inside output as well; `total` gives them away.
        if self.total != sum(prompt) + output:
            output += self.reasoning or 0
        return Usage(*prompt, output)


class _Model(Struct):
    id: str | None = None
    provider: str | None = field(name="providerID", default=None)


class _Time(Struct):
    created: float | None = None


class _Paths(Struct):
    cwd: str | None = None


class _State(Struct):
    input: Raw = Raw(b"")
    output: Raw = Raw(b"")
    content: Raw = Raw(b"")


class _Part(Struct):
    type: Any = None
    text: Raw = Raw(b"")
    tool: Any = None
    name: Any = None
    state: _State | None = None


class _Message(Struct):
    role: str | None = None
    session: str | None = field(name="sessionID", default=None)
    model_id: str | None = field(name="modelID", default=None)
    provider: str | None = field(name="providerID", default=None)
    model: _Model | str | None = None
    mode: str | None = field(name="agent", default=None)
    summary: Any = None
    time: _Time = field(default_factory=_Time)
    path: _Paths = field(default_factory=_Paths)
    tokens: _Tokens | None = None
    text: Raw = Raw(b"")
    content: Raw = Raw(b"")
    """These two are version 2's: what the user said, and the parts of a reply."""


class _Session(Struct):
    thread: Thread
    awaited: WaitKind | None = None
    change: Cause | None = None
    mode: str | None = None
    usage: Usage = field(default_factory=Usage)
    """Of its messages so far."""
    additions: Additions = field(default_factory=Additions)


def read_database(source: Source) -> Iterator[BilledCall]:
    agent = "kilo" if source.path.name.startswith("kilo") else "opencode"
    with source.database() as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if tables.isdisjoint(_QUERIES):
            raise UnknownFormatError
        threads = dict(_threads(database, tables, agent))
        queries = [query for table, query in _QUERIES.items() if table in tables]
        rows = database.execute(f"{' UNION ALL '.join(queries)} ORDER BY time_created")
        sessions: dict[str, _Session] = {}
        has_parts = "part" in tables
        for key, name, role, created, data in rows:
            if name not in sessions:
                sessions[name] = _Session(threads.get(name) or Thread(agent, "", str(name)))
            content = data if isinstance(data, bytes) else str(data).encode()
            for message in source.values(content + b"\n", _Message):
                message.role = role or message.role
                message.time.created = message.time.created or created
                if call := _call(source, sessions[name], message):
                    sessions[name].usage += call.usage
                    if (role or has_parts) and call.purpose == "step":
                        call.added = sessions[name].additions.take()
                    yield call
                if role:
                    _add_content(sessions[name].additions, message)
                elif has_parts and message.summary is not True:
                    parts = database.execute(_PARTS, (key,))
                    _add_parts(sessions[name].additions, message, (data for (data,) in parts))
        for row in _rows(database, tables, "session_v2"):
            if row["id"] in sessions and (call := _unlisted(source, row, sessions[row["id"]])):
                yield call


def read_messages(source: Source) -> Iterator[BilledCall]:
    """A session's folder in `storage/message`."""
    messages = [
        message
        for path in source.path.glob("*.json")
        for message in source.values(path.read_bytes() + b"\n", _Message)
    ]
    messages.sort(key=lambda message: message.time.created or 0)
    project = next((message.path.cwd for message in messages if message.path.cwd), "")
    session = _Session(Thread("opencode", project, source.shown.name))
    for message in messages:
        if call := _call(source, session, message):
            yield call


def _add_content(additions: Additions, message: _Message) -> None:
    if message.role == "assistant":
        with suppress(ValueError, RecursionError):
            _add_parts(additions, message, json.decode(message.content, type=list[Raw]))
    elif message.role != "compaction" and message.text:
        additions.given.append((PROMPT, len(message.text)))


def _add_parts(additions: Additions, message: _Message, texts: Iterable[str | Raw]) -> None:
    """A tool's call and its result are in one part."""
    for text in texts:
        try:
            part = json.decode(text, type=_Part)
        except (ValueError, TypeError, RecursionError):
            continue
        if part.type == "tool" and part.state:
            additions.call(None, part.tool or part.name, part.state.input)
            additions.result(None, len(part.state.output or part.state.content))
        elif part.type == "text" and message.role == "user":
            additions.given.append((PROMPT, len(part.text)))
        elif part.type in ("text", "reasoning"):
            additions.written.append((TEXT if part.type == "text" else REASONING, len(part.text)))


def _threads(
    database: sqlite3.Connection, tables: set[str], agent: str
) -> Iterator[tuple[str, Thread]]:
    for table in ("session", "session_v2"):
        for row in _rows(database, tables, table):
            role = "subagent" if row.get("parent_id") else "main"
            yield row["id"], Thread(agent, str(row.get("directory") or ""), row["id"], role)


def _rows(database: sqlite3.Connection, tables: set[str], table: str) -> list[dict[str, Any]]:
    if table not in tables:
        return []
    rows = database.execute(f"SELECT * FROM {table}")
    columns = [column[0] for column in rows.description]
    return [dict(zip(columns, values, strict=True)) for values in rows]


def _unlisted(source: Source, row: dict[str, Any], session: _Session) -> BilledCall | None:
    """Version 2 adds the call that wrote the title to a session's totals, with no message.

    It does not say which model was asked. A fork is passed over, since its messages are copies.
    """
    names = ("input", "cache_write", "cache_read", "output", "reasoning")
    totals = [row.get(f"tokens_{name}", 0) for name in names]
    if row.get("fork_session_id") or not all(isinstance(count, int) for count in totals):
        return None
    *prompt, output, reasoning = totals
    listed = session.usage.counts().values()
    rest = [whole - part for whole, part in zip((*prompt, output + reasoning), listed, strict=True)]
    if not 0 <= min(rest) <= max(rest) <= MOST_TOKENS:
        return None
    if not any(rest[:3]) or (at := source.time(row.get("time_created"))) is None:
        return None
    return BilledCall(
        f"{row['id']}/unlisted", at, session.thread, resolve_model(None), Usage(*rest), "side"
    )


def _call(source: Source, session: _Session, message: _Message) -> BilledCall | None:
    compacts = message.role == "compaction" or message.summary is True
    change, awaited = session.change, session.awaited
    if message.role == "user":
        session.awaited = "user"
        return None
    if compacts:
        session.change = Cause("compaction", "compacted")
    if message.tokens is None:
        return None
    usage = message.tokens.usage()
    if not usage.prompt:
        source.skip("nothing billed")
        return None
    if (at := source.time(message.time.created)) is None:
        return None
    if not compacts:
        if not change and session.mode and message.mode != session.mode:
            change = Cause("tool_set", f"{session.mode} mode became {message.mode}", "inferred")
        session.awaited, session.change, session.mode = "tool", None, message.mode
    if isinstance(message.model, _Model):
        model = resolve_model(message.model.id, message.model.provider)
    else:
        model = resolve_model(message.model_id or message.model, message.provider)
    # A fork copies messages under new ids, with the same times and tokens.
    key = f"{at}{model}{usage.counts()}"
    return BilledCall(
        key, at, session.thread, model, usage, "summary" if compacts else "step", awaited, change
    )
