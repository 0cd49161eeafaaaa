"""Every dialect, by name. A new one is a module in this package and an entry here."""

from warmline.wire.dialects import anthropic, chat, converse, gemini, responses
from warmline.wire.dialects.dialect import Codec, Dialect

# In the order in which they try to recognise a body: the most distinctive first.
DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        gemini.DIALECT,
        responses.DIALECT,
        converse.DIALECT,
        chat.DIALECT,
        anthropic.DIALECT,
    )
}
CODECS: dict[str, Codec] = {name: each.codec for name, each in DIALECTS.items() if each.codec}


def endpoint_at(path: str) -> tuple[str, str] | None:
    """The dialect that a URL's path speaks, and the model if the path names it.

    A gateway may put any prefix before the path. None for any other kind of request.
    """
    for name, dialect in DIALECTS.items():
        if (model := dialect.model_at(path)) is not None:
            return name, model
    return None
