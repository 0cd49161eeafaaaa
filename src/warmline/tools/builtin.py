"""The tools that need nothing of the agent."""

from warmline.tools.base import Tool
from warmline.tools.change import Edit, Write
from warmline.tools.read import Read
from warmline.tools.search import Glob, Grep
from warmline.tools.shell import Shell


def builtin_tools() -> list[Tool]:
    return [Edit(), Glob(), Grep(), Read(), Shell(), Write()]
