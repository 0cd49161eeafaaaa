"""Turns a model's name, as a request or a store spells it, into `PROVIDER/NAME`.

Rules and prices are looked up by that form, so every spelling is known here and nowhere else.
"""

import re
from functools import lru_cache

from warmline.cache.rules import SELF_HOSTED, providers
from warmline.wire.dialects.registry import DIALECTS

_MAKERS = {
    "anthropic": r"claude-",
    "openai": r"gpt-(?!oss)|codex-|o\d",
    "gemini": r"gemini-",
    "deepseek": r"deepseek-",
}
# Bedrock writes us.anthropic.claude-sonnet-5-5-v1:0, alone or at the end of an ARN. Vertex writes
# claude-sonnet-5-5@20260801, and Gemini models/gemini-3-pro.
_CLOUD_NAME = re.compile(
    r"(?:.*\banthropic\.)?(?:models/)?(.*?)(?:-v\d+:\d+|(?<=\d)-v1|@\d+)?", re.DOTALL
)
# OpenRouter's permanent names put the version first: claude-4.5-sonnet-20250929.
_VERSION_FIRST = re.compile(r"^claude-([4-9](?:\.\d)?)-(opus|sonnet|haiku)")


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
    if re.search(SELF_HOSTED, provider):
        return f"chat/{provider}/{name}"
    prefix = name.partition("/")[0] if "/" in name else ""
    if dialect and prefix == "anthropic":
        return f"openrouter/{name}"
    if re.search(SELF_HOSTED, prefix.lower()):
        return name if prefix in providers() else f"chat/{name}"
    for maker, family in _MAKERS.items():
        if match := re.search(rf"(?:^|[/.])((?:{family}).*)", name.lower()):
            # The rules table has rows of its own for OpenAI's models over Chat Completions.
            route = "chat" if (maker, dialect) == ("openai", "chat") else maker
            return f"{route}/{_VERSION_FIRST.sub(_family_first, match[1])}"
    if prefix in providers() and not dialect:
        return name
    return f"{DIALECTS[dialect].usual_provider if dialect in DIALECTS else 'chat'}/{name}"


def plain_name(name: str) -> str:
    """The maker's own name for a model, without what a cloud adds to it."""
    match = _CLOUD_NAME.fullmatch(name)
    return match[1] if match else name


def _family_first(match: re.Match[str]) -> str:
    return f"claude-{match[2]}-{match[1].replace('.', '-')}"
