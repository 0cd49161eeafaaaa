"""A session of any agent, as the replay needs it: what each model call was given, and wrote."""

import re
from collections import Counter
from functools import cached_property

from msgspec import Struct, field

from warmline.wire.messages import Json

IMAGE_TOKENS = 1_500


class RecordedCall(Struct):
    """A tool call under Warmline's name for the tool, with its result."""

    tool: str
    arguments: Json
    result: str = ""
    """Without the harness's own line numbers and reminders."""
    is_error: bool = False
    images: int = 0
    first_line: int = 1
    """Of a read."""


class Input(Struct, frozen=True):
    """What the user said, or what the harness put in."""

    text: str = ""
    unknown_characters: int = 0
    """The size of text that was not recorded."""
    images: int = 0


class RecordedStep(Struct, kw_only=True):
    at: float
    """When the request was sent, in seconds."""
    inputs: list[Input] = field(default_factory=list)
    summary: str | None = None
    """The recorded run compacted before this step, to this text."""
    model: str = ""
    text: str = ""
    reasoning: str = ""
    reasoning_tokens: int | None = None
    """Of reasoning whose text was not recorded, where the bill gives them."""
    hides_reasoning: bool = False
    calls: list[RecordedCall] = field(default_factory=list)
    billed_prompt: int = 0
    billed_output: int = 0
    is_charged: bool = True
    """False for a step that is only history here, as when a fork has copied it."""


class TokenRates(Struct, frozen=True):
    """Fitted to the billed usage of the public sessions."""

    per_character: float
    per_call: int
    """The framing around a call and its result."""

    def tokens_in(self, characters: int) -> int:
        return round(characters * self.per_character)


class Recording(Struct, dict=True):
    name: str
    workspace: str
    steps: list[RecordedStep]

    @cached_property
    def model(self) -> str:
        models = Counter(step.model for step in self.steps if step.model)
        return max(models, key=models.__getitem__, default="")

    @cached_property
    def rates(self) -> TokenRates:
        """Claude's tokenizer changed with 4.7. Other models are taken to be like GPT."""
        if "claude" not in self.model:
            return TokenRates(0.26, 35)
        is_older = re.search(r"-3-|-4-(?:[0-6]\b|20)|-4\.[0-6]", self.model)
        return TokenRates(0.32 if is_older else 0.44, 85)
