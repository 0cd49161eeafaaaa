"""The order for a prefix. It goes to a worker, since the coordinator may hold no key."""

from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.execution.subagents import close_the_parents_turn
from warmline.agent.model.lifetimes import longest_ttl, role_ttl
from warmline.agent.prompts import prompt
from warmline.errors import WarmlineError
from warmline.fleet.messages import AwaitPing, Order
from warmline.fleet.worker.coordinator_client import CoordinatorClient
from warmline.fleet.worker.forks import take_turn
from warmline.session.events import Detached, RouteChanged, UserMessage
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text, UserTurn

REFUSALS_OF_ALL = ("auth", "quota", "not_found")
"""The kinds of failure that no task would get past."""
# A request needs a message. This one stands after the last marker, so it is not written.
_PLACEHOLDER = UserTurn(content=(Text("Wait for your task."),))


async def make_prefix(agent: Agent, order: Order) -> None:
    """Tasks fork the log at its `Detached` event."""
    recorder, briefing = agent.recorder, order.prefix.briefing
    if any(isinstance(event, Detached) for event in recorder.log.events):
        return
    if not agent.conversation.history.turns:
        _outlast_tasks(agent, order)
    if briefing:
        ending = await take_turn(agent, f"{prompt('briefing')}\n\n{briefing}")
        if ending == "refused":
            raise WarmlineError("The model declined the briefing. Reword it.")
        # The last reply is cached only once a message has followed it.
        recorder.record(UserMessage((Text(prompt("briefed")),)))
    close_the_parents_turn(agent)


def _outlast_tasks(agent: Agent, order: Order) -> None:
    """A short-lived entry cannot serve as the start of a longer-lived one."""
    route, rules = agent.conversation.route, agent.client.rules
    wanted = [
        role_ttl(agent.runtime, route.model, role, "headless") if ttl == "auto" else ttl
        for role, ttl in order.lifetimes
    ]
    ttl = longest_ttl(rules, wanted)
    head_ttl = longest_ttl(rules, [ttl, route.head_ttl])
    agent.recorder.record(RouteChanged(replace(route, ttl=ttl, head_ttl=head_ttl)))


async def send_pings(agent: Agent, link: CoordinatorClient) -> None:
    """Whenever the coordinator says. The first one writes the prefix."""
    conversation, client = agent.conversation, agent.client
    briefed = conversation.history.turns[:-1]
    turns, marked = (briefed, None) if briefed else ([_PLACEHOLDER], frozenset[int]())
    ttl = conversation.route.ttl if briefed else conversation.route.head_ttl
    state = AwaitPing(client.prepare("keepalive", turns, marked).tokens, ttl)
    while (suffix := await link.next_ping(state)) is not None:
        if suffix != conversation.route.key_suffix:
            agent.recorder.record(RouteChanged(replace(conversation.route, key_suffix=suffix)))
        try:
            usage = (await client.send(client.prepare("keepalive", turns, marked))).usage
        except ProviderError as error:
            if error.kind in REFUSALS_OF_ALL:
                raise
            agent.recorder.warn(f"Could not warm the shared prefix, so a task will: {error}")
            usage = None
        missed = not (usage and usage.cache_read)
        state = AwaitPing(usage.prompt if usage else state.tokens, ttl, missed)
