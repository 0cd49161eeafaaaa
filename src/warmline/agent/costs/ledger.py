"""What a run used and what it cost, gathered from its events."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.agent.costs.fold_savings import FoldAccount, FoldSavings
from warmline.cache.price_list import tariff_for
from warmline.cache.prices import Rates, Tariff
from warmline.cache.rules import Rules, rules_for
from warmline.session import events
from warmline.session.conversation import Conversation
from warmline.session.live import AnyEvent
from warmline.wire.messages import Json
from warmline.wire.usage import Usage

Basis: TypeAlias = Literal["billed", "estimated", "unpriced", "unknown"]
TariffLookup: TypeAlias = Callable[[str, float], Tariff | None]


class Line(Struct, frozen=True):
    """Tokens are as billed. Dollars are billed where the provider states them, else estimated."""

    name: str
    calls: int
    usage: dict[str, int]
    dollars: float | None


class Loss(Struct, frozen=True):
    """A break that Warmline made, or a miss that the server reported."""

    source: Literal["declared", "undeclared", "server"]
    kind: str
    reason: str
    tokens: int
    dollars: float | None


class Statement(Struct, frozen=True):
    total: Line
    lines: list[Line]
    """The session's steps, checkpoints and keep-alives, then each subagent."""
    dollars_are: Basis
    hit_rate: float | None
    """None where the server reported no cache usage."""
    calls_without_usage: int
    first_token_on_hits: float | None
    first_token_on_misses: float | None
    joules: float | None
    writes_by_ttl: dict[str, int]
    losses: list[Loss]
    warnings: list[str]
    folds: FoldSavings = FoldSavings()


class _Call(Struct, frozen=True):
    purpose: events.Purpose | Literal["search"]
    route: events.Route
    at: float
    usage: Usage | None
    first_token: float | None = None
    fee: float = 0


class Ledger:
    def __init__(
        self, name: str, route: events.Route, tariff: TariffLookup, rules: Callable[[str], Rules]
    ) -> None:
        self.name = name
        self.subagents: list[Ledger] = []
        self._route = route
        self._tariff = tariff
        self._rules = rules
        self._calls: list[_Call] = []
        self._losses: list[tuple[events.Break | events.Miss, events.Route]] = []
        self._folds = FoldAccount(self._rates)

    def add(self, event: AnyEvent) -> None:
        self._folds.add(event, self._route)
        match event:
            case events.Replied():
                call = _Call(event.purpose, self._route, event.at, event.usage, event.first_token)
                self._calls.append(call)
            case events.RequestFailed() if event.usage or event.began:
                self._calls.append(_Call(event.purpose, self._route, event.at, event.usage))
            case events.Searched():
                self._calls.append(
                    _Call("search", self._route, event.at, event.usage, fee=event.fee)
                )
            case events.Break() | events.Miss():
                self._losses.append((event, self._route))
            case events.RouteChanged():
                self._route = event.route

    @property
    def usage(self) -> Usage:
        return _total(self._all_calls())

    @property
    def calls_without_usage(self) -> int:
        return sum(call.usage is None for call in self._all_calls())

    def spent(self) -> float:
        return sum(self._dollars(call) or 0 for call in self._all_calls())

    def statement(self) -> Statement:
        calls = self._all_calls()
        total = self._line("total", calls)
        known = [call for call in calls if call.usage and call.usage.cache_reported]
        cached = _total([call for call in known if call.purpose not in ("keepalive", "search")])
        return Statement(
            total=total,
            lines=list(self._lines()),
            dollars_are=_basis(calls, total.dollars),
            hit_rate=cached.cache_read / cached.prompt if cached.prompt else None,
            calls_without_usage=self.calls_without_usage,
            first_token_on_hits=_first_token(known, hit=True),
            first_token_on_misses=_first_token(known, hit=False),
            joules=self.usage.joules,
            writes_by_ttl=self.usage.writes_by_ttl,
            losses=[self._loss(*loss) for ledger in self._family() for loss in ledger._losses],
            warnings=list(dict.fromkeys(self._lifetime_warnings(calls))),
            folds=sum((ledger._folds.savings for ledger in self._family()), FoldSavings()),
        )

    def _family(self) -> list["Ledger"]:
        return [self, *(each for subagent in self.subagents for each in subagent._family())]

    def _all_calls(self) -> list[_Call]:
        return [call for ledger in self._family() for call in ledger._calls]

    def _lines(self) -> Iterator[Line]:
        names = {
            "step": "steps",
            "summary": "checkpoints",
            "keepalive": "keep-alives",
            "search": "web searches",
        }
        for purpose, name in names.items():
            if calls := [call for call in self._calls if call.purpose == purpose]:
                yield self._line(name, calls)
        for subagent in self._family()[1:]:
            yield self._line(subagent.name, subagent._calls)

    def _line(self, name: str, calls: Sequence[_Call]) -> Line:
        amounts = [self._dollars(call) for call in calls if call.usage]
        known = [amount for amount in amounts if amount is not None]
        dollars = sum(known) if known and len(known) == len(amounts) else None
        return Line(name, len(calls), _total(calls).counts(), dollars)

    def _dollars(self, call: _Call) -> float | None:
        if call.usage is None:
            return None
        if call.usage.dollars is not None:
            return call.usage.dollars
        tariff = self._tariff(call.route.model, call.at)
        return tariff.cost(call.usage) + call.fee if tariff else None

    def _rates(self, route: events.Route, at: float, tokens: int) -> Rates | None:
        tariff = self._tariff(route.model, at)
        return tariff.rates(tokens) if tariff else None

    def _loss(self, event: events.Break | events.Miss, route: events.Route) -> Loss:
        if isinstance(event, events.Break):
            source: Literal["declared", "undeclared"] = (
                "declared" if event.declared else "undeclared"
            )
            return Loss(source, event.kind, event.reason, event.tokens, event.dollars)
        rates = self._rates(route, event.at, event.tokens)
        dollars = rates.miss(event.tokens, route.ttl) if rates else None
        return Loss("server", event.kind, event.reason, event.tokens, dollars)

    def _lifetime_warnings(self, calls: Sequence[_Call]) -> Iterator[str]:
        for call in calls:
            default = self._rules(call.route.model).default_ttl
            # A search's writes are the server's own doing.
            if call.purpose == "search" or not (
                default and call.usage and call.usage.writes_by_ttl
            ):
                continue
            billed = " and ".join(call.usage.writes_by_ttl)
            asked = [call.route.ttl or default, call.route.head_ttl or default]
            # A call that read nothing wrote the tiers, so their lifetime should be on its bill.
            if not call.usage.cache_read and asked[1] not in call.usage.writes_by_ttl:
                yield f"A lifetime of {asked[1]} was requested, but the server billed {billed}."
            elif set(call.usage.writes_by_ttl) - set(asked):
                yield f"A lifetime of {asked[0]} was requested, but the server billed {billed}."


def logged_ledger(
    header: events.Header, logged: Sequence[events.LoggedEvent], models: Mapping[str, Json]
) -> Ledger:
    """What a fork inherited was paid for by its parent. `models` is the `[models]` table."""
    rules = cache(lambda model: rules_for(model, models))
    ledger = Ledger(
        f"{header.role} {header.id}",
        Conversation(logged[: header.inherited or 1]).route,
        lambda model, at: tariff_for(model, rules(model), at),
        rules,
    )
    for event in logged[header.inherited :]:
        ledger.add(event)
    return ledger


def _basis(calls: Sequence[_Call], dollars: float | None) -> Basis:
    usages = [call.usage for call in calls if call.usage]
    if dollars is None:
        return "unpriced" if usages else "unknown"
    return "billed" if all(usage.dollars is not None for usage in usages) else "estimated"


def _total(calls: Sequence[_Call]) -> Usage:
    return sum((call.usage for call in calls if call.usage), Usage())


def _first_token(calls: Sequence[_Call], *, hit: bool) -> float | None:
    """The median. A hit is a call that read at least half of its prompt from the cache."""
    times = [
        call.first_token
        for call in calls
        if call.usage
        and call.first_token is not None
        and (2 * call.usage.cache_read >= call.usage.prompt) == hit
    ]
    return sorted(times)[len(times) // 2] if times else None
