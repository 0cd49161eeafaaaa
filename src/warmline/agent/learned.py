"""Figures learned from past runs. They feed budgets and forecasts, and never reach a prompt."""

from contextlib import suppress
from pathlib import Path

import msgspec

from warmline.config.places import write_private

FORMAT = 1
# Between code and JSON on current tokenizers, and on the dear side of prose.
_USUAL_CHARACTERS_PER_TOKEN = 3.2
# Outside this range the usage is wrong, or the prompt is mostly images or encrypted reasoning.
_PLAUSIBLE = (1.0, 12.0)
_WEIGHT_OF_NEWEST = 0.3


class _Figures(msgspec.Struct):
    format: int = FORMAT
    characters_per_token: dict[str, float] = {}


class Learned:
    def __init__(self, state: Path) -> None:
        self._path = state / "learned.json"
        self._ratios: dict[str, float] = {}
        self._stored = self._read()

    def characters_per_token(self, model: str) -> float:
        stored = self._stored.characters_per_token.get(model, 0)
        usable = _PLAUSIBLE[0] <= stored <= _PLAUSIBLE[1]
        return self._ratios.get(model, stored if usable else _USUAL_CHARACTERS_PER_TOKEN)

    def observe_prompt(self, model: str, characters: int, tokens: int) -> None:
        if tokens and _PLAUSIBLE[0] <= (ratio := characters / tokens) <= _PLAUSIBLE[1]:
            known = self.characters_per_token(model)
            self._ratios[model] = known + (ratio - known) * _WEIGHT_OF_NEWEST

    def save(self) -> None:
        """Adds to what other processes have saved meanwhile. Best effort: all is learned again."""
        figures = self._read()
        if figures.format == FORMAT and self._ratios:
            figures.characters_per_token |= self._ratios
            with suppress(OSError):
                write_private(self._path, msgspec.json.encode(figures))

    def _read(self) -> _Figures:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Figures)
        except (OSError, msgspec.DecodeError):
            return _Figures()
