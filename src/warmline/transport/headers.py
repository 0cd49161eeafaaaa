"""The extra headers that a user adds to a provider's requests."""

from collections.abc import Iterable

from warmline.errors import InputError
from warmline.patterns import lazy_pattern

# RFC 9110 5.1.
_NAME = lazy_pattern(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FRAMING = ("content-length", "transfer-encoding")


def header_lines(text: str) -> list[tuple[str, str]]:
    """Split one `Name: value` a line, as the vendors' variables hold them. Checks nothing."""
    parts = (line.partition(":") for line in text.splitlines() if line.strip())
    return [(name.strip(), value) if colon else ("", name) for name, colon, value in parts]


def checked_headers(headers: Iterable[tuple[str, str]], origin: str) -> dict[str, str]:
    """By lower-case name. A message never quotes a value, or what may be one."""
    checked = {}
    for position, (name, padded) in enumerate(headers, 1):
        value = padded.strip()
        if not _NAME.fullmatch(name):
            raise InputError(f"Header {position} of {origin} has no valid name, as in `X-Team: a`.")
        if name.lower() in _FRAMING:
            raise InputError(f"{origin} cannot set {name}, which depends on the request.")
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"The value of {name} in {origin} must be ASCII text on one line.")
        checked[name.lower()] = value
    return checked


def merged_headers(*layers: dict[str, str]) -> dict[str, str]:
    """Later layers win, except that betas add up: a session's body may depend on its own."""
    merged = {name: value for layer in layers for name, value in layer.items()}
    betas = (beta.strip() for each in layers for beta in each.get("anthropic-beta", "").split(","))
    if joined := ",".join(dict.fromkeys(filter(None, betas))):
        merged["anthropic-beta"] = joined
    return merged
