"""A ChatGPT plan: OpenAI's Responses API, with a sign-in in place of a key."""

import asyncio

from warmline.errors import MissingCredentialError
from warmline.storage import try_lock
from warmline.transport.credentials import sign_in
from warmline.transport.credentials.credential import (
    Credential,
    RenewedToken,
    bearer,
)
from warmline.transport.endpoint import Endpoint

_SIGNED_OUT = "You are not signed in to ChatGPT. Run `warmline login chatgpt`."
_LOCK_POLL_SECONDS = 0.05


class ChatGpt(Endpoint):
    not_found_advice = "Your plan may not include that model."
    quota_advice = "Your ChatGPT plan's usage, and this app's share of it, are in its settings."

    @property
    def is_configured(self) -> bool:
        """A gateway that was set for any provider is not to be sent a person's sign-in."""
        return self.user.settings.endpoint_provider == self.name

    def given_credential(self) -> Credential | None:
        if credential := super().given_credential():
            return credential
        return PlanToken(self.user, bearer) if sign_in.is_signed_in(self.user.store) else None

    def has_own_credential(self) -> bool:
        return sign_in.is_signed_in(self.user.store)

    def missing_credential(self) -> str:
        return _SIGNED_OUT


class PlanToken(RenewedToken):
    origin = "the sign-in of `warmline login chatgpt`"

    async def fetch(self, stale: str | None) -> tuple[str, float]:
        # A refresh token works once. So one process renews at a time, and an interruption must
        # not come between the server's answer and its being stored.
        with self.user.store.lock_file("chatgpt").open("wb") as lock:
            while not try_lock(lock):
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            renewal = asyncio.create_task(self._current_or_renewed(stale))
            try:
                tokens = await asyncio.shield(renewal)
            except asyncio.CancelledError:
                await asyncio.gather(renewal, return_exceptions=True)
                raise
        return tokens.access_token, tokens.good_until

    async def _current_or_renewed(self, stale: str | None) -> sign_in.Tokens:
        if not (tokens := sign_in.stored_tokens(self.user.store)):
            raise MissingCredentialError(_SIGNED_OUT)
        if tokens.access_token == stale or self.user.clock.now() >= tokens.good_until:
            return await sign_in.renew(self.user, tokens)
        return tokens
