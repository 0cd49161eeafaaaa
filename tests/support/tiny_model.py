"""A real ONNX model that needs no download. It knows a few groups of synonyms and nothing else."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SYNONYMS = (
    ("weather", "forecast", "rain", "umbrella"),
    ("mail", "letter", "message", "inbox"),
    ("money", "invoice", "payment", "bill"),
    ("picture", "image", "photo"),
)


def write_tiny_model(folder, synonyms=SYNONYMS):
    vocabulary = {"[UNK]": 0}
    meanings = [np.full(len(synonyms), 0.001)]
    for group, meaning in zip(synonyms, np.eye(len(synonyms)), strict=True):
        for word in group:
            vocabulary[word] = len(vocabulary)
            meanings.append(meaning)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["meanings", "input_ids"], ["last_hidden_state"])],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, [None] * 3)],
        [numpy_helper.from_array(np.array(meanings, np.float32), "meanings")],
    )
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)
