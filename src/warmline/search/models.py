"""Choosing an embedding model, and fetching it."""

import re
import threading
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from warmline.errors import WarmlineError, install_extra
from warmline.text import one_line

if TYPE_CHECKING:
    from warmline.search.embedder import Embedder

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_EXTRA_MODULES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")

_loaded: dict[str, "Embedder"] = {}
_loading = threading.Lock()


def chosen_model(setting: str | None) -> str | None:
    if setting == "auto":
        return DEFAULT_MODEL if _extra_is_installed() else None
    return None if setting == "off" else setting


def load_model(model: str, tell: Callable[[str], None] = lambda _: None) -> "Embedder":
    """Load OWNER/NAME from Hugging Face. Anything else, such as ./OWNER/NAME, is a folder."""
    # The catalog and the code index may ask at once.
    with _loading:
        if model not in _loaded:
            _loaded[model] = _load(model, tell)
        return _loaded[model]


def _load(model: str, tell: Callable[[str], None]) -> "Embedder":
    if not _extra_is_installed():
        raise WarmlineError(f"Embeddings need an extra. {install_extra('embeddings')}")
    from warmline.search.embedder import Embedder

    folder = _fetch(model, tell) if _HUB_NAME.fullmatch(model) else Path(model).expanduser()
    try:
        return Embedder(folder)
    except Exception as error:  # The runtime's errors share no narrower class.
        raise WarmlineError(f"Cannot load the embedding model {model}: {_cause(error)}.") from error


def _fetch(name: str, tell: Callable[[str], None]) -> Path:
    """Download a model, unless it is already in the cache."""
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    from warmline.search.embedder import FILES, TOKENIZER, WEIGHTS

    try:
        for weights in WEIGHTS:
            cached = [hub.try_to_load_from_cache(name, file) for file in (TOKENIZER, weights)]
            if all(isinstance(path, str) for path in cached):
                return Path(str(cached[0])).parent
        tell(f"Downloading the embedding model {name} from Hugging Face. This happens once.")
        # They would be drawn from this thread, across whatever the terminal shows.
        disable_progress_bars()
        return Path(hub.snapshot_download(name, allow_patterns=list(FILES)))
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise WarmlineError(
            f"Cannot download the embedding model {name} from Hugging Face ({_cause(error)}). "
            "Check its name and the network, or give the path of a folder."
        ) from error


def _cause(error: Exception) -> str:
    return one_line(str(error), 160).rstrip(".")


def _extra_is_installed() -> bool:
    return all(find_spec(module) for module in _EXTRA_MODULES)
