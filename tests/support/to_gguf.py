"""Downloads a SmolLM2 model and writes it as 8-bit GGUF: `to_gguf.py REPOSITORY OUT.gguf`.

llama.cpp's own converter needs PyTorch, and conda-forge's package leaves it out.
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

_QUANTISED = gguf.GGMLQuantizationType.Q8_0


def convert(repository, target):
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        config, tokenizer, weights = (
            Path(hf_hub_download(repository, name, local_dir=scratch))
            for name in ("config.json", "tokenizer.json", "model.safetensors")
        )
        shape = json.loads(config.read_bytes())
        unfinished = Path(scratch, target.name)
        writer = gguf.GGUFWriter(unfinished, "llama")
        _add_shape(writer, shape)
        _add_tokenizer(writer, json.loads(tokenizer.read_bytes()), shape)
        _add_weights(writer, weights, shape)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        unfinished.rename(target)


def _add_shape(writer, shape):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_context_length(shape["max_position_embeddings"])
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_feed_forward_length(shape["intermediate_size"])
    writer.add_head_count(shape["num_attention_heads"])
    writer.add_head_count_kv(shape["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(shape["rms_norm_eps"])
    writer.add_rope_freq_base(shape["rope_theta"])


def _add_tokenizer(writer, tokenizer, shape):
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(shape["bos_token_id"])
    writer.add_eos_token_id(shape["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(writer, weights, shape):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape["num_hidden_layers"])
    rotated = {"q_proj": shape["num_attention_heads"], "k_proj": shape["num_key_value_heads"]}
    for source_name, tensor in _tensors(weights):
        name = names.get_name(source_name, try_suffixes=[".weight"])
        if heads := rotated.get(source_name.split(".")[-2]):
            tensor = _interleaved(tensor, heads)
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, _QUANTISED), raw_dtype=_QUANTISED)


def _tensors(path):
    """A safetensors file is the length of an index, the index, then the numbers."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        numbers_at = file.tell()
        index.pop("__metadata__", None)
        for name, entry in index.items():
            assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
            start, end = entry["data_offsets"]
            file.seek(numbers_at + start)
            stored = np.frombuffer(file.read(end - start), np.uint8)
            yield (
                name,
                gguf.dequantize(stored, gguf.GGMLQuantizationType.BF16).reshape(entry["shape"]),
            )


def _interleaved(projection, heads):
    """Transformers rotates row i of a head with row i + half; llama.cpp, with its neighbour."""
    rows = np.arange(len(projection)).reshape(heads, 2, -1)
    return projection[rows.transpose(0, 2, 1).ravel()]


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
