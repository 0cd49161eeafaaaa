"""The messages between the coordinator and a worker. None carries an API key.

The coordinator gives an order. The worker asks questions while it works, and returns an outcome.
"""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias

from msgspec import Struct

from warmline.config.settings import Settings
from warmline.errors import WarmlineError
from warmline.fleet.results import Status
from warmline.fleet.tasks import Task

Ask: TypeAlias = Callable[[bytes], Awaitable[bytes]]
"""From an encoded `Question` to its encoded answer, or to nothing if another worker took over."""

ATTEMPTS = 3
"""A task that takes this many workers with it is probably what kills them."""


class WorkerLostError(WarmlineError):
    pass


class Pool(Protocol):
    async def run(self, order: bytes, ask: Ask) -> bytes:
        """Have `worker.work` called somewhere, and again if it dies. Raises `WorkerLostError`."""


class Source(Struct, frozen=True):
    """The commit that every task starts from."""

    commit: str
    identity: dict[str, str]
    """The variables that tell git who commits."""
    checkout: str | None = None
    git_folder: str | None = None
    """The user's, for a worker on the same machine. Any other asks for the commit."""


class Work(Struct, frozen=True):
    """The state of a worktree."""

    head: str
    tip: str
    """`head`, or a commit on top of it with all that was not committed."""
    pack: bytes
    """The git objects of `tip` that the source lacks."""


class Prefix(Struct, frozen=True, tag="Prefix"):
    """What a group of tasks begin with. Its tag is part of each stored task's digest."""

    model: str
    effort: str | None
    context: str
    briefing: str


class Order(Struct, frozen=True, kw_only=True):
    version: str
    fleet: str
    """Unlike the fleet's name, this tells repositories apart."""
    key: str
    branch: str
    source: Source
    settings: Settings
    base_url: str | None
    approve_all: bool
    counts_dollars: bool
    """The fleet has a limit on them, so each request must come with its likely cost."""
    prefix: Prefix
    task: Task | None = None
    """None orders the prefix itself: to be made, and kept warm."""
    key_suffix: str = ""
    lifetimes: frozenset[tuple[str, str]] = frozenset()
    """For a prefix: the role and the `ttl` setting of each task that will fork it."""


class OrderOutcome(Struct, frozen=True):
    status: Status
    text: str = ""
    """The model's last words."""
    reason: str = ""
    hits_all: bool = False
    """What stopped it, such as a refused key, would stop any other task."""
    bad_input: bool = False


class Start(Struct, frozen=True):
    """The answer to `Begin`. With nothing in it, a new session starts."""

    log: bytes = b""
    forks: bool = False
    """The log is the prefix's, and not that of an earlier attempt."""
    work: Work | None = None


class Begin(Struct, frozen=True, tag=True):
    """From here on, earlier attempts at this order are not listened to."""


class FetchCommit(Struct, frozen=True, tag=True):
    """Answered with a git pack."""


class Save(Struct, frozen=True, tag=True):
    logs: dict[str, bytes]
    """What was added to each log, by its path in the project's folder."""
    work: Work | None
    warnings: list[str]


class Admit(Struct, frozen=True, tag=True):
    """Answered when the request may go out: with None, or with the reason why it never may."""

    request: int
    dollars: float


class Settle(Struct, frozen=True, tag=True):
    request: int
    answered: bool
    rate_limited: bool = False
    retry_after: float | None = None


class AwaitPing(Struct, frozen=True, tag=True):
    """Says that the prefix is saved. Answered with the key suffix to ping, or None at the end."""

    tokens: int
    ttl: str | None
    missed: bool = False
    """The last ping failed, or found nothing cached."""


Message: TypeAlias = Begin | FetchCommit | Save | Admit | Settle | AwaitPing


class Question(Struct, frozen=True):
    attempt: str
    message: Message
