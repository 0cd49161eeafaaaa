"""Settings for MCP servers, and short ways to write calls to the catalog."""

import json
import sys

from tests.support import mcp_listing
from tests.support.agents import call
from warmline.session.events import Note, ToolFinished

NO_DOWNLOADS = '[catalog]\nembeddings = "off"\n'


def server(name, *arguments, more=""):
    command = json.dumps([sys.executable, *map(str, arguments)])
    return f"[mcp.{json.dumps(name)}]\ncommand = {command}\n{more}\n"


def listing_server(name, file, tools, *gate, more=""):
    file.write_text(json.dumps(tools))
    return server(name, "-S", mcp_listing.__file__, file, *gate, more=more)


def tool(name, description="", /, **properties):
    schemas = {key: {"type": kind} for key, kind in properties.items()}
    schema = {"type": "object", "properties": schemas, "required": list(schemas)}
    return {"name": name, "description": description, "inputSchema": schema}


def use(name, /, **arguments):
    return call("use", name=name, arguments=arguments)


def discover(query):
    return call("discover", query=query)


def results(bench):
    return [event.result.text for event in bench.shown(ToolFinished)]


def notes(bench, topic):
    return [event.text for event in bench.shown(Note) if event.topic == topic]


def put(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name
