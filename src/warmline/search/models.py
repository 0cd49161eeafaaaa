"""Choosing an embedding model, and fetching it."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from warmline.errors import WarmlineError

if TYPE_CHECKING:
    from warmline.search.embedder import Embedder

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_EXTRA_MODULES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


def chosen_model(setting: str | None) -> str | None:
    if setting == "auto":
        return DEFAULT_MODEL if _extra_is_installed() else None
    return None if setting == "off" else setting


@functools.cache
def load_model(model: str) -> "Embedder":
    if not _extra_is_installed():
        raise WarmlineError("Embeddings need an extra: pip install 'warmline[embeddings]'.")
    from huggingface_hub import hf_hub_download

    from warmline.search.embedder import Embedder

    try:
        files = [hf_hub_download(model, name) for name in ("onnx/model.onnx", "tokenizer.json")]
        return Embedder(*map(Path, files))
    except Exception as error:
        raise WarmlineError(f"Cannot load the embedding model {model}: {error}") from error


def _extra_is_installed() -> bool:
    return all(find_spec(module) for module in _EXTRA_MODULES)
