"""Turns a model's name, as a request or a store spells it, into `PROVIDER/NAME`.

Rules and prices are looked up by that form. `spellings.py` knows the other ways to write a name.
"""

import re
from functools import lru_cache

from warmline.cache.rules import providers, vendor_name
from warmline.cache.spellings import claude_name, is_self_hosted, plain_name
from warmline.wire.dialects.registry import DIALECTS

_MAKERS = {
    "anthropic": r"claude-",
    "openai": r"gpt-(?!oss)|codex-|o\d",
    "gemini": r"gemini-",
    "deepseek": r"deepseek-",
}


@lru_cache(maxsize=1024)
def family_of(model: str) -> str:
    """Such as claude or gpt: what every source's spelling of one `PROVIDER/NAME` shares."""
    return vendor_name(model).rpartition("/")[2].partition("-")[0]


@lru_cache(maxsize=1024)
def resolve_model(name: str | None, provider: str | None = None, dialect: str | None = None) -> str:
    """`provider` is whoever served the call, by any name. `dialect` is that of a request.

    A reseller or gateway that the rules table lacks is taken to follow the model's maker.
    """
    name, provider = name or "unknown", (provider or "").lower()
    if provider in providers() and providers()[provider].serves:
        # A cloud's own spelling may state a region, which has its own prices.
        return f"{provider}/{name.removeprefix(f'{provider}/')}"
    name = plain_name(name)
    if provider in providers():
        return f"{provider}/{name.removeprefix(f'{provider}/') if provider in _MAKERS else name}"
    if is_self_hosted(provider):
        return f"chat/{provider}/{name}"
    prefix = name.partition("/")[0] if "/" in name else ""
    if dialect and prefix == "anthropic":
        return f"openrouter/{name}"
    if is_self_hosted(prefix):
        return name if prefix in providers() else f"chat/{name}"
    for maker, family in _MAKERS.items():
        if match := re.search(rf"(?:^|[/.])((?:{family}).*)", name.lower()):
            # The rules table has rows of its own for OpenAI's models over Chat Completions.
            route = "chat" if (maker, dialect) == ("openai", "chat") else maker
            return f"{route}/{claude_name(match[1]) or match[1]}"
    if prefix in providers() and not dialect:
        return name
    return f"{DIALECTS[dialect].usual_provider if dialect in DIALECTS else 'chat'}/{name}"
