"""Megabytes of output must not keep Ctrl-C waiting."""

import threading

from tests.support.agents import call
from tests.support.catalogs import results
from warmline.admission import pipeline
from warmline.admission.tidying import tidied


async def test_huge_output_is_tidied_once_and_off_the_event_loop(bench, monkeypatch):
    threads = []

    def watched(*arguments):
        threads.append(threading.current_thread())
        return tidied(*arguments)

    monkeypatch.setattr(pipeline, "tidied", watched)
    await bench.turn("go", [call("shell", command=r"printf '0%%\r100%%\n'; seq 200000")])
    [thread], [result] = threads, results(bench)
    assert thread is not threading.current_thread()
    assert result.startswith("100%\n1\n2\n")
    assert result.rstrip().endswith("199999\n200000")
