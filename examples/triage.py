"""Gives the agent a Python function as a tool, and follows its work.

Run it in a repository, with a model set in config.toml or in WARMLINE_MODEL.
"""

import asyncio

import warmline


def open_tickets(component: str) -> dict[int, str]:
    """The open tickets of one component, by number."""
    return {"billing": {41: "Totals are off by a cent"}}.get(component, {})


async def main() -> None:
    async with warmline.open_session(tools=[open_tickets]) as session:
        async for event in session.run("Which billing ticket should we fix first, and where?"):
            match event:
                case warmline.ToolStarted():
                    print("calling", event.name)
                case warmline.Result():
                    print(event.text, event.usage)


asyncio.run(main())
