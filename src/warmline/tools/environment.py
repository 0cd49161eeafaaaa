"""The environment that commands get."""

from collections.abc import Iterable, Mapping

from warmline.transport.credentials.redaction import credential_variables

# Nobody is there to quit a pager or an editor.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


def scrubbed(environ: Mapping[str, str], key_variables: Iterable[str]) -> dict[str, str]:
    """Without any provider's usual variables, nor the `key_variables` of this session."""
    secret = {*key_variables, *credential_variables()}
    return {name: value for name, value in environ.items() if name not in secret} | _UNATTENDED
