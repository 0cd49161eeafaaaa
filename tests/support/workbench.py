"""The tools in a scratch workspace, called as the executor calls them."""

import asyncio
import os
import shutil
import subprocess

from msgspec.structs import replace

from warmline.config.places import Home, git_folders, repository_root
from warmline.config.settings import SandboxSettings
from warmline.session.store import project_folder
from warmline.tools.base import ToolContext
from warmline.tools.builtin import builtin_tools
from warmline.tools.environment import scrubbed
from warmline.tools.jobs import JobTool

TOOLS = {tool.spec.name: tool for tool in (*builtin_tools(), JobTool())}


class Workbench:
    def __init__(self, workspace):
        self.workspace = workspace
        self.views = []
        self.texts_shown = []
        self.digests = {}
        self.admitted = set()
        self.warnings = []
        home = Home.find()
        project = project_folder(home, workspace)
        self.context = ToolContext(
            workspace=workspace,
            folders=(),
            git_folders=tuple(git_folders(repository_root(workspace))),
            readable=(project / "output",),
            protected=(home.config, home.state),
            output_folder=project / "output",
            jobs_folder=project / "jobs",
            sandbox=SandboxSettings(enabled=False),
            environ=scrubbed(os.environ, ()),
            read_only=False,
            seen=self,
            may_read=lambda path: True,
            warn=self.warnings.append,
        )

    def shows(self, key):
        return key in self.admitted

    def visible_views(self, path):
        return [view for view in self.views if view.path == path]

    def last_digest(self, path):
        return self.digests.get(path)

    def set(self, **changes):
        self.context = replace(self.context, **changes)

    def only_programs(self, folder, *names):
        folder.mkdir()
        for name in names:
            (folder / name).symlink_to(shutil.which(name))
        self.set(environ={**self.context.environ, "PATH": str(folder)})

    def put(self, name, content):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.workspace, text=True)

    def prepare(self, tool, **arguments):
        return TOOLS[tool].prepare(arguments, self.context)

    async def call(self, tool, **arguments):
        outcome = await self.prepare(tool, **arguments).run()
        self.texts_shown.append((outcome.text, outcome.view and outcome.view.path))
        for view in filter(None, (outcome.view, *outcome.more_views)):
            self.views.append(view)
            self.digests[view.path] = view.digest
        return outcome

    async def text(self, tool, **arguments):
        return (await self.call(tool, **arguments)).text

    async def succeeds(self, command):
        return not (await self.call("shell", command=command)).is_error


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
