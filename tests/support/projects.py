"""A scratch repository, seen through a context strategy."""

import re

from tests.support.workbench import Workbench
from warmline.config.catalog import CatalogSettings
from warmline.config.places import Home
from warmline.workspace.context import WorkspaceContext
from warmline.workspace.registry import open_strategy


class Project(Workbench):
    def __init__(self, workspace):
        workspace.mkdir(exist_ok=True)
        super().__init__(workspace)
        self.progress = []
        self.visible = {}
        self.told = {}
        self._opened = []

    def commit(self, files=None):
        for name, content in (files or {}).items():
            self.put(name, content)
        if not (self.workspace / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")

    def open(self, name, home=None, embeddings="off", database=None):
        site = WorkspaceContext(
            workspace=self.workspace,
            home=Home(home, home) if home else Home.find(),
            environ=self.context.environ,
            may_read=self.context.may_read,
            search=CatalogSettings(database=database, embeddings=embeddings),
            warn=self.warnings.append,
            progress=self.progress.append,
        )
        self._opened.append(open_strategy(name, site))
        return self._opened[-1]

    def step(self, chosen):
        """The text of the notes that the next step would append."""
        updates = chosen.notes(self.visible, self.told)
        for update in updates:
            self.visible[update.topic] = self.told[update.topic] = update.value
        return "\n".join(update.text for update in updates)

    async def use(self, chosen, **arguments):
        """Call the strategy's one entry or tool."""
        (tool,) = chosen.tools or chosen.entries
        return (await tool.prepare(arguments, self.context).run()).text

    async def close(self):
        while self._opened:
            await self._opened.pop().close()


def read_tree(text):
    """The files that a drawn tree names, and how many more it only counts. For plain names."""
    names, counted, folders = set(), 0, []
    for line in text.splitlines():
        del folders[len(line) - len(line.lstrip()) :]
        if closed := re.search(r"/ \(([\d,]+) files?\)$", line):
            counted += int(closed[1].replace(",", ""))
        elif line.endswith("/"):
            folders.append(line.strip())
        else:
            names.update("".join(folders) + name for name in line.split())
    return names, counted
