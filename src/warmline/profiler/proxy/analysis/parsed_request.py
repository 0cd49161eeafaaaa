"""A parsed request and its reply, kept so that later requests can be compared with it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from warmline.cache.breaks import last_ttl
from warmline.cache.classify import split_reminders
from warmline.cache.simulator import tokens_of
from warmline.profiler.proxy.analysis.replies import ParsedReply
from warmline.profiler.proxy.callers import Caller
from warmline.profiler.proxy.request_body import Item
from warmline.profiler.targets import Target
from warmline.wire.prompt import Block, Prompt


class ParsedRequest(Struct, dict=True, eq=False):
    number: int
    at: float
    readable_at: float
    prompt: Prompt
    target: Target
    reply: ParsedReply
    route: dict[str, int] = {}
    """Hashes of what selects a cache, such as the key, by a name fit to show."""
    betas: frozenset[str] = frozenset()
    caller: Caller = Caller()
    items: Sequence[Item] = ()
    """Held so that the conversation's next request need not be read again."""
    conversation: str = ""
    restored: bool = False
    """From an earlier run's capture, which has neither headers nor the billing line."""
    continued: bool = False
    touched: float = 0
    """When a keep-alive last renewed its cache."""
    summary: bytes = b""
    """How the answer began, if a side call has asked for a summary of this conversation."""

    def holds_summary_of(self, old: "ParsedRequest") -> bool:
        """Some clients insert a summary with no word to say that it is one."""
        if not old.summary:
            return False
        known = set(old.history_digests)
        texts = (b for b in self.history if b.type == "text" and b.digest not in known)
        return any(old.summary in block.content for block in texts)

    def prefix_keys(self) -> list[int]:
        """For each block, a hash of the prompt up to it."""
        start = hash(self.prompt.dialect)
        keys = list(accumulate(self.digests, _chained, initial=start))[1:]
        self.prompt_key = keys[-1]
        return keys

    @cached_property
    def prompt_key(self) -> int:
        return self.prefix_keys()[-1]

    @cached_property
    def opening_key(self) -> int:
        """A hash of the first thing that the user said, without the reminders around it."""
        spoken = (block for block in self.history if block.role not in ("system", "developer"))
        return hash(next(filter(None, (split_reminders(b.content)[0] for b in spoken)), b""))

    @cached_property
    def digests(self) -> list[str]:
        return [block.digest for block in self.prompt.blocks]

    @cached_property
    def history(self) -> list[Block]:
        return [block for block in self.prompt.blocks if block.section == "messages"]

    @cached_property
    def history_digests(self) -> list[str]:
        return [block.digest for block in self.history]

    @cached_property
    def head(self) -> list[Block]:
        return [block for block in self.prompt.blocks if block.section != "messages"]

    @cached_property
    def head_digests(self) -> list[str]:
        return [block.digest for block in self.head]

    @cached_property
    def answers(self) -> list[Block]:
        """What the model said, apart from its reasoning, which clients often drop."""
        return [b for b in self.history if b.role == "assistant" and b.type != "reasoning"]

    @cached_property
    def tokens(self) -> int:
        return sum(map(tokens_of, self.prompt.blocks))

    @property
    def granted_ttl(self) -> str | None:
        """The lifetime that the server says it billed, or else the one that was asked for."""
        rules, usage = self.target.rules, self.reply.usage
        stated = list(usage.writes_by_ttl if usage else ()) or [last_ttl(self.prompt) or ""]
        return min(
            (ttl for ttl in stated if ttl in rules.lifetimes),
            key=lambda ttl: rules.seconds(ttl) or 0,
            default=None,
        )

    @property
    def scale(self) -> float:
        """Reported tokens for each estimated one."""
        usage = self.reply.usage
        return usage.prompt / self.tokens if usage and usage.prompt and self.tokens else 1


def _chained(key: int, digest: str) -> int:
    return hash((key, digest))
