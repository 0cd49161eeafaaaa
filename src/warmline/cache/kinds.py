"""The kinds of cache miss: what each one is, and how to stop it."""

from typing import Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal[
    "system_text",
    "attribution_block",
    "tool_order",
    "tool_set",
    "reminder_moved",
    "result_pruned",
    "image_evicted",
    "thinking_dropped",
    "sliding_window",
    "key_order",
    "model",
    "parameter",
    "compaction",
    "fold",
    "history_edit",
    "cold_start",
    "expired",
    "no_marker",
    "marker_unreachable",
    "marker_stripped",
    "route",
    "unexplained",
]


class Advice(Struct, frozen=True):
    explanation: str
    fix: str
    in_request: bool = True
    """False where the cause lies in timing or with the server, so no change to a request helps."""


KINDS: dict[Kind, Advice] = {
    "system_text": Advice(
        "The system prompt changed, and the whole history stands behind it.",
        "Freeze the system prompt when the session starts. Append dates, paths, modes and "
        "memories as later messages, and only when they change.",
    ),
    "attribution_block": Advice(
        "Claude Code's billing line changed. Anthropic drops it, but other servers read it as "
        "the start of the system prompt.",
        "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0, or have the gateway drop the "
        "x-anthropic-billing-header block.",
    ),
    "tool_order": Advice(
        "The same tools were sent in another order.",
        "Order the tools once, when the session starts, and never build the list from a hash map.",
    ),
    "tool_set": Advice(
        "A tool was added, removed or reworded, and tools come first in the prompt.",
        "Send the same tools in every request. Refuse a call when it is made, and reach late "
        "tools through deferred loading or one fixed dispatch tool.",
    ),
    "reminder_moved": Advice(
        "Text that was injected into an earlier message was removed, moved or rewritten.",
        "Store each reminder with the message that carried it, and replay it unchanged. "
        "Append a new one to supersede it.",
    ),
    "result_pruned": Advice(
        "A tool result that had already been sent was shortened.",
        "Bound output before it is first sent. If old results must go, prune many at once, "
        "rarely, or when the cache has expired anyway.",
    ),
    "image_evicted": Advice(
        "An image that had already been sent was removed or replaced with text.",
        "Keep sent images in place, and scale them down before they are first sent.",
    ),
    "thinking_dropped": Advice(
        "Earlier reasoning was left out, or its signature was replaced.",
        "Replay every reasoning block as it was received, across turns and restarts.",
    ),
    "sliding_window": Advice(
        "The oldest messages were dropped, which moves all the others.",
        "Let the history grow, then cut or summarise it in one large step.",
    ),
    "key_order": Advice(
        "The same JSON was written another way, and the model is shown it as text.",
        "Keep schemas and call arguments in their original key order. Replay the stored text.",
    ),
    "model": Advice(
        "The model changed, and each model has a cache of its own.",
        "Keep one model for a conversation. Switch at a compaction, or hand work to a subagent.",
    ),
    "parameter": Advice(
        "A setting that the cache depends on changed.",
        "Keep effort, thinking, tool choice, beta headers and the cache key fixed for a session. "
        "Where the model allows it, append an effort change as a message.",
    ),
    "compaction": Advice(
        "The history was summarised, or sent again in another shape to be summarised.",
        "Ask for the summary by appending to the unchanged request, keep the tools and system "
        "prompt afterwards, and compact rarely.",
    ),
    "fold": Advice(
        "Old steps were folded into one line a call to shorten the history, or were brought back. "
        "Either is done on purpose.",
        "Nothing, if the shorter history pays for the rewrite. A fold is free of that cost when "
        "the cache has expired anyway.",
    ),
    "history_edit": Advice(
        "A message that had already been sent was changed or removed.",
        "Treat the history as append-only. Store messages as they were sent, and append "
        "corrections.",
    ),
    "cold_start": Advice(
        "Nothing had been cached for this conversation yet.",
        "Share one head between sessions, and let one request begin to answer before starting "
        "its siblings.",
        in_request=False,
    ),
    "expired": Advice(
        "The wait since the last request outlived the cache.",
        "Ask for a longer lifetime, or keep the cache alive through waits.",
        in_request=False,
    ),
    "no_marker": Advice(
        "This provider caches only up to a marker, and none covered the repeated text.",
        "Mark the end of the system prompt and the last message of every request "
        "(cache_control; cachePoint on Bedrock Converse).",
    ),
    "marker_unreachable": Advice(
        "The prefix was cached, but no marker stood at its end, or close enough behind it.",
        "Keep a marker where the previous request ended, as well as on the last message.",
    ),
    "marker_stripped": Advice(
        "Markers were sent, but the usage shows that the provider did not act on them.",
        "Check that each gateway and format conversion on the way passes markers on.",
    ),
    "route": Advice(
        "The same prefix went to another account, deployment or region.",
        "Pin each session to one key and one deployment for as long as its cache lives.",
        in_request=False,
    ),
    "unexplained": Advice(
        "The server read less than it should have, and nothing in the request accounts for it.",
        "Nothing to change in the client. If it recurs, look at the gateway's routing and at "
        "the server's eviction and chat template.",
        in_request=False,
    ),
}
