"""Turns `/name arguments` into a message: from a skill, a command file or an MCP prompt."""

from pathlib import Path

from warmline.agent.notes.mentions import find_mentions
from warmline.agent.parts import Parts
from warmline.agent.questions import Question
from warmline.catalog.entries import SKILL_PREFIX, Entry, plain_name
from warmline.catalog.mcp.listings import RemotePrompt
from warmline.catalog.mcp.server import Server
from warmline.catalog.templates import Template, split_arguments
from warmline.config.other_agents import UserFolders
from warmline.errors import InputError, WarmlineError
from warmline.text import one_line
from warmline.tools.base import ToolError
from warmline.wire.messages import Image, Text
from warmline.workspace.secrets import is_secret_file


class UserCommands:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._catalog = parts.runtime.catalog

    def summaries(self) -> dict[str, str]:
        """Each command's arguments and description, by name."""
        found = {
            skill.command_name: f"{skill.command.hint} {skill.description}".strip()
            for skill in self._skills()
        }
        for server in self._catalog.servers.values():
            for name, prompt in server.prompts.items():
                found.setdefault(name, f"{_usage(prompt)} {prompt.description}".strip())
        return found

    async def expand(self, name: str, typed: str) -> list[Text | Image] | None:
        """What to send after the user's own line. None if nothing has this name."""
        if skill := self._skill_named(name):
            return await self._from_skill(skill, typed)
        # Claude Code spells a prompt's name with `mcp__` in front.
        name = plain_name(name.removeprefix("mcp__").replace(":", "__", 1))
        if not (server := self._catalog.server_of(name)):
            return None
        try:
            if name not in server.prompts:
                await server.connected()
            prompt = server.prompts.get(name)
            return await _from_prompt(server, name, prompt, typed) if prompt else None
        except ToolError as error:
            raise WarmlineError(f"/{name} failed. {error}") from error

    def _skills(self) -> list[Entry]:
        return [skill for skill in self._catalog.skills().values() if skill.command.offered]

    def _skill_named(self, name: str) -> Entry | None:
        """A command in a subfolder also goes by its own name, if no other has it."""
        name, skills = name.removeprefix(SKILL_PREFIX), self._skills()
        exact = [skill for skill in skills if name in (skill.name, skill.command_name)]
        short = [skill for skill in skills if skill.command_name.endswith(f":{name}")]
        return exact[0] if exact else short[0] if len(short) == 1 else None

    async def _from_skill(self, skill: Entry, typed: str) -> list[Text | Image]:
        template = Template(skill, typed, self._catalog.root, self._parts.recorder.id)
        self._catalog.open_folder(skill)
        commands = dict.fromkeys(template.commands())
        permissions = self._parts.runtime.permissions
        rules = await self._allowed_rules(skill)
        permissions.approvals.for_turn = [permissions.parse("allow", rule) for rule in rules]
        try:
            outputs = {each: await self._output_of(each) for each in commands}
        except BaseException:
            permissions.approvals.for_turn = []
            raise
        text = Text(
            f"Follow the skill {skill.command_name}:\n\n{skill.text(template.text(outputs))}"
        )
        return [text, *self._attachments(skill, skill.body)]

    async def _allowed_rules(self, skill: Entry) -> tuple[str, ...]:
        """The rules of a skill's `allowed-tools`, if the user agrees to them, now or earlier."""
        if not skill.command.allowed_tools:
            return ()
        from warmline.catalog.grants import skill_source
        from warmline.config.importers.consent import Consent

        runtime = self._parts.runtime
        user_home = UserFolders(runtime.environ, runtime.home.config).home
        if not (source := skill_source(skill, self._catalog.root, user_home)):
            return ()
        consent = Consent(runtime.home, None if source.personal else runtime.workspace, [source])
        [grant] = source.grants
        if not consent.answer(grant) and runtime.ask:
            title = f"/{skill.command_name} Whenever you type it, these would need no approval:"
            rules = "\n".join(skill.command.allowed_tools)
            if (await runtime.ask(Question("approval", title, rules, once=True))).choice != "no":
                consent.accept_only(grant)
        elif not (consent.answer(grant) or runtime.approve_all):
            self._parts.recorder.warn(
                f"Not in use yet: allowed-tools in {source.path}. "
                f"Read the file, then run `{consent.command}`."
            )
        return grant.rules if consent.answer(grant) else ()

    async def _output_of(self, command: str) -> str:
        """Run a command under the rules, sandbox and hooks that the model's own would meet."""
        try:
            return await self._parts.executor.run_aside("shell", {"command": command})
        except ToolError as error:
            self._parts.recorder.warn(f"`{one_line(command)}` was not run. {error}")
            return f"(`{command}` was not run. {error})"

    def _attachments(self, skill: Entry, text: str) -> list[Text | Image]:
        """Attach the files that the text mentions with @. A repository's text stays inside it."""
        runtime, root = self._parts.runtime, self._catalog.root

        def may_read(path: Path) -> bool:
            is_open = path.resolve().is_relative_to(root) and not is_secret_file(str(path))
            return (skill.is_personal(root) or is_open) and runtime.permissions.may_read(path)

        # Its author cannot know in which subfolder a session will start.
        elsewhere = [root, *([Path(skill.file).parent] if skill.file else [])]
        # Prose is full of words such as `@types/node`, so a name that is no file goes unremarked.
        found = find_mentions(text, runtime.workspace, may_read, elsewhere)
        mentions = [each for each in found if each.part]
        for mention in mentions:
            if not mention.is_whole:
                self._parts.recorder.warn(mention.report)
        return [mention.part for mention in mentions if mention.part]


async def _from_prompt(
    server: Server, name: str, prompt: RemotePrompt, typed: str
) -> list[Text | Image]:
    """Arguments go by `name=value`, or else in order, and the last takes all that is left."""
    given: dict[str, str] = {}
    words = []
    for word in split_arguments(typed):
        key, is_named, value = word.partition("=")
        if is_named and key in prompt.arguments:
            given[key] = value
        else:
            words.append(word)
    if unnamed := [key for key in prompt.arguments if key not in given]:
        last = len(unnamed) - 1
        values = [*words[:last], *([" ".join(words[last:])] if words[last:] else [])]
        given |= zip(unnamed, values, strict=False)
    if missing := [key for key in prompt.required if key not in given]:
        raise InputError(f"/{name} needs {' and '.join(missing)}: /{name} {_usage(prompt)}")
    outcome = await server.prompt(prompt, given)
    return [Text(f"Follow the prompt {name}:\n\n{outcome.text}"), *outcome.images]


def _usage(prompt: RemotePrompt) -> str:
    return " ".join(f"<{n}>" if n in prompt.required else f"[{n}]" for n in prompt.arguments)
