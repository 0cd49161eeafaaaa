"""Gemini's own API. Only observed: the agent speaks Chat Completions to Gemini."""

from collections.abc import Iterator

from warmline.wire import blocks
from warmline.wire.dialects.dialect import Dialect
from warmline.wire.messages import Json
from warmline.wire.prompt import Block, Section
from warmline.wire.usage import Usage, inclusive_usage

_STATUS_NAMES = {401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def _content_blocks(turn: Json, path: str, section: Section) -> Iterator[Block]:
    role = "assistant" if turn.get("role") == "model" else "user"
    for index, part in enumerate(turn["parts"]):
        part_path = f"{path}.parts[{index}]"
        # The signature is the model's reasoning, encrypted, riding on the part that followed it.
        if signature := part.pop("thoughtSignature", None) or part.pop("thought_signature", None):
            yield blocks.make_block(
                {"thoughtSignature": signature}, part_path, section, role, "reasoning"
            )
        if part.get("thought"):
            yield blocks.make_block(part, part_path, section, role, "reasoning")
        elif part:
            yield blocks.keyed_block(part, part_path, section, role)


def _event_usage(event: Json) -> Usage | None:
    if not (counts := event.get("usageMetadata")):
        return None
    # Gemini leaves out every count that is zero.
    return inclusive_usage(
        int(counts.get("promptTokenCount", 0) + counts.get("toolUsePromptTokenCount", 0)),
        int(counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)),
        read=int(counts.get("cachedContentTokenCount", 0)),
        written=None,
    )


def _error_body(status: int, message: str) -> Json:
    name = "UNAVAILABLE" if status >= 500 else _STATUS_NAMES.get(status, "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": name}}


DIALECT = Dialect(
    name="gemini",
    usual_provider="gemini",
    path_pattern=r"/models/(?P<model>[^/]+):(?:streamG|g)enerateContent$",
    recognises=lambda fields, _: "contents" in fields,
    # Google does not document its order. This one is assumed from the other providers'.
    layout=(
        ("tools", "tools", blocks.tool),
        ("systemInstruction.parts", "system", blocks.keyed_system_part),
        ("system_instruction.parts", "system", blocks.keyed_system_part),
        ("contents", "messages", _content_blocks),
    ),
    error_body=_error_body,
    event_usage=_event_usage,
    parts_field="parts",
    text_part=lambda text: {"text": text},
)
