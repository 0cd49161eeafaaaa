"""Bills one recording under one policy, in tokens of uncached input."""

import math
import operator

from msgspec import Struct
from msgspec.structs import astuple, replace

from warmline.cache.folding import FoldSetting, folds_when_expired, folds_while_warm
from warmline.cache.policy import Situation
from warmline.cache.waits import Wait, WaitKind
from warmline.profiler.replay.content.context import HEAD_TOKENS, Context
from warmline.profiler.replay.content.recording import Input, Recording
from warmline.profiler.replay.content.script import ScriptStep
from warmline.profiler.replay.strategies import Strategy

# What the model writes to ask for a recall.
_RECALL_OUTPUT_TOKENS = 60


class Policy(Struct, frozen=True):
    setting: Situation
    """What all its waits share: rules, rates, lifetime and learned waits."""
    waiting: Strategy
    admits: bool = True
    fold: FoldSetting = "off"


class Bill(Struct):
    cost: float = 0
    steps: int = 0
    misses: int = 0
    folds: int = 0
    pings: int = 0

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(*map(operator.add, astuple(self), astuple(other)))


def bill(recording: Recording, script: list[ScriptStep], policy: Policy) -> tuple[Bill, list[Wait]]:
    """With the waits as the keeper would have learned them."""
    meter = _Meter(recording, policy)
    for step, following in zip(script, [*script[1:], None], strict=True):
        before = replace(meter.bill)
        meter.take(step)
        seconds = following.recorded.at - step.recorded.at if following else math.inf
        # A recording that ends on a call was interrupted, so there too a person was awaited.
        meter.wait("tool" if step.calls and following else "user", max(seconds, 0))
        if not step.recorded.is_charged:
            # It has still shaped the history and the cache.
            meter.bill = before
            meter.waits.pop()
    return meter.bill, meter.waits


class _Meter:
    def __init__(self, recording: Recording, policy: Policy) -> None:
        assert policy.setting.rates
        self.bill = Bill()
        self.waits: list[Wait] = []
        self._recording = recording
        self._policy = policy
        self._rates, self._ttl = policy.setting.rates, policy.setting.ttl
        self._lifetime = policy.setting.rules.seconds(self._ttl) or math.inf
        self._context = self._new_context()
        self._cached = self._sent = self._added = 0.0

    def take(self, step: ScriptStep) -> None:
        if step.summary:
            self._request()
            self._context, self._cached = self._new_context(), HEAD_TOKENS
            characters = round(step.summary_tokens / self._recording.rates.per_character)
            unknown = max(characters - len(step.summary.text), 0)
            self._context.hear(Input(unknown_characters=unknown), step.summary)
        for said, piece in zip(step.recorded.inputs, step.inputs, strict=True):
            self._context.hear(said, piece)
        self._fold_if_due()
        self._request()
        if hidden := self._context.hidden(step):
            self._context.recall(hidden)
            self._request()
            self.bill.cost += _RECALL_OUTPUT_TOKENS * self._rates.output
            self.bill.misses += 1
        self._context.take_step(step)
        self.bill.steps += 1

    def wait(self, kind: WaitKind, seconds: float) -> None:
        tokens = round(self._cached)
        wait = Wait(kind, seconds, seconds < math.inf, tokens, round(self._added))
        self.waits.append(wait)
        last_touch = 0.0
        if seconds > self._lifetime / 2:
            start = replace(self._policy.setting, kind=kind, tokens=tokens)
            start = replace(start, tokens_folded=self._tokens_folded())
            for _, last_touch in self._policy.waiting.touches(start, wait):  # noqa: B007
                self.bill.cost += tokens * self._rates.read
                self.bill.pings += 1
        if seconds >= last_touch + self._lifetime:
            self._cached = 0

    def _tokens_folded(self) -> int | None:
        estimate = self._context.folds.estimate()
        folds = folds_when_expired(self._policy.fold, estimate)
        return HEAD_TOKENS + estimate.rewritten if folds else None

    def _fold_if_due(self) -> None:
        setting = self._policy.fold
        if setting == "off":
            return
        estimate = self._context.folds.estimate()
        if self._cached:
            due = folds_while_warm(setting, estimate, self._rates, self._ttl)
        else:
            due = folds_when_expired(setting, estimate)
        if due and (folded := self._context.folds.write()):
            self._context.fold(folded)
            self._cached = min(self._cached, HEAD_TOKENS)
            self.bill.folds += 1

    def _request(self) -> None:
        tokens, rates = self._context.tokens, self._rates
        written = tokens - self._cached
        self.bill.cost += self._cached * rates.read + written * rates.write_for(self._ttl)
        self._added = max(tokens - self._sent, 0)
        self._cached = self._sent = tokens

    def _new_context(self) -> Context:
        return Context(self._recording, self._policy.setting.rules, admits=self._policy.admits)
