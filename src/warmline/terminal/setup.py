"""The questions that come before a session: trust, a model, and which session to resume."""

from itertools import islice
from pathlib import Path

from warmline.cache.rules import providers, split_model
from warmline.config.places import Home, write_private
from warmline.config.trust import guarded_files, is_trusted, set_trust
from warmline.errors import InputError
from warmline.session.listing import session_rows
from warmline.session.store import list_logs
from warmline.terminal.painting import plain
from warmline.terminal.screen import Screen

_MOST_SESSIONS = 30
_OFFERS = {
    "anthropic/claude-sonnet-5-5": "Anthropic, with ANTHROPIC_API_KEY",
    "openai/gpt-6.1-sol": "OpenAI, with OPENAI_API_KEY",
    "deepseek/deepseek-flash": "DeepSeek, with DEEPSEEK_API_KEY",
    "openrouter/anthropic/claude-sonnet-5.5": "OpenRouter, with OPENROUTER_API_KEY",
    "ollama/": "Ollama on this machine",
    "llamacpp/default": "llama.cpp on this machine",
    "chat/": "Any other server that speaks Chat Completions",
}


async def ask_about_trust(screen: Screen, home: Home, root: Path) -> None:
    files = [path for path in guarded_files(root) if path.resolve() != home.settings_file]
    if not files or is_trusted(home, root):
        return
    for path in files:
        screen.print(plain(f"\n{path.relative_to(root)}", "bold"))
        screen.print(plain(path.read_text("utf-8-sig", "replace").strip(), "dim"))
    title = "Trust this repository's settings? They can choose servers and run commands."
    if await screen.choose(title, ["No, ignore those parts", "Yes, until they change"]) == 1:
        set_trust(home, root, trusted=True)


async def choose_model(screen: Screen, home: Home) -> None:
    screen.print(
        "\nWarmline needs a model. A hosted one is paid for by API key, which is read from the "
        "environment and never stored; subscription logins do not work. "
        "To look around without one, run `warmline demo`."
    )
    choice = await screen.choose("Whose model?", list(_OFFERS.values()))
    model = "" if choice is None else await screen.ask("\nWhich model?", list(_OFFERS)[choice])
    if not model:
        raise InputError("No model was chosen.")
    provider, _ = split_model(model)
    chosen = {"model": model}
    if not providers()[provider].key_required:
        usual = "http://127.0.0.1:8000/v1" if provider == "chat" else providers()[provider].base_url
        chosen["base_url"] = await screen.ask("At which address?", usual) or usual
    _save(home.settings_file, chosen)
    screen.print(plain(f"Saved in {home.settings_file}.", "dim"))


async def pick_session(screen: Screen, home: Home, workspace: Path) -> str | None:
    found = session_rows(
        list_logs(home, workspace), lambda text: screen.print(plain(text, "yellow"))
    )
    rows = list(islice((row for row in found if row.title), _MOST_SESSIONS))
    if not rows:
        raise InputError("There are no sessions in this repository yet.")
    choice = await screen.choose(
        "Resume which session?", [f"{row.when} · {row.title}" for row in rows]
    )
    return None if choice is None else rows[choice].id


def _save(path: Path, chosen: dict[str, str]) -> None:
    """Comments and all other settings stay as they are."""
    import tomlkit

    document = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
    document.update(chosen)
    write_private(path.resolve(), tomlkit.dumps(document).encode())
