"""Exports the models of the benchmark and of the slow tests to ONNX, with their makers' tools.

Run it through models/export, which installs those tools. Each model NAME becomes NAME.onnx, and
NAME.npz with inputs for it. A model is trained where Hugging Face has weights that we name below;
the others have seeded weights and calibrated batch-norm statistics.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

Inputs = dict[str, Any]
# Writes the model to the path, and returns inputs for it.
Exporter = Callable[[Path], Inputs]

OPSET = 17
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, dtype=np.float32)


def tokens(*names: str) -> Inputs:
    """128 tokens of one sentence."""
    values = {
        "input_ids": np.random.default_rng(0).integers(1000, 20000, (1, 128)),
        "attention_mask": np.ones((1, 128), np.int64),
        "token_type_ids": np.zeros((1, 128), np.int64),
    }
    return {name: values[name] for name in names}


def calibrate(network: Any, side: int) -> None:
    """Gives each batch norm the statistics of its input, so that activations keep their size."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None
            # Centred on zero, a deep random network amplifies rounding as no trained one does.
            torch.nn.init.uniform_(layer.weight, 0.4, 0.6)
            torch.nn.init.uniform_(layer.bias, 0.8, 1.2)
    with torch.no_grad():
        network.train()(torch.rand(2, 3, side, side))
    network.eval()


def trace(
    path: Path, network: Any, inputs: Inputs, outputs: tuple[str, ...] = (), *, dynamo: bool = False
) -> Inputs:
    """Exports `network`. With `outputs`, it is called by keyword and those fields are kept."""
    import torch

    def forward(_: Any, *tensors: Any) -> Any:
        if not outputs:
            return network(*tensors)
        result = network(**dict(zip(inputs, tensors, strict=True)))
        return tuple(result[name] for name in outputs)

    wrapper = type("Model", (torch.nn.Module,), {"forward": forward})()
    wrapper.network = network
    torch.onnx.export(
        wrapper.eval(),
        tuple(torch.from_numpy(array) for array in inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=list(outputs or ["output"]),
        opset_version=None if dynamo else OPSET,
        dynamo=dynamo,
        external_data=False,
    )
    return inputs


def export_yolo(name: str, path: Path, *, dynamic: bool = False) -> Inputs:
    import torch
    import ultralytics

    ultralytics.settings.update({"sync": False})
    yolo = (ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO)(f"{name}.yaml")
    calibrate(yolo.model, 320)
    if "rtdetr" in name:
        # Its head starts out giving every query the same box.
        for layer in yolo.model.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.reset_parameters()
    # The exporter writes beside the file that the model claims to come from.
    yolo.model.pt_path = str(path)
    # Without NMS, a model that has the head for it picks its final boxes itself.
    yolo.export(
        format="onnx",
        imgsz=640,
        opset=OPSET,
        simplify=False,
        device="cpu",
        nms=False,
        dynamic=dynamic,
    )
    return {"images": noise(1, 3, 640, 640)}


def export_timm(name: str, path: Path, *, trained: bool) -> Inputs:
    import timm

    network = timm.create_model(name, pretrained=trained)
    if not trained:
        calibrate(network, 224)
    return trace(path, network, {"images": noise(1, 3, 224, 224)})


def pretrained(kind: str, name: str, **options: Any) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name, attn_implementation="eager", **options)


def export_minilm(path: Path) -> Inputs:
    network = pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2")
    return trace(path, network, tokens("input_ids", "attention_mask"), ("last_hidden_state",))


def export_vit(path: Path) -> Inputs:
    network = pretrained("ViTForImageClassification", "google/vit-base-patch16-224")
    return trace(path, network, {"pixel_values": noise(1, 3, 224, 224)}, ("logits",))


def export_gpt2(path: Path) -> Inputs:
    network = pretrained("GPT2LMHeadModel", "distilbert/distilgpt2", use_cache=False)
    return trace(path, network, tokens("input_ids", "attention_mask"), ("logits",), dynamo=True)


def export_whisper(path: Path) -> Inputs:
    network = pretrained("WhisperModel", "openai/whisper-tiny").encoder
    return trace(path, network, {"input_features": noise(1, 80, 3000)}, ("last_hidden_state",))


def export_detr(path: Path) -> Inputs:
    network = pretrained(
        "DetrForObjectDetection", "facebook/detr-resnet-50", use_pretrained_backbone=False
    )
    return trace(path, network, {"pixel_values": noise(1, 3, 480, 640)}, ("logits", "pred_boxes"))


def fetch_minilm(file: str, path: Path) -> Inputs:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"), path)
    return tokens("input_ids", "attention_mask", "token_type_ids")


def export_with_optimum(repository: str, path: Path, **options: str) -> None:
    import torch
    from optimum.exporters.onnx import main_export

    # optimum is written for the tracing exporter, which is no longer PyTorch's default.
    with mock.patch.object(torch.onnx, "export", partial(torch.onnx.export, dynamo=False)):
        main_export(repository, path.parent / "all", do_validation=False, **options)
    merged = path.parent / "all" / "decoder_model_merged.onnx"
    (merged if merged.exists() else merged.with_name("model.onnx")).rename(path)


def export_decoder(repository: str, task: str, inputs: Callable[[], Inputs], path: Path) -> Inputs:
    export_with_optimum(repository, path, task=f"{task}-with-past")
    return inputs()


def long_prompt() -> Inputs:
    return {"input_ids": np.arange(1000, 1256)[None]}


def encoded(first_tokens: list[int], length: int, width: int) -> Inputs:
    return {
        "input_ids": np.array([first_tokens]),
        "encoder_hidden_states": noise(1, length, width) - 0.5,
        "encoder_attention_mask": np.ones((1, length), np.int64),
    }


def export_smollm2(path: Path) -> Inputs:
    return export_decoder(SMOLLM2, "text-generation", long_prompt, path)


def export_smollm2_in_four_bits(path: Path) -> Inputs:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    inputs = export_smollm2(path)
    # That level of accuracy is ONNX Runtime's fastest.
    quantizer = MatMulNBitsQuantizer(
        onnx.load(path), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    return inputs


def build_smollm2_with_genai(path: Path) -> Inputs:
    import onnx

    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM2]
    folders = ["-o", str(path.parent / "all"), "-c", str(path.parent / "cache")]
    options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
    # The builder needs a newer transformers than optimum takes.
    packages = str(path.parent / "packages")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*install, "--target", packages, "transformers==5.27.1"], check=True)
    subprocess.run(
        [*builder, *folders, *options], check=True, env=os.environ | {"PYTHONPATH": packages}
    )
    onnx.save(onnx.load(path.parent / "all" / "model.onnx"), path)
    return long_prompt() | {"kv_cache_dim": np.array(64)}


def export_optimised_reranker(path: Path) -> Inputs:
    export_with_optimum(
        "cross-encoder/ms-marco-MiniLM-L6-v2", path, task="text-classification", optimize="O2"
    )
    return tokens("input_ids", "attention_mask", "token_type_ids")


def fetch_quantized_kokoro(path: Path) -> Inputs:
    from huggingface_hub import hf_hub_download

    file = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
    shutil.copyfile(file, path)
    phonemes = np.array([[0, *range(43, 63), 0]])
    return {"input_ids": phonemes, "style": noise(1, 256) / 50, "speed": np.ones(1, "f")}


def fetch_piper(path: Path) -> Inputs:
    from huggingface_hub import hf_hub_download

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", file), path)
    # Both noise scales are zero, so that two engines can agree.
    scales = np.array([0, 1, 0], np.float32)
    return {"input": np.arange(10, 47)[None], "input_lengths": np.array([37]), "scales": scales}


YOLOS = ["yolo11n", "yolo11n-seg", "yolov8s", "yolo26n", "yolo11n-pose", "yolo11n-obb"]
EXPORTERS: dict[str, Exporter] = {
    "resnet50": partial(export_timm, "resnet50.a1_in1k", trained=True),
    "mobilenetv2": partial(export_timm, "mobilenetv2_100", trained=False),
    "efficientnet-b0": partial(export_timm, "efficientnet_b0", trained=False),
    "minilm": export_minilm,
    "vit": export_vit,
    **{name: partial(export_yolo, name) for name in YOLOS},
    **{name: partial(export_yolo, name) for name in ("yolo11n-cls", "rtdetr-l")},
    "yolo11n-dynamic": partial(export_yolo, "yolo11n", dynamic=True),
    "distilgpt2": export_gpt2,
    "whisper-tiny-encoder": export_whisper,
    "detr": export_detr,
    "minilm-published": partial(fetch_minilm, "model"),
    "minilm-published-quantized": partial(fetch_minilm, "model_quantized"),
    "piper": fetch_piper,
    "smollm2": export_smollm2,
    "smollm2-int4": export_smollm2_in_four_bits,
    "smollm2-genai": build_smollm2_with_genai,
    "reranker-optimised": export_optimised_reranker,
    "kokoro-quantized": fetch_quantized_kokoro,
    "whisper-tiny-decoder": partial(
        export_decoder,
        "openai/whisper-tiny",
        "automatic-speech-recognition",
        partial(encoded, [50258, 50259, 50359, 50363], 1500, 384),
    ),
    "t5-small-decoder": partial(
        export_decoder, "google-t5/t5-small", "text2text-generation", partial(encoded, [0], 20, 512)
    ),
}


def export(name: str, folder: Path) -> None:
    import torch

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        path = Path(staging) / f"{name}.onnx"
        np.savez(folder / f"{name}.npz", **EXPORTERS[name](path))
        path.rename(folder / path.name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="models/export", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(EXPORTERS)}")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent / "exported")
    options = parser.parse_args()
    if unknown := set(options.names) - set(EXPORTERS):
        parser.error(f"no model is named {', '.join(sorted(unknown))}; see --help")
    settings = options.output / ".settings"
    settings.mkdir(parents=True, exist_ok=True)
    os.environ.update(
        HF_HUB_DISABLE_TELEMETRY="1",
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_CONFIG_DIR=str(settings),
    )
    failures = 0
    for name in options.names or EXPORTERS:
        if (options.output / f"{name}.onnx").exists():
            continue
        print(f"==> Exporting {name}", file=sys.stderr, flush=True)
        try:
            export(name, options.output)
        except Exception as error:
            print(f"error: cannot export {name}: {error!r}", file=sys.stderr)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
