"""Lists the head's file, search and shell tools."""

from warmline.tools.base import Tool
from warmline.tools.edit import Edit
from warmline.tools.read import Read
from warmline.tools.search import Glob, Grep
from warmline.tools.shell import Shell
from warmline.tools.write import Write


def builtin_tools() -> list[Tool]:
    return [Edit(), Glob(), Grep(), Read(), Shell(), Write()]
