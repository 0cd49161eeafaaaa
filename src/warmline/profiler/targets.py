"""Works out whose cache rules and prices apply to a request that someone else made."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct

from warmline.cache.model_names import resolve_model
from warmline.cache.price_list import tariff_for
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules, providers, rules_for
from warmline.errors import InputError
from warmline.wire.messages import Json


class Target(Struct, frozen=True):
    model: str
    """`PROVIDER/NAME`."""
    rules: Rules
    fast: bool

    def rates(self, tokens: int, at: float) -> Rates | None:
        tariff = tariff_for(self.model, self.rules, at, tier="fast" if self.fast else None)
        return tariff.rates(tokens) if tariff else None


class Targets:
    """`provider` is the one that the user named or the upstream's host implies, if any."""

    def __init__(self, provider: str | None, overrides: Mapping[str, Json] | None = None) -> None:
        if provider and provider not in providers():
            raise InputError(f"Unknown provider {provider!r}. Use {', '.join(providers())}.")
        self._provider = provider
        self._overrides = overrides
        self._known = lru_cache(maxsize=256)(self._find)

    def find(self, dialect: str, name: str, parameters: Json) -> Target:
        return self._known(dialect, name, parameters.get("speed") == "fast")

    def _find(self, dialect: str, name: str, fast: bool) -> Target:
        model = resolve_model(name, self._provider, dialect)
        return Target(model, rules_for(model, self._overrides), fast)


def provider_at(url: str) -> str | None:
    host = urlsplit(url).netloc.replace("localhost", "127.0.0.1")
    for name, provider in providers().items():
        urls = filter(None, [provider.base_url, provider.former_base_url])
        patterns = [*provider.hosts, *(urlsplit(each).netloc for each in urls)]
        if any(fnmatchcase(host, pattern) for pattern in patterns):
            return name
    return None
