"""Knows which variables hold credentials, and masks every credential in text."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from warmline.cache.rules import providers
from warmline.config.settings import Settings
from warmline.errors import InputError
from warmline.patterns import lazy_pattern
from warmline.transport.credentials.store import SecretStore
from warmline.transport.headers import header_lines

# Keys for providers that Warmline does not read itself, or other names for ones that it does.
_OTHER_KEYS = (
    "ANTHROPIC_AWS_API_KEY",
    "AZURE_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_ADMIN_KEY",
    "XAI_API_KEY",
)
# Anything shorter is a placeholder, and may well be an ordinary word.
_SHORTEST_SECRET = 12
_SECRET_HEADER = lazy_pattern("auth|cookie|credential|key|pass|secret|sign|token", re.IGNORECASE)


@cache
def credential_variables() -> frozenset[str]:
    """The variables that hold a provider's key, token or extra headers."""
    named = (
        name
        for each in providers().values()
        for name in (each.key_variable, each.token_variable, each.headers_variable)
    )
    return frozenset({*filter(None, named), *_OTHER_KEYS})


class Redactor:
    """Masks the user's credentials for every provider, in use or not, as `[LABEL]`."""

    def __init__(self, settings: Settings, environ: Mapping[str, str], store: SecretStore) -> None:
        self._store = store
        self._labels: dict[str, str] = {}
        self.variables = {*credential_variables(), *filter(None, [settings.key_variable])}
        """Those to keep out of a command's environment."""
        headers = list(settings.headers.items())
        lists = {each.headers_variable for each in providers().values()}
        for name in sorted(self.variables):
            if name in lists:
                headers += header_lines(environ.get(name, ""))
            else:
                self.add(name, environ.get(name, ""))
        for name, value in headers:
            # Not every value: masking `application/json` would corrupt the code that is read.
            if _SECRET_HEADER.search(name) or re.search(r"\d", value):
                self.add(f"{name} header", re.sub(r"(?i)^\s*(bearer|basic) ", "", value))

    @property
    def masks(self) -> tuple[str, ...]:
        self._add_stored()
        return tuple(f"[{label}]" for label in self._labels.values())

    def add(self, label: str, secret: str) -> None:
        if len(secret := secret.strip()) >= _SHORTEST_SECRET:
            self._labels.setdefault(secret, label)

    def _add_stored(self) -> None:
        # Looked up each time, since a login or a renewal in another process can add to them.
        with suppress(InputError):
            for name, secret in self._store.readable().items():
                self.add(f"stored {name}", secret)

    def redact(self, text: str) -> str:
        self._add_stored()
        # Longest first, since one secret may contain another.
        for secret in sorted(self._labels, key=len, reverse=True):
            text = text.replace(secret, f"[{self._labels[secret]}]")
        return text
