"""The models that a user can choose from: listed with their prices, or found by a few words."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from warmline.cache.price_list import listed_names, listed_window, tariff_for
from warmline.cache.rules import providers, rules_for
from warmline.errors import InputError
from warmline.patterns import lazy_pattern
from warmline.transport.providers.registry import Endpoints

_MILLION = 1_000_000
_NOT_FOR_CHAT = lazy_pattern(
    "audio|:batch|embed|image|live|moderation|realtime|search|transcribe|tts|whisper"
)


class ModelRow(Struct, frozen=True):
    """Prices are list prices, in dollars per million tokens. None is unpriced, never free."""

    model: str
    ready: bool
    """The user has set its provider up."""
    context_window: int
    input: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    output: float | None = None


def is_ready(endpoints: Endpoints, provider: str) -> bool:
    """Asks no cloud for its default credentials: those count where the user's model needs them."""
    endpoint = endpoints.named(provider)
    if provider == endpoints.user.settings.endpoint_provider:
        return not endpoint.lacks_credential()
    return endpoint.has_own_credential()


def usual_models(endpoints: Endpoints) -> list[str]:
    """Those of the settings, then each provider's suggestions."""
    settings = endpoints.user.settings
    own = [name for name in (settings.model, *settings.models) if name and _has_provider(name)]
    usual = [f"{name}/{model}" for name, each in providers().items() for model in each.models]
    return list(dict.fromkeys([*own, *usual]))


def model_choices(endpoints: Endpoints, current: str) -> list[str]:
    """For a picker: the model in use, those of the settings, and the usual ones that are ready."""
    settings, provider = endpoints.user.settings, current.partition("/")[0]
    ready = {provider, *(name for name in providers() if is_ready(endpoints, name))}
    choices = [current]
    for model in usual_models(endpoints):
        if model == settings.model or model in settings.models:
            choices.append(model)
        elif model.partition("/")[0] in ready:
            choices.append(endpoints.of(model).in_region_of(model, current))
    return list(dict.fromkeys(choices))


def search_models(endpoints: Endpoints, query: str) -> list[str]:
    """Every known model whose name has all the words: the usual ones, then the newest first."""
    words = _plain(query).split()
    listed = (model for name in providers() for model in _newest_first(_listed_models(name)))
    known = dict.fromkeys([*usual_models(endpoints), *listed])
    return [model for model in known if _has_words(model, words)]


def find_model(endpoints: Endpoints, query: str, current: str) -> str:
    """`PROVIDER/NAME` as it stands, or the best match: at the provider in use, if it has one."""
    if _has_provider(query):
        return query
    found = search_models(endpoints, query)
    if not found:
        raise InputError(
            f"No model matches {query!r}. Write PROVIDER/NAME, or see `warmline models --all`."
        )
    provider = current.partition("/")[0]
    ready = {name for name in providers() if is_ready(endpoints, name)}

    def distance(model: str) -> tuple[bool, bool, bool]:
        owner, _, name = model.partition("/")
        return owner != provider, owner not in ready, name != query

    best = min(found, key=distance)
    return endpoints.of(best).in_region_of(best, current)


def model_rows(endpoints: Endpoints, models: Iterable[str]) -> Iterator[ModelRow]:
    user = endpoints.user
    ready = {name: is_ready(endpoints, name) for name in providers()}
    for model in models:
        rules = endpoints.rules(model)
        window = listed_window(model, rules) or rules.context_window
        prices: Iterable[float] = ()
        if tariff := tariff_for(model, rules, user.clock.now()):
            rates = tariff.rates(0)
            each = (rates.input, rates.read, rates.write, rates.output)
            prices = (round(rate * _MILLION, 6) for rate in each)
        yield ModelRow(model, ready[model.partition("/")[0]], window, *prices)


def _listed_models(provider: str) -> list[str]:
    """From the price list of the provider's first suggestion, as that provider spells them."""
    if not (usual := providers()[provider].models):
        return []
    price_list = rules_for(f"{provider}/{usual[0]}").price_list
    pattern = providers()[provider].listed
    names = listed_names(price_list) if price_list else []
    kept = (name for name in names if re.search(pattern, name) and not _NOT_FOR_CHAT.search(name))
    return [f"{provider}/{name}" for name in kept]


def _newest_first(models: list[str]) -> list[str]:
    def version(model: str) -> list[int]:
        # Longer runs of digits are dates and sizes.
        return [int(number) for number in re.findall(r"(?<!\d)\d{1,2}(?![\db])", model)]

    return sorted(sorted(models, key=len), key=version, reverse=True)


def _has_provider(model: str) -> bool:
    provider, _, name = model.partition("/")
    return provider in providers() and bool(name)


def _has_words(model: str, words: list[str]) -> bool:
    return all(word in _plain(model) for word in words)


def _plain(text: str) -> str:
    """So that `opus 4.6` finds `claude-opus-4-6`."""
    return text.lower().replace(".", "-")
