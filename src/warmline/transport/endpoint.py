"""Decides a request's URL and headers, and signs its final bytes.

`Endpoint` serves any provider that `rules.toml` describes in full. One with its own paths or
credentials subclasses it in `providers/`.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from warmline.cache.rules import providers
from warmline.errors import InputError, MissingCredentialError
from warmline.transport.credentials.credential import (
    Credential,
    FixedKey,
    HttpRequest,
    bearer,
    checked_key,
    is_claude_plan_token,
)
from warmline.transport.credentials.user import UserSetup
from warmline.transport.headers import checked_headers, header_lines, merged_headers
from warmline.wire.dialects.registry import CODECS
from warmline.wire.request import Capabilities, DialectName

_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key")


class Endpoint:
    """One provider, as this user reaches it. Every `model` is `PROVIDER/NAME`."""

    not_found_advice = "Check --model, and that --base-url ends in /v1 unless it serves Claude."
    quota_advice = "Check its billing."

    def __init__(self, name: str, user: UserSetup) -> None:
        self.name = name
        self.provider = providers()[name]
        self.user = user
        self._credential: Credential | None = None
        self._chosen_urls: set[str] = set()

    @property
    def is_configured(self) -> bool:
        """Whether `base_url`, `headers` and the key's settings are meant for this provider."""
        return self.user.settings.endpoint_provider in (None, self.name)

    def dialect(self, model: str) -> DialectName:
        return self.provider.dialect

    def in_region_of(self, model: str, current: str) -> str:
        """`model`, kept to the region that `current` is in, where a name states its region."""
        return model

    # The URL

    def chosen_url(self, model: str, flag: str | None) -> str | None:
        """From the flag, the vendor's variable or the setting; None where the user gave none."""
        setting = self.user.settings.base_url if self.is_configured else None
        if not (url := flag or self.url_in_environment(model) or setting):
            return None
        url = self.completed_url(model, checked_url(url.strip().rstrip("/"), "a base URL"))
        self._chosen_urls.add(url)
        return url

    def url_in_environment(self, model: str) -> str | None:
        return self.user.variable(self.provider.base_url_variable)

    def completed_url(self, model: str, url: str) -> str:
        """A base URL that the user gave, with whatever the vendor's SDK would add to it."""
        return url

    def default_url(self, model: str) -> str:
        return self.provider.base_url

    def url_after_switch(self, model: str, url: str) -> str:
        """Where a session at `url` finds another model of this provider."""
        return url

    def fallback_url(self, url: str) -> str | None:
        """Where else to look for a server whose default port differs between its releases."""
        usual = [self.provider.base_url, self.provider.former_base_url]
        if url not in usual or url in self._chosen_urls:
            return None
        return usual[1 - usual.index(url)]

    def path(self, model: str, *, streams: bool) -> str:
        return CODECS[self.dialect(model)].path

    @property
    def is_regional(self) -> bool:
        """Whether requests are pinned to a region in a way that the model's name does not show."""
        return False

    # The credential

    @property
    def key_variable(self) -> str | None:
        chosen = self.user.settings.key_variable if self.is_configured else None
        return chosen or self.provider.key_variable

    @property
    def _token_variable(self) -> str | None:
        """A variable of the user's choosing replaces both of the vendor's."""
        is_usual = self.key_variable == self.provider.key_variable
        return self.provider.token_variable if is_usual else None

    def key_headers(self, key: str) -> dict[str, str]:
        return CODECS[self.provider.dialect].headers(Capabilities(), key)

    def command_headers(self, token: str) -> dict[str, str]:
        """A key command may print a key or a token, and a gateway may read only one header."""
        return self.key_headers(token) | bearer(token)

    def default_credential(self) -> Credential | None:
        """What stands in where the user gave no key, such as a cloud's own credentials."""
        return None

    def missing_credential(self) -> str:
        return (
            f"No API key for {self.name}. Set {self.key_variable} or run "
            f"`warmline login {self.name}`, or try `warmline demo`, which needs none."
        )

    def given_credential(self) -> Credential | None:
        """The first of: the key command, the variables, a stored key, a header of the user's."""
        if self.is_configured and self.user.settings.key_command:
            from warmline.transport.credentials.key_command import KeyCommand

            return KeyCommand(self.user, self.command_headers)
        if credential := self._credential_in_environment():
            return credential
        if key := self.user.store.get(self.name):
            origin = f"the key stored by `warmline login {self.name}`"
            return FixedKey(origin, self.key_headers(checked_key(key, "The stored key")))
        if self._extra_headers().keys() & _CREDENTIAL_HEADERS:
            return FixedKey("your extra headers", {})
        return None

    def credential(self) -> Credential | None:
        """Runs and fetches nothing. Raises where the provider needs a credential and has none."""
        if self._credential is None:
            self._credential = self.given_credential() or self.default_credential()
        if self._credential is None and self.provider.key_required:
            raise MissingCredentialError(self.missing_credential())
        return self._credential

    def lacks_credential(self) -> bool:
        with suppress(MissingCredentialError):
            self.credential()
            return False
        return True

    def has_own_credential(self) -> bool:
        """Whether a variable or a login is meant for this very provider. Opens no keyring."""
        in_environment = self.user.variable(
            self.provider.key_variable, self.provider.token_variable
        )
        return bool(in_environment) or self.name in self.user.store.names()

    def outranks_stored_key(self) -> str | None:
        """The setting or variable that is used in place of a stored key, if any is set."""
        if self.is_configured and self.user.settings.key_command:
            return "`key_command`"
        return next(filter(self.user.variable, (self.key_variable, self._token_variable)), None)

    def check(self) -> None:
        """Raise now for what would stop every request."""
        self._extra_headers()
        self.credential()

    def _credential_in_environment(self) -> Credential | None:
        variable, headers = self.key_variable, {}
        if variable and (key := self.user.variable(variable)):
            headers[variable] = self.key_headers(checked_key(key, variable))
        variable = self._token_variable
        token = self.user.variable(variable)
        if variable and token and not (headers and is_claude_plan_token(token)):
            headers[variable] = bearer(checked_key(token, variable))
        if not headers:
            return None
        return FixedKey(" and ".join(headers), merged_headers(*headers.values()))

    # The request

    async def request(
        self, base_url: str, model: str, capabilities: Capabilities, body: bytes, *, streams: bool
    ) -> HttpRequest:
        """Call this for each attempt: tokens and signatures expire."""
        url = base_url + self.path(model, streams=streams)
        # The type is stated here, since AWS wants it signed.
        usual = {"content-type": "application/json"} | self.api_headers(model, capabilities)
        headers = merged_headers(usual, self._extra_headers())
        if credential := self.credential():
            proof = await credential.headers(HttpRequest(url, headers, body))
            headers = proof | headers
        return HttpRequest(url, headers, body)

    def api_headers(self, model: str, capabilities: Capabilities) -> dict[str, str]:
        return CODECS[self.dialect(model)].headers(capabilities, None)

    def _extra_headers(self) -> dict[str, str]:
        settings, provider = self.user.settings, self.provider
        layers = [checked_headers(settings.headers.items(), "`headers`")] * self.is_configured
        for header, variable in provider.header_variables.items():
            if value := self.user.variable(variable):
                layers.append(checked_headers([(header, value)], variable))
        if text := self.user.variable(provider.headers_variable):
            layers.append(checked_headers(header_lines(text), str(provider.headers_variable)))
        return merged_headers(*layers)


def checked_url(url: str, what: str) -> str:
    """`what` has its article, as in "a base URL"."""
    if "@" in url or "?" in url:
        # Not echoed, and not accepted: a base URL is written to logs.
        raise InputError(
            f"There must be no credentials or query in {what}. A key goes in a header."
        )
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url or "#" in url:
        raise InputError(f"{url!r} is not {what}. Write one like http://127.0.0.1:8080/v1.")
    return url


def checked_label(label: str, what: str) -> str:
    """A region or a resource. It becomes part of a host name, which it must not lead away from."""
    if not (label.isascii() and label.replace("-", "").isalnum()):
        raise InputError(f"{label!r} is not the name of {what}.")
    return label.lower()
