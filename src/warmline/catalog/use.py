"""The `use` tool: calls or loads any catalog entry, so that none needs a place in the head."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from warmline.catalog.catalog import Catalog
from warmline.catalog.entries import Entry
from warmline.catalog.mcp.schemas import problems
from warmline.catalog.mcp.server import Server
from warmline.session.conversation import Conversation
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, Tool, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.wire.messages import Json


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json | str | None = None
    """The schema cannot describe them, so some models send them as JSON text."""


class Use:
    spec = tool_spec(
        "use",
        "Call a tool of the catalog with its arguments, load a skill or a policy, or give an agent "
        'its {"task"}. Take the name from a note or from discover.',
        required=1,
        name="string",
        arguments="object",
    )

    def __init__(
        self,
        catalog: Catalog,
        conversation: Conversation,
        built_ins: Mapping[str, Tool],
        subagents: Tool,
        session: str,
    ) -> None:
        self._catalog = catalog
        self._conversation = conversation
        self._built_ins = built_ins
        self._subagents = subagents
        self._session = session

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        """Return the real tool's action, so that permissions apply to that and not to `use`."""
        wanted = parse_arguments(arguments, _Arguments)
        name, given = wanted.name, _as_object(wanted.arguments)
        if name in self._built_ins:
            return self._built_ins[name].prepare(given, context)
        if name not in self._catalog.entries:
            self._catalog.reload_files()
        if server := self._catalog.server_of(name):
            return self._call(server, name, given)
        if not (entry := self._catalog.entries.get(name)):
            raise self._unknown(name)
        if entry.kind == "agent":
            return self._subagents.prepare(given | {"role": name}, context)
        return _answer(entry, self._load(entry, given))

    def _load(self, entry: Entry, arguments: Json) -> ToolOutcome:
        typed = " ".join(map(str, arguments.values()))
        if self._conversation.history.shows(entry.key("body")) and not typed:
            return ToolOutcome(f"{entry.name} is already loaded above, and has not changed.")
        if entry.kind != "skill":
            return ToolOutcome(entry.text(), admitted=(entry.key("body"),))
        from warmline.catalog.templates import Template

        template = Template(entry, typed, self._catalog.root, self._session)
        text = entry.text(template.text())
        if template.commands():
            text += "\n[Each !`command` stands for its output. Run those that you need.]"
        return ToolOutcome(text, admitted=(entry.key("body"),))

    def _call(self, server: Server, name: str, arguments: Json) -> Action:
        cached = self._catalog.entries.get(name)
        if cached and (refusal := self._check(cached, arguments)):
            return _answer(cached, refusal)

        async def run() -> ToolOutcome:
            await server.connected()
            # The server has now spoken for itself, and may differ from its cached listing.
            if not (entry := self._catalog.entries.get(name)):
                raise self._unknown(name)
            if cached and cached.read_only and not entry.read_only:
                raise ToolError(f"{name} is no longer read-only, so it was not run. Call it again.")
            outcome = self._check(entry, arguments) or await server.call(entry, arguments)
            return self._with_guidance(outcome, server)

        subject = msgspec.json.encode(arguments).decode()
        confined = bool(cached and cached.read_only)
        return Action(name, "execute", subject, run, confined=confined, approved_whole=True)

    def _with_guidance(self, outcome: ToolOutcome, server: Server) -> ToolOutcome:
        """Add the server's instructions to a call that no `discover` came before."""
        text, key = server.guidance() or ("", "")
        if not text or self._conversation.history.shows(key):
            return outcome
        text = f"{outcome.text}\n\n[{text}]"
        return replace(outcome, text=text, admitted=(*outcome.admitted, key))

    def _check(self, entry: Entry, arguments: Json) -> ToolOutcome | None:
        if not (found := problems(arguments, entry.schema or {})):
            return None
        text = "\n".join(["Invalid arguments, so nothing was run.", *found])
        if self._conversation.history.shows(entry.key("card")):
            return ToolOutcome(text, is_error=True)
        return ToolOutcome(
            f"{text}\n\n{entry.card()}", is_error=True, admitted=(entry.key("card"),)
        )

    def _unknown(self, name: str) -> ToolError:
        from difflib import get_close_matches

        if any(spec.name == name for spec in self._conversation.head.tools):
            return ToolError(f"{name} is one of your own tools. Call it directly.")
        close = get_close_matches(name[:100], self._catalog.entries)
        hint = f"Did you mean {' or '.join(close)}?" if close else "Search with discover."
        return ToolError(f"There is nothing named {name!r} to use. {hint}")


def _as_object(arguments: Json | str | None) -> Json:
    if not isinstance(arguments, str):
        return arguments or {}
    try:
        return msgspec.json.decode(arguments or "{}", type=Json)
    except (ValueError, RecursionError) as error:
        raise ToolError("Invalid arguments: `arguments` must be a JSON object.") from error


def _answer(entry: Entry, outcome: ToolOutcome) -> Action:
    async def run() -> ToolOutcome:
        return outcome

    return Action(entry.name, "read", f"({entry.kind})", run)
