"""llama.cpp at Q4_0, on a model of the same layers. Its speed does not depend on the weights."""

import json
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def write_model(config: dict[str, Any], path: Path) -> None:
    width, hidden = config["hidden_size"], config["intermediate_size"]
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")

    keys = (width // heads * shared_heads, width)
    layer = {"attn_q": (width, width), "attn_k": keys, "attn_v": keys}
    layer |= {"attn_output": (width, width), "ffn_down": (width, hidden)}
    layer |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)}
    matrices = {"token_embd": (config["vocab_size"], width)}
    if not config["tie_word_embeddings"]:
        matrices["output"] = matrices["token_embd"]
    norms = ["output_norm"]
    for number in range(config["num_hidden_layers"]):
        matrices |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
        norms += [f"blk.{number}.attn_norm", f"blk.{number}.ffn_norm"]
    random, kind = np.random.default_rng(0), gguf.GGMLQuantizationType.Q4_0
    for name, shape in matrices.items():
        codes = gguf.quantize(random.standard_normal(shape, np.float32) / 50, kind)
        writer.add_tensor(f"{name}.weight", codes, raw_dtype=kind)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_model(path: Path, threads: int, prompt: int, tokens: int) -> tuple[float, float]:
    """The seconds of a prompt, and of each token after it. llama-bench must be on the PATH."""

    def seconds(*test: object) -> float:
        command = ["llama-bench", "-m", path, "-t", threads, "-r", 3, "-o", "json", *test]
        done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
        return float(np.median(json.loads(done.stdout)[0]["samples_ns"])) / 1e9

    return seconds("-p", prompt, "-n", 0), seconds("-p", 0, "-n", tokens, "-d", prompt) / tokens
