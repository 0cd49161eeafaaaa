"""Capture files: JSON lines that hold each call, and each block once. See docs/proxy.md."""

import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.errors import InputError
from warmline.profiler.calls import ProxiedCall
from warmline.profiler.capture_file import CaptureFile, Retention
from warmline.storage import check_format
from warmline.text import without_bom
from warmline.wire.messages import Json
from warmline.wire.prompt import Block, BlockType, Prompt, Section, digest

FORMAT = 1
# Several full context windows of blocks. One that was forgotten is merely stored again.
_MOST_REMEMBERED = 20_000
_OPENING_BYTES = 100


class _Header(Struct, tag_field="type", tag="warmline_capture"):
    format: int


class _StoredBlock(Struct, tag_field="type", tag="block", omit_defaults=True):
    digest: str
    role: str
    holds: BlockType
    size: int
    content: str = ""


class _Run(Struct, array_like=True):
    """Blocks that stand as they did in the predecessor."""

    start: int
    count: int


class _Layout(Struct, omit_defaults=True):
    model: str
    blocks: list[_Run | str]
    """A string is a digest, a section and a path, with spaces between."""
    parameters: Json = {}
    markers: dict[int, str] = {}
    implicit_marker: str | None = ""


class _StoredCall(Struct, tag_field="type", tag="call", omit_defaults=True):
    call: ProxiedCall
    prompt: _Layout | None = None


_encode_lines = msgspec.json.Encoder().encode_lines
_decode_records = msgspec.json.Decoder(_Header | _StoredBlock | _StoredCall).decode_lines
_SECTIONS: dict[str, Section] = {"tools": "tools", "system": "system", "messages": "messages"}


class CaptureWriter:
    """Adds to the capture at `path`, if there is one. `last_number` is that of its last call.

    Each file stands alone: after a rotation, blocks and layouts are written out again.
    """

    def __init__(
        self,
        path: Path,
        *,
        hashes_only: bool,
        retention: Retention | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.path = path
        self._hashes_only = hashes_only
        self._stored: dict[str, None] = {}
        # Calls up to this number may be in an earlier file.
        self._rotated_after = 0
        try:
            self._output = CaptureFile(path, retention or Retention(), now)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
        try:
            self.last_number = self._continue(path)
            self._output.delete_expired()
        except BaseException:
            self.close()
            raise

    def write(self, call: ProxiedCall, prompt: Prompt | None, predecessor: Prompt | None) -> None:
        if self._output.renew():
            self._begin_file()
        while not self._output.append(self._lines(call, prompt, predecessor)):
            self._output.truncate()
            self._begin_file()
        self.last_number = max(self.last_number, call.number)

    def expire(self) -> None:
        if self._output.renew():
            self._begin_file()
        self._output.delete_expired()

    def close(self) -> None:
        self._output.file.close()

    def _lines(self, call: ProxiedCall, prompt: Prompt | None, predecessor: Prompt | None) -> bytes:
        is_in_file = (call.verdict.predecessor or 0) > self._rotated_after
        before = predecessor.blocks if predecessor and is_in_file else []
        known = {block.digest for block in before}
        unknown = (
            block for block in (prompt.blocks if prompt else ()) if block.digest not in known
        )
        new = {block.digest: block for block in unknown if block.digest not in self._stored}
        record = _StoredCall(call, _layout(prompt, before) if prompt else None)
        if self._hashes_only:
            record = _without_text(record)
        if len(self._stored) > _MOST_REMEMBERED:
            self._stored = dict.fromkeys(list(self._stored)[-_MOST_REMEMBERED // 2 :])
        self._stored |= dict.fromkeys(new)
        return _encode_lines([*map(self._stored_block, new.values()), record])

    def _stored_block(self, block: Block) -> _StoredBlock:
        content = "" if self._hashes_only else block.content.decode()
        return _StoredBlock(block.digest, block.role, block.type, block.size, content)

    def _begin_file(self) -> None:
        self._stored.clear()
        self._rotated_after = self.last_number
        self._output.append(_encode_lines([_Header(FORMAT)]))

    def _continue(self, path: Path) -> int:
        file, last, end = self._output.file, 0, 0
        if self._output.size:
            file.seek(0)
            for record in _records(file, path):
                end = file.tell()
                last = max(last, record.call.number) if isinstance(record, _StoredCall) else last
        os.fchmod(file.fileno(), 0o600)
        self._output.truncate(end)
        file.seek(max(end - 1, 0))
        if not end:
            self._output.append(_encode_lines([_Header(FORMAT)]))
        elif file.read(1) != b"\n":
            self._output.append(b"\n")
        return last


def is_capture(opening: bytes) -> bool:
    return b'"warmline_capture"' in opening[:_OPENING_BYTES]


def read_calls(path: Path) -> Iterator[ProxiedCall]:
    """In the order in which their replies ended."""
    with _open(path) as file:
        yield from (each.call for each in _records(file, path) if isinstance(each, _StoredCall))


def read_request(path: Path, number: int) -> Prompt:
    return _Contents(path).request(number)


def read_latest(path: Path, count: int) -> Iterator[tuple[ProxiedCall, Prompt]]:
    """Those of the last `count` calls whose text is there, in order of arrival."""
    contents = _Contents(path)
    for number in sorted(contents.calls)[-count:]:
        with suppress(InputError):
            yield contents.calls[number].call, contents.request(number)


class _Contents:
    def __init__(self, path: Path) -> None:
        with _open(path) as file:
            records = list(_records(file, path))
        self._path = path
        self._blocks = {each.digest: each for each in records if isinstance(each, _StoredBlock)}
        self.calls = {each.call.number: each for each in records if isinstance(each, _StoredCall)}

    def request(self, number: int) -> Prompt:
        if number not in self.calls or (layout := self.calls[number].prompt) is None:
            raise InputError(f"{self._path} holds no readable request {number}.")
        try:
            places = enumerate(_places(self.calls, number))
            blocks = [self._block(place, layout.markers.get(index)) for index, place in places]
        except (KeyError, ValueError) as error:
            problem = f"part of request {number} is missing"
            raise InputError(f"{self._path} is damaged: {problem}.") from error
        dialect = self.calls[number].call.dialect
        return Prompt(dialect, layout.model, layout.parameters, blocks, layout.implicit_marker)

    def _block(self, place: str, marker: str | None) -> Block:
        name, section, where = place.split(" ", 2)
        stored = self._blocks[name]
        if stored.size and not stored.content:
            raise InputError(f"{self._path} was recorded with --hashes-only, so it holds no text.")
        content = stored.content.encode()
        return Block(
            _SECTIONS[section], where, stored.role, stored.holds, content, name, stored.size, marker
        )


def _open(path: Path) -> BinaryIO:
    try:
        file = path.open("rb")
        return file if file.seekable() else _in_memory(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _in_memory(pipe: BinaryIO) -> BinaryIO:
    with pipe:
        return io.BytesIO(pipe.read())


def _records(file: BinaryIO, path: Path) -> Iterator[_Header | _StoredBlock | _StoredCall]:
    """Stops quietly at a last line that a crash cut short."""
    opening = file.read(_OPENING_BYTES)
    if not is_capture(opening):
        problem = "not a Warmline capture" if opening.strip() else "empty"
        raise InputError(f"{path} is {problem}. Record one with `warmline proxy --capture FILE`.")
    file.seek(0)
    for number, line in enumerate(file, 1):
        try:
            records = _decode_records(without_bom(line))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            if number > 1 and not line.endswith(b"\n"):
                return
            raise InputError(f"{path} is damaged at line {number}: {error}.") from error
        for record in records:
            if isinstance(record, _Header):
                check_format(path, record.format, FORMAT)
            yield record


def _layout(prompt: Prompt, before: list[Block]) -> _Layout:
    known = {(block.digest, block.path): index for index, block in enumerate(before)}
    pieces: list[_Run | str] = []
    for block in prompt.blocks:
        index = known.get((block.digest, block.path))
        last = pieces[-1] if pieces else None
        if index is None:
            pieces.append(f"{block.digest} {block.section} {block.path}")
        elif isinstance(last, _Run) and last.start + last.count == index:
            last.count += 1
        else:
            pieces.append(_Run(index, 1))
    markers = {i: block.marker for i, block in enumerate(prompt.blocks) if block.marker is not None}
    return _Layout(prompt.model, pieces, prompt.parameters, markers, prompt.implicit_marker)


def _places(calls: dict[int, _StoredCall], number: int) -> list[str]:
    """Replays the runs, from the first request of the conversation on."""
    lineage = [calls[number]]
    while _has_runs(lineage[-1]) and len(lineage) <= len(calls):
        lineage.append(calls[lineage[-1].call.verdict.predecessor or 0])
    places: list[str] = []
    for record in reversed(lineage):
        before, places = places, []
        for piece in record.prompt.blocks if record.prompt else ():
            places += (
                before[piece.start : piece.start + piece.count]
                if isinstance(piece, _Run)
                else [piece]
            )
    return places


def _has_runs(record: _StoredCall) -> bool:
    return bool(record.prompt and any(isinstance(piece, _Run) for piece in record.prompt.blocks))


def _without_text(record: _StoredCall) -> _StoredCall:
    call, layout = record.call, record.prompt
    if broke := call.verdict.broke:
        bare = replace(broke, field="", before="", after="")
        call = replace(call, verdict=replace(call.verdict, broke=bare))
    if layout:
        hashed = {name: digest(msgspec.json.encode(v)) for name, v in layout.parameters.items()}
        layout = replace(layout, parameters=hashed)
    return _StoredCall(call, layout)
