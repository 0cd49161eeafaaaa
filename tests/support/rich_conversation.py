"""One conversation that uses everything an encoder can send."""

from warmline.cache.markers import marked_turns
from warmline.cache.rules import providers, rules_for
from warmline.wire.dialects.registry import CODECS
from warmline.wire.messages import (
    AssistantTurn,
    Image,
    NoteText,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserTurn,
)
from warmline.wire.request import Head, Markers, Request, ToolSpec

PIXEL = Image("image/gif", "R0lGODlhAQABAAAAACH5BAEAAAAALAAAAAABAAEAAAI=")
_PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
HEAD = Head((ToolSpec("read", "Read a file.", _PATH),), "You fix code.", "Run the tests — all.")
_REASONING = {
    "anthropic": {"type": "thinking", "thinking": "Two files.", "signature": "c2ln"},
    "responses": {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "c2ln"},
    "chat": {"reasoning_content": "Two files."},
}


def dialect_of(model):
    return providers()[model.partition("/")[0]].dialect


def rich_request(model, *, reasoning=True, **changes):
    """For `PROVIDER/NAME`, with the capabilities that the rules table gives it."""
    rules = rules_for(model)
    capabilities = changes.pop("capabilities", rules.capabilities)
    turns = _turns(dialect_of(model), reasoning, capabilities.appends_effort)
    marked = marked_turns(turns, 2, capabilities, rules.look_back)
    fields = {
        "markers": Markers(marked, None, head_ttl=next(reversed(rules.lifetimes), None)),
        "cache_key": "team",
        "effort": "high",
    }
    return Request(model.partition("/")[2], capabilities, HEAD, turns, **fields | changes)


def encoded(model, **changes):
    return CODECS[dialect_of(model)].encode(rich_request(model, **changes))


def _turns(dialect, reasoning, appends_effort):
    def native(**fields):
        return fields if dialect == "responses" else None

    thought = (Reasoning(_REASONING[dialect]),) if reasoning else ()
    opening = (
        Text("Looking.", native(id="msg_1", phase="commentary")),
        ToolCall("call_a", "read", '{"path": "a.png", "limit": 1}', native(id="fc_1")),
        ToolCall("call_b", "read", '{"path":"b.py"}', native(id="fc_2")),
    )
    results = (
        ToolResult("call_a", "An image.", images=(PIXEL,)),
        ToolResult("call_b", "No such file.", is_error=True),
    )
    return [
        UserTurn(content=(Text('Why is "é" \\ broken?\n'), PIXEL, NoteText("It is Monday."))),
        AssistantTurn(thought + opening),
        UserTurn(results, (NoteText("It is Tuesday."),), "low" if appends_effort else None),
        AssistantTurn((Text("It is missing."),)),
        UserTurn(content=(Text("Go on."),), effort="max" if appends_effort else None),
        AssistantTurn((ToolCall("call_c", "read", '{"path":"empty"}'),)),
        UserTurn((ToolResult("call_c", ""),)),
    ]
