"""`/mcp`: the state of each MCP server, and signing in to one."""

from warmline.errors import InputError
from warmline.terminal.commands.base import CommandContext, command
from warmline.text import one_line

_USAGE = "Use /mcp, /mcp NAME, or /mcp with connect, login or logout before NAME."


@command("mcp", "Show the MCP servers; connect, login or logout NAME", takes_text=True)
async def mcp(context: CommandContext, text: str) -> None:
    catalog, view = context.agent.catalog, context.view
    match text.split():
        case [] if catalog.servers:
            width = max(map(len, catalog.servers))
            for name, server in catalog.servers.items():
                view.say(f"{name:<{width}}  {server.status}", "")
                if server.failure:
                    view.say(f"  {server.failure}", "yellow")
            view.say(_USAGE)
            return
        case []:
            view.say("No MCP server is set up. `warmline doctor` shows any that wait for trust.")
            return
        case ["connect" | "reconnect", name]:
            await catalog.server_named(name).restart()
        case ["login", name]:
            await catalog.server_named(name).sign_in(view.say)
        case ["logout", name]:
            await catalog.server_named(name).sign_out()
            view.say(f"Signed out of {name}.")
            return
        case [name] if name not in ("connect", "login", "logout"):
            server = catalog.server_named(name)
            await server.check_listing(None)
            offers = {entry.name: entry.description for entry in server.entries}
            offers |= {f"/{key}": prompt.description for key, prompt in server.prompts.items()}
            for key, description in offers.items():
                view.say(one_line(f"{key}: {description}", context.screen.width), "")
        case _:
            raise InputError(_USAGE)
    server = catalog.server_named(name)
    view.say(server.failure or f"{server.name}: {server.status}.", "yellow" * bool(server.failure))
