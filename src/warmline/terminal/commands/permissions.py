"""/permissions and /add-dir."""

import shlex

from warmline.agent.access import Access
from warmline.errors import InputError
from warmline.terminal.commands.base import CommandContext, command
from warmline.text import one_line
from warmline.tools.permissions import Acceptance

_MODES: dict[str, tuple[Acceptance, str]] = {
    "edits": ("accept_edits", "Edits in the workspace"),
    "sandboxed": ("accept_sandboxed", "Sandboxed commands"),
}
_USAGE = (
    "/permissions edits|sandboxed on|off   Accept these without a question, or ask again\n"
    "/permissions allow|ask|deny RULE      Save a rule, such as shell(make test *)\n"
    "/permissions remove RULE"
)


@command("permissions", "Show or change what runs unasked", takes_text=True, while_working=True)
async def permissions(context: CommandContext, text: str) -> None:
    access = context.agent.access
    match text.split(maxsplit=1):
        case []:
            context.view.say(f"{_overview(access, context.agent.sandbox_fault())}\n\n{_USAGE}", "")
        case [("edits" | "sandboxed") as name, ("on" | "off") as state]:
            access.set_accepting(_MODES[name][0], state == "on")
            context.view.say(_mode_line(access, name, context.agent.sandbox_fault()))
        case [("allow" | "ask" | "deny") as kind, typed]:
            for rule in access.rules_meant(kind, typed):
                access.save_rule(kind, rule)
                context.view.say(f"Saved for this repository: {kind} {rule}")
        case ["remove", rule]:
            access.remove_rule(rule)
            context.view.say(f"Removed {rule}")
        case _:
            raise InputError(f"Use one of:\n{_USAGE}")


@command("add-dir", "Let the tools use another folder", takes_text=True, while_working=True)
async def add_folder(context: CommandContext, name: str) -> None:
    if not name:
        raise InputError("Put the folder after /add-dir.")
    access = context.agent.access
    try:
        folder = access.add_folder(name)
    except InputError as error:
        # A terminal quotes or escapes a folder that is dragged into it.
        try:
            (unquoted,) = shlex.split(name)
        except ValueError:
            raise error from None
        folder = access.add_folder(unquoted)
    context.view.say(f"The tools may read and change {folder} until you leave.")


def _overview(access: Access, sandbox_fault: str | None) -> str:
    lines = [_mode_line(access, name, sandbox_fault) for name in _MODES]
    lines += [f"Added folder: {folder}" for folder in access.folders()]
    rules = [
        f"{rule.kind:<6}{one_line(rule.text, 500)}  ({rule.source})".removesuffix("  (settings)")
        for rule in access.rules()
    ]
    return "\n".join([*lines, "", *(rules or ["No rules."])])


def _mode_line(access: Access, name: str, sandbox_fault: str | None) -> str:
    mode, what = _MODES[name]
    if mode == "accept_sandboxed" and sandbox_fault:
        return f"Commands are asked about, as there is no sandbox: {sandbox_fault}."
    return f"{what} are {'accepted' if access.accepts(mode) else 'asked about'}."
