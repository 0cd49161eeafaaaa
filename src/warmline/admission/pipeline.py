"""The stages between a tool and the history: tidy, redact, bound, then point to repeated lines."""

from collections.abc import Callable
from itertools import takewhile

from msgspec.structs import replace

from warmline.admission.bounding import MOST_CHARACTERS, Save, bounded
from warmline.admission.calls import OutputKind, arguments_of, output_kind, repeats
from warmline.admission.repeats import FOR_FULL_TEXT, VisibleLines
from warmline.admission.rereads import only_changes
from warmline.admission.tidying import tidied
from warmline.session.conversation import Conversation
from warmline.session.events import ToolFinished, Unshortened
from warmline.wire.messages import ToolCall


class Admission:
    """Shapes each result of one conversation, once, before it is logged."""

    def __init__(
        self,
        conversation: Conversation,
        workspace: str,
        redact: Callable[[str], str],
        save: Save,
        most_characters: int = MOST_CHARACTERS,
    ) -> None:
        self._conversation = conversation
        self._workspace = workspace
        self._redact = redact
        self._save = save
        self._most_characters = most_characters
        self._visible = VisibleLines(conversation.history, workspace)

    def output(self, text: str, kind: OutputKind = "messages") -> str:
        """The stages that need no history, which also serve a note that quotes a program."""
        if self._conversation.shortens:
            text = tidied(text, kind, self._workspace)
        return bounded(self._redact(text), self._save, self._most_characters)

    def result(self, call: ToolCall, finished: ToolFinished, output: str = "") -> ToolFinished:
        """`output` is what the method of that name made of the text, if that was done already."""
        if finished.recalled is not None:
            # It comes from the log, so it was admitted before, and it is promised word for word.
            return finished
        output = output or self.output(finished.result.text, output_kind(call))
        redact, view = self._redact, finished.view
        finished = replace(
            finished,
            result=replace(finished.result, text=output),
            view=replace(view, text=redact(view.text)) if view and view.text else view,
            diff=finished.diff and redact(finished.diff),
        )
        if self._conversation.shortens:
            return self._with_pointers(call, finished)
        if view and call.name == "read" and arguments_of(call).get("offset") is None:
            name = view.path.removeprefix(f"{self._workspace}/")
            return only_changes(finished, name, self._conversation.visible_views(view.path))
        return finished

    def _with_pointers(self, call: ToolCall, finished: ToolFinished) -> ToolFinished:
        # A skill is to be followed, and a failed change shows the lines that the next must quote.
        is_unmade = finished.result.is_error and not finished.diff
        failed_change = is_unmade and call.name in ("edit", "write")
        if finished.admitted or failed_change or self._asks_for_full_text(call):
            return finished
        if not (shortened := self._visible.shortened(call, finished)):
            return finished
        text, reach = shortened
        if not self._conversation.started.shortens:
            # Its frozen system prompt says nothing of pointers.
            text += f"\n{FOR_FULL_TEXT}"
        unshortened = Unshortened(finished.result.text, reach)
        return replace(
            finished, result=replace(finished.result, text=text), unshortened=unshortened
        )

    def _asks_for_full_text(self, call: ToolCall) -> bool:
        """The latest step that made calls made this one too, and got a pointer."""
        history = self._conversation.history
        this_turn = len(history.turns) - history.awaits_reply
        results = (
            each
            for each in reversed(history.additions)
            if isinstance(each.event, ToolFinished) and each.turn < this_turn
        )
        if not (latest := next(results, None)):
            return False
        for each in (latest, *takewhile(lambda each: each.turn == latest.turn, results)):
            had_pointer = isinstance(each.event, ToolFinished) and each.event.unshortened
            if had_pointer and repeats(call, history.call_of(each)):
                return True
        return False
