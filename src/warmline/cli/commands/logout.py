"""`warmline logout`"""

import os
from pathlib import Path

import click


@click.command("logout")
@click.argument("provider", required=False)
@click.option("--all", "everything", is_flag=True, help="Forget every provider's.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
def command(provider: str | None, everything: bool, as_json: bool) -> None:
    """Forget PROVIDER's stored key or sign-in. With only one stored, PROVIDER can be left out."""
    import asyncio
    import json

    from warmline.cli.overrides import warn
    from warmline.transport.credentials.login import checked_provider, logged_in
    from warmline.transport.credentials.sign_in import sign_out
    from warmline.transport.credentials.user import UserSetup
    from warmline.transport.providers.registry import Endpoints

    user = UserSetup.load(Path.cwd(), os.environ, warn)
    names = logged_in(user.store)
    if provider:
        provider = checked_provider(provider)
        names = [provider] if provider in names else []
    elif len(names) > 1 and not everything:
        raise click.UsageError(f"Name one of {', '.join(names)}, or pass --all.")
    for name in names:
        if name != "chatgpt":
            user.store.delete(name)
        elif not asyncio.run(sign_out(user)):
            warn("OpenAI did not confirm the sign-out. Disconnect Warmline in ChatGPT's settings.")
        if other := Endpoints(user).named(name).outranks_stored_key():
            warn(f"{other} is still set, and will be used.")
    said = f"Logged out of {', '.join(names)}." if names else "There was nothing to forget."
    click.echo(json.dumps({"providers": names}) if as_json else said)
