"""Builds the shared prefix and keeps it warm. This runs on a worker, which has the key."""

from warmline.agent.agent import Agent
from warmline.agent.prompts import prompt
from warmline.errors import WarmlineError
from warmline.fleet.messages import AwaitPing, Order
from warmline.fleet.worker.coordinator_client import CoordinatorClient
from warmline.fleet.worker.forks import take_turn
from warmline.session.events import Detached
from warmline.wire.failures import ProviderError

REFUSALS_OF_ALL = ("auth", "quota", "not_found")
"""The kinds of failure that no task would get past."""


async def make_prefix(agent: Agent, order: Order) -> None:
    """Tasks fork the log at its `Detached` event."""
    if any(isinstance(event, Detached) for event in agent.events):
        return
    if not agent.status().has_history:
        agent.prefix.outlast(order.lifetimes)
    if briefing := order.prefix.briefing:
        ending = await take_turn(agent, f"{prompt('briefing')}\n\n{briefing}")
        if ending == "refused":
            raise WarmlineError("The model declined the briefing. Reword it.")
    agent.prefix.seal(prompt("briefed") if briefing else None)


async def send_pings(agent: Agent, coordinator: CoordinatorClient) -> None:
    """Send a keep-alive whenever the coordinator says. The first one writes the prefix."""
    state = AwaitPing(agent.prefix.tokens, agent.prefix.ttl)
    while (suffix := await coordinator.next_ping(state)) is not None:
        try:
            usage = await agent.prefix.keep_alive(suffix)
        except ProviderError as error:
            if error.kind in REFUSALS_OF_ALL:
                raise
            agent.warn(f"Could not warm the shared prefix, so a task will: {error}")
            usage = None
        missed = not (usage and usage.cache_read)
        state = AwaitPing(usage.prompt if usage else state.tokens, state.ttl, missed)
