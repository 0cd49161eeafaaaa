"""Running an ONNX sentence encoder."""

from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer

from warmline.search.store import Vector, digest


class Embedder:
    def __init__(self, weights: Path, tokenizer_file: Path) -> None:
        self.id = digest(weights.resolve().name).hex()
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options)

    def embed_query(self, query: str) -> Vector:
        return self.embed_document(query)

    def embed_document(self, text: str) -> Vector:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        vector: Vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.float32(np.linalg.norm(vector))
