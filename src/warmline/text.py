"""Turns bytes into text, and text and figures into what people are shown."""

import codecs

from warmline.patterns import lazy_pattern

ENCODING = "utf-8-sig"
"""For reading: UTF-8, without the byte-order mark that Windows editors add."""

# C0 and C1 controls other than tab and newline, and the marks that reorder a line.
_UNPRINTABLE = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode_text(content: bytes) -> str:
    """Decode for reading only: bytes that are not UTF-8 become U+FFFD."""
    return content.decode(ENCODING, errors="replace")


def without_bom(content: bytes) -> bytes:
    """For decoders that take bytes, and refuse a byte-order mark."""
    return content.removeprefix(codecs.BOM_UTF8)


def valid_text(text: str) -> str:
    """Replace lone surrogates, which file names and JSON can hold but UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 80) -> str:
    line = printable(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unpriced"
    sign = "-" if amount < 0 else ""
    size = abs(amount)
    # More places for less money, so that what costs something never reads as free.
    places = 2 if size >= 0.1 or not size else 4 if size >= 0.0001 else 6
    return f"{sign}${size:,.{places}f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def short_count(count: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{letter}"
    return f"{count:.0f}"


def percent(part: float, whole: float = 1) -> str:
    share = part / whole if whole else 0
    return "<1%" if 0 < share < 0.005 else f"{share:z.0%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def file_size(size: float) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if size >= unit * 0.9995:
            return f"{size / unit:.3g} {name}"
    return f"{size:.0f} B"


def some_of(names: list[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return valid_text(", ".join(names[:most])) + more
