"""Skills, commands, agent definitions and policies, as the files that people write."""

import tomllib

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.catalog.entries import AgentOptions, CommandOptions, Entry, Kind, plain_name
from warmline.catalog.front_matter import FrontMatter, quoted
from warmline.errors import InputError

# Claude Code's, Cursor's and Copilot's names for a rule's globs.
_PATH_KEYS = ("paths", "globs", "applyTo")
_READING_TOOLS = {"read", "grep", "glob", "ls", "notebookread", "todowrite", "todoread", "todo"}
_READING_TOOLS |= {"webfetch", "websearch", "web_fetch", "web_search", "skill"}
# These describe a file, and ask nothing of an agent.
_REMARKS = {"name", "license", "metadata", "version", "author", "tags", "compatibility", "color"}


class _CodexAgent(Struct):
    description: str
    developer_instructions: str
    name: str = ""
    model: str = ""
    sandbox_mode: str = ""


def parse_entry(text: str, kind: Kind, default_name: str, *, is_command: bool = False) -> Entry:
    """A command is a skill that needs no description. Errors do not name the file."""
    fields = FrontMatter(text)
    name = plain_name(fields.text("name") if kind != "policy" else "") or plain_name(default_name)
    entry = Entry(name, kind, fields.text("description"), body=fields.body)
    if not entry.body:
        raise InputError("it has no text below its front matter")
    if kind != "policy" and not (entry.description or is_command):
        raise InputError("it needs a `description:` in front matter between two `---` lines")
    entry = {"policy": _policy, "agent": _agent}.get(kind, _skill)(entry, fields)
    title = entry.body.partition("\n")[0].lstrip("# ")
    unused = tuple(key for key in fields.unread() if key not in _REMARKS)
    return replace(entry, description=entry.description or title, unused=unused)


def parse_codex_agent(text: str, default_name: str) -> Entry:
    try:
        table = tomllib.loads(text)
        agent = msgspec.convert(table, _CodexAgent)
    except (ValueError, RecursionError) as error:
        raise InputError(str(error)) from error
    return Entry(
        plain_name(agent.name or default_name),
        "agent",
        agent.description,
        body=agent.developer_instructions.strip(),
        read_only=agent.sandbox_mode == "read-only",
        agent=AgentOptions(model=agent.model),
        unused=tuple(key for key in table if key not in _CodexAgent.__struct_fields__),
    )


def render_entry(entry: Entry) -> str:
    """The text that `parse_entry` turns back into this entry."""
    agent, command = entry.agent, entry.command
    optional = {
        "permissionMode": entry.read_only and "plan",
        "disallowedTools": agent.denied_tools,
        "model": agent.model,
        "disable-model-invocation": entry.manual,
        "argument-hint": command.hint,
        "arguments": command.parameters,
    }
    fields: dict[str, object] = {"description": entry.description}
    fields |= {key: value for key, value in optional.items() if value}
    if entry.kind == "policy":
        fields |= {"paths": entry.paths, "alwaysApply": entry.always}
    if agent.tools is not None:
        fields["tools"] = agent.tools
    if not command.offered:
        fields["user-invocable"] = False
    lines = [f"{key}: {quoted(value)}" for key, value in fields.items()]
    return "\n".join(["---", *lines, "---", entry.body])


def _policy(entry: Entry, fields: FrontMatter) -> Entry:
    paths = tuple(glob for key in _PATH_KEYS for glob in fields.items(key))
    always = fields.flag("alwaysApply", default=not (paths or entry.description))
    return replace(entry, paths=paths, always=always)


def _skill(entry: Entry, fields: FrontMatter) -> Entry:
    command = CommandOptions(
        hint=fields.text("argument-hint"),
        parameters=fields.items("arguments", spaces_too=True),
        allowed_tools=fields.items("allowed-tools", spaces_too=True),
        offered=fields.flag("user-invocable", default=True),
    )
    description = " ".join(filter(None, [entry.description, fields.text("when_to_use")]))
    # Without a description, the model could not tell when to use it.
    manual = fields.flag("disable-model-invocation") or not description
    return replace(entry, description=description, manual=manual, command=command)


def _agent(entry: Entry, fields: FrontMatter) -> Entry:
    tools = fields.items("tools", spaces_too=True)
    model = fields.text("model")
    options = AgentOptions(
        tools=tools if tools and "*" not in tools else None,
        denied_tools=fields.items("disallowedTools", spaces_too=True),
        model="" if model == "inherit" else model,
    )
    only_reads = bool(tools) and {t.partition("(")[0].lower() for t in tools} <= _READING_TOOLS
    read_only = fields.text("permissionMode") == "plan" or only_reads
    manual = fields.flag("disable-model-invocation")
    return replace(entry, read_only=read_only, manual=manual, agent=options)
