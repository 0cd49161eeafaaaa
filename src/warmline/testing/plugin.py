"""The `warmline_cache` fixture. A test that does not ask for it is left alone."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

import pytest

from warmline.testing import watch_cache


class _Watcher:
    def __init__(self, proxies: ExitStack) -> None:
        self._proxies = proxies
        self._used = False

    def __call__(self, upstream: str, **options: Any) -> str:
        self._used = True
        return self._proxies.enter_context(watch_cache(upstream, **options))

    def check(self) -> None:
        try:
            self._proxies.close()
            problem = "" if self._used else "Nothing to check: call warmline_cache(upstream)."
        except AssertionError as error:
            problem = str(error)
        if problem:
            pytest.fail(problem, pytrace=False)


@pytest.fixture
def warmline_cache() -> Iterator[_Watcher]:
    """Call it as `watch_cache` for a base URL. The test fails if the cache breaks behind it."""
    proxies = ExitStack()
    yield _Watcher(proxies)
    # Anything still open belongs to a test that has already failed or was skipped.
    with suppress(AssertionError):
        proxies.close()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after a test that passed. A check in the fixture's teardown would count as an error."""
    watcher = (getattr(item, "funcargs", None) or {}).get("warmline_cache")
    if isinstance(watcher, _Watcher):
        watcher.check()
