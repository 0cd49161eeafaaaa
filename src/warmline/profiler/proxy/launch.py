"""Points a client's usual base-URL variables at the proxy."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from warmline.cache.rules import providers
from warmline.errors import InputError
from warmline.profiler.targets import provider_at

# The variables of each vendor's SDK and of LiteLLM. Only OpenAI's have the /v1 in them.
_VARIABLES = {
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL",),
    "deepseek": ("DEEPSEEK_BASE_URL",),
}


def client_variables(proxy_url: str, upstream: str) -> dict[str, str]:
    """In front of a vendor's own API, only its variables: another's key must not be sent there."""
    vendor = provider_at(upstream)
    vendors = [vendor] if vendor in ("anthropic", "openai", "gemini") else list(_VARIABLES)
    path = urlsplit(upstream).path.rstrip("/")
    version = "/v1" if not path or path.endswith("/v1") else ""
    return {
        name: proxy_url + (version if each == "openai" else "")
        for each in vendors
        for name in _VARIABLES[each]
    }


def usual_upstream(environ: Mapping[str, str]) -> str:
    """Where the client would have gone without the proxy, if the environment leaves no doubt."""
    urls = {environ[name] for names in _VARIABLES.values() for name in names if environ.get(name)}
    keyed = [providers()[name] for name in ("anthropic", "openai")]
    found = urls or {each.base_url for each in keyed if environ.get(each.key_variable or "")}
    if len(found) != 1:
        raise InputError("Name the provider, as in --upstream https://api.anthropic.com.")
    return found.pop()
