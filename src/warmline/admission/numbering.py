"""Line numbers in results: those that `read` adds, and those that commands print."""

from warmline.patterns import lazy_pattern

# Numbering them all adds a tenth to a file, which is then read again at every later step.
_NUMBER_EVERY = 10
_PRINTED = lazy_pattern(r" *(\d{1,7})[\t→]")


def numbered(number: int, line: str) -> str:
    """A line as `read` shows it."""
    return line if number % _NUMBER_EVERY else f"{number}|{line}"


def unnumbered(number: int, shown: str) -> str:
    return shown if number % _NUMBER_EVERY else shown.removeprefix(f"{number}|")


def split_number(line: str) -> tuple[int | None, str]:
    """The number that `cat -n` or `nl` put before a line, and the line itself."""
    match = _PRINTED.match(line)
    return (int(match[1]), line[match.end() :]) if match else (None, line)
