"""Checks that each encoded request extends its ancestor, and logs enough to check the next."""

from msgspec.structs import replace

from warmline.cache.difference import Difference, Outline, first_difference, shared_length
from warmline.session.conversation import Conversation
from warmline.session.events import Purpose, RequestSent
from warmline.wire.layout import PromptReader
from warmline.wire.prompt import Prompt

_KINDS = {"tools": "tool_set", "system": "system_text", "messages": "history_edit"}


class UndeclaredBreakError(AssertionError):
    """Always a fault in Warmline."""

    def __init__(self, kind: str, reason: str, intact_bytes: int) -> None:
        super().__init__(reason)
        self.kind = kind
        self.intact_bytes = intact_bytes


class Guard:
    """Reads the very bytes that go out, so that it can catch a fault in an encoder."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._readers: dict[str, PromptReader] = {}

    def inspect(
        self, purpose: Purpose, body: bytes, size: int
    ) -> tuple[RequestSent, UndeclaredBreakError | None]:
        route = self._conversation.route
        prompt = self._readers.setdefault(route.dialect, PromptReader(route.dialect)).read(body)
        # Where the body has no model, the URL has it.
        prompt = replace(prompt, model=prompt.model or route.model.partition("/")[2])
        outline = Outline.of(prompt)
        ancestor = self._conversation.ancestor
        kept = shared_length(ancestor.digests, outline.digests) if ancestor else 0
        added = tuple(outline.digests[kept:])
        sent = RequestSent(purpose, size, prompt.model, prompt.parameters, kept, added)
        difference = first_difference(ancestor, outline) if ancestor else None
        return sent, _describe(difference, prompt) if difference else None


def _describe(difference: Difference, prompt: Prompt) -> UndeclaredBreakError:
    if difference.where == "model":
        return UndeclaredBreakError("model", "the model changed", 0)
    if difference.where == "parameter":
        return UndeclaredBreakError("parameter", f"`{difference.parameter}` changed", 0)
    intact = sum(len(block.content) for block in prompt.blocks[: difference.shared_blocks])
    if difference.shared_blocks == len(prompt.blocks):
        return UndeclaredBreakError("history_edit", "the history got shorter", intact)
    block = prompt.blocks[difference.shared_blocks]
    return UndeclaredBreakError(_KINDS[block.section], f"{block.path} changed", intact)
