"""The `use` tool: one fixed door to the tools that are not in the head."""

from collections.abc import Mapping

import msgspec

from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, Tool, ToolContext, ToolError, tool_spec
from warmline.wire.messages import Json


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json = {}


class Use:
    spec = tool_spec(
        "use",
        "Call a tool that is not in this list, by the name that a note or a result gave you.",
        required=1,
        name="string",
        arguments="object",
    )

    def __init__(self, entries: Mapping[str, Tool]) -> None:
        self._entries = entries

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        """The action is the real tool's, so that permissions apply to that and not to `use`."""
        wanted = parse_arguments(arguments, _Arguments)
        if wanted.name not in self._entries:
            known = ", ".join(sorted(self._entries))
            raise ToolError(f"There is nothing named {wanted.name!r} to use. There is: {known}.")
        return self._entries[wanted.name].prepare(wanted.arguments, context)
