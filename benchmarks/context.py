"""The five context strategies on three real source trees.

Strategies and tools are real. The search is a script, not a model, and tokens are estimated at
four characters each. Name trees to run only those: `python -m benchmarks.context werkzeug`.
"""

import asyncio
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

import msgspec

from tests.support.agents import CLAUDE
from tests.support.projects import Project, read_tree
from warmline.agent.factory import open_agent
from warmline.agent.options import Options
from warmline.config.other_agents import MANAGED_FOLDER_VARIABLE
from warmline.config.places import Home
from warmline.lab.provider import LabProvider
from warmline.session.store import project_folder
from warmline.workspace.registry import NAMES

TREES = {"werkzeug": "3.1.3", "transformers": "4.56.2", "ansible": "11.1.0"}
SAMPLE_SIZES = (10, 30, 100, 300, 1000)
SEARCHES = 20
ADDED, DELETED = 10, 5
# Anthropic's prices, as multiples of one input token.
READ, WRITE, OUTPUT = 0.1, 1.25, 5
ANSWER_TOKENS = 30
CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE", ".cache")).resolve()


def tokens(text):
    return len(text) / 4


def fetched(package):
    requirement = f"{package}=={TREES[package]}"
    folder = CACHE / "trees" / requirement
    if not folder.exists():
        uv = shutil.which("uv") or ".uv/bin/uv"
        options = ["--quiet", "--no-config", "--no-deps", "--python", sys.executable]
        subprocess.run(
            [uv, "pip", "install", *options, "--target", folder, requirement], check=True
        )
    return folder


@contextmanager
def timed(row, column):
    """CPU time includes git's."""
    before = os.times()
    started = time.perf_counter()
    yield
    cpu = sum(os.times()[:4]) - sum(before[:4])
    row[column] = f"{time.perf_counter() - started:.2f} ({cpu:.2f})"


def symbols_of(folder):
    """Name, file and line of each function or class that is defined once and imported elsewhere.

    Found with regular expressions, so as to share nothing with the map.
    """
    places, imported = defaultdict(list), Counter()
    for path in sorted(folder.rglob("*.py")):
        text = path.read_text(errors="replace")
        for match in re.finditer(r"(?m)^(?:async def|def|class) (\w+)", text):
            line = text.count("\n", 0, match.start()) + 1
            places[match[1]].append((str(path.relative_to(folder)), line))
        for names in re.findall(r"(?m)^ *from \S+ import (\([^)]*\)|.*)", text):
            imported.update(re.findall(r"\w+", names))
    return [(name, *at[0]) for name, at in places.items() if len(at) == 1 and imported[name]]


class Session:
    """One strategy on one tree."""

    def __init__(self, project, name, usual_head, embeddings="off"):
        self.project = project
        self.chosen = chosen = project.open(name, embeddings=embeddings)
        assert chosen.name == name, project.warnings
        self.project_text = chosen.project_text()
        specs = [tool.spec for tool in chosen.tools] if chosen.tools else usual_head.tools
        system = chosen.system_prompt(usual_head.system)
        self.head = msgspec.json.encode(specs).decode() + system + self.project_text
        body = self.project_text.split("\n\n", 2)[-1]
        self.files_shown = read_tree(body)[0] if name == "listing" else set(body.splitlines())
        project.visible, project.told = {}, {}
        self.notes = project.step(chosen)

    async def ready(self):
        if self.chosen.name == "semantic":
            await self.project.use(self.chosen, query="ready")

    async def search(self, symbol, file, line):
        """Each call with its result, and whether the strategy's own entry showed the file.

        The script flatters the eager strategies: where the head shows the file, it knows that
        this is the one, and the line too, and goes straight there.
        """
        steps, name = [], self.chosen.name

        async def call(tool, **arguments):
            if tool in ("grep", "read"):
                result = await self.project.text(tool, **arguments)
                self.project.views.clear()
                self.project.digests.clear()
            else:
                result = await self.project.use(self.chosen, **arguments)
            steps.append((json.dumps({"name": tool, "arguments": arguments}), result))
            return result

        pattern = rf"(def|class) {symbol}\b"
        if name == "shell":
            await call("terminal", text=f"git --no-pager grep -nP '{pattern}'\n")
            await call("terminal", text=f"sed -n {line},{line + 39}p {file}\n")
            return steps, False
        located = file in self.files_shown
        if name == "map" and not located:
            located = file in (await call("repo_map", focus=symbol)).splitlines()
        if name == "semantic":
            result = await call("code_search", query=symbol)
            if re.search(rf"(?m)^(async )?{pattern}", result):
                return steps, True
            located = f"\n{file}:" in f"\n{result}"
        if not located:
            await call("grep", pattern=pattern)
        await call("read", path=file, offset=line, limit=40)
        return steps, located

    def bill(self, steps):
        """All tokens sent and received; their cost with the head in the cache; and without."""
        head = prefix = tokens(self.head)
        fresh, total, cost = tokens(self.notes) + ANSWER_TOKENS, 0, 0
        for call, result in [*steps, ("." * 4 * ANSWER_TOKENS, "")]:
            total += prefix + fresh + tokens(call)
            cost += prefix * READ + fresh * WRITE + tokens(call) * OUTPUT
            prefix, fresh = prefix + fresh, tokens(call + result)
        return total, cost, cost + head * (WRITE - READ)

    async def searches(self, symbols):
        sample = random.Random(0).sample(symbols, min(SEARCHES, len(symbols)))
        results = [await self.search(*symbol) for symbol in sample]
        total, warm, cold = map(mean, zip(*(self.bill(steps) for steps, _ in results), strict=True))
        up_front = mean(file in self.files_shown for _, file, _ in symbols)
        return {
            "Shown up front": f"{up_front:.0%}",
            "Shown within one call": f"{sum(found for _, found in results)}/{len(sample)}",
            "Turns": f"{mean(len(steps) + 1 for steps, _ in results):.1f}",
            "Tokens": f"{total:,.0f}",
            "Cost, warm head": f"{warm:,.0f}",
            "Cost, cold head": f"{cold:,.0f}",
        }


def committed_copy(source, names, folder):
    project = Project(folder)
    for name in names:
        project.put(name, (source / name).read_bytes())
    project.commit()
    return project


def teammate_of(project, folder):
    """Another clone, with work of its own under way."""
    subprocess.run(["git", "clone", "-q", project.workspace, folder], check=True)
    teammate = Project(folder)
    teammate.put("scratch.py", "def mine(): pass\n")
    return teammate


def share_parses(project, teammate):
    """To save time. The teammate still ranks and draws its own map."""
    own, other = (project_folder(Home.find(), each.workspace) for each in (project, teammate))
    for cache in own.glob("index/tags-*"):
        (other / "index").mkdir(parents=True, exist_ok=True)
        shutil.copy(cache, other / "index")


async def after_a_commit(session, row):
    project, draw = session.project, random.Random(1)
    sources = sorted(project.git("ls-files", "*.py").splitlines())
    for number, name in enumerate(draw.sample(sources, ADDED)):
        text = (project.workspace / name).read_text(errors="replace")
        project.put(f"{name.removesuffix('.py')}_new.py", f"{text}\ndef added_{number}(): pass\n")
    for name in draw.sample(sources, DELETED):
        (project.workspace / name).unlink()
    project.commit()
    with timed(row, "Catching up"):
        row["Commit: note tokens"] = f"{tokens(project.step(session.chosen)):,.0f}"
        await session.ready()
    following = project.open(session.chosen.name).project_text()
    rewritten = tokens(following) if following != session.project_text else 0
    row["Commit: next head's new tokens"] = f"{rewritten:,.0f}"
    project.git("reset", "-q", "--hard", "HEAD~")


async def measure(project, teammate, name, symbols, usual_head):
    row = {"Strategy": name}
    for column in ("Cold start", "Warm start"):
        await project.close()
        with timed(row, column):
            session = Session(project, name, usual_head)
            await session.ready()
    row["Up-front tokens"] = f"{tokens(session.head + session.notes):,.0f}"
    share_parses(project, teammate)
    other = session.head.removesuffix(session.project_text) + teammate.open(name).project_text()
    shared = os.path.commonprefix([session.head.encode(), other.encode()])  # noqa: RUF071
    row["Head bytes shared"] = f"{len(shared):,} of {len(session.head.encode()):,}"
    await asyncio.sleep(2)  # Until the folders' stamps can be trusted.
    project.step(session.chosen)
    with timed(row, "Idle step"):
        project.step(session.chosen)
    with timed(row, "All searches"):
        row |= await session.searches(symbols)
    await after_a_commit(session, row)
    await project.close()
    return row


async def with_embeddings(project, symbols, usual_head):
    row = {"Strategy": "semantic, with the default model"}
    shutil.rmtree(project_folder(Home.find(), project.workspace) / "index")
    with timed(row, "Cold start"):
        session = Session(project, "semantic", usual_head, embeddings="auto")
        await asyncio.to_thread(session.chosen._index.start().thread.join)
    row |= await session.searches(symbols)
    await project.close()
    return row


async def break_even(source, scratch, usual_head):
    names = sorted(str(path.relative_to(source)) for path in source.rglob("*.py"))
    symbols = symbols_of(source)
    # A file that defines a symbol comes first, so that the smallest sample has one to seek.
    random.Random(0).shuffle(names)
    names.sort(key=lambda name: name != symbols[0][1])
    for size in SAMPLE_SIZES:
        project = committed_copy(source, names[:size], scratch / f"sample-{size}")
        present = [symbol for symbol in symbols if symbol[1] in names[:size]]
        row = {"Files": f"{size:,}"}
        for name in ("jit", "listing", "map"):
            found = await Session(project, name, usual_head).searches(present)
            row[f"{name}, warm / cold"] = f"{found['Cost, warm head']} / {found['Cost, cold head']}"
        yield row


def show(title, rows):
    print(f"\n{title}\n\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    for row in rows:
        print(f"| {' | '.join(row.get(column, '') for column in rows[0])} |", flush=True)


async def usual_head_in(folder):
    folder.mkdir()
    with LabProvider([]) as lab:
        options = Options(workspace=folder, model=CLAUDE, base_url=lab.url)
        async with open_agent(options, lambda _: None) as agent:
            return agent.parts.conversation.head


async def main(scratch, packages):
    sources = {package: fetched(package) for package in packages}
    os.environ.setdefault("HF_HOME", str(CACHE / "huggingface"))
    os.environ.update(HOME=str(scratch), WARMLINE_HOME=str(scratch / "home"))
    os.environ[MANAGED_FOLDER_VARIABLE] = str(scratch)
    os.environ.update(ANTHROPIC_API_KEY="dummy")
    (scratch / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[gc]\nauto = 0\n"
    )
    usual_head = await usual_head_in(scratch / "empty")
    print("Times are wall (CPU) seconds. Costs are estimated input tokens. Searches: scripted.")
    for package, source in sources.items():
        names = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
        project = committed_copy(source, names, scratch / package)
        teammate = teammate_of(project, scratch / f"{package}-teammate")
        symbols = symbols_of(project.workspace)
        rows = []
        for name in NAMES:
            rows.append(await measure(project, teammate, name, symbols, usual_head))
            print(package, rows[-1], file=sys.stderr)
        if package == "werkzeug":
            rows.append(await with_embeddings(project, symbols, usual_head))
        show(f"{package}: {len(names):,} files, {len(symbols):,} symbols", rows)
        print(*(set(project.warnings)), sep="\n", file=sys.stderr)
        if package == "transformers":
            rows = [row async for row in break_even(source, scratch, usual_head)]
            show("The cost of one search, on samples of transformers", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder).resolve(), sys.argv[1:] or TREES))
