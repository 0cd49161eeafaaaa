"""Regular expressions that are compiled at their first use.

Python compiles them slowly, and most are not needed before the first request. Compiled on import,
they would be a tenth of the start-up time.
"""

import re
from typing import AnyStr, cast


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`. Call the result's methods: the functions of `re` do not accept it."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(source, flags))


class _LazyPattern:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        value = getattr(re.compile(self._source, self._flags), name)
        # Python finds it here from now on, so that a later use costs nothing extra.
        setattr(self, name, value)
        return value
