"""Figures learned from past runs. They feed budgets and forecasts, and never reach a prompt."""

from contextlib import suppress
from pathlib import Path

import msgspec

from warmline.cache.prices import Rates
from warmline.cache.waits import Wait, WaitHistory
from warmline.storage import write_private

FORMAT = 1
# Between code and JSON on current tokenizers, and on the dear side of prose.
_USUAL_CHARACTERS_PER_TOKEN = 3.2
# Outside this range the usage is wrong, or the prompt is mostly images or encrypted reasoning.
_PLAUSIBLE = (1.0, 12.0)
_WEIGHT_OF_NEWEST = 0.3


class _Figures(msgspec.Struct):
    format: int = FORMAT
    characters_per_token: dict[str, float] = {}
    rates: dict[str, Rates] = {}
    """The prices last seen, by model: the price list is too slow to load before a first request."""
    waits: dict[str, WaitHistory] = {}
    """By role."""


class Learned:
    def __init__(self, state: Path) -> None:
        self._path = state / "learned.json"
        self._stored = self._read()
        self._ratios: dict[str, float] = {}
        self._rates: dict[str, Rates] = {}
        self._waits: dict[str, list[Wait]] = {}

    def characters_per_token(self, model: str) -> float:
        stored = self._stored.characters_per_token.get(model, 0)
        usable = _PLAUSIBLE[0] <= stored <= _PLAUSIBLE[1]
        return self._ratios.get(model, stored if usable else _USUAL_CHARACTERS_PER_TOKEN)

    def rates(self, model: str) -> Rates | None:
        return self._rates.get(model) or self._stored.rates.get(model)

    def waits(self, role: str) -> WaitHistory:
        stored = self._stored.waits.get(role, WaitHistory())
        return stored.adding(self._waits[role]) if role in self._waits else stored

    def observe_prompt(self, model: str, characters: int, tokens: int) -> None:
        if tokens and _PLAUSIBLE[0] <= (ratio := characters / tokens) <= _PLAUSIBLE[1]:
            known = self.characters_per_token(model)
            self._ratios[model] = known + (ratio - known) * _WEIGHT_OF_NEWEST

    def observe_rates(self, model: str, rates: Rates) -> None:
        self._rates[model] = rates

    def observe_wait(self, role: str, wait: Wait) -> None:
        self._waits.setdefault(role, []).append(wait)

    def save(self) -> None:
        """Adds to what other processes have saved meanwhile. Best effort: all is learned again."""
        figures = self._read()
        if figures.format != FORMAT or not (self._ratios or self._waits):
            return
        figures.characters_per_token |= self._ratios
        figures.rates |= self._rates
        for role, waits in self._waits.items():
            figures.waits[role] = figures.waits.get(role, WaitHistory()).adding(waits)
        with suppress(OSError):
            write_private(self._path, msgspec.json.encode(figures))

    def _read(self) -> _Figures:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Figures)
        except (OSError, msgspec.DecodeError):
            return _Figures()
