"""What recent Claude Code logs of its requests: hashes of messages, and each distinct head."""

from msgspec.structs import replace

from warmline.profiler.transcripts.readers.claude_records import Attachment, Record
from warmline.profiler.transcripts.shapes import Shape, digests, named_digests

_CACHED_PARAMETERS = ("thinking", "output_config", "tool_choice", "speed", "betas")


class RequestLog:
    def __init__(self) -> None:
        self._heads: dict[str | None, Shape] = {}
        self._requests: dict[str | None, Shape] = {}
        self._latest = Shape()
        self._snapshot: Shape | None = None

    def add_head(self, record: Record) -> None:
        if head := record.shape:
            self._heads[record.shape_hash] = Shape(
                named_digests(head.tools or ()), _system(head.system)
            )

    def add_request(self, record: Record) -> None:
        base = self._requests.get(record.base, self._latest)
        parameters = record.params or {}
        self._latest = self._requests[str(record.id)] = replace(
            self._heads.get(record.shape_hash, Shape()),
            parameters={name: parameters.get(name) for name in _CACHED_PARAMETERS},
            messages=[*base.messages[: record.keep], *(record.tail or ())],
        )

    def add_snapshot(self, snapshot: Attachment) -> None:
        """Versions before the request log keep only the head, and not always with its tools."""
        if isinstance(snapshot.tools, list):
            tools = named_digests([tool for tool in snapshot.tools if isinstance(tool, dict)])
        else:
            tools = list(self._snapshot.tools) if self._snapshot else []
        self._snapshot = Shape(tools, _system(snapshot.system_prompt))

    def shape_of(self, reply: Record) -> Shape | None:
        return self._requests.get(reply.request_ref) if self._requests else self._snapshot


def _system(prompt: list[object] | str | None) -> list[str]:
    return digests([prompt] if isinstance(prompt, str) else prompt or ())
