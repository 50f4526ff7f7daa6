"""The runtime as a user's program meets it: its symbols, its manual's code, and a bare system."""

import re
import shutil
import subprocess

import pytest
from onnx import helper
from small_models import model_of
from small_programs import FOR_AARCH64, LIB, build, needs_aarch64, on_aarch64, output_of

from harness import ROOT

LIBRARY = LIB / "libingot_runtime.so.0"
MAIN = {
    "c": "static float x[3 * 640 * 640];\nint main(void) { return detect(x); }",
    "cpp": "static float x[3 * 640 * 640];\nint main() { detect(x); }",
}


def build_example(ingot, language):
    """The manual's example in that language as a program, with a model for it in `out`."""
    manual = (ROOT / "docs" / "runtime.md").read_text()
    source = ingot.folder / f"example.{language}"
    source.write_text(re.search(f"```{language}\n(.*?)```", manual, re.S)[1] + MAIN[language])
    compiler = ["cc", "-std=c99"] if language == "c" else ["c++", "-std=c++17"]
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{ROOT}/runtime/include"]
    program = ingot.folder / "example"
    output_of(*compiler, *flags, source, LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", program)

    shape = [1, 3, 640, 640]
    model = model_of([helper.make_node("Relu", ["images"], ["y"])], {"images": shape}, {"y": shape})
    ingot("compile", ingot.save(model), "-o", "out")
    return program


def test_it_exports_its_header_and_needs_only_the_standard_libraries():
    header = (ROOT / "runtime/include/ingot/runtime.h").read_text()
    declared = set(re.findall(r"^INGOT_API .*?(ingot_\w+)\(", header, re.M))
    assert set(output_of("nm", "-D", "--defined-only", "-j", LIBRARY).split()) == declared
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "-d", LIBRARY)))
    assert "libc" in needed
    standard = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64", "ld-linux-aarch64"}
    assert needed <= standard


@pytest.mark.parametrize("language", MAIN)
def test_the_manuals_example_runs(ingot, language):
    program = build_example(ingot, language)
    subprocess.run(program, cwd=ingot.folder, check=True)
    (ingot.folder / "out/deploy_lib.so").write_bytes(b"")
    result = subprocess.run(program, cwd=ingot.folder, capture_output=True, text=True)
    assert result.returncode != 0
    assert "deploy_lib.so is damaged" in result.stderr


def test_it_runs_in_a_root_folder_without_proc_or_tmp(ingot):
    if subprocess.run(["unshare", "--map-root-user", "--root=/", "true"]).returncode != 0:
        pytest.skip("needs user namespaces")
    program = build_example(ingot, "c")
    root = ingot.folder / "root"
    shutil.copytree(ingot.folder / "out", root / "out")
    shutil.copy(program, root)
    for library in re.findall(r"(/\S+) \(0x", output_of("ldd", program)):
        copy = root / library[1:]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    subprocess.run(["unshare", "--map-root-user", f"--root={root}", "/example"], check=True)


@pytest.mark.slow
@needs_aarch64
def test_the_runtime_and_the_worker_build_alone_and_serve_another_architecture(ingot):
    copy, built = ingot.folder / "copy", ingot.folder / "build"
    for folder in ("runtime", "tuner/worker"):
        shutil.copytree(ROOT / folder, copy / folder)
    output_of("cmake", "-G", "Ninja", "-S", copy / "tuner/worker", "-B", built, *FOR_AARCH64)
    build(built, "ingot-worker", "ingot_runtime")

    board = f"--runner={' '.join(on_aarch64('cortex-a76'))} {built}/ingot-worker"
    target = "--target=llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76"
    tune = ["tune", ROOT / "examples/kernels/matmul_64.kernel", "--database=db", "--threads=1"]
    result = ingot(*tune, board, target, "--trials=6")
    assert "of which 0 failed" in result.stdout
    assert "warning" not in result.stderr
    assert "it is aarch64" in ingot(*tune, board, status=1).stderr
