"""`warmline login`"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from warmline.errors import InputError
from warmline.text import decode_text, printable

if TYPE_CHECKING:
    from warmline.transport.credentials.user import UserSetup


@click.command("login")
@click.argument("provider", required=False)
@click.option("--list", "lists", is_flag=True, help="Show the providers that have a stored login.")
@click.option("--no-browser", is_flag=True, help="ChatGPT: only print the address to open.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="ChatGPT: the local port that the browser comes back to, as for `ssh -L`.",
)
@click.option("--new-account", is_flag=True, help="ChatGPT: not the account of the last sign-in.")
@click.option("--issuer", metavar="URL", help="ChatGPT: another authorisation server, for tests.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
def command(provider: str | None, lists: bool, as_json: bool, **chatgpt: Any) -> None:
    """Store PROVIDER's API key, pasted or piped in; or sign in to a plan, with `chatgpt`.

    It is kept in the system's keyring, or else in a file that only you can read.
    Claude subscriptions are not open to other tools: `audit` and `tune` work with them.
    """
    import json

    from warmline.cli.overrides import warn
    from warmline.transport.credentials.login import checked_provider, logged_in
    from warmline.transport.credentials.user import UserSetup

    user = UserSetup.load(Path.cwd(), os.environ, warn)
    if lists:
        names = logged_in(user.store)
        click.echo(json.dumps({"providers": names}) if as_json else "\n".join(names) or "None.")
        return
    provider = checked_provider(provider or _asked_provider(user))
    if provider == "chatgpt":
        account, kept_in = _sign_in(user, **chatgpt)
        said = f"Signed in as {account}. The tokens are in {kept_in}."
    elif any(chatgpt.values()):
        raise click.UsageError("Those options are for `warmline login chatgpt`.")
    else:
        kept_in = _store_key(user, provider)
        said = f"Stored the key for {provider} in {kept_in}."
    if user.settings.endpoint_provider != provider:
        said += f"\nUse it with --model {provider}/NAME; `warmline models {provider}` lists names."
    click.echo(
        json.dumps({"provider": provider, "kept_in": kept_in}) if as_json else printable(said)
    )


def _asked_provider(user: "UserSetup") -> str:
    from warmline.cache.rules import providers

    usual = user.settings.endpoint_provider
    if sys.stdin.isatty():
        click.echo(f"The providers are {', '.join(providers())}.", err=True)
        return str(click.prompt("Which one", default=usual or "anthropic", err=True))
    if not usual:
        raise click.UsageError("Name the provider, as in `warmline login anthropic`.")
    return usual


def _store_key(user: "UserSetup", provider: str) -> str:
    from warmline.cli.overrides import warn
    from warmline.transport.credentials.credential import CLAUDE_PLANS, MOST_KEY_BYTES
    from warmline.transport.credentials.login import store_key
    from warmline.transport.providers.registry import Endpoints

    if not sys.stdin.isatty():
        pasted = decode_text(sys.stdin.buffer.read(2 * MOST_KEY_BYTES))
    else:
        if provider == "anthropic":
            click.echo(CLAUDE_PLANS, err=True)
        pasted = click.prompt(f"Paste the API key for {provider}", hide_input=True, err=True)
    kept_in = store_key(user.store, provider, pasted)
    if first := Endpoints(user).named(provider).outranks_stored_key():
        warn(f"{first} is set, and is used before a stored key.")
    return kept_in


def _sign_in(
    user: "UserSetup", *, no_browser: bool, port: int, new_account: bool, issuer: str | None
) -> tuple[str, str]:
    import asyncio
    from urllib.parse import urlsplit

    from warmline.transport.credentials.browser_sign_in import (
        has_browser,
        open_browser,
        sign_in_with_browser,
    )
    from warmline.transport.credentials.sign_in import ISSUER
    from warmline.transport.endpoint import checked_url

    issuer = checked_url((issuer or ISSUER).rstrip("/"), "an issuer's URL")
    if urlsplit(issuer).scheme != "https" and urlsplit(issuer).hostname != "127.0.0.1":
        raise InputError("--issuer must use https, unless it is at 127.0.0.1.")

    def show(url: str) -> None:
        click.echo(f"Sign in at this address, in a browser on this machine:\n{url}", err=True)
        if has_browser() and not no_browser:
            open_browser(url)

    return asyncio.run(
        sign_in_with_browser(user, show, issuer=issuer, port=port, new_account=new_account)
    )
