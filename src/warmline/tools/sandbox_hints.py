"""Recognises the failures that the sandbox causes, and tells the model what it can do."""

from warmline.patterns import lazy_pattern
from warmline.tools.process import Confinement

_REFUSED_WRITE = lazy_pattern(
    r"(?i)read-only file system|\bEROFS\b|device or resource busy|was changed: in the sandbox"
    r"|could not (lock|write) config file|failed to sign the data|no new privileges"
)
_NO_NETWORK = lazy_pattern(
    r"(?i)network is unreachable|could not resolve|name resolution|name or service not known"
    r"|connection refused|(failed|unable|couldn't) (to )?connect"
    r"|\b(EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b"
)
# Of each end of an output. The model is shown less, and searching megabytes takes seconds.
_SEARCHED_CHARACTERS = 20_000


def with_sandbox_hint(output: str, confinement: Confinement) -> str:
    """A command's output, with a closing line where it shows the sandbox to be in the way."""
    ends = f"{output[:_SEARCHED_CHARACTERS]}\n{output[-_SEARCHED_CHARACTERS:]}"
    advice = " If the task needs it, run the command again with outside: true, which asks the user."
    if confinement == "read_only" and _REFUSED_WRITE.search(ends):
        # Here `outside` would be denied.
        cause, advice = "which is read-only in plan mode or a read-only role", ""
    elif confinement in ("online", "offline") and _REFUSED_WRITE.search(ends):
        cause = "which keeps git's settings and most folders read-only"
    elif confinement == "offline" and _NO_NETWORK.search(ends):
        cause = "which has no network"
    else:
        return output
    return f"{output.rstrip()}\n[This is probably due to the sandbox, {cause}.{advice}]"
