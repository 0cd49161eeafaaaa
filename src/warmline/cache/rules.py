"""Looks up provider facts in the dated table, `rules.toml`."""

import pkgutil
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Literal

import msgspec
import rtoml
from msgspec import Meta, Struct
from msgspec.structs import replace

from warmline.cache.prices import Prices
from warmline.cache.spellings import claude_name, is_self_hosted
from warmline.errors import InputError
from warmline.patterns import lazy_pattern
from warmline.wire.messages import Json
from warmline.wire.request import Capabilities, DialectName

# A few closing tokens of a prompt are always read again.
CLOSING_TOKENS = 64
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}
_WILDCARDS = lazy_pattern(r"\[.*?\]|[*?]")
_Count = Annotated[int, Meta(gt=0)]
_Lifetime = Annotated[str, Meta(pattern=r"^[1-9]\d*[smh]$")]


class Provider(Struct, frozen=True, forbid_unknown_fields=True):
    dialect: DialectName
    base_url: str
    """A cloud's has capitals where the user's region or resource goes."""
    former_base_url: str | None = None
    """The default of the server's earlier releases."""
    hosts: tuple[str, ...] = ()
    """Patterns for a cloud's host names."""
    base_url_variable: str | None = None
    key_variable: str | None = None
    key_required: bool = True
    token_variable: str | None = None
    """Holds a token that is sent as a bearer."""
    headers_variable: str | None = None
    """Holds extra headers, one `Name: value` a line."""
    header_variables: dict[str, str] = {}
    """From a header's name to the variable that holds its value."""
    serves: dict[str, str] = {}
    """From patterns for other vendors' models to the vendor, whose rules they inherit."""
    models: tuple[str, ...] = ()
    """The usual ones. The first run suggests the first."""
    listed: str = ""
    """A regular expression for the names in its price list that it can be asked for."""


class Rules(Capabilities, frozen=True, forbid_unknown_fields=True):
    """How one model behaves on one route. The defaults suit a server that we know nothing about."""

    caching: Literal["markers", "breakpoints", "intervals", "units", "prefix"] = "prefix"
    """Where entries are written: at markers (Anthropic), at markers and the last message (OpenAI),
    at fixed intervals, at the ends of whole requests (DeepSeek), or at every token."""
    min_tokens: Annotated[int, Meta(ge=0)] = 0
    granularity: _Count = 1
    """Reads are rounded down to a multiple of this many tokens."""
    look_back: _Count = 20
    lifetimes: dict[_Lifetime, float] = msgspec.field(default_factory=dict)
    """The lifetimes on sale, the default first, with the write price as a multiple of input."""
    ttl_seconds: Annotated[float, Meta(gt=0)] | None = None
    """How long the default lifetime really is, where its name does not say."""
    keepalive: bool = False
    """The route has a documented request that touches the cache and generates nothing."""
    key_requests_per_minute: _Count | None = None
    """Past this rate, requests with one cache key spill over to machines that are cold."""
    keeps_reasoning: bool = True
    """False where the server drops earlier reasoning at each new user message."""
    drops_attribution: bool = False
    """The server leaves Claude Code's billing line out of the prompt."""
    efforts: tuple[str, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    default_effort: str | None = None
    context_window: _Count = 128_000
    window_is_assumed: bool = True
    """False once the table or the user has stated `context_window`."""
    window_path: Annotated[str, Meta(pattern="^/")] | None = None
    """Where a server that is run locally, such as Ollama, tells the window of a loaded model."""
    max_output: _Count | None = None
    max_images: _Count = 100
    max_request_bytes: _Count = 32_000_000
    takes_betas: bool = True
    """False turns off every feature that needs a beta header, for a gateway that refuses them."""
    summarises_reasoning: bool = False
    """The route shows reasoning only when it is asked to."""
    signs_reasoning: bool = False
    """Reasoning without its signature is refused."""
    call_id_pattern: str | None = None
    """Call ids that mean something to this server, and are kept although others refuse them."""
    stall_seconds: Annotated[float, Meta(ge=0.1, le=86_400)] = 240
    """How long a stream may hold nothing but pings."""
    normal_stops: tuple[str, ...] = ()
    """This server's own stop reasons for a reply that ended well."""
    web_search: str | None = None
    """The type of the server's own search tool."""
    search_dollars: Annotated[float, Meta(ge=0)] = 0
    """The fee for one search, beside its tokens."""
    model_aliases: dict[str, str] = msgspec.field(default_factory=dict)
    """The models that an agent definition's short names, such as `haiku`, mean on this route."""
    price_list: str | None = None
    """The provider's id in genai-prices."""
    price_multiple: Annotated[float, Meta(gt=0)] = 1
    """Of the listed prices, as for a region's premium or a negotiated discount."""
    prices: Prices | None = None
    base_model: str | None = None
    """The model behind a deployment's name, an ARN or an alias, whose rules and prices apply."""

    @property
    def capabilities(self) -> Capabilities:
        stated = Capabilities(*(getattr(self, name) for name in Capabilities.__struct_fields__))
        return stated if self.takes_betas else stated.without_betas()

    def session_capabilities(self, *, watched: bool) -> Capabilities:
        """For a new session, which asks for reasoning text if a person watches it."""
        shows = self.shows_reasoning or (watched and self.summarises_reasoning)
        return replace(self.capabilities, shows_reasoning=shows)

    @property
    def default_ttl(self) -> str | None:
        return next(iter(self.lifetimes), None)

    @property
    def readable_while_streaming(self) -> bool:
        """A request's cache entry can be read once its reply begins, and not only when it ends."""
        return self.caching == "markers"

    @property
    def allowance(self) -> int:
        """How far a read may fall short of the last prompt without being a miss."""
        # An automatic cache stores whole intervals, so it may never have held a prompt's end.
        interval = 0 if self.caching in ("markers", "breakpoints") else 2 * self.min_tokens
        return max(CLOSING_TOKENS, self.granularity, interval)

    def seconds(self, ttl: str | None = None) -> float | None:
        """How long an entry lasts. None where it goes only when the server needs the room."""
        name = ttl or self.default_ttl
        if name is None or (name == self.default_ttl and self.ttl_seconds):
            return self.ttl_seconds
        return int(name[:-1]) * _UNIT_SECONDS[name[-1]]


class _Entry(Struct, forbid_unknown_fields=True):
    match: list[str]
    source: str
    checked: str
    facts: Json
    regional: bool = False
    """Applies only where requests are pinned to a region."""


class _Table(Struct):
    providers: dict[str, Provider]
    rules: list[_Entry]


@cache
def _table() -> _Table:
    text = (pkgutil.get_data(__package__, "rules.toml") or b"").decode()
    # Every start parses it, and tomllib takes five times as long.
    return msgspec.convert(rtoml.loads(text), _Table)


def providers() -> Mapping[str, Provider]:
    return _table().providers


def split_model(model: str) -> tuple[str, str]:
    """`PROVIDER/NAME`, checked."""
    provider, _, name = model.partition("/")
    if provider not in providers() or not name:
        raise InputError(
            f"Unknown model {model!r}. Write PROVIDER/NAME, such as anthropic/claude-sonnet-5-5; "
            f"the providers are {', '.join(providers())}."
        )
    return provider, name


def rules_for(
    model: str, overrides: Mapping[str, Json] | None = None, *, regional: bool = False
) -> Rules:
    """Every entry that matches `PROVIDER/NAME`, in order, then the user's `[models]` table.

    A model on a cloud starts from its vendor's facts, which entries that name the cloud amend.
    """
    own = (overrides or {}).get(model.partition("/")[2], {}) | (overrides or {}).get(model, {})
    actual = with_base_model(model, own.get("base_model"))
    name, at_vendor = standard_name(actual), vendor_name(actual)
    entries = [entry for entry in _table().rules if regional or not entry.regional]
    facts: Json = {}
    for entry in entries:
        if any(_matches(at_vendor, pattern) for pattern in entry.match):
            facts |= entry.facts
    for entry in entries if name != at_vendor else ():
        if any(_matches(name, pattern) for pattern in entry.match if pattern[0] != "*"):
            facts |= entry.facts
    facts |= own
    return msgspec.convert({"window_is_assumed": "context_window" not in facts} | facts, Rules)


def with_base_model(model: str, base_model: str | None) -> str:
    """`base_model` may come with its vendor, as in anthropic/claude-sonnet-5-5."""
    if not base_model:
        return model
    provider = model.partition("/")[0]
    if provider != "openrouter" and base_model.partition("/")[0] in providers():
        base_model = base_model.partition("/")[2]
    return f"{provider}/{base_model}"


def vendor_name(model: str) -> str:
    """The `PROVIDER/NAME` of the same model on its vendor's own API."""
    provider, _, name = model.lower().partition("/")
    served = providers()[provider].serves if provider in providers() else {}
    vendor = next((served[pattern] for pattern in served if _matches(name, pattern)), None)
    return standard_name(f"{vendor}/{name.rpartition('/')[2]}" if vendor else model)


def standard_name(model: str) -> str:
    """`PROVIDER/NAME` as the table spells it. Clouds and gateways each have their own spelling."""
    provider, _, name = model.lower().partition("/")
    if provider == "openrouter":
        return f"{provider}/{name.removeprefix('~')}"
    resells = provider in providers() and providers()[provider].serves
    may_be_claude = resells or provider in ("anthropic", "openai", "chat")
    if may_be_claude and not is_self_hosted(name.rpartition("/")[0]):
        name = claude_name(name) or name
    return f"{provider}/{name}"


def _matches(model: str, pattern: str) -> bool:
    # Compiling every pattern of the table would be a tenth of Warmline's own start-up time.
    words = _WILDCARDS.split(pattern)
    if len(words) == 2 and pattern == "*".join(words):
        return model.startswith(words[0]) and model.removeprefix(words[0]).endswith(words[1])
    return all(word in model for word in words) and fnmatchcase(model, pattern)
