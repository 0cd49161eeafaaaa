"""The scenarios. All open with the same turn, and then one thing changes."""

from typing import Literal, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from warmline.lab.peers import repository
from warmline.lab.peers.actions import Action, Read, Subagent, Wait

OptionName: TypeAlias = Literal["resume", "plan", "low_effort", "compact"]

# These two are 24 hours apart, so at any moment the second is on the next date.
YESTERDAY, TODAY = "Etc/GMT+12", "Etc/GMT-12"


class Turn(Struct, frozen=True):
    """One prompt, given to a new process. A user's later turns resume the session."""

    prompt: str
    actions: tuple[Action, ...] = ()
    options: tuple[OptionName, ...] = ()
    user: str = "first"
    timezone: str = YESTERDAY
    writes: dict[str, str] = {}
    """Files that the user changes before the turn."""
    news: str = ""
    """Text of that change. A harness that never passes it on keeps its cache by being stale."""


class Scenario(Struct, frozen=True):
    name: str
    turns: tuple[Turn, ...]
    files: dict[str, str] = field(default_factory=repository.FILES.copy)
    routed: bool = False
    """A gateway chooses other tools for each message, which must break any harness's cache."""


_OPENING = Turn(
    "Read the three fee tables.",
    (repository.READ_CUSTOMS, repository.READ_FREIGHT, repository.READ_STORAGE),
)
_FOLLOW_UP = Turn("Now look at the tax.", (repository.READ_TAX,))
_CLOSING = Turn("Is that all?")
_NEW_RULE = "Never round a fee up."
_CHORES = (
    repository.SEARCH_LIMIT,
    repository.LIST_AUTHORS,
    repository.READ_TAX,
    repository.RAISE_TAX,
)
_READ_AGAIN = (repository.READ_TAX, repository.RAISE_TAX, Read("tax.py"), repository.READ_STORAGE)
_ERRAND = Subagent("Find the tax rate for me.", (repository.READ_TAX,), "The rate is nineteen.")


def _going_on(*actions: Action) -> Turn:
    return replace(_OPENING, actions=_OPENING.actions + actions)


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario("plain", (_going_on(*_CHORES),)),
        Scenario("restart", (_OPENING, _FOLLOW_UP)),
        Scenario("midnight", (_OPENING, replace(_FOLLOW_UP, timezone=TODAY))),
        Scenario("plan-mode", (_OPENING, replace(_FOLLOW_UP, options=("plan",)), _CLOSING)),
        Scenario("effort", (_OPENING, replace(_FOLLOW_UP, options=("low_effort",)))),
        Scenario(
            "agents-md",
            (
                _OPENING,
                replace(
                    _FOLLOW_UP,
                    writes={"AGENTS.md": f"{repository.INSTRUCTIONS}{_NEW_RULE}\n"},
                    news=_NEW_RULE,
                ),
            ),
        ),
        Scenario("read-again", (_going_on(*_READ_AGAIN), _CLOSING)),
        Scenario("subagent", (_going_on(_ERRAND),)),
        Scenario("compaction", (_OPENING, replace(_FOLLOW_UP, options=("compact",)))),
        # With only three tables read, pi finds the cache not worth a keep-alive.
        Scenario("wait", (_going_on(repository.READ_RETURNS, Wait(360)),)),
        Scenario("second-user", (_OPENING, replace(_FOLLOW_UP, user="second"))),
        Scenario("tool-router", (_OPENING, _FOLLOW_UP), routed=True),
    )
}
