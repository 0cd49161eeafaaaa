"""What a session log holds, one event a line. Released fields never change their meaning."""

from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.cache.folding import FoldSetting
from warmline.text import dollars
from warmline.wire.messages import Image, Json, ReplyPart, Stop, Text, ToolResult, ToolSpec
from warmline.wire.request import Capabilities, DialectName, Head
from warmline.wire.usage import Usage

FORMAT = 1

Purpose: TypeAlias = Literal["step", "summary", "keepalive"]


class Header(Struct, frozen=True, tag="session", tag_field="type"):
    """The first line of a log."""

    format: int
    id: str
    created: float
    workspace: str
    role: str
    parent: str | None = None
    inherited: int = 0
    """How many of the events were copied from the parent, and so were paid for there."""


UrlSource: TypeAlias = Literal["user", "repository"]


class Route(Struct, frozen=True):
    """Where requests go and what shapes them. Never holds a key."""

    model: str
    """PROVIDER/NAME"""
    dialect: DialectName
    base_url: str
    capabilities: Capabilities
    ttl: str | None = None
    head_ttl: str | None = None
    """Lifetimes of the history and of the two tiers. None is the provider's default."""
    key_suffix: str = ""
    """Ends the cache key, where a fleet spreads its requests over a few."""
    url_source: UrlSource | None = None
    """Who chose `base_url`. A default counts as the user's. None in logs of the first release."""


class FileView(Struct, frozen=True, omit_defaults=True):
    """What a tool result or an attachment told the model about a file."""

    path: str
    digest: str
    """Of the whole file at that moment."""
    window: tuple[int, int] | None = None
    """The first and last line asked for; None after an edit."""
    text: str | None = None
    """Those lines, where the model got them in full and not as "unchanged" or as a diff."""
    lines: tuple[str, ...] = ()
    """Other whole lines that the model knows from the call, in no order."""


class Unshortened(Struct, frozen=True):
    """The full text of a result that holds pointers."""

    text: str
    reach: int
    """How many steps back its farthest pointer goes."""


class TodoItem(Struct, frozen=True):
    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    at: float = 0.0
    """Seconds since the epoch, stamped when the event is recorded."""


class Started(Event, frozen=True, tag="started"):
    route: Route
    head: Head
    effort: str | None = None
    context: str = "jit"
    """How the model sees the repository."""
    overview_length: int = 0
    """How many characters that added to the project tier, after the instructions."""
    shortens: bool = False
    """Results are tidied, and repeated lines become pointers. Not so in the first release."""


class UserMessage(Event, frozen=True, tag="user"):
    content: tuple[Text | Image, ...]
    views: tuple[FileView, ...] = ()
    """Of the files that are attached."""


class Note(Event, frozen=True, tag="note"):
    """Volatile state or news, appended. It supersedes earlier notes on the same topic."""

    topic: str
    value: str
    """What the note says, in a form to compare: rewording a note must not send it again."""
    text: str
    quotes: bool = False
    """Holds the output of a program or a model, which must not travel as a system message."""
    admitted: tuple[str, ...] = ()
    """Keys of what it shows from the catalog, which is not shown again while this is visible."""
    listed: dict[str, str] = {}
    """The catalog entries that it accounts for, with their versions; "" for one that is gone."""


class RequestSent(Event, frozen=True, tag="request"):
    purpose: Purpose
    size: int
    """Bytes of the body, images aside."""
    model: str
    parameters: Json
    kept: int
    digests: tuple[str, ...]
    """The request is the first `kept` blocks of the last step's request, and then these."""


class Replied(Event, frozen=True, tag="reply"):
    purpose: Purpose
    parts: tuple[ReplyPart, ...]
    stop: Stop
    usage: Usage | None
    first_token: float | None = None
    """Seconds from the start of the request."""
    step: int = 0
    model: str = ""
    """A step's number and model, which spare a list of sessions all but the end of each log."""


class RequestFailed(Event, frozen=True, tag="request_failed"):
    purpose: Purpose
    reason: str
    usage: Usage | None = None
    began: bool = False
    """The reply had started, so the call was probably billed even if no usage came."""


class Searched(Event, frozen=True, tag="searched"):
    """A request made for `web_search`. It is billed, and is no part of the conversation."""

    usage: Usage | None
    searches: int
    fee: float
    """Estimated dollars for the searches, beside the tokens."""


class Unanswered(Event, frozen=True, tag="unanswered"):
    """Stands in for a reply that never came, so that what was sent need not be touched."""

    text: str


class ToolStarted(Event, frozen=True, tag="tool_started"):
    call_id: str
    name: str
    subject: str


class ToolFinished(Event, frozen=True, tag="tool_finished"):
    result: ToolResult
    view: FileView | None = None
    diff: str | None = None
    """The change that the call made, for people. The model does not see it."""
    job: str | None = None
    """The job or subagent that the call left running."""
    ended_job: str | None = None
    """The one whose end the result reports."""
    admitted: tuple[str, ...] = ()
    """As for a note."""
    tools: tuple[ToolSpec, ...] = ()
    """Definitions that follow the result in the provider's own form."""
    todos: tuple[TodoItem, ...] | None = None
    """The whole to-do list, where the call set it."""
    unshortened: Unshortened | None = None
    """Takes the result's place if a declared break drops what it points to."""
    recalled: int | None = None
    """The handle whose text the result restores."""
    more_views: tuple[FileView, ...] = ()
    """Of the other files, where one call changed several."""

    @property
    def views(self) -> tuple[FileView, ...]:
        return (self.view, *self.more_views) if self.view else ()

    @property
    def full_text(self) -> str:
        return self.unshortened.text if self.unshortened else self.result.text


class Break(Event, frozen=True, tag="break"):
    """The next step's request does not extend the last one."""

    kind: str
    reason: str
    declared: bool
    tokens: int
    dollars: float | None = None
    """Estimated beforehand: what writing `tokens` again costs over reading them."""

    @property
    def sentence(self) -> str:
        """For people. A fold's reason already gives its price and its saving."""
        if self.kind == "fold":
            return f"{self.reason.capitalize()}."
        return f"Cache break: {self.reason}; about {self.tokens:,} tokens, {dollars(self.dollars)}."


class Miss(Event, frozen=True, tag="miss"):
    """The server read less from its cache than it had, although the request extended the last."""

    kind: str
    reason: str
    tokens: int


class RouteChanged(Event, frozen=True, tag="route"):
    route: Route


class EffortChanged(Event, frozen=True, tag="effort"):
    effort: str
    appended: bool


class Summarised(Event, frozen=True, tag="summarised"):
    """A checkpoint: text that could stand in for the turns before `covers`. Changes nothing yet."""

    text: str
    covers: int
    jobs: tuple[str, ...] = ()
    """Those that it takes to be running."""


class Compacted(Event, frozen=True, tag="compacted"):
    """The latest checkpoint replaces the turns that it covers."""


class Folded(Event, frozen=True, tag="folded"):
    """`content` replaces the turns before `covers`. What earlier folds wrote stays before it."""

    content: tuple[Text | Image, ...]
    covers: int
    calls: int
    removed: int
    """Estimated: how many tokens shorter the prompt is."""
    admitted: tuple[str, ...] = ()
    """Keys of the catalog entries that `content` carries over."""


class Unfolded(Event, frozen=True, tag="unfolded"):
    """The turns that were folded since the last compaction are back."""


class FoldChosen(Event, frozen=True, tag="fold_chosen"):
    """The user's choice for this session, in place of the role's `fold` setting."""

    fold: FoldSetting


class Snapshot(Event, frozen=True, tag="snapshot"):
    """The working tree at one end of a turn: a git tree in the project's store, or "" for none."""

    tree: str
    before_turn: bool


class Detached(Event, frozen=True, tag="detached"):
    """Opens a forked subagent's own work. What its parent left running is not its concern."""


class Withdrawn(Event, frozen=True, tag="withdrawn"):
    """The provider cannot take what was added since its last reply, so `text` stands in for it."""

    text: str


class Simplified(Event, frozen=True, tag="simplified"):
    """Earlier replies lose their reasoning, and whatever else some provider would refuse."""


LoggedEvent: TypeAlias = (
    Started
    | UserMessage
    | Note
    | RequestSent
    | Replied
    | RequestFailed
    | Searched
    | Unanswered
    | ToolStarted
    | ToolFinished
    | Break
    | Miss
    | RouteChanged
    | EffortChanged
    | Summarised
    | Compacted
    | Folded
    | Unfolded
    | FoldChosen
    | Snapshot
    | Detached
    | Withdrawn
    | Simplified
)
