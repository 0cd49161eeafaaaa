"""Finds the endpoint for a model. A provider that needs code is one module and one line here."""

import pkgutil

from warmline.cache.rules import Rules, rules_for, split_model
from warmline.errors import InputError
from warmline.transport.credentials.user import UserSetup
from warmline.transport.endpoint import Endpoint

# By name, so that a session loads only the one that it uses.
_SUBCLASSES = {
    "azure": "azure:AzureOpenAI",
    "bedrock": "bedrock:Bedrock",
    "chatgpt": "chatgpt:ChatGpt",
    "foundry": "azure:Foundry",
    "vertex": "vertex:Vertex",
}


class Endpoints:
    """One endpoint a provider, shared by an agent and its subagents so that tokens are too."""

    def __init__(self, user: UserSetup) -> None:
        self.user = user
        self._opened: dict[str, Endpoint] = {}
        self._rules: dict[tuple[str, bool], Rules] = {}

    def of(self, model: str) -> Endpoint:
        if not model.isprintable():
            raise InputError(f"{model!a} is not a model's name.")
        return self.named(split_model(model)[0])

    def rules(self, model: str) -> Rules:
        """With the user's overrides, and the prices of the region in use."""
        provider = model.partition("/")[0]
        regional = provider in _SUBCLASSES and self.named(provider).is_regional
        if (model, regional) not in self._rules:
            overrides = self.user.settings.models
            self._rules[model, regional] = rules_for(model, overrides, regional=regional)
        return self._rules[model, regional]

    def named(self, provider: str) -> Endpoint:
        if provider not in self._opened:
            subclass = _SUBCLASSES.get(provider)
            kind = pkgutil.resolve_name(f"{__package__}.{subclass}") if subclass else Endpoint
            self._opened[provider] = kind(provider, self.user)
        return self._opened[provider]
