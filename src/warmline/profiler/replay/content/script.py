"""Precomputes what all replays of a recording share: baseline sizes, and what each step needs."""

from msgspec import Struct

from warmline.profiler.replay.content.needs import arguments_text, clues_in, clues_used
from warmline.profiler.replay.content.recording import RecordedCall, RecordedStep, Recording

# The baseline cuts a result as pi does.
_MOST_LINES = 2_000
MOST_RESULT_CHARACTERS = 50_000
_LARGEST_SUMMARY = 30_000


class Piece(Struct, frozen=True, eq=False):
    """A text in the recorded history, with the clues that any step takes from it."""

    text: str
    clues: frozenset[str]


class ScriptCall(Struct, frozen=True):
    recorded: RecordedCall
    arguments: Piece
    result: Piece


class ScriptStep(Struct, frozen=True):
    recorded: RecordedStep
    summary: Piece | None
    summary_tokens: float
    inputs: list[Piece]
    text: Piece
    reasoning: Piece
    reasoning_tokens: float
    calls: list[ScriptCall]
    uses: frozenset[str]


def script_of(recording: Recording, *, with_clues: bool = True) -> list[ScriptStep]:
    """Clues are slow to find, and only a policy that folds needs them."""
    uses = [frozenset(clues_used(step) if with_clues else ()) for step in recording.steps]
    ever_used = frozenset().union(*uses)
    rates = recording.rates
    first_bill = next((step.billed_prompt for step in recording.steps if step.billed_prompt), 0)

    def piece(text: str) -> Piece:
        return Piece(text, ever_used and ever_used.intersection(clues_in(text)))

    script = []
    for step, used in zip(recording.steps, uses, strict=True):
        calls = [ScriptCall(c, piece(arguments_text(c)), piece(_cut(c))) for c in step.calls]
        written = len(step.text) + sum(len(call.arguments.text) for call in calls)
        visible = written * rates.per_character + len(calls) * rates.per_call
        # What a compaction carried over beside its summary shows only in the next bill.
        carried = min(step.billed_prompt - first_bill, _LARGEST_SUMMARY)
        script.append(
            ScriptStep(
                recorded=step,
                summary=None if step.summary is None else piece(step.summary),
                summary_tokens=max(len(step.summary or "") * rates.per_character, carried),
                inputs=[piece(each.text) for each in step.inputs],
                text=piece(step.text),
                reasoning=piece(step.reasoning),
                reasoning_tokens=_reasoning_tokens(step, rates.per_character, visible),
                calls=calls,
                uses=used,
            )
        )
    return script


def _cut(call: RecordedCall) -> str:
    """A command keeps its end, and any other result its start."""
    lines = call.result.split("\n")
    if call.tool == "shell":
        return "\n".join(lines[-_MOST_LINES:])[-MOST_RESULT_CHARACTERS:]
    return "\n".join(lines[:_MOST_LINES])[:MOST_RESULT_CHARACTERS]


def _reasoning_tokens(step: RecordedStep, per_character: float, visible: float) -> float:
    """Hidden reasoning that the bill does not itemise is the output that nothing else explains."""
    recorded = len(step.reasoning) * per_character
    if step.hides_reasoning and step.reasoning_tokens is None:
        return max(step.billed_output - visible - recorded, 0)
    return recorded + (step.reasoning_tokens or 0)
