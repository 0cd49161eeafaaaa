"""Failures that a user can act on. The message names the cause and the fix."""


class WarmlineError(Exception):
    """The work failed."""

    exit_code = 1


class InputError(WarmlineError):
    """A flag, setting or file that Warmline cannot use."""

    exit_code = 2


class MissingCredentialError(InputError):
    """The provider needs a key or a sign-in, and has none."""


def install_extra(name: str) -> str:
    """Say how to get an optional dependency. Warmline is not on PyPI, so a name alone won't do."""
    return f"In Warmline's clone, run `uv tool install '.[{name}]'` or `pip install '.[{name}]'`."
