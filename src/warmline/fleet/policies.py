"""A policy is a named set of changes to the settings, under which every task is run once."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.config.settings import ContextName, Role, Settings
from warmline.errors import InputError
from warmline.fleet.tasks import check_name

_OF_ROLES = ("ttl", "keepalive", "checkpoint", "fold")
_OF_SESSIONS = ("model", "effort", "context")


class Policy(Struct, frozen=True, omit_defaults=True):
    name: str = "default"
    model: str | None = None
    effort: str | None = None
    context: ContextName | None = None
    of_roles: dict[str, str] = {}
    """Laid over every role, so that a task's subagents follow the policy too."""

    @property
    def folds(self) -> bool:
        return self.of_roles.get("fold", "off") != "off"

    def applied_to(self, settings: Settings) -> Settings:
        roles = {name: role | self.of_roles for name, role in settings.roles.items()}
        return replace(settings, roles=roles)


def parse_policies(specs: Sequence[str]) -> list[Policy]:
    """Each is `NAME:KEY=VALUE,...`, or `default` for the settings as they are."""
    policies = [_parse(spec) for spec in specs] or [Policy()]
    if len({policy.name.lower() for policy in policies}) < len(policies):
        raise InputError("Two policies have the same name.")
    return policies


def _parse(spec: str) -> Policy:
    if spec == Policy().name:
        return Policy()
    name, _, changes = spec.partition(":")
    pairs = [change.partition("=") for change in changes.split(",")]
    fields = {key.strip(): value.strip() for key, _, value in pairs}
    if not all(fields.values()) or fields.keys() - {*_OF_ROLES, *_OF_SESSIONS}:
        raise InputError(
            f"--policy {spec}: write NAME:KEY=VALUE,... such as long:ttl=1h,keepalive=off, or "
            f"`default`. The keys are {', '.join(_OF_ROLES + _OF_SESSIONS)}."
        )
    if len(fields) < len(pairs):
        raise InputError(f"--policy {spec}: a key is given twice. Use a --policy for each value.")
    check_name(name, "The policy's name")
    of_roles = {key: fields.pop(key) for key in _OF_ROLES if key in fields}
    try:
        msgspec.convert(of_roles, Role)
        return msgspec.convert({"name": name, "of_roles": of_roles, **fields}, Policy)
    except msgspec.ValidationError as error:
        raise InputError(f"--policy {spec}: {error}.".replace("`$.", "`")) from error
