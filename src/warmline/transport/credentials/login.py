"""Stores a pasted key for a provider, and lists what is stored."""

import re

from warmline.cache.rules import providers
from warmline.errors import InputError
from warmline.transport.credentials import sign_in
from warmline.transport.credentials.credential import CLAUDE_PLANS, checked_key
from warmline.transport.credentials.store import SecretStore

# What comes along when a key is copied from a shell profile, a `.env` or a curl command.
_WRAPPING = re.compile(r"""(?:export\s+)?(?:[A-Z][A-Z_]+=(?!=*$))?(["']?)(?:Bearer\s+)?(.*)\1""")
_CLAUDE_PLANS = ("claude", "claude-code", "claude.ai", "max", "pro")


def checked_provider(name: str) -> str:
    """Takes a model's name too. An unknown one is not echoed, since it may be a key."""
    provider = name.partition("/")[0].lower()
    if provider in _CLAUDE_PLANS:
        raise InputError(f"{CLAUDE_PLANS} For an API key, run `warmline login anthropic`.")
    if provider not in providers():
        raise InputError(f"That is not a provider. Use one of {', '.join(providers())}.")
    return provider


def store_key(store: SecretStore, provider: str, pasted: str) -> str:
    """Returns where the key is kept."""
    match = _WRAPPING.fullmatch(pasted.strip())
    if not match or len(match[2].split()) != 1:
        fault = "more than a key" if pasted.strip() else "no key"
        raise InputError(f"That holds {fault}, so nothing was stored. Paste the key alone.")
    return store.set(provider, checked_key(match[2].strip(), "What you pasted"))


def logged_in(store: SecretStore) -> list[str]:
    keys = [name for name in store.names() if name in providers()]
    return [*keys, "chatgpt"] if sign_in.is_signed_in(store) else keys
