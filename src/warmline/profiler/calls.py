"""What the proxy learned about each request. Captures store these, so fields are only added."""

from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from warmline.cache.breaks import BreakDetail, Payback
from warmline.cache.kinds import Kind
from warmline.errors import InputError
from warmline.wire.messages import Json
from warmline.wire.usage import Usage

Outcome: TypeAlias = Literal["first", "extends", "branches", "breaks", "skipped"]

RepairName: TypeAlias = Literal["markers", "tool_order", "system_text", "history"]
REPAIRS: tuple[RepairName, ...] = get_args(RepairName)


class Repair(Struct, frozen=True, omit_defaults=True):
    name: RepairName
    action: Literal["mended", "held", "passed", "refused"]
    """`mended` undid a change that this request made, and `held` still undoes an earlier one.
    `passed` sent the client's own text. `refused` did so after the upstream refused the repair."""
    detail: str = ""
    saved_tokens: int = 0
    """Simulated: how many fewer tokens were bought at more than the price of a read."""
    saved_dollars: float | None = None
    """Simulated, against the client's own request. Negative where the repair cost more."""


class Verdict(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    """How the request stands to its predecessor. It `branches` where it leaves an earlier prompt
    without rewriting it, as a fork, a rewind or a new session with the same head does."""
    predecessor: int | None = None
    kind: Kind | None = None
    """Why tokens were not read from the cache. A request that extends can have one too."""
    detail: str = ""
    broke: BreakDetail | None = None
    predicted_read: int | None = None
    """Simulated from the rules, and scaled to the reported size of the prompt."""
    lost_tokens: int = 0
    lost_dollars: float | None = None
    """Estimated: what the lost tokens cost over reading them."""
    payback: Payback | None = None


class ProxiedCall(Struct, frozen=True, omit_defaults=True):
    number: int
    """Counts model requests from 1, in order of arrival."""
    at: float
    dialect: str
    model: str
    """`PROVIDER/NAME`; empty for a body that could not be read."""
    verdict: Verdict
    status: int | None = None
    """None where the client left before the upstream answered."""
    usage: Usage | None = None
    dollars: float | None = None
    """The reported usage at list prices, unless the server stated an amount."""
    first_token: float | None = None
    """Seconds from the request's arrival. Without streaming, until the whole reply."""
    diagnostics: Json | None = None
    """The provider's own account of a miss, as it was sent."""
    keepalive: bool = False
    """Sent by the proxy itself."""
    conversation: str = ""
    """The same for every call of one session, its subagents included where the client says so.
    Unique across captures. Empty in captures from the first release."""
    person: str = ""
    """From a named header, the request's metadata, or a salted hash of the key. May be empty."""
    repairs: tuple[Repair, ...] = ()
    """With these, the verdict and the usage are those of the request that went upstream."""

    @property
    def succeeded(self) -> bool:
        return self.status is not None and self.status < 300


def repair_names(given: Iterable[str]) -> tuple[RepairName, ...]:
    """The repairs that `--repair` options name, each a list with commas."""
    names = [name.strip() for each in given for name in each.split(",")]
    if unknown := [name for name in names if name not in ("all", *REPAIRS)]:
        raise InputError(f"Unknown repair {unknown[0]!r}. Use all, or some of {','.join(REPAIRS)}.")
    return tuple(name for name in REPAIRS if name in names or "all" in names)
