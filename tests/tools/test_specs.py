import subprocess
import sys

import msgspec
import pytest

from tests.support.workbench import TOOLS
from warmline.catalog.discover import Discover
from warmline.catalog.use import Use
from warmline.errors import InputError
from warmline.tools.base import ToolError
from warmline.tools.function import FunctionTool


def test_the_specs_leave_room_for_the_prompt_and_the_agents_own_two():
    specs = [tool.spec for tool in (*TOOLS.values(), Discover, Use)]
    assert len(msgspec.json.encode(specs)) < 9000 - 3000 - 2 * 750


def test_importing_the_tools_loads_nothing_heavy():
    script = "import sys, warmline.tools.builtin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"difflib", "httpx2", "rich", "wcmatch"} & set(loaded)


async def test_a_python_function_is_a_tool(bench):
    def divide(a: int, b: int = 2):
        """Divide a by b."""
        return {"quotient": a / b}

    async def greet(name: str):
        return f"hello {name}"

    async def call(function, **arguments):
        return (await FunctionTool(function).prepare(arguments, bench.context).run()).text

    spec = FunctionTool(divide).spec
    assert (spec.description, spec.parameters["required"]) == ("Divide a by b.", ["a"])
    assert await call(divide, a="3") == '{"quotient":1.5}'
    assert await call(greet, name="you") == "hello you"
    with pytest.raises(ToolError, match="ZeroDivisionError"):
        await call(divide, a=1, b=0)
    with pytest.raises(ToolError, match="Invalid arguments"):
        await call(divide, a="three")


def test_a_function_that_cannot_be_a_tool_is_refused():
    def spread(*values): ...
    def opaque(process: subprocess.Popen): ...

    for function in (spread, opaque, lambda: None):
        with pytest.raises(InputError):
            FunctionTool(function)
