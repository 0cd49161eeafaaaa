"""From a model name and the settings to a route and its key."""

from urllib.parse import urlsplit

from warmline.agent.model.lifetimes import head_ttl, role_ttl
from warmline.agent.runtime import Runtime
from warmline.cache.rules import Provider, Rules, providers, split_model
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
    provider = _provider(model)
    rules = runtime.rules(model)
    ttl = role_ttl(runtime, model, role, kind)
    return Route(
        model=model,
        dialect=provider.dialect,
        base_url=chosen_base_url(runtime, model, base_url) or provider.base_url,
        capabilities=rules.session_capabilities(watched=kind == "interactive"),
        ttl=ttl,
        head_ttl=head_ttl(runtime, model, ttl),
    )


def chosen_base_url(runtime: Runtime, model: str, flag: str | None) -> str | None:
    """The flag, the vendor's variable, or the setting; None where the user gave none."""
    settings = runtime.settings
    variable = runtime.environ.get(_provider(model).base_url_variable or "")
    url = flag or variable or (settings.base_url if _settings_cover(runtime, model) else None)
    return _checked(url.strip().rstrip("/")) if url else None


def key_variable(runtime: Runtime, model: str) -> str:
    chosen = runtime.settings.key_variable if _settings_cover(runtime, model) else None
    return chosen or _provider(model).key_variable


def key_for(runtime: Runtime, model: str) -> str | None:
    variable = key_variable(runtime, model)
    key = runtime.environ.get(variable, "").strip()
    if not key and _provider(model).key_required:
        raise InputError(
            f"No API key for {model}. Set {variable}, or try `warmline demo`, which needs none."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no API key has. Set it again.")
    return key or None


def check_effort(rules: Rules, model: str, effort: str | None) -> None:
    if effort and effort not in rules.efforts:
        fix = f"Use {', '.join(rules.efforts)}" if rules.efforts else "It takes none"
        raise InputError(f"{model} has no effort {effort!r}. {fix}.")


def explained(runtime: Runtime, route: Route, error: ProviderError) -> ProviderError:
    """The same failure, with its cause and its fix."""
    said = runtime.redact(str(error)).rstrip(".")
    variable = key_variable(runtime, route.model)
    messages = {
        "auth": f"{route.base_url} refused the API key ({said}). Check {variable}.",
        "quota": f"The account is out of credit or over its limit ({said}). Check its billing.",
        "unreachable": f"Cannot reach {route.base_url} ({said}). "
        "Check that the server is running, and the --base-url.",
        "not_found": f"Model {route.model} was not found at {route.base_url} ({said}). "
        "Check --model, and that --base-url ends in /v1 for every provider but anthropic.",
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


def _provider(model: str) -> Provider:
    if not model.isprintable():
        raise InputError(f"{model!a} is not a model's name.")
    return providers()[split_model(model)[0]]


def _settings_cover(runtime: Runtime, model: str) -> bool:
    """An endpoint set for one provider must not be sent another provider's key."""
    configured = runtime.settings.endpoint_provider
    return configured is None or configured == split_model(model)[0]


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if "@" in url or "?" in url:
        # Not echoed, and not accepted: the base URL is written to the session log.
        raise InputError("The base URL must hold no credentials or query. Set the key's variable.")
    if not usable or not url.isprintable():
        raise InputError(f"{url!r} is not a base URL. Write one like http://127.0.0.1:8080/v1.")
    return url
