"""A shell's start-up file. Only plain exports are understood, and nothing is run."""

import re
from collections.abc import Sequence

from msgspec import Struct

from warmline.profiler.tune.settings import Value


class Shell(Struct, frozen=True):
    command: str
    separator: str

    def parse(self, text: str) -> dict[str, str]:
        return {export["name"]: export["value"] for export in self._exports(text)}

    def put(self, text: str, keys: Sequence[str], value: Value, newline: str) -> str:
        if export := self._exports(text, keys[0])[-1:]:
            start, end = export[0].span("value")
            return f"{text[:start]}{value}{text[end:]}"
        ended = text + newline if text and not text.endswith("\n") else text
        return f"{ended}{self.command} {keys[0]}{self.separator}{value}{newline}"

    def remove(self, text: str, keys: Sequence[str]) -> str:
        start, end = self._exports(text, keys[0])[-1].span()
        return text[:start] + text[end:]

    def _exports(self, text: str, name: str = r"\w+") -> list[re.Match[str]]:
        """An indented one is left alone: it is probably under a condition."""
        assignment = rf"""(?P<name>{name}){self.separator}(["']?)(?P<value>\w+)\2"""
        return list(re.finditer(rf"(?m)^{self.command} {assignment}( +#.*)? *\r?$\n?", text))


POSIX = Shell("export", "=")
FISH = Shell("set -gx", " ")
