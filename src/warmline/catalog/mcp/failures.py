"""Failures of an MCP request that have a remedy. Defined apart from the slow SDK."""

from typing import Any


class SessionExpiredError(Exception):
    """The server has forgotten the session, and so did not act. A new session may try again."""


class SignInNeededError(Exception):
    """The server wants an OAuth sign-in."""

    def __init__(self, challenge: Any) -> None:
        self.challenge = challenge
        """The SDK's record of the server's demand, which says where to sign in."""
