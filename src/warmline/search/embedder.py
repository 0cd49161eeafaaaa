"""Running an ONNX sentence encoder, laid out as sentence-transformers exports it."""

import hashlib
import os
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer, Truncation

from warmline.search.passages import heading_of
from warmline.search.store import Vector, digest

TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
FILES = (TOKENIZER, *WEIGHTS, _POOLING, _PROMPTS)

# What sentence-transformers gives the default model. Words are searched past this point.
_MOST_TOKENS = 256
_MOST_CHARACTERS = _MOST_TOKENS * 16
# A long description would drown out the name. Chosen with the weights in `ranking`.
_HEADING_WEIGHT = np.float32(0.3)


class Embedder:
    def __init__(self, folder: Path) -> None:
        weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
        if not weights or not (folder / TOKENIZER).is_file():
            raise FileNotFoundError(f"expected a folder with model.onnx and {TOKENIZER}")
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # Indexing runs beside the user's builds: half of the cores, and none while idle.
        options.intra_op_num_threads = max((os.cpu_count() or 1) // 2, 1)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._first_token_only = _settings(folder / _POOLING).pooling_mode_cls_token
        prompts = _settings(folder / _PROMPTS).prompts
        self._query_prompt = prompts.get("query", "")
        self._document_prompt = prompts.get("document") or prompts.get("passage", "")
        with weights.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        self.id = digest(content, str(self._first_token_only), self._document_prompt).hex()
        """The same for every copy of a model, so that a team can share vectors."""
        # A model of another sort fails here, and not in the middle of a search.
        self.embed_query("test")

    def embed_query(self, query: str) -> Vector:
        return self._embed(self._query_prompt + query)

    def embed_passage(self, passage: str) -> Vector:
        vector = self._embed(self._document_prompt + passage)
        if heading := heading_of(passage):
            return _unit(vector + _HEADING_WEIGHT * self._embed(self._document_prompt + heading))
        return vector

    def _embed(self, text: str) -> Vector:
        """Embed one text alone, so that no padding or neighbour can change the result."""
        ids = np.array([self._tokenizer.encode(text[:_MOST_CHARACTERS]).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        output = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        by_token = np.atleast_2d(output[0]).astype(np.float32)
        return _unit(by_token[0] if self._first_token_only else by_token.sum(axis=0))


def _unit(vector: Vector) -> Vector:
    return vector / np.float32(np.linalg.norm(vector) or 1)


class _Settings(msgspec.Struct):
    pooling_mode_cls_token: bool = False
    prompts: dict[str, str] = {}


def _settings(file: Path) -> _Settings:
    return msgspec.json.decode(file.read_bytes(), type=_Settings) if file.is_file() else _Settings()
