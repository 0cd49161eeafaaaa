"""How clouds, gateways and local servers spell a model's name. A new spelling goes here."""

from warmline.patterns import lazy_pattern

# Bedrock writes us.anthropic.claude-sonnet-5-5-v1:0, alone or at the end of an ARN. Vertex writes
# claude-sonnet-5-5@20260801, and Gemini models/gemini-3-pro.
_CLOUD_NAME = lazy_pattern(
    r"(?s)(?:.*\banthropic\.)?(?:models/)?(.*?)(?:-v\d+:\d+|(?<=\d)-v1|@\d+)?"
)
# As in us.anthropic.claude-opus-4-6-v1:0, vertex_ai/claude-haiku-4-5@20251001 or sonnet-5.
_CLAUDE = lazy_pattern(
    r"(?:claude[-_]?|(?<![^/])(?=(?:opus|sonnet|haiku)\b))(?!.*claude|.*distill)"
    r"(?P<rest>.*?)(?:-v\d+(?::\d+)?|@\w+)?$"
)
# Some gateways put the version first, as the vendor did up to Claude 3.7.
_VERSION_FIRST = lazy_pattern(r"^claude-([4-9](?:-\d)?)-([a-z]+)")
_SELF_HOSTED = lazy_pattern(
    r"lm[-_ ]?studio|ollama|llama[-_.]?(cpp|server|swap|file)|vllm|sglang|mlx|kobold|local|^jan$"
)


def plain_name(name: str) -> str:
    """The maker's own name for a model, without what a cloud adds to it."""
    match = _CLOUD_NAME.fullmatch(name)
    return match[1] if match else name


def claude_name(name: str) -> str | None:
    """Anthropic's own spelling of a name in lower case, if it is one of its models."""
    if match := _CLAUDE.search(name):
        return _VERSION_FIRST.sub(r"claude-\2-\1", "claude-" + match["rest"].replace(".", "-"))
    return None


def is_self_hosted(server: str) -> bool:
    """Servers that people run themselves answer to any name, and charge no list price."""
    return bool(server and _SELF_HOSTED.search(server.lower()))
