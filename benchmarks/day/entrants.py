"""Who works through the day, and with which settings."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from benchmarks.day.costs import READ_MULTIPLES, list_rates
from benchmarks.day.pings import Pings
from warmline.lab.peers.driver import Driver, Setup, ToolCall, driver_named, drivers
from warmline.lab.peers.install import version_of

_HERE = Path(__file__).parent
_MILLION = 1_000_000


class Entrant(Struct, frozen=True):
    driver: Driver
    settings: str = "defaults"
    multiples: tuple[float, ...] = READ_MULTIPLES
    """The prices of a read that this run stands for. A harness that weighs prices runs for each."""
    resident: bool = False
    pings: dict[str, Pings] = {}
    """Keep-alives that the lab bills for it, by the name of the settings that send them."""

    @property
    def name(self) -> str:
        parts = (
            self.driver.model.partition("/")[2],
            self.driver.name,
            self.settings,
            version_of(self.driver),
        )
        return "_".join([*parts, *map(str, self.multiples)]).replace(" ", "-").replace(",", "")


WarmlineSettings = Literal["lossless", "defaults", "auto"]

# omp 18.2.3 sends these by default, but only to Anthropic's own URL.
_OMP_PINGS = Pings(every=285, most=3)
# OpenCode 2's `warming`: every four minutes for half an hour, from a server left running.
_OPENCODE_PINGS = Pings(every=240, most=7)


def lack(driver: Driver) -> str | None:
    """Why a harness cannot work through the day."""
    if "resume" not in driver.options:
        return "cannot resume a session headless"
    return None if "shell" in driver.tools else "has no tools"


def peers() -> Iterator[Entrant]:
    for driver in drivers().values():
        if driver.package and not lack(driver):
            yield from _VARIANTS.get(driver.name, lambda driver: [Entrant(driver)])(driver)


def with_warmline(peers: Sequence[Entrant]) -> Iterator[Entrant]:
    """Grouped by model, each group with Warmline first."""
    for model in dict.fromkeys(peer.driver.model for peer in peers):
        for settings in get_args(WarmlineSettings):
            yield from (warmline(model, settings, multiple) for multiple in READ_MULTIPLES)
        yield from (peer for peer in peers if peer.driver.model == model)


def warmline(
    model: str, settings: WarmlineSettings = "defaults", multiple: float | None = None
) -> Entrant:
    """In the interactive role. Nobody is there to ask about a checkpoint, so it makes none."""
    driver = driver_named("warmline")
    config = ""
    if multiple:
        rates = list_rates(model)
        prices = {
            "input": rates.input,
            "cache_read": rates.input * multiple,
            "output": rates.output,
        }
        config += "".join(
            f"models.'{model}'.prices.{name} = {rate * _MILLION}\n" for name, rate in prices.items()
        )
    if fold := {"lossless": "off", "auto": "auto"}.get(settings):
        config += f"roles.interactive.fold = '{fold}'\n"
    files = {".warmline/config.toml": config, "resident.py": _source("resident_warmline.py")}
    usual = replace(driver.usual, arguments=("$home/resident.py", *driver.usual.arguments[1:]))
    driver = replace(driver, model=model, program="python", usual=usual)
    return Entrant(
        _with(driver, files=files), settings, (multiple,) if multiple else (), resident=True
    )


def _claude_code(driver: Driver) -> Iterator[Entrant]:
    yield Entrant(driver)
    yield Entrant(_with(driver, environment={"CLAUDE_CODE_PROMPT_CACHE_TTL": "1h"}), "1h")


def _codex(driver: Driver) -> Iterator[Entrant]:
    """The leanest calls: bare output without its JSON wrapper, and a patch of several lines."""
    lines = '"*** Begin Patch", "*** Update File: $path", "@@", $hunk_json, "*** End Patch"'
    scripts = {
        "read": 'text((await tools.exec_command({cmd: "cat " + $path_json})).output)',
        "shell": "text((await tools.exec_command({cmd: $command_json})).output)",
        "edit": f'text(await tools.apply_patch([{lines}].join("\\n")))',
    }
    tools = {action: [ToolCall("exec", script)] for action, script in scripts.items()}
    yield Entrant(replace(driver, tools=driver.tools | tools))


def _gemini(driver: Driver) -> Iterator[Entrant]:
    # It would ask a second model whether the script is a loop, and wait for an answer in JSON.
    yield Entrant(_with(driver, values={"compaction": '"model": {"disableLoopDetection": true},'}))


def _omp(driver: Driver) -> Iterator[Entrant]:
    yield Entrant(driver, pings={"defaults": _OMP_PINGS})
    whole = "compaction: {supersedeReads: false, dropUseless: false}"
    driver = _with(driver, values={"compaction": whole})
    # It takes any URL but Anthropic's own to lack the long lifetime, unless it is told.
    provider = {"baseUrl": "$url", "apiKey": "$key", "compat": {"supportsLongCacheRetention": True}}
    models = json.dumps({"providers": {"anthropic": provider}})
    config = driver.usual.files[".omp/agent/config.yml"] + "providers: {cacheRetention: long}\n"
    files = {".omp/agent/models.yml": models, ".omp/agent/config.yml": config}
    yield Entrant(_with(driver, files=files), "no pruning, 1h")


def _opencode_2(driver: Driver) -> Iterator[Entrant]:
    yield Entrant(driver, pings={"warming": _OPENCODE_PINGS})


def _pi(driver: Driver) -> Iterator[Entrant]:
    arguments = ("--mode", "rpc", *(each for each in driver.usual.arguments if each != "-p"))
    driver = _with(
        replace(driver, usual=replace(driver.usual, arguments=arguments)),
        files={"resident.cjs": _source("resident_pi.cjs")},
        environment={"NODE_OPTIONS": "--require=$home/resident.cjs"},
    )
    for multiple in READ_MULTIPLES:
        cost = {"cacheRead": list_rates(driver.model).input * _MILLION * multiple}
        provider = {"baseUrl": "$url", "modelOverrides": {"$model_name": {"cost": cost}}}
        models = json.dumps({"providers": {"anthropic": provider}})
        priced = _with(driver, files={".pi/agent/models.json": models})
        busy_only = {".pi/agent/settings.json": '{"cacheWarming": "streaming"}'}
        for settings, changed in {
            "defaults": priced,
            "1h": _with(priced, environment={"PI_CACHE_RETENTION": "long"}),
            "no idle warming": _with(priced, files=busy_only),
        }.items():
            yield Entrant(changed, settings, (multiple,), resident=True)


_VARIANTS = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini-cli": _gemini,
    "omp": _omp,
    "opencode-2": _opencode_2,
    "pi": _pi,
}


def _with(driver: Driver, **setup: dict[str, str]) -> Driver:
    return replace(driver, usual=driver.usual | Setup(**setup))


def _source(name: str) -> str:
    """As a template."""
    return (_HERE / name).read_text().replace("$", "$$")
