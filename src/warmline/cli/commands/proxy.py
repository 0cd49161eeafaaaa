"""`warmline proxy`"""

import math
import os
import re
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from warmline.errors import InputError

if TYPE_CHECKING:
    from warmline.profiler.proxy import Proxy

_POSITIVE = click.FloatRange(0, 1e6, min_open=True)
# After each socket call the relay waits this long for the analysis thread. The default is 5 ms.
_SWITCH_SECONDS = 0.0001


@click.command("proxy", context_settings={"allow_interspersed_args": False})
@click.argument("client", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--upstream", metavar="URL", help="The provider's base URL.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Any free one if unset.")
@click.option("--capture", type=click.Path(path_type=Path), help="Record to this file.")
@click.option("--hashes-only", is_flag=True, help="Store no text in the capture.")
@click.option("--provider", help="Whose cache rules apply, such as llamacpp. Guessed if unset.")
@click.option(
    "--repair",
    multiple=True,
    metavar="NAMES",
    help="Mend breaks: all, or some of markers,tool_order,system_text,history.",
)
@click.option("--ttl", metavar="1h|auto", help="Lengthen the lifetime of the client's markers.")
@click.option("--keep-warm", is_flag=True, help="Keep caches alive while the client waits.")
@click.option(
    "--max-spend",
    type=click.FloatRange(0, 1e6),
    default=2.0,
    show_default=True,
    metavar="DOLLARS",
    help="The most that --ttl and --keep-warm may add to the bill.",
)
@click.option("--host", default="127.0.0.1", help="Beyond loopback, set WARMLINE_PROXY_TOKEN.")
@click.option("--person-header", metavar="NAME", help="The header that names each person.")
@click.option("--metrics-port", type=click.IntRange(0, 65535), help="Serve /metrics and /health.")
@click.option("--rotate-mb", type=_POSITIVE, metavar="MB", help="Begin a new capture at this size.")
@click.option("--keep-days", type=_POSITIVE, metavar="DAYS", help="Delete captures this old.")
@click.option(
    "--drain",
    type=click.IntRange(0, 86_400),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="How long SIGTERM waits for replies under way.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each call, then the report, as JSON.")
def command(
    client: tuple[str, ...],
    upstream: str | None,
    port: int,
    capture: Path | None,
    hashes_only: bool,
    provider: str | None,
    repair: tuple[str, ...],
    ttl: str | None,
    keep_warm: bool,
    max_spend: float,
    host: str,
    person_header: str | None,
    metrics_port: int | None,
    rotate_mb: float | None,
    keep_days: float | None,
    drain: int,
    as_json: bool,
) -> None:
    """Record, explain and mend any client's requests.

    With a COMMAND, runs it with its base-URL variables set, and reports when it exits.
    """
    import msgspec

    from warmline.cli.overrides import model_overrides, warn
    from warmline.config.places import Home
    from warmline.profiler.calls import ProxiedCall, repair_names
    from warmline.profiler.capture_file import Retention
    from warmline.profiler.check import Tally
    from warmline.profiler.explain import live_line
    from warmline.profiler.proxy import Proxy
    from warmline.profiler.proxy.access import TOKEN_VARIABLE
    from warmline.profiler.proxy.callers import stored_salt
    from warmline.profiler.proxy.launch import client_variables, usual_upstream
    from warmline.profiler.proxy.server import TeamOptions
    from warmline.profiler.proxy.warming import Warming

    of_capture = {"--hashes-only": hashes_only, "--rotate-mb": rotate_mb, "--keep-days": keep_days}
    for flag, value in of_capture.items():
        if value and not capture:
            raise InputError(f"{flag} describes a capture. Add --capture FILE.")
        if math.isnan(value or 0):
            raise InputError(f"{flag} is a number, such as 30.")
    if ttl and not re.fullmatch(r"auto|[1-9]\d{0,5}[smh]", ttl):
        raise InputError(f"--ttl is auto or a lifetime such as 1h, not {ttl!r}.")
    if math.isnan(max_spend):
        raise InputError("--max-spend is an amount of dollars, such as 2.")
    repairs = repair_names(repair)
    upstream = upstream or usual_upstream(os.environ if client else {})
    tally = Tally()
    # Lines would tear the screen of a client that draws on this terminal.
    shares_terminal = bool(client) and sys.stdin.isatty() and sys.stderr.isatty()

    def on_call(call: ProxiedCall) -> None:
        tally.add(call)
        if as_json and not client:
            click.echo(msgspec.json.encode(call))
        elif not shares_terminal:
            click.echo(live_line(call), err=True)

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    salt = stored_salt(Home.find().state, os.environ)
    proxy = Proxy(
        upstream,
        on_call,
        port=port,
        capture=capture,
        hashes_only=hashes_only,
        retention=Retention(rotate_mb, keep_days),
        provider=provider,
        overrides=model_overrides(),
        warming=Warming(ttl, keep_warm, max_spend) if ttl or keep_warm else None,
        repairs=repairs,
        team=TeamOptions(host, token, metrics_port, person_header, salt),
        warn=warn,
    )
    # The token is given to the command, but never shown.
    prefix = f"/token/{token if client else '$' + TOKEN_VARIABLE}" if token else ""
    variables = client_variables(proxy.url + prefix, upstream)
    click.get_current_context().call_on_close(
        partial(sys.setswitchinterval, sys.getswitchinterval())
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    with proxy:
        status = _run(client, variables) if client else _serve(proxy, upstream, variables, drain)
        proxy.settle()
    click.echo(msgspec.json.encode(tally.as_json()) if as_json else f"\n{tally.as_text()}")
    if client and not tally.calls:
        warn(f"{client[0]} sent nothing through the proxy. Does it read {', '.join(variables)}?")
    sys.exit(status)


def _serve(proxy: "Proxy", upstream: str, variables: dict[str, str], drain: int) -> int:
    from warmline.cli.overrides import warn

    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    exports = " ".join(f"{name}={to}" for name, to in variables.items() if name.endswith("_URL"))
    try:
        click.echo(f"Listening on {proxy.url}, for {upstream}. Ctrl-C prints the report.", err=True)
        click.echo(f"  export {exports}", err=True)
        if proxy.metrics_url:
            click.echo(f"Metrics are at {proxy.metrics_url}", err=True)
        stopped.wait()
        if not proxy.drain(drain):
            warn(f"Replies were still under way after --drain {drain}, and were cut.")
    except KeyboardInterrupt:
        return 130
    return 0


def _run(client: tuple[str, ...], variables: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(client, env=os.environ | variables)
    except OSError as error:
        raise InputError(f"Cannot run {client[0]}: {error.strerror}.") from error
    # The terminal sends Ctrl-C to the client as well, and it decides whether that ends it.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    status = process.wait()
    return 128 - status if status < 0 else status
