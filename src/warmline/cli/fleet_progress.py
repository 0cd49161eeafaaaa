"""A fleet's progress: a line for each result and, on a terminal, what each task is doing."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from warmline.cli.fleet_report import format_result
from warmline.fleet.coordinator.coordinator import Coordinator
from warmline.fleet.results import TaskResult
from warmline.text import dollars, duration, one_line, plural, printable

_REFRESH_SECONDS = 0.25
_MOST_TASKS_SHOWN = 12


class FleetProgress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        self._ended = self._total = 0
        self._warned: set[str] = set()
        self._began = time.monotonic()

    def warn(self, text: str) -> None:
        """Warn once for each text, since many tasks have the same to say."""
        if text not in self._warned:
            self._warned.add(text)
            self._console.print(Text(printable(f"warning: {text}"), "yellow"))

    def finished(self, result: TaskResult) -> None:
        self._ended += 1
        count = f"[{self._ended:{len(str(self._total))}}/{self._total}]"
        style = "" if result.succeeded else "red"
        self._console.print(Text(f"{count} {format_result(result)}", style))

    @asynccontextmanager
    async def showing(self, fleet: Coordinator) -> AsyncIterator[None]:
        self._total = len(fleet.plan.trials)
        self._ended = self._total - len(fleet.pending)
        earlier = f", {self._ended:,} finished earlier" if self._ended else ""
        opening = f"Fleet {fleet.plan.name}: {plural(len(fleet.pending), 'task')} to run{earlier}."
        self._console.print(Text(opening, "dim"))
        drawing = asyncio.create_task(self._draw(fleet))
        try:
            yield
        finally:
            drawing.cancel()
            await asyncio.wait([drawing])

    async def _draw(self, fleet: Coordinator) -> None:
        if not self._console.is_interactive:
            return
        with Live(console=self._console, auto_refresh=False, transient=True) as live:
            while True:
                lines = (one_line(line, self._console.width - 1) for line in self._status(fleet))
                live.update(Group(*(Text(line, "dim") for line in lines)), refresh=True)
                await asyncio.sleep(_REFRESH_SECONDS)

    def _status(self, fleet: Coordinator) -> Iterator[str]:
        gate = fleet.gate
        tasks = {key: each.activity for key, each in fleet.at_work.items() if each.order.task}
        facts = [
            f"{self._ended:,} of {self._total:,} ended",
            f"{len(tasks)} at work" if tasks else "preparing the shared prefix",
            duration(time.monotonic() - self._began),
        ]
        if gate.spent:
            limit = "" if gate.limit is None else f" of {dollars(gate.limit)}"
            facts.append(f"about {dollars(gate.spent)}{limit}")
        if (pause := gate.paused_until - time.time()) > 0:
            facts.append(f"rate limited for {duration(pause)}")
        elif gate.window < len(tasks):
            facts.append(f"slowed to {plural(int(gate.window), 'request')} at once")
        yield " · ".join(facts)
        shown = [*tasks.items()] or [("prefix", each.activity) for each in fleet.at_work.values()]
        for key, activity in shown[:_MOST_TASKS_SHOWN]:
            yield f"▸ {key}: {activity}"
