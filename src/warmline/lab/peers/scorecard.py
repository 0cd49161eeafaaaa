"""Turns runs into cells: what each cost, and where its cache broke."""

import re
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.price_list import tariff_for
from warmline.cache.rules import rules_for, split_model
from warmline.lab.peers.driver import Driver
from warmline.lab.peers.install import version_of
from warmline.lab.peers.model import text_of
from warmline.lab.peers.run import Run
from warmline.lab.peers.scenarios import Scenario
from warmline.lab.script import Exchange
from warmline.wire.usage import Usage

# DeepSeek's prices change with the hour, so every run is priced at one moment.
_PRICED_AT = datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()


class Cell(Struct, frozen=True):
    peer: str
    version: str
    model: str
    scenario: str
    status: Literal["ran", "missing", "cannot", "failed"]
    remarks: list[str] = []
    requests: int = 0
    usage: dict[str, int] | None = None
    dollars: float | None = None
    """The simulated cost of input, side requests and keep-alives included."""
    breaks: list[str] = []
    """The kinds that the proxy found, in order."""


def empty_cell(
    driver: Driver, scenario: Scenario, status: Literal["missing", "cannot", "failed"], why: str
) -> Cell:
    return Cell(driver.name, version_of(driver), driver.model, scenario.name, status, [why])


def score(run: Run) -> Cell:
    driver, scenario = run.driver, run.scenario
    if run.faults:
        return empty_cell(driver, scenario, "failed", run.faults[0])
    billed = [(each.prompt.model, each.usage) for each in run.exchanges if each.usage]
    costs = [_input_cost(driver, model, usage) for model, usage in billed]
    remarks = (driver.remarks.get(scenario.name), _missed_news(run), _date_remark(run))
    return Cell(
        driver.name,
        version_of(driver),
        driver.model,
        scenario.name,
        "ran",
        remarks=[remark for remark in remarks if remark],
        requests=len(billed),
        usage=sum((usage for _, usage in billed), Usage()).counts(),
        dollars=None if None in costs else sum(cost or 0 for cost in costs),
        breaks=run.breaks,
    )


def _input_cost(driver: Driver, name: str, usage: Usage) -> float | None:
    model = f"{split_model(driver.model)[0]}/{name}"
    tariff = tariff_for(model, rules_for(model), _PRICED_AT)
    return tariff.cost(replace(usage, output=0)) if tariff else None


def _missed_news(run: Run) -> str | None:
    for turn, exchanges in zip(run.scenario.turns, run.turns, strict=True):
        if not any(turn.news in text_of(exchange) for exchange in exchanges):
            return "never tells the model of the change"
    return None


def _date_remark(run: Run) -> str | None:
    """A harness that sends no date, or the date in UTC, was not put to the test by a new zone."""
    zones = [turn.timezone for turn in run.scenario.turns]
    if len(set(zones)) == 1:
        return None
    told = [_tells_date(turn[-1], zone) for turn, zone in zip(run.turns, zones, strict=True)]
    if all(told):
        return None
    return "sends a date that does not follow the time zone" if any(told) else "sends no date"


def _tells_date(request: Exchange, zone: str) -> bool:
    today = datetime.fromtimestamp(request.at, ZoneInfo(zone))
    return bool(re.search(rf"{today:%Y-%m-%d}|{today:%b}\w* 0?{today.day}\b", text_of(request)))
