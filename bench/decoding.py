"""Decodes greedily with Ingot and with ONNX Runtime in turns, and compares tokens and speed."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ingot
from bench.__main__ import ROOT, counts, describe_machine, find_model
from bench.contest import run_tool
from bench.in_process import open_onnxruntime, row, timed

LONGEST_PROMPT = 256
LONGEST_TEXT = 448


@dataclass(frozen=True)
class Step:
    """Ingot's comes first in each pair."""

    logits: tuple[Any, Any]
    seconds: tuple[float, float]

    @property
    def agrees(self) -> bool:
        return bool(self.logits[0][0, -1].argmax() == self.logits[1][0, -1].argmax())


class Decoder:
    """The .npz file beside a model has the inputs of a prompt, and any further sizes by name."""

    def __init__(self, model: Path, folder: Path, threads: int) -> None:
        self.peer = open_onnxruntime(model, threads)
        self.first = dict(np.load(model.with_suffix(".npz")))
        shapes = {port.name: port.shape for port in self.peer.get_inputs()}
        cache = next(shape for name, shape in shapes.items() if name.startswith("past_key_values"))
        batch, length = shapes["input_ids"]
        dims: dict[str, Any] = {batch: 1, length: ingot.Range(1, LONGEST_PROMPT)}
        dims[cache[2]] = ingot.Range(0, LONGEST_TEXT)
        if "total_sequence_length" in shapes.get("attention_mask", []):
            dims["total_sequence_length"] = ingot.Range(1, LONGEST_TEXT + LONGEST_PROMPT)
        if "encoder_hidden_states" in shapes:
            dims[shapes["encoder_hidden_states"][1]] = self.first["encoder_hidden_states"].shape[1]
        dims |= {name: int(size) for name, size in self.first.items() if size.ndim == 0}
        state = {"present.*": "past_key_values.*"}
        ingot.compile(model, folder, dims=dims, state=state, threads=threads)
        self.folder, self.threads = folder, threads
        self.executor = ingot.load(folder, threads=threads)

    def steps(self, count: int) -> Iterator[Step]:
        """The prompt, then one token at a time. Both go on from ONNX Runtime's token."""
        self.executor.reset_states()
        past = {port.name: self.executor.state(port.name) for port in self.executor.model.states()}
        tokens, seen = self.first["input_ids"], 0
        for _ in range(count):
            given = self.first | {
                "input_ids": tokens,
                "attention_mask": np.ones((1, seen + tokens.size), np.int64),
                "position_ids": np.arange(seen, seen + tokens.size)[None],
                "use_cache_branch": np.array([seen > 0]),
            }
            feed = {port.name: given[port.name] for port in self.executor.model.inputs()}
            (got,), ours = timed(partial(self.executor.run, feed))
            (want, *presents), theirs = timed(partial(self.peer.run, None, feed | past))
            for port, present in zip(self.peer.get_outputs()[1:], presents, strict=True):
                if present.size:
                    past[port.name.replace("present", "past_key_values")] = present
            tokens, seen = want[:, -1:].argmax(-1), seen + tokens.size
            yield Step((got, want), (ours, theirs))


def measure(decoder: Decoder, rounds: int, count: int) -> list[str]:
    # The first pass touches the memory.
    passes = [list(decoder.steps(count)) for _ in range(1 + rounds)][1:]
    seconds = np.array([[step.seconds for step in steps] for steps in passes])
    cells = [f"{sum(step.agrees for step in passes[0])} of {count}"]
    for part in (seconds[:, :1], seconds[:, 1:]):
        ours, theirs = part[..., 0], part[..., 1]
        cells += [f"{1e3 * np.median(ours):.1f}", f"{np.median(theirs / ours):.2f}"]
    weights = (decoder.folder / "deploy_param.params").stat().st_size
    bandwidth = 1e9 * run_tool("ingot-peak", decoder.threads)["gigabytes"]
    return [*cells, f"{weights / np.median(seconds[:, 1:, 0]) / bandwidth:.0%}"]


def against_llama_cpp(decoder: Decoder, config: Path, rounds: int, count: int) -> list[str]:
    from bench import llama_cpp

    model = decoder.folder / "model.gguf"
    llama_cpp.write_model(json.loads(config.read_text()), model)
    ratios = []
    for _ in range(rounds):
        prompt, *tokens = (step.seconds[0] for step in decoder.steps(count))
        theirs = llama_cpp.time_model(
            model, decoder.threads, decoder.first["input_ids"].size, count
        )
        ratios.append(np.divide(theirs, (prompt, np.median(tokens))))
    return [f"{ratio:.2f}" for ratio in np.median(ratios, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser("bench/run decoding", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", help="ONNX files, or names for models/export")
    add("--threads", type=counts, default="1,2", help="thread counts (default: 1,2)")
    add("--rounds", type=int, default=3, help="passes over the text (default: 3)")
    add("--tokens", type=int, default=24, help="in each pass (default: 24)")
    add("--llama-cpp", type=Path, metavar="CONFIG", help="also time that, by a Llama's config.json")
    options = parser.parse_args()
    print(f"{describe_machine()}; untuned, with speed relative to ONNX Runtime\n")
    columns = ["Model", "Threads", "Same tokens", "Prompt ms", "Speed", "Token ms", "Speed"]
    columns += ["Weights a second, of the bandwidth"]
    columns += ["Prompt against llama.cpp", "Token against llama.cpp"] * bool(options.llama_cpp)
    print(row(*columns), row(*["---"] * len(columns)), sep="\n")
    for name in options.models:
        model = find_model(name, ROOT / "models" / "exported")
        for threads in options.threads:
            with tempfile.TemporaryDirectory() as folder:
                decoder = Decoder(model, Path(folder), threads)
                cells = measure(decoder, options.rounds, options.tokens)
                if options.llama_cpp:
                    cells += against_llama_cpp(
                        decoder, options.llama_cpp, options.rounds, options.tokens
                    )
            print(row(model.stem, threads, *cells), flush=True)


if __name__ == "__main__":
    main()
