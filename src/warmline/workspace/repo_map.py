"""`map`: the commit's most used definitions up front, and a focused map through `repo_map`."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha1, sha256

from msgspec import Struct

from warmline.storage import write_private
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolOutcome, tool_spec
from warmline.wire.messages import Json
from warmline.wire.prompt import digest
from warmline.workspace.checkout import Checkout
from warmline.workspace.context import WorkspaceContext
from warmline.workspace.listing import Listing
from warmline.workspace.progress import ProgressMeter, from_any_thread
from warmline.workspace.prompts import prompt
from warmline.workspace.ranking import ranked
from warmline.workspace.tag_cache import FORMAT, TagCache
from warmline.workspace.tags import Definition, Tags, grammar_of, require_extra
from warmline.workspace.tree import CHARACTERS_PER_TOKEN, quoted

# The first is the most that Aider gives its map by default, and the second the least.
_MAP_TOKENS = 4_000
_FOCUSED_TOKENS = 1_000


class _Arguments(Struct, forbid_unknown_fields=True):
    focus: str = ""


class Map(Listing):
    """Shows a commit's main definitions in the head, and added or removed files in notes."""

    name = "map"

    def __init__(self, workspace_context: WorkspaceContext) -> None:
        require_extra()
        super().__init__(workspace_context)
        self._cache = TagCache(workspace_context.index_folder)
        self.entries = [RepoMap(self._checkout, self._cache)]
        self._text = ""

    async def prepare(self) -> None:
        self._text = await asyncio.to_thread(self._draw, from_any_thread(self._context.progress))

    def project_text(self) -> str:
        return self._text or self._draw(self._context.progress)

    async def close(self) -> None:
        self._cache.close()

    def _draw(self, progress: Callable[[str], None]) -> str:
        """Render the map. The last is cached, as ranking a large repository takes seconds."""
        sources = {name: blob for name, blob in self._committed.items() if grammar_of(name)}
        key = sha256(ascii((FORMAT, _MAP_TOKENS, sources)).encode()).hexdigest()
        path = self._context.index_folder / "map.txt"
        with suppress(OSError, UnicodeError):
            saved_key, _, text = path.read_text("utf-8").partition("\n")
            if saved_key == key:
                return _titled(text)
        tags = self._cache.tags(
            sources,
            lambda names: self._checkout.blobs([sources[name] for name in names]),
            ProgressMeter("Mapping the repository", "files", progress),
        )
        text = render_definitions(ranked(tags), _MAP_TOKENS)
        with suppress(OSError):
            write_private(path, f"{key}\n{text}".encode())
        return _titled(text)


class RepoMap:
    spec = tool_spec(
        "repo_map",
        "Map the definitions that matter around a task, from the files as they are now. focus "
        "names identifiers, files or folders; without it, the files that you have read count.",
        required=0,
        focus="string",
    )

    def __init__(self, checkout: Checkout, cache: TagCache) -> None:
        self._checkout = checkout
        self._cache = cache
        self._blobs: dict[tuple[str, str], str] = {}

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        focus = parse_arguments(arguments, _Arguments).focus

        async def run() -> ToolOutcome:
            text = await asyncio.to_thread(self._focused, focus, context)
            key = f"map repo_map {digest(text.encode())}"
            if context.seen.shows(key):
                return ToolOutcome("The map is exactly as it was shown above.")
            return ToolOutcome(text, admitted=(key,))

        return Action("repo_map", "read", focus, run)

    def _focused(self, focus: str, context: ToolContext) -> str:
        tags = self._current_tags()
        words = set(re.findall(r"[^\s,;`'\"]+", focus))
        places = {word.removeprefix("./").strip("/") for word in words}
        files = {name for name in tags if any(f"/{place}/" in f"/{name}/" for place in places)}
        paths = {word for word in words if "/" in word or grammar_of(word)}
        names = set(re.findall(r"[\w$]+", " ".join(words - paths)))
        defined = names & {each.name for file in tags.values() for each in file.definitions}
        if defined:
            # A bare word that names a definition does not also mean a folder.
            files = {name for name in files if not defined & set(name.split("/"))}
        read = {name for name in tags if context.seen.last_digest(f"{context.workspace}/{name}")}
        starts = files if files or defined else read
        # The model knows what the files that it has read define, and needs what they use.
        known = {name for name in read if context.seen.visible_views(f"{context.workspace}/{name}")}
        definitions = (
            (name, definition)
            for name, definition in ranked(tags, starts, defined)
            if name not in known or name in files or definition.name in defined
        )
        text = (
            render_definitions(definitions, _FOCUSED_TOKENS) or "No other definitions were found."
        )
        if words and not (files or defined):
            return f"[No definition or source file has such a name. Try grep.]\n{text}"
        return text

    def _current_tags(self) -> dict[str, Tags]:
        """A file that is as committed has the same blob id, and so is not parsed again."""
        sources = [each for each in self._checkout.sources().items() if grammar_of(each[0])]
        self._blobs = {
            source: self._blobs.get(source) or _blob_id(self._checkout.read(source[0]))
            for source in sources
        }
        return self._cache.tags(
            {name: blob for (name, _), blob in self._blobs.items()},
            lambda names: map(self._checkout.read, names),
            ProgressMeter("", "", lambda _: None),
        )


def render_definitions(definitions: Iterable[tuple[str, Definition]], tokens: int) -> str:
    """Show as many of the top definitions as fit, by file, with the best file first."""
    room = tokens * CHARACTERS_PER_TOKEN
    files: dict[str, dict[int, str]] = defaultdict(dict)
    for name, definition in definitions:
        line = f" {definition.line}:{definition.signature}"
        room -= len(line) + 1 + (0 if name in files else len(quoted(name)) + 1)
        if room < 0:
            break
        files[name][definition.line] = line
    return "\n".join(
        "\n".join([quoted(name), *(lines[number] for number in sorted(lines))])
        for name, lines in files.items()
    )


def _titled(text: str) -> str:
    return f"{prompt('map')}\n\n{text or '(No definitions are committed.)'}"


def _blob_id(content: bytes) -> str:
    return sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
