"""Three ways to offer LiveMCPBench's 527 tools, over one conversation of its first 20 tasks.

The tasks' tools are called in order, and each result is 4,000 characters long. The model is
scripted and the bill is simulated. Warmline's side is the real agent, with real MCP processes.
"""

import asyncio
import json
import os
import sys
import tempfile
from itertools import groupby
from pathlib import Path

import httpx2
from msgspec.structs import replace

from tests.support.agents import CLAUDE, breaks
from tests.support.catalogs import NO_DOWNLOADS, discover, listing_server, use
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.cache.markers import marked_turns
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import rules_for
from warmline.catalog.entries import plain_name
from warmline.config.other_agents import MANAGED_FOLDER_VARIABLE
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer
from warmline.session.events import ToolFinished
from warmline.text import dollars
from warmline.wire.dialects.registry import CODECS
from warmline.wire.messages import AssistantTurn, Text, ToolCall, ToolResult, UserTurn
from warmline.wire.request import Markers, Request

TASKS = 20
REPORTED = (1, 5, 20)
RESULT_CHARACTERS = 4_000
ROUTED = 10
RULES = rules_for(CLAUDE)


def read_rows(name: str) -> list[dict]:
    path = Path(os.environ["WARMLINE_DATA"], "retrieval", "livemcpbench", name)
    return [json.loads(line) for line in path.read_text().splitlines()]


def example(schema: dict) -> object:
    """A least value that fits the schema."""
    if "default" in schema or "enum" in schema:
        return schema.get("default", schema.get("enum", [None])[0])
    match schema.get("type"):
        case "object":
            properties = schema.get("properties", {})
            return {key: example(properties.get(key, {})) for key in schema.get("required", ())}
        case "array":
            return [example(schema.get("items", {}))] * max(schema.get("minItems", 0), 1)
        case "integer" | "number":
            return max(schema.get("minimum", 1), 1)
        case "boolean":
            return True
    return example(schema["anyOf"][0]) if "anyOf" in schema else "x" * schema.get("minLength", 1)


def needed(task: dict) -> list[str]:
    return [plain_name(group[0]) for group in task["groups"]]


def settings(tools: list[dict], folder: Path) -> str:
    tables = [NO_DOWNLOADS]
    for name, rows in groupby(sorted(tools, key=lambda t: t["server"]), lambda t: t["server"]):
        listing = [
            {
                "name": row["name"].partition("__")[2],
                "description": row["description"],
                "inputSchema": row["input_schema"],
            }
            for row in rows
        ]
        padding = f'env = {{ PAD = "{RESULT_CHARACTERS}" }}'
        file = folder / f"{len(tables)}.json"
        tables.append(listing_server(plain_name(name), file, listing, more=padding))
    return "".join(tables)


def warmline_steps(agent, task: dict):
    """One search for each of the task's steps, and one by name for each tool that those miss."""
    entries, history = agent.parts.runtime.catalog.entries, agent.parts.conversation.history
    yield Answer(calls=[discover(step).calls[0] for step in task["steps"]])
    for name in needed(task):
        if not history.shows(entries[name].key("card")):
            yield discover(name)
        yield use(name, **example(entries[name].schema))
    yield Answer("Done.")


async def run_warmline(tasks: list[dict], scratch: Path):
    """Also gives the head and the routed tools, for the other two to use."""
    environ = {"PATH": os.environ["PATH"], "HOME": str(scratch), "WARMLINE_HOME": str(scratch)}
    environ[MANAGED_FOLDER_VARIABLE] = str(scratch)
    environ |= {"ANTHROPIC_API_KEY": "dummy", "WARMLINE_STRICT_CACHE": "1"}
    ends, routed, shown = [], [], []
    with LabProvider([]) as lab:
        choices = {"model": CLAUDE, "base_url": lab.url, "approve_all": True}
        async with open_agent(
            Options(workspace=scratch / "work", **choices), shown.append, Services(environ=environ)
        ) as agent:
            catalog = agent.parts.runtime.catalog
            await catalog.list_servers(wait_seconds=None)
            for task in tasks:
                steps = warmline_steps(agent, task)
                lab.script = lambda _, steps=steps: next(steps)
                await agent.turn(Text(task["query"]))
                ends.append(len(lab.exchanges))
                found = await catalog.search(task["query"], ROUTED, wait_seconds=0)
                routed.append(sorted({*needed(task), *(match.entry.name for match in found)}))
            specs = {name: each.spec for name, each in catalog.entries.items() if each.group}
    failed = [e.result.text for e in shown if isinstance(e, ToolFinished) and e.result.is_error]
    assert not failed, failed
    own = tuple(t for t in agent.parts.conversation.head.tools if t.name not in ("discover", "use"))
    offered = [[specs[name] for name in names if name in specs] for names in routed]
    return (lab.exchanges, ends), replace(agent.parts.conversation.head, tools=own), specs, offered


def run_declared(tasks: list[dict], head, specs: dict, offered: list[list]):
    """A client that declares the offered tools in the head, with the same cache markers."""
    turns, ends = [], []
    codec = CODECS["anthropic"]
    headers = codec.headers(RULES.capabilities, "dummy")
    with LabProvider(lambda _: Answer("Done.")) as lab, httpx2.Client(trust_env=False) as client:
        for task, tools in zip(tasks, offered, strict=True):
            turns.append(UserTurn(content=(Text(task["query"]),)))
            for name in [*needed(task), None]:
                last = len(turns) - 3 if len(turns) > 1 else None
                marked = marked_turns(turns, last, RULES.capabilities, RULES.look_back)
                declared = replace(head, tools=(*head.tools, *tools))
                model = CLAUDE.partition("/")[2]
                request = Request(model, RULES.capabilities, declared, turns, Markers(marked))
                arguments = example(specs[name].parameters) if name else {}
                reply = use(name, **arguments) if name else Answer("Done.")
                lab.script = [reply]
                body = codec.encode(request)
                client.post(lab.url + codec.path, content=body, headers=headers).raise_for_status()
                turns += answered(name, json.dumps(arguments), f"call_{len(turns)}")
            ends.append(len(lab.exchanges))
    return lab.exchanges, ends


def answered(name: str | None, arguments: str, call_id: str) -> list:
    if name is None:
        return [AssistantTurn((Text("Done."),))]
    result = ToolResult(call_id, arguments.ljust(RESULT_CHARACTERS, "."))
    return [AssistantTurn((ToolCall(call_id, name, arguments),)), UserTurn((result,))]


def report(title: str, exchanges: list, ends: list[int]) -> None:
    tariff = tariff_for(CLAUDE, RULES, exchanges[0].at)
    costs = [tariff.cost(exchange.usage) for exchange in exchanges]
    spent = " | ".join(dollars(sum(costs[: ends[count - 1]])) for count in REPORTED)
    read = sum(e.usage.cache_read for e in exchanges) / sum(e.usage.prompt for e in exchanges)
    first, broken = len(exchanges[0].body) / 1000, len(breaks(exchanges))
    print(f"| {title} | {first:.0f} KB | {len(exchanges)} | {broken} | {read:.0%} | {spent} |")


def main() -> None:
    if not os.environ.get("WARMLINE_DATA"):
        sys.exit("Set WARMLINE_DATA to the folder that holds retrieval/livemcpbench.")
    tasks = read_rows("queries.jsonl")[:TASKS]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "work").mkdir()
        (scratch / "config.toml").write_text(settings(read_rows("catalog.jsonl"), scratch))
        ours, head, specs, routed = asyncio.run(run_warmline(tasks, scratch))
    counts = " | ".join(f"After {count}" for count in REPORTED)
    print(f"| Simulated | First request | Requests | Breaks | Read from cache | {counts} |")
    print(f"|---|{'--:|' * (4 + len(REPORTED))}")
    everything = [list(specs.values())] * len(tasks)
    report(f"All {len(specs)} tools up front", *run_declared(tasks, head, specs, everything))
    report("Routed for each message", *run_declared(tasks, head, specs, routed))
    report("Warmline", *ours)


if __name__ == "__main__":
    main()
