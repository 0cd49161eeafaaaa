"""Choosing a model and giving it a credential: on the first run, and with /model."""

import os
from pathlib import Path

from warmline.agent.known_models import find_model, model_choices, model_rows
from warmline.agent.options import Options
from warmline.cache.rules import providers
from warmline.errors import InputError
from warmline.storage import write_private
from warmline.terminal.painting import plain
from warmline.terminal.screen import Screen
from warmline.text import ENCODING
from warmline.transport.credentials.credential import CLAUDE_PLANS
from warmline.transport.credentials.user import UserSetup
from warmline.transport.endpoint import Endpoint
from warmline.transport.providers.registry import Endpoints

_FIRST_OFFERS = {
    "anthropic": "Anthropic, with an API key",
    "openai": "OpenAI, with an API key",
    "deepseek": "DeepSeek, with an API key",
    "openrouter": "OpenRouter, with an API key",
    "ollama": "Ollama on this machine",
    "llamacpp": "llama.cpp on this machine",
    "chat": "Any other server that speaks Chat Completions",
    "chatgpt": "A ChatGPT Plus or Pro plan, by signing in",
}
_MORE = "More: Bedrock, Vertex, Foundry, Azure, Gemini..."


async def set_up_model(screen: Screen, options: Options) -> None:
    """Ask for what a new session lacks: a model, its credential, or both."""
    endpoints = _endpoints(options)
    if not (model := options.model or endpoints.user.settings.model):
        model = await _choose_first_model(screen, endpoints, options.base_url)
        endpoints = _endpoints(options)
    await ask_for_credential(screen, endpoints.of(model))


async def ask_for_credential(screen: Screen, endpoint: Endpoint) -> None:
    """Only if the provider lacks one. Where none is given, the check that follows says so."""
    if not endpoint.lacks_credential():
        return
    if endpoint.name == "chatgpt":
        await _sign_in(screen, endpoint.user)
    elif endpoint.key_variable:
        await _ask_for_key(screen, endpoint)


async def pick_model(screen: Screen, endpoints: Endpoints, current: str, query: str) -> str:
    """The best match for `query`; without one, a choice of the usual models that are ready."""
    if not query:
        models = model_choices(endpoints, current)
        labels = [
            f"{row.model} (${row.input:g} in, ${row.output:g} out)" if row.input else row.model
            for row in model_rows(endpoints, models[1:])
        ]
        choice = await screen.choose("Which model?", [f"{current} (in use)", *labels, "Another"])
        if choice != len(models):
            return models[choice or 0]
        query = await screen.ask("Which one? PROVIDER/NAME, or a word such as opus") or current
    return find_model(endpoints, query, current)


def _endpoints(options: Options) -> Endpoints:
    # The session warns of the same things when it opens.
    return Endpoints(UserSetup.load(options.workspace, os.environ, lambda _: None))


async def _choose_first_model(screen: Screen, endpoints: Endpoints, base_url: str | None) -> str:
    screen.print("\nWarmline needs a model. To look around without one, run `warmline demo`.")
    screen.print(plain(CLAUDE_PLANS, "dim"))
    provider = await _choose_provider(screen)
    suggestion = f"{provider}/{next(iter(providers()[provider].models), '')}" if provider else ""
    if not (model := provider and await screen.ask("Which model?", suggestion)):
        raise InputError("No model was chosen.")
    endpoint = endpoints.of(model)
    chosen = {"model": model}
    if not base_url and (url := await _ask_for_address(screen, endpoint, model)):
        chosen["base_url"] = url
    path = endpoints.user.home.settings_file
    _save(path, chosen)
    screen.print(plain(f"Saved in {path}.", "dim"))
    return model


async def _choose_provider(screen: Screen) -> str | None:
    names = list(_FIRST_OFFERS)
    choice = await screen.choose("Whose model?", [*_FIRST_OFFERS.values(), _MORE])
    if choice == len(names):
        names = [name for name in providers() if name not in _FIRST_OFFERS]
        choice = await screen.choose("Which provider?", names)
    return None if choice is None else names[choice]


async def _ask_for_address(screen: Screen, endpoint: Endpoint, model: str) -> str | None:
    """None where the provider's own address will do, or the environment gives one."""
    suggestion = "http://127.0.0.1:8000/v1" if endpoint.name == "chat" else None
    usual = None
    try:
        if endpoint.chosen_url(model, None):
            return None
        usual = endpoint.default_url(model)
        if endpoint.provider.key_required:
            return None
    except InputError as error:
        screen.print(plain(f"{error} Or fill in the capitals below.", "dim"))
    suggestion = suggestion or usual or endpoint.provider.base_url
    url = await screen.ask("At which address?", suggestion) or suggestion
    if not usual and url == suggestion:
        raise InputError("No address was given.")
    # A default is left unsaved, so that it can follow the server's.
    return None if url == usual and endpoint.name != "chat" else endpoint.chosen_url(model, url)


async def _ask_for_key(screen: Screen, endpoint: Endpoint) -> None:
    from warmline.transport.credentials.login import store_key

    question = (
        f"Paste the API key for {endpoint.name}, or press Esc and set {endpoint.key_variable}"
    )
    while pasted := await screen.ask(question, secret=True):
        try:
            kept_in = store_key(endpoint.user.store, endpoint.name, pasted)
        except InputError as error:
            screen.print(plain(str(error), "yellow"))
        else:
            screen.print(plain(f"Stored in {kept_in}. `warmline logout` forgets it.", "dim"))
            return


async def _sign_in(screen: Screen, user: UserSetup) -> None:
    """Without a browser it is left to `warmline login`, which prints an address to copy."""
    from warmline.transport.credentials import browser_sign_in as browser

    question = "Sign in to ChatGPT in your browser?"
    if not browser.has_browser() or await screen.choose(question, ["Yes", "No"]) != 0:
        return
    screen.print(plain("Waiting. If no browser opens, leave and run `warmline login chatgpt`."))
    account, _ = await browser.sign_in_with_browser(user, browser.open_browser)
    screen.print(plain(f"Signed in as {account}.", "dim"))


def _save(path: Path, chosen: dict[str, str]) -> None:
    """Comments and all other settings stay as they are."""
    import tomlkit

    document = tomlkit.parse(path.read_text(ENCODING) if path.exists() else "")
    document.update(chosen)
    write_private(path.resolve(), tomlkit.dumps(document).encode())
