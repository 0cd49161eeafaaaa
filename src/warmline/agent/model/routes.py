"""Builds a session's route from a model's name, and explains failures on it."""

from msgspec.structs import replace

from warmline.agent.model.lifetimes import head_ttl, role_ttl
from warmline.agent.model.url_trust import url_source
from warmline.agent.runtime import Runtime
from warmline.cache.rules import Rules
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.session.events import Route
from warmline.text import duration
from warmline.wire.failures import ProviderError


def required_model(model: str | None, home: Home) -> str:
    if not model:
        raise InputError(
            "No model is set. Pass --model PROVIDER/NAME, such as anthropic/claude-sonnet-5-5, or "
            f"set `model` in {home.settings_file}. `warmline demo` needs neither."
        )
    return model


def new_route(runtime: Runtime, model: str, base_url: str | None, role: str, kind: str) -> Route:
    """`base_url` is the flag's."""
    endpoint = runtime.endpoints.of(model)
    url = endpoint.chosen_url(model, base_url) or endpoint.default_url(model)
    rules = runtime.rules(model)
    ttl = role_ttl(runtime, model, role, kind)
    return Route(
        model=model,
        dialect=endpoint.dialect(model),
        base_url=url,
        capabilities=rules.session_capabilities(watched=kind == "interactive"),
        ttl=ttl,
        head_ttl=head_ttl(runtime, model, ttl),
        url_source=url_source(runtime, model, base_url),
    )


def same_server_route(runtime: Runtime, current: Route, model: str, role: str, kind: str) -> Route:
    """A route to another model of the same provider, on the server that `current` uses."""
    url = runtime.endpoints.of(model).url_after_switch(model, current.base_url)
    return replace(new_route(runtime, model, url, role, kind), url_source=current.url_source)


def check_effort(rules: Rules, model: str, effort: str | None) -> None:
    if effort and effort not in rules.efforts:
        fix = f"Use {', '.join(rules.efforts)}" if rules.efforts else "It takes none, so omit it"
        raise InputError(f"{model} has no effort {effort!r}. {fix}.")


def explained(runtime: Runtime, route: Route, error: ProviderError) -> ProviderError:
    """The same failure, with its cause and its fix."""
    said = runtime.redact(str(error)).rstrip(".")
    endpoint = runtime.endpoints.of(route.model)
    credential = endpoint.credential()
    login = f"{endpoint.key_variable}, or run `warmline login {endpoint.name}`"
    origin = credential.origin if credential else login
    messages = {
        "auth": f"{route.base_url} refused the API key ({said}). Check {origin}.",
        "quota": f"The account is out of credit or over its limit ({said}). "
        + endpoint.quota_advice,
        "unreachable": f"Cannot reach {route.base_url} ({said}). "
        "Check that the server is running, and the --base-url.",
        "not_found": f"Model {route.model} was not found at {route.base_url} ({said}). "
        + endpoint.not_found_advice,
        "transient": f"The provider keeps failing ({said}). {_when_to_return(error)}",
        "bad_reply": f"No usable reply came: {said}.",
        "not_api": f"{route.base_url} did not answer as an API does: {said}. "
        "Check --base-url, and whether a proxy or a sign-in page is in the way.",
    }
    message = messages.get(error.kind, f"The provider rejected the request ({said}).")
    return ProviderError(error.kind, message, error.status)


def _when_to_return(error: ProviderError) -> str:
    if not error.retry_after:
        return "Try again later."
    if error.retry_after > 365 * 86_400:
        return "Its Retry-After asks for a wait without end."
    return f"Try again in {duration(error.retry_after)}."
