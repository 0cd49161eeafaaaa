"""Keeps a session from sending credentials to a repository's base URL once its trust has ended."""

from contextlib import suppress
from pathlib import Path

from warmline.agent.runtime import Runtime
from warmline.config.load import load_settings, own_base_url, repository_base_urls
from warmline.config.places import repository_root
from warmline.errors import InputError
from warmline.session.events import Route, UrlSource
from warmline.text import one_line


def url_source(runtime: Runtime, model: str, flag: str | None) -> UrlSource:
    """Who chose the URL that `Endpoint.chosen_url` gives."""
    endpoint = runtime.endpoints.of(model)
    setting = runtime.settings.base_url if endpoint.is_configured else None
    if flag or endpoint.url_in_environment(model) or not setting:
        return "user"
    return "user" if setting == own_base_url(runtime.home) else "repository"


def require_trusted_url(runtime: Runtime, route: Route, began_in: Path) -> None:
    """Check a URL that only the session's log still names.

    A log of the first release does not say who chose it, so there it counts as the repository's
    if that is known to have set it.
    """
    is_default = route.base_url == runtime.endpoints.of(route.model).provider.base_url
    if route.url_source == "user" or is_default:
        return
    from_repository = route.url_source == "repository"
    for root in {repository_root(began_in), repository_root(runtime.workspace)}:
        # Settings that cannot be read vouch for nothing.
        with suppress(InputError):
            in_force = load_settings(runtime.home, root, runtime.environ, lambda _: None).base_url
            if in_force and _leads_to(in_force, route):
                return
            known = repository_base_urls(runtime.home, root)
            from_repository |= any(_leads_to(url, route) for url in known)
    if from_repository:
        raise InputError(
            f"This session's base URL, {one_line(route.base_url, 200)}, came from a repository's "
            "settings that are no longer trusted or no longer name it, so nothing was sent. "
            "Read .warmline/config.toml and run `warmline trust`, or pass --base-url with this "
            "URL or another."
        )


def _leads_to(setting: str, route: Route) -> bool:
    """A cloud's endpoint adds its own path to the setting."""
    return f"{route.base_url}/".startswith(f"{setting.strip().rstrip('/')}/")
