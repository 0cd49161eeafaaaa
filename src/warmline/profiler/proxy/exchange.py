"""One relayed model request and its reply, as raw bytes until they are analysed."""

from collections.abc import Mapping

from msgspec import Struct, field

from warmline.profiler.bodies import MOST_BYTES, TOO_LARGE, UnreadableError, decompressed
from warmline.profiler.calls import Repair
from warmline.profiler.proxy.callers import Caller
from warmline.profiler.proxy.request_body import RequestBody
from warmline.wire.prompt import Prompt


class BodyBuffer(Struct):
    """A copy of a body as it passes, with each chunk's time. Emptied past the size limit."""

    chunks: list[bytes] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    size: int = 0

    @property
    def overflowed(self) -> bool:
        return self.size > MOST_BYTES

    def joined(self) -> bytes:
        """The whole body, which then replaces the chunks so that it is held only once."""
        self.chunks[:], self.times[:] = [b"".join(self.chunks)], self.times[-1:]
        return self.chunks[0]

    def add(self, chunk: bytes, seconds: float = 0) -> None:
        self.size += len(chunk)
        if self.overflowed:
            self.chunks.clear()
        else:
            self.chunks.append(chunk)
            self.times.append(seconds)


class Exchange(Struct):
    """One request and its reply. `target` and `headers` hold credentials: never store them."""

    number: int
    at: float
    dialect: str
    url_model: str
    target: str
    headers: Mapping[str, str]
    request: BodyBuffer = field(default_factory=BodyBuffer)
    reply: BodyBuffer = field(default_factory=BodyBuffer)
    status: int | None = None
    reply_headers: Mapping[str, str] = {}
    answered: float = 0
    ended: float = 0
    failure: str = ""
    """Why there is no answer from the upstream, where the proxy knows."""
    keeps_warm: int | None = None
    """For the proxy's own keep-alive, the number of the request that it repeats."""
    premium: float = 0
    """Dollars that each written token costs extra because the proxy lengthened the markers."""
    reserved: float = 0
    """Dollars of `--max-spend` that are set aside until the usage is known."""
    ttl: str | None = None
    """The lifetime that the proxy gave the markers."""
    protected: str = ""
    """Why the request must be neither changed nor repeated, if so."""
    caller: Caller | None = None
    parsed: RequestBody | None = None
    """`request`, if it was read before it was sent."""
    own_prompt: Prompt | None = None
    """What the client wrote, where `request` differs from that."""
    repairs: tuple[Repair, ...] = ()

    def replace_request(self, body: bytes) -> None:
        self.request = BodyBuffer()
        self.request.add(body)

    def drop_bodies(self, failure: str) -> None:
        self.request, self.reply, self.failure = BodyBuffer(), BodyBuffer(), failure
        self.parsed = self.own_prompt = None

    def body(self) -> bytes:
        if self.request.overflowed:
            raise UnreadableError(TOO_LARGE)
        return decompressed(self.request.joined(), self.headers.get("Content-Encoding", ""))

    @property
    def size(self) -> int:
        return sum(buffer.size for buffer in (self.request, self.reply) if not buffer.overflowed)
