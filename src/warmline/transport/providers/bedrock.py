"""Claude on Amazon Bedrock, through its Messages API, with an API key or AWS's request signing.

An inference profile (`global.anthropic.…`) is served by the runtime's host, and a bare id
(`anthropic.…`) by Mantle's.
"""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from warmline.errors import InputError, MissingCredentialError, install_extra
from warmline.transport.credentials.credential import (
    Credential,
    HttpRequest,
)
from warmline.transport.credentials.user import UserSetup
from warmline.transport.endpoint import Endpoint, checked_label
from warmline.wire.failures import ProviderError

_MANTLE_URL = "https://bedrock-mantle.REGION.api.aws/anthropic"
_AWS_HOST = re.compile(r"\bbedrock-(?P<api>runtime|mantle)(?:-fips)?\.(?P<region>[a-z0-9-]+)\.")
_REGION_IN_NAME = re.compile(r"^bedrock/(?:[a-z-]+\.)?anthropic\.")
_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class Bedrock(Endpoint):
    not_found_advice = (
        "Use an id such as global.anthropic.claude-sonnet-5-5 that your region has, and a base URL "
        "that ends in /anthropic. Models that only InvokeModel serves are not supported."
    )

    def in_region_of(self, model: str, current: str) -> str:
        region = _REGION_IN_NAME.match(current)
        return _REGION_IN_NAME.sub(region[0], model) if region else model

    def url_in_environment(self, model: str) -> str | None:
        variables = [self.provider.base_url_variable, "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"]
        return self.user.variable(*(reversed(variables) if _is_mantle_id(model) else variables))

    def completed_url(self, model: str, url: str) -> str:
        parts = urlsplit(url)
        return f"{url}/anthropic" if _AWS_HOST.search(parts.netloc) and not parts.path else url

    def default_url(self, model: str) -> str:
        return self._url_in(_region(self.user), model)

    def url_after_switch(self, model: str, url: str) -> str:
        host = _AWS_HOST.search(url)
        usual = (self.provider.base_url, _MANTLE_URL)
        if host and url in (each.replace("REGION", host["region"]) for each in usual):
            return self._url_in(host["region"], model)
        return url

    def command_headers(self, token: str) -> dict[str, str]:
        """In one header only: to AWS, `authorization` is a second credential."""
        return self.key_headers(token)

    def default_credential(self) -> Credential | None:
        return AwsSignature(self.user) if find_spec("botocore") else None

    def missing_credential(self) -> str:
        return (
            f"No API key for Bedrock. Run `warmline login bedrock` or set {self.key_variable}. "
            f"Signing with your AWS credentials needs an extra. {install_extra('bedrock')}"
        )

    def _url_in(self, region: str, model: str) -> str:
        url = _MANTLE_URL if _is_mantle_id(model) else self.provider.base_url
        return url.replace("REGION", region)


class AwsSignature(Credential):
    """Signature Version 4, with the credentials that the AWS command line would use."""

    origin = "your AWS credentials"

    def __init__(self, user: UserSetup) -> None:
        self._user = user
        self._found: Any = None
        # Only now are they a provider's key. On other routes, commands may need them.
        user.redactor.variables.update(_KEY_VARIABLES)
        self._mask(*map(user.variable, _KEY_VARIABLES[1:]))

    async def headers(self, request: HttpRequest) -> dict[str, str]:
        # Finding or refreshing credentials may run a program, or ask a server.
        return await asyncio.to_thread(self._sign, request)

    def discard(self, refused: HttpRequest) -> bool:
        """Another program may have written new credentials to the profile."""
        self._found = None
        return not self._user.variable(_KEY_VARIABLES[0])

    def _sign(self, request: HttpRequest) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        with _aws_errors():
            found = self._found = self._found or self._find()
            keys = found.get_frozen_credentials()
        self._mask(keys.secret_key, keys.token)
        host = _AWS_HOST.search(urlsplit(request.url).netloc)
        # Behind a gateway, only the model's id says which of the two APIs is meant.
        is_mantle = host["api"] == "mantle" if host else b'"model":"anthropic.' in request.body[:99]
        region = host["region"] if host else _region(self._user)
        headers = {name: value for name, value in request.headers.items() if name != "connection"}
        signed = AWSRequest("POST", request.url, headers, request.body)
        SigV4Auth(keys, "bedrock-mantle" if is_mantle else "bedrock", region).add_auth(signed)
        return {name.lower(): value for name, value in signed.headers.items()}

    def _find(self) -> Any:
        from botocore.credentials import Credentials

        key_id, secret, token = map(self._user.variable, _KEY_VARIABLES)
        if key_id and secret:
            return Credentials(key_id, secret, token)
        if found := _session(self._user).get_credentials():
            return found
        raise MissingCredentialError(
            "No AWS credentials were found. Run `aws sso login` or set AWS_PROFILE; "
            "or, for a Bedrock API key, run `warmline login bedrock`."
        )

    def _mask(self, secret: str | None, token: str | None) -> None:
        self._user.redactor.add("AWS_SECRET_ACCESS_KEY", secret or "")
        self._user.redactor.add("AWS_SESSION_TOKEN", token or "")


def _is_mantle_id(model: str) -> bool:
    return model.startswith("bedrock/anthropic.")


def _region(user: UserSetup) -> str:
    region = user.variable("AWS_REGION", "AWS_DEFAULT_REGION")
    if not region and find_spec("botocore"):
        with _aws_errors():
            region = _session(user).get_config_variable("region")
    if not region:
        raise InputError("Bedrock needs a region. Set AWS_REGION, such as us-east-1.")
    return checked_label(region, "an AWS region")


def _session(user: UserSetup) -> Any:
    from botocore.session import Session

    return Session(profile=user.variable("AWS_PROFILE"))


@contextmanager
def _aws_errors() -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise ProviderError("transient", "AWS's credentials service did not answer") from error
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise InputError(f"Your AWS set-up cannot be used: {error}") from error
