"""Claude and Gemini on Google's Vertex AI.

The base URL that a session keeps ends in `/projects/PROJECT/locations/LOCATION`.
"""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from functools import cached_property
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

from warmline.errors import InputError, MissingCredentialError, install_extra
from warmline.transport.credentials.credential import (
    Credential,
    RenewedToken,
    bearer,
)
from warmline.transport.endpoint import Endpoint, checked_label
from warmline.wire.failures import ProviderError
from warmline.wire.request import Capabilities, DialectName

_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_PROJECT_PATH = re.compile(r"/projects/[^/]+/locations/(?P<location>[^/]+)")
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_GCLOUD = 'set `key_command = ["gcloud", "auth", "print-access-token"]`'
# google-auth's own margin before a token expires.
_MARGIN_SECONDS = 225


class Vertex(Endpoint):
    not_found_advice = (
        "Check that the model is enabled in your project and served in CLOUD_ML_REGION. "
        "Ids look like claude-sonnet-5-5, claude-haiku-4-5@20251001 or google/gemini-2.5-pro."
    )
    _location_in_url: str | None = None

    def dialect(self, model: str) -> DialectName:
        return "chat" if model.startswith("vertex/google/") else "anthropic"

    def default_url(self, model: str) -> str:
        location = self._location()
        host = _HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
        return self.completed_url(model, f"https://{host}/v1")

    def completed_url(self, model: str, url: str) -> str:
        if given := _PROJECT_PATH.search(url):
            self._location_in_url = given["location"]
            return url[: given.end()]
        location = self._location()
        return f"{url}/projects/{quote(self._project(), safe=':')}/locations/{location}"

    def url_after_switch(self, model: str, url: str) -> str:
        return self.completed_url(model, url)

    def path(self, model: str, *, streams: bool) -> str:
        if self.dialect(model) == "chat":
            return "/endpoints/openapi" + super().path(model, streams=streams)
        name = quote(model.partition("/")[2], safe="@")
        method = "streamRawPredict" if streams else "rawPredict"
        return f"/publishers/anthropic/models/{name}:{method}"

    @property
    def is_regional(self) -> bool:
        location = self._location_in_url or self.user.variable("CLOUD_ML_REGION") or "global"
        return location.lower() != "global"

    def api_headers(self, model: str, capabilities: Capabilities) -> dict[str, str]:
        headers = super().api_headers(model, capabilities)
        # The body states the version.
        headers.pop("anthropic-version", None)
        return headers

    def key_headers(self, key: str) -> dict[str, str]:
        return bearer(key)

    def default_credential(self) -> Credential | None:
        with suppress(ModuleNotFoundError):
            if find_spec("google.auth"):
                return GoogleDefault(self.user, bearer)
        return None

    def missing_credential(self) -> str:
        return (
            f"No credential for Vertex. In your settings, {_GCLOUD}. "
            f"Google's default credentials need an extra. {install_extra('vertex')}"
        )

    def _location(self) -> str:
        if not (location := self.user.variable("CLOUD_ML_REGION")):
            raise InputError("Vertex needs a location. Set CLOUD_ML_REGION, such as global.")
        return checked_label(location, "a Google Cloud location")

    def _project(self) -> str:
        project = self.user.variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        if not project and isinstance(credential := self.credential(), GoogleDefault):
            _, project = credential.found
        if not project:
            raise InputError("Vertex needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
        return project


class GoogleDefault(RenewedToken):
    """Application Default Credentials: a service account, gcloud's sign-in, or the machine's."""

    origin = "Google's default credentials"

    @cached_property
    def found(self) -> tuple[Any, str | None]:
        """The credentials, and the project that they name."""
        import google.auth

        with _google_errors():
            return google.auth.default(scopes=[_SCOPE])

    async def fetch(self, stale: str | None) -> tuple[str, float]:
        return await asyncio.to_thread(self._refresh)

    def _refresh(self) -> tuple[str, float]:
        from google.auth.transport.requests import Request

        credentials, _ = self.found
        try:
            with _google_errors():
                credentials.refresh(Request())
        except InputError:
            # So that a new sign-in is found without a restart.
            del self.found
            raise
        expiry = credentials.expiry
        good_until = expiry.replace(tzinfo=UTC).timestamp() if expiry else float("inf")
        return credentials.token, good_until - _MARGIN_SECONDS


@contextmanager
def _google_errors() -> Iterator[None]:
    from google.auth import exceptions

    advice = f"Run `gcloud auth application-default login`, or {_GCLOUD}."
    try:
        yield
    except exceptions.GoogleAuthError as error:
        if isinstance(error, exceptions.TransportError) or error.retryable:
            raise ProviderError("transient", "Google's token service did not answer") from error
        reason = str(error.args[0] if error.args else error).rstrip(".")
        raise MissingCredentialError(
            f"No usable Google credentials ({reason}). {advice}"
        ) from error
