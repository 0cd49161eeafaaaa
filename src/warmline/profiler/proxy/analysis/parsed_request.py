"""A parsed request and its reply, kept so that later requests can be compared with it."""

from functools import cached_property

from msgspec import Struct

from warmline.cache.breaks import last_ttl
from warmline.cache.simulator import tokens_of
from warmline.profiler.proxy.analysis.replies import ParsedReply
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
    restored: bool = False
    """From an earlier run's capture, which has neither headers nor the billing line."""
    continued: bool = False
    touched: float = 0
    """When a keep-alive last renewed its cache."""
    summary: bytes = b""
    """How the answer began, if a side call has asked for a summary of this conversation."""

    def holds_summary_of(self, old: "ParsedRequest") -> bool:
        """Some clients insert a summary with no word to say that it is one."""
        known = set(old.history_digests)
        texts = (b for b in self.history if b.type == "text" and b.digest not in known)
        return bool(old.summary) and any(old.summary in block.content for block in texts)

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
