"""Applies the permissions to a prepared call, and asks the user if it needs approval."""

from collections.abc import Callable

from msgspec.structs import replace

from warmline.admission.fold_text import USER_REFUSED
from warmline.agent.access import Access
from warmline.agent.questions import Question
from warmline.agent.runtime import Runtime
from warmline.session.live import Notice
from warmline.session.recorder import Recorder
from warmline.text import one_line
from warmline.tools.base import Action, ToolContext, ToolError
from warmline.tools.paths import is_within_reach
from warmline.tools.permissions import PermissionDecision


class Authoriser:
    def __init__(
        self,
        runtime: Runtime,
        recorder: Recorder,
        on_question: Callable[[], None],
        subagent: str | None,
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._on_question = on_question
        self._subagent = subagent

    async def authorise(self, call_id: str, action: Action, context: ToolContext) -> None:
        """Raises `ToolError` unless the call may run."""
        permissions = self._runtime.permissions
        if action.effect == "read" and not all(is_within_reach(p, context) for p in action.paths):
            action = replace(action, outside=True)
        decision = permissions.decide(action, read_only=context.read_only)
        if decision.kind == "ask" and self._runtime.approve_all and not decision.needs_person:
            return
        if decision.kind == "ask" and self._runtime.ask:
            self._on_question()
            async with self._runtime.approval_lock:
                # The answer to a parallel call may have covered this one.
                decision = permissions.decide(action, read_only=context.read_only)
                if decision.kind == "ask":
                    await self._ask(call_id, action, decision)
                    return
        if decision.kind != "allow":
            raise self._denial(action, decision)

    def refuse_if_denied(self, action: Action, context: ToolContext) -> None:
        """Raises `ToolError` for a call that no answer could allow. Asks nobody."""
        decision = self._runtime.permissions.decide(action, read_only=context.read_only)
        if decision.kind == "deny":
            raise self._denial(action, decision)

    async def _ask(self, call_id: str, action: Action, decision: PermissionDecision) -> None:
        assert self._runtime.ask
        question = Question(
            "approval",
            f"{action.tool} {action.subject}",
            action.preview or _remark(action),
            call_id,
            self._subagent,
            rules=decision.rules,
            once=decision.needs_person,
            leaves_sandbox=action.outside and action.effect != "read",
        )
        answer = await self._runtime.ask(question)
        if answer.choice == "no":
            raise ToolError(f"{USER_REFUSED} {answer.reason}".strip())
        if answer.choice == "yes" or question.once:
            return
        if answer.choice == "save" and decision.rules:
            for rule in decision.rules:
                Access(self._runtime).save_rule("allow", rule)
            news = f"Saved for this repository: {', '.join(decision.rules)}"
        else:
            allowed = self._runtime.permissions.allow_always(action, decision)
            news = f"Allowed until you leave: {allowed}"
        self._recorder.show(Notice(news, "info"))

    def _denial(self, action: Action, decision: PermissionDecision) -> ToolError:
        reason, fix = decision.reason, ""
        if decision.kind == "ask" and not decision.needs_person:
            example = f", such as {one_line(decision.rules[0])}" if decision.rules else ""
            fix = f" Pass --yes, or add an allow rule under [permissions]{example}."
        # A person who is there sees the call fail.
        if self._runtime.ask is None:
            title = one_line(f"{action.tool} {action.subject}")
            self._recorder.warn(f"Denied {title}: {reason}.{fix}")
        nobody = ", and there is nobody to ask" if decision.kind == "ask" else ""
        return ToolError(f"Denied: {reason}{nobody}.")


def _remark(action: Action) -> str:
    if action.outside and action.effect == "read":
        places = ", ".join(map(str, action.paths))
        return "It is outside the workspace" + ("." if places == action.subject else f": {places}")
    if action.analysis.meets_read_rule:
        return "This could show a file that a rule keeps from being read."
    return ""
