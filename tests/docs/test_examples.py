"""Follows each page from top to bottom, as a reader who has installed Ingot would.

`sh` and `python` blocks are run. C and C++ blocks that include a header are compiled. A block that
starts with a file's name is saved under it, for the commands that follow.
"""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from manual import PAGES, blocks_of
from onnx import helper
from PIL import Image
from small_models import model_of

from harness import BIN, ROOT, Ingot, assert_all_match

# Commands that change the machine, need another one, or take minutes. Other tests do their work,
# and test_references.py checks their spelling.
NOT_RUN = re.compile(
    r"^(sudo|pip|apt|yolo|scripts/|bench/run|models/export|\.venv/|build/bin/\w+_tests"
    r"|cmake --install)|--runner|\bcuda\b"
)
# These build the runtime anew, which only --full has time for.
BUILDS_INGOT = re.compile(r"build-(runtime|worker|board)\b")


def small_detector():
    """It has the ports of YOLO11n at a sliver of the work."""
    random = np.random.default_rng(0)
    weights = {"shape": np.int64([1, 84, 400])}
    nodes = []
    for n, (before, after, stride) in enumerate([(3, 8, 32), (8, 16, 1), (16, 84, 1)]):
        weights[f"w{n}"] = random.normal(0, 0.1, (after, before, 1, 1)).astype(np.float32)
        inputs = [f"x{n}" if n else "images", f"w{n}"]
        nodes.append(helper.make_node("Conv", inputs, [f"x{n + 1}"], strides=[stride, stride]))
    nodes.append(helper.make_node("Reshape", ["x3", "shape"], ["output0"]))
    model = model_of(nodes, {"images": [1, 3, 640, 640]}, {"output0": [1, 84, 400]}, weights)
    helper.set_model_props(model, {"names": str({n: f"class {n}" for n in range(80)})})
    return model


class Reader:
    """Works in a folder that looks like the checkout, with a model at hand."""

    def __init__(self, folder, prefix):
        self.folder, self.prefix = folder, prefix
        for name in ("LICENSE", "cmake", "examples", "runtime", "tuner", "vision"):
            (folder / name).symlink_to(ROOT / name)
        (folder / "build").symlink_to(BIN.parent)
        for name in ("model.onnx", "yolo11n.onnx"):
            onnx.save(small_detector(), folder / name)
        (folder / "photos").mkdir()
        for number in range(2):
            Image.fromarray(
                np.random.default_rng(number).integers(0, 256, (64, 96, 3), np.uint8)
            ).save(folder / f"photos/{number}.png")
        self.environment = os.environ | {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "CMAKE_PREFIX_PATH": prefix,
            "PKG_CONFIG_PATH": prefix / "lib/pkgconfig",
            "LD_LIBRARY_PATH": prefix / "lib",
            "PYTHONPATH": ROOT / "python",
            "INGOT_CACHE_DIR": folder / "cache",
            "INGOT_LOCK_FILE": folder / "lock",
        }
        self.run("ingot", "compile", "model.onnx", "-o", "out")

    def run(self, *command, text=""):
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            input=text,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, f"{command}\n{text}\n{result.stdout}{result.stderr}"
        return result.stdout

    def type_in(self, command):
        if command.startswith("ingot tune"):
            command = re.sub(r" --(time|trials) \S+", "", command) + " --trials 1"
            # Tuning refuses more threads than this machine has cores.
            command = re.sub(r"--threads \d+", "--threads 1", command)
        self.run("bash", "-e", "-o", "pipefail", "-c", command)

    def follow(self, block):
        if block.file_name:
            (self.folder / block.file_name).write_text(block.text)
        elif block.language == "sh":
            for command in block.commands:
                if not NOT_RUN.search(command) and not BUILDS_INGOT.search(command):
                    self.type_in(command)
        elif block.language == "python" and "import torch" not in block.text:
            self.run(sys.executable, "-", text=block.text)
        elif block.language in ("c", "cpp") and "#include <" in block.text:
            compiler = ["cc", "-std=c99", "-xc"] if block.language == "c" else ["c++", "-xc++"]
            flags = ["-fsyntax-only", "-Wall", "-Werror", f"-I{self.prefix}/include"]
            self.run(*compiler, *flags, "-", text=block.text)


def has_examples(page):
    return any(block.language in ("sh", "python", "c", "cpp") for block in blocks_of(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_a_reader_can_follow(page, installation, tmp_path):
    reader = Reader(tmp_path, installation)
    for block in blocks_of(page):
        reader.follow(block)


@pytest.mark.slow
def test_the_runtime_builds_as_the_pages_say(installation, tmp_path):
    reader = Reader(tmp_path, installation)
    (tmp_path / "CMakeLists.txt").symlink_to(ROOT / "CMakeLists.txt")
    shown = [block for page in PAGES for block in blocks_of(page) if block.language == "sh"]
    for command in filter(BUILDS_INGOT.search, (x for block in shown for x in block.commands)):
        reader.type_in(command)
    (tarball,) = tmp_path.glob("build-board/packages/*.tar.gz")
    assert re.fullmatch(r"ingot-runtime-.*-linux-aarch64.tar.gz", tarball.name)
    reader.run("tar", "xf", tarball)
    (worker,) = tmp_path.glob("ingot-*/bin/ingot-worker")
    usage = f"qemu-aarch64 -L /usr/aarch64-linux-gnu '{worker}' --help 2>&1"
    reader.run("sh", "-c", f"{usage} | grep 'measures kernels'")


@pytest.mark.slow
def test_torchscript_becomes_a_model(tmp_path):
    save = """
import numpy, torch
module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, 16), torch.nn.BatchNorm2d(8), torch.nn.SiLU())
x = torch.rand(1, 3, 640, 640, generator=torch.manual_seed(0))
torch.jit.trace(module.eval(), x).save("model.torchscript")
numpy.savez("sample.npz", x=x.numpy(), y=module(x).detach().numpy())
"""
    install, export = blocks_of(ROOT / "docs/from-tvm.md")
    # The page's release goes in front of the exporters' environment, and borrows its libraries.
    subprocess.run([ROOT / "models/export", "--help"], check=True)
    python, torch = ROOT / ".venv-export/bin/python", re.search(r"torch==\S+", install.text)[0]
    pip = [
        python,
        "-m",
        "pip",
        "install",
        "--disable-pip-version-check",
        "--no-deps",
        "--no-compile",
    ]
    subprocess.run([*pip, "--target", tmp_path, torch], check=True)
    (tmp_path / "nvidia").symlink_to(*ROOT.glob(".venv-export/lib/*/site-packages/nvidia"))
    for script in (save, export.text):
        subprocess.run([python, "-c", script], cwd=tmp_path, check=True)
    shutil.rmtree(tmp_path / "torch")
    ingot, sample = Ingot(tmp_path), np.load(tmp_path / "sample.npz")
    got = ingot.run(ingot.compile("model.onnx"), {"images": sample["x"]})
    assert_all_match(got, [sample["y"]])


@pytest.mark.slow
def test_whisper_transcribes_as_the_page_says(installation, tmp_path):
    reader = Reader(tmp_path, installation)
    (script,) = (b for b in blocks_of(ROOT / "docs/decoders.md") if b.file_name == "transcribe.py")
    reader.follow(script)
    reader.run(ROOT / "models/export", "--help")
    python = ROOT / ".venv-export/bin/python"
    task = "automatic-speech-recognition-with-past"
    export = f"""if 1:
        from pathlib import Path
        from models.export import export_with_optimum
        export_with_optimum("openai/whisper-tiny", Path("{tmp_path}/moved"), task="{task}")
        Path("{tmp_path}/moved").rename("{tmp_path}/all/decoder_model_merged.onnx")
    """
    subprocess.run([python, "-c", export], cwd=ROOT, check=True)
    reader.run("espeak-ng", "-s", "130", "-w", "speech.wav", "Good morning, how are you today?")
    assert "how are you" in reader.run(python, "transcribe.py", "all", "speech.wav").lower()
