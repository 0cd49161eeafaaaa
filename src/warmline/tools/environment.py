"""The environment that commands get."""

from collections.abc import Iterable, Mapping

# Keys for providers that Warmline does not read itself, or other names for ones that it does.
_OTHER_KEYS = (
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_ADMIN_KEY",
    "XAI_API_KEY",
)
# Nobody is there to quit a pager or an editor.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


def scrubbed(environ: Mapping[str, str], key_variables: Iterable[str]) -> dict[str, str]:
    secret = {*key_variables, *_OTHER_KEYS}
    return {name: value for name, value in environ.items() if name not in secret} | _UNATTENDED
