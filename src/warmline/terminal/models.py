"""Choosing a model: on the first run, and with /model."""

from pathlib import Path

from warmline.agent.agent import Agent
from warmline.cache.rules import providers, split_model
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.storage import write_private
from warmline.terminal.painting import plain
from warmline.terminal.screen import Screen
from warmline.text import ENCODING

# Each provider's usual models, of which the first run suggests the first.
_HOSTED = {
    "Anthropic": (
        "anthropic/claude-sonnet-5-5",
        "anthropic/claude-opus-5-5",
        "anthropic/claude-haiku-5-5",
    ),
    "OpenAI": ("openai/gpt-6.1-sol",),
    "DeepSeek": ("deepseek/deepseek-flash",),
    "OpenRouter": ("openrouter/anthropic/claude-sonnet-5.5",),
}
_OWN_SERVERS = {
    "ollama/": "Ollama on this machine",
    "llamacpp/default": "llama.cpp on this machine",
    "chat/": "Any other server that speaks Chat Completions",
}


async def choose_first_model(screen: Screen, home: Home) -> None:
    screen.print(
        "\nWarmline needs a model. A hosted one is paid for by API key, which is read from the "
        "environment and never stored; subscription logins do not work. "
        "To look around without one, run `warmline demo`."
    )
    offers = {
        usual: f"{name}, with {providers()[split_model(usual)[0]].key_variable}"
        for name, (usual, *_) in _HOSTED.items()
    } | _OWN_SERVERS
    choice = await screen.choose("Whose model?", list(offers.values()))
    model = "" if choice is None else await screen.ask("Which model?", list(offers)[choice])
    if not model:
        raise InputError("No model was chosen.")
    provider, _ = split_model(model)
    chosen = {"model": model}
    if not providers()[provider].key_required:
        usual = "http://127.0.0.1:8000/v1" if provider == "chat" else providers()[provider].base_url
        chosen["base_url"] = await screen.ask("At which address?", usual) or usual
    _save(home.settings_file, chosen)
    screen.print(plain(f"Saved in {home.settings_file}.", "dim"))


async def pick_model(screen: Screen, agent: Agent) -> str:
    """Offers those of the settings, and the usual ones whose key is set."""
    models = agent.model_choices([model for models in _HOSTED.values() for model in models])
    current = models[0]
    choice = await screen.choose("Which model?", [f"{current} (in use)", *models[1:], "Another"])
    if choice == len(models):
        return await screen.ask("Which one, as PROVIDER/NAME?") or current
    return models[choice or 0]


def _save(path: Path, chosen: dict[str, str]) -> None:
    """Comments and all other settings stay as they are."""
    import tomlkit

    document = tomlkit.parse(path.read_text(ENCODING) if path.exists() else "")
    document.update(chosen)
    write_private(path.resolve(), tomlkit.dumps(document).encode())
