"""The `web_fetch` built-in: a page as bounded text. Each host needs its own approval."""

import asyncio
from typing import Annotated

import httpx2
from msgspec import Meta, Struct

from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.transport.network import http_client
from warmline.wire.messages import Json
from warmline.wire.prompt import digest

_PAGE_CHARACTERS = 20_000
_MOST_BYTES = 5_000_000
_MOST_REDIRECTS = 5
_SECONDS = 30
# Not brotli or zstd, of which one small chunk can unpack to gigabytes.
_HEADERS = {
    "user-agent": "warmline",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip",
}
_NOT_CONTENT = ["script", "style", "template", "noscript", "svg", "nav", "img"]


class _Arguments(Struct, forbid_unknown_fields=True):
    url: str
    offset: Annotated[int, Meta(ge=0)] = 0


class WebFetch:
    spec = tool_spec(
        "web_fetch",
        "Fetch the web page at url as text. A long one comes in parts: go on from offset.",
        required=1,
        url="string",
        offset="integer",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        url = _web_address(wanted.url)
        if not context.sandbox.network:
            raise ToolError("The network is off: the settings say `network = false`.")

        async def run() -> ToolOutcome:
            try:
                async with asyncio.timeout(_SECONDS):
                    text = await _fetch(url)
            except TimeoutError as error:
                raise ToolError(f"{url} did not arrive in {_SECONDS} seconds.") from error
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                cause = str(error) or type(error).__name__
                raise ToolError(f"{url} could not be fetched: {cause}") from error
            return self._part(text, wanted.offset, context)

        return Action("web_fetch", "execute", _host(url), run, preview=str(url), confined=True)

    def _part(self, text: str, offset: int, context: ToolContext) -> ToolOutcome:
        end = offset + _PAGE_CHARACTERS
        if offset >= len(text):
            return ToolOutcome(
                f"The page has {len(text):,} characters of text.", is_error=offset > 0
            )
        part = text[offset:end]
        if end < len(text):
            part += f"\n\n[{len(text) - end:,} more characters. Go on with offset {end}.]"
        key = f"page web_fetch {digest(part.encode(errors='replace'))}"
        if context.seen.shows(key):
            return ToolOutcome("The page is exactly as it was shown above.")
        return ToolOutcome(part, admitted=(key,))


def _web_address(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL as error:
        raise ToolError(f"{text!r} is not a URL: {error}") from error
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"{text!r} is not a web address. It must begin with http:// or https://.")
    return url


def _host(url: httpx2.URL) -> str:
    """The host in ASCII, so that a name in look-alike letters shows for what it is."""
    return url.raw_host.decode().rstrip(".")


async def _fetch(url: httpx2.URL) -> str:
    async with http_client(headers=_HEADERS, timeout=None) as client:
        for _ in range(_MOST_REDIRECTS + 1):
            async with client.stream("GET", url) as response:
                if not response.next_request:
                    return await _text(response)
                target = response.next_request.url
            if _host(target) != _host(url):
                raise ToolError(f"The page moved to another host. To follow, fetch {target}")
            url = target
    raise ToolError(f"{url} redirects more than {_MOST_REDIRECTS} times.")


async def _text(response: httpx2.Response) -> str:
    if not response.is_success:
        raise ToolError(f"{response.url} answered {response.status_code} {response.reason_phrase}.")
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].lower()
    if not any(word in kind for word in ("text/", "json", "xml", "javascript", "yaml", "toml")):
        raise ToolError(f"{response.url} is {kind}, not text. Download it with the shell.")
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > _MOST_BYTES:
            raise ToolError(f"The page is over {_MOST_BYTES:,} bytes. Download it with the shell.")
    if "html" in kind:
        return await asyncio.to_thread(_markdown, bytes(content), response.charset_encoding)
    try:
        return content.decode(response.charset_encoding or "utf-8", errors="replace")
    except (LookupError, ValueError):
        return content.decode(errors="replace")


def _markdown(html: bytes, charset: str | None) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for element in page(_NOT_CONTENT):
        element.decompose()
    try:
        converter = MarkdownConverter(heading_style="atx", escape_underscores=False)
        return str(converter.convert_soup(page)).strip()
    except RecursionError:
        # Tags that are never closed nest as deep as the page is long.
        return page.get_text("\n", strip=True)
