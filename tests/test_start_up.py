"""What is loaded before the user sees anything. `make bench-startup` has the times."""

import json
import sys

from tests.support.bench_fixtures import bench

__all__ = ["bench"]

# Prints what is loaded at the first connection, or else at the end.
REPORT = """
import atexit, json, os, re, sys
def report():
    compiled = [
        f"{name}.{key}"
        for name, module in list(sys.modules.items()) if name.startswith("warmline")
        for key, value in vars(module).items() if isinstance(value, re.Pattern)
    ]
    print("\\n" + json.dumps([list(sys.modules), compiled]), flush=True)
    os._exit(0)
atexit.register(report)
sys.addaudithook(lambda event, _: event == "socket.connect" and report())
"""
MAIN = "from warmline.cli import main; main()"
ON_DEMAND = {
    *("aiohttp", "botocore", "bs4", "genai_prices", "google.auth", "jinja2", "jsonschema"),
    *("keyring", "markdown_it", "mcp", "numpy", "PIL", "pydantic", "pygments.lexers"),
    *("rapidfuzz", "tomlkit", "tree_sitter", "wcmatch", "yaml"),
    *("warmline.acp", "warmline.fleet", "warmline.lab", "warmline.profiler"),
    "warmline.config.importers.merge",
}
TERMINAL = {"prompt_toolkit", "rich"}


def loaded(bench, script, *arguments):
    """The modules, after checking that none of Warmline's compiled a pattern on import."""
    printed = bench.execute([sys.executable, "-c", REPORT + script, *arguments]).stdout
    modules, compiled = json.loads(printed.splitlines()[-1])
    assert compiled == [], "use lazy_pattern"
    return set(modules)


def test_the_first_request_waits_for_nothing_heavy(bench):
    modules = loaded(bench, MAIN, *bench.command("hello")[1:])
    assert "anyio._backends._asyncio" in modules, "it ended before connecting"
    assert not modules & (ON_DEMAND | TERMINAL | {"difflib"})


def test_the_terminal_loads_only_its_own_libraries(bench):
    modules = loaded(bench, "import warmline.terminal.app")
    assert modules & (ON_DEMAND | TERMINAL) == TERMINAL


def test_help_loads_no_agent(bench):
    modules = loaded(bench, MAIN, "--help")
    assert "warmline.cli.commands.tune" in modules
    agent = {"asyncio", "httpx2", "ssl", "warmline.agent", "warmline.session"}
    assert not modules & (ON_DEMAND | TERMINAL | agent)
