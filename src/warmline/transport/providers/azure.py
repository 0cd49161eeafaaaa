"""Claude in Microsoft Foundry, and Azure OpenAI. A model's name is its deployment's."""

from urllib.parse import urlsplit

from warmline.errors import InputError
from warmline.transport.credentials.credential import bearer
from warmline.transport.endpoint import Endpoint, checked_label

_ADVICE = "The name after the slash must be that of your deployment."


class Foundry(Endpoint):
    not_found_advice = f"{_ADVICE} The base URL ends in /anthropic."

    def default_url(self, model: str) -> str:
        if not (resource := self.user.variable("ANTHROPIC_FOUNDRY_RESOURCE")):
            raise InputError(
                "Foundry needs your resource. Set ANTHROPIC_FOUNDRY_RESOURCE, or pass "
                f"--base-url {self.provider.base_url}."
            )
        return self.provider.base_url.replace("RESOURCE", checked_label(resource, "a resource"))

    def completed_url(self, model: str, url: str) -> str:
        # The portal's "target URI" is the whole path.
        return _with_path(url.removesuffix("/v1/messages"), "/anthropic")

    def key_headers(self, key: str) -> dict[str, str]:
        """An Entra token, which is a JWT, is taken only as a bearer."""
        return bearer(key) if key.startswith("eyJ") else {"x-api-key": key, "api-key": key}


class AzureOpenAI(Endpoint):
    not_found_advice = f"{_ADVICE} The base URL ends in /openai/v1."

    def url_in_environment(self, model: str) -> str | None:
        """The variable holds the resource's address, to which the SDK adds the API's path."""
        if not (url := super().url_in_environment(model)):
            return None
        return url.rstrip("/").removesuffix("/openai/v1").removesuffix("/openai") + "/openai/v1"

    def default_url(self, model: str) -> str:
        raise InputError(
            f"Azure needs your resource. Set {self.provider.base_url_variable}, or pass "
            f"--base-url {self.provider.base_url}."
        )

    def completed_url(self, model: str, url: str) -> str:
        return _with_path(url, "/openai/v1")


def _with_path(url: str, path: str) -> str:
    """Complete a resource's bare address. A gateway's is left alone."""
    parts = urlsplit(url)
    return url + path if parts.netloc.endswith(".azure.com") and not parts.path else url
