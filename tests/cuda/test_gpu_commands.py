"""The commands with a CUDA target: through the toolkit's NVRTC, and through the two stand-ins."""

import contextlib
import ctypes
import json
import os
import re
import struct
import subprocess
import sys

import numpy as np
import onnx
import pytest
from gpu_support import needs_toolkit, use_stand_ins

from harness import BIN, ROOT, assert_all_match, exported, reference_session

slow = pytest.mark.slow
pytestmark = needs_toolkit

SM_86 = ("--target", "cuda -arch=sm_86")

NETWORK = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
network (float[1, 40, 32] x, float[32, 24] w) => (float[1, 40, 24] y) {
  product = MatMul(x, w)
  y = Softmax(product)
}""")

DETECTOR = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
detector (float[1, 9, 4] boxes, float[1, 2, 9] logits, bool flag) => (int64[N, 3] kept)
<int64[1] most = {3}, float[1] overlap = {0.1}> {
  scores = If(flag) <
    then_branch = yes () => (float[1, 2, 9] a) { a = Sigmoid(logits) },
    else_branch = no () => (float[1, 2, 9] b) { b = Neg(logits) }>
  chosen = NonMaxSuppression(boxes, scores, most, overlap)
  kept = Add(chosen, most)
}""")


AS_ONE_NODE = "y = Attention(q, k, v, mask)"
SPELLED_OUT = """turned = Transpose<perm = [0, 1, 3, 2]>(k)  scores = MatMul(q, turned)
  masked = Add(scores, mask)  weights = Softmax(masked)  y = MatMul(weights, v)"""


def long_attention(dtype, nodes=AS_ONE_NODE):
    return onnx.parser.parse_model(f"""
    <ir_version: 10, opset_import: ["" : 23]>
    long ({dtype}[1, 2, 20, 64] q, {dtype}[1, 2, 1500, 64] k, {dtype}[1, 2, 1500, 64] v,
          {dtype}[20, 1500] mask) => ({dtype}[1, 2, 20, 64] y) {{ {nodes} }}""")


@pytest.fixture
def emulated(monkeypatch, tmp_path):
    use_stand_ins(monkeypatch)
    monkeypatch.setenv("INGOT_LOCK_FILE", str(tmp_path / "lock"))


def yolo(folder, side):
    path = folder / "yolo11n.onnx"
    subprocess.run([BIN / "ingot-yolo11n", path, str(side)], check=True, capture_output=True)
    return path


def cubin_count(folder):
    library = (folder / "deploy_lib.so").read_bytes()
    machines = [
        struct.unpack_from("<H", library, m.start() + 18) for m in re.finditer(b"\x7fELF", library)
    ]
    return machines.count((190,))  # EM_CUDA


def assert_fits_the_hardware(ingot, model, architectures, precision):
    target = "cuda -arch=" + ",".join(architectures)
    folder = ingot.compile(model, "--target", target, "--precision", precision, "--emit=cuda,asm")
    source = (folder / "model_kernel.cu").read_text()
    reports = re.findall(r"// sm_\d+: (\d+) registers, (\d+) bytes spilled", source)
    assert len(reports) == cubin_count(folder) > 0
    assert all(int(registers) > 0 and spilled == "0" for registers, spilled in reports)
    modules = (folder / "model.s").read_text().split(".version ")[1:]
    products = [ptx for ptx in modules if re.search("ingot_gpu_(contraction|attention)", ptx)]
    assert products
    assert all(("mma.sync" in ptx) == (precision == "fp16") for ptx in products)
    return source


# ---- The toolkit's NVRTC ----


def test_several_architectures_give_cubins_ptx_and_the_same_bytes(ingot):
    assert_fits_the_hardware(ingot, NETWORK, ["sm_75", "sm_90"], "fp16")
    first, second = (ingot.compile(NETWORK, *SM_86) / "deploy_lib.so" for _ in range(2))
    assert first.read_bytes() == second.read_bytes()
    assert b".target sm_86" in first.read_bytes()


def test_the_host_may_be_aarch64(ingot):
    folder = ingot.compile(NETWORK, "--target", "nvidia/jetson-orin-nano")
    assert struct.unpack_from("<H", (folder / "deploy_lib.so").read_bytes(), 18) == (183,)
    assert cubin_count(folder) == 2


def test_yolo_has_no_spills_and_uses_tensor_cores(ingot, tmp_path):
    source = assert_fits_the_hardware(ingot, yolo(tmp_path, 640), ["sm_75"], "fp16")
    assert "gpu_attention" in source


@slow
def test_yolo_on_hopper_has_few_launches(ingot, tmp_path):
    source = assert_fits_the_hardware(ingot, yolo(tmp_path, 640), ["sm_90"], "fp16")
    assert "cp.async" in source
    (graph,) = ingot.folder.glob("*/deploy_graph.json")
    (plan,) = json.loads(graph.read_text())["metadata"]["plans"]
    assert len(plan["steps"]) <= 95


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_streaming_attention_has_no_spills(ingot, precision):
    source = assert_fits_the_hardware(ingot, long_attention("float"), ["sm_75"], precision)
    assert "block_keys" in source


@slow
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", ["yolo11n", "resnet50", "minilm", "vit"])
def test_large_models_have_no_spills(ingot, name, precision):
    model, _ = exported(name)
    assert_fits_the_hardware(ingot, model, ["sm_75", "sm_86", "sm_90"], precision)


def test_an_old_gpu_names_the_toolkit_that_it_needs(ingot, monkeypatch):
    monkeypatch.setenv("INGOT_NVRTC", "/no/such/libnvrtc.so")
    command = ("compile", ingot.save(NETWORK), "-o", "out", "--target", "nvidia/tesla-p100")
    assert "toolkit of CUDA 12, and /no/such" in ingot(*command, status=1).stderr
    monkeypatch.setenv("INGOT_NVRTC", "libnvrtc.so.13")
    assert "CUDA 12" in ingot(*command, status=1).stderr


@slow
def test_nvrtc_12_serves_old_gpus(ingot, tmp_path, monkeypatch):
    install = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--target"]
    subprocess.run([*install, tmp_path, "nvidia-cuda-nvrtc-cu12==12.6.85"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    old = ingot.compile(NETWORK, "--target", "cuda -arch=sm_60,sm_70", "--precision", "fp16")
    assert cubin_count(old) == 4
    monkeypatch.setenv("INGOT_NVRTC", str(tmp_path / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"))
    assert_fits_the_hardware(ingot, NETWORK, ["sm_75", "sm_86"], "fp16")


def test_without_a_driver_each_command_says_so(ingot):
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("a driver is installed")
    no_driver = "libcuda.so.1) is not installed"
    assert no_driver in ingot("bench", ingot.compile(NETWORK, *SM_86), status=1).stderr
    # Before the model is even opened.
    bare = ingot("compile", "absent.onnx", "-o", "out", "--target", "cuda", status=1).stderr
    assert no_driver in bare and "-arch=sm_86" in bare
    tuning = ingot("tune", "absent.onnx", "--database", "db.jsonl", *SM_86, status=1).stderr
    assert no_driver in tuning and "--runner" in tuning


def test_names_from_a_model_stay_out_of_the_source(ingot):
    name = "*/\n#error planted\n\\"
    nodes = [
        onnx.helper.make_node("NonZero", [name], [f"{name} found"], name=name),
        onnx.helper.make_node("Neg", [f"{name} found"], [f"{name} y"]),
    ]
    x = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [9])
    y = onnx.helper.make_tensor_value_info(f"{name} y", onnx.TensorProto.INT64, [1, name])
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, name, [x], [y]), ir_version=8)
    model.opset_import[0].version = 17
    source = (ingot.compile(model, *SM_86, "--emit=cuda") / "model_kernel.cu").read_text()
    assert "__global__" in source and "#error" not in source


def test_gpu_options_need_a_gpu_target(ingot):
    for option in ("--precision=fp16", "--emit=cuda"):
        assert "is for a GPU" in ingot("compile", "m.onnx", "-o", "out", option, status=1).stderr


# ---- The stand-ins ----


@pytest.mark.parametrize(
    ("precision", "tolerance"), [pytest.param("fp32", 1e-4, marks=slow), ("fp16", 1e-2)]
)
def test_small_yolo_matches(ingot, emulated, monkeypatch, tmp_path, precision, tolerance):
    if precision == "fp16":
        monkeypatch.setenv("INGOT_STANDIN_NO_CONFLICTS", "ingot_gpu_contraction")
    model = yolo(tmp_path, 64)
    folder = ingot.compile(model, "--target", "cuda", "--precision", precision)
    feed = {"images": np.random.default_rng(1).random((1, 3, 64, 64), dtype=np.float32)}
    (got,), (want,) = ingot.run(folder, feed), reference_session(model).run(None, feed)
    for part in (slice(4), slice(4, None)):
        assert np.linalg.norm((got - want)[:, part]) <= tolerance * np.linalg.norm(want[:, part])
    if precision == "fp32":
        ingot("verify", model, folder)


@pytest.mark.parametrize("nodes", [AS_ONE_NODE, SPELLED_OUT], ids=["one node", "spelled out"])
@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_attention_over_many_keys_is_one_kernel(ingot, emulated, dtype, nodes):
    model = long_attention(dtype, nodes)
    folder = ingot.compile(model, *SM_86)
    (kernel,) = json.loads((folder / "deploy_graph.json").read_text())["metadata"]["kernels"]
    assert "block_keys" in kernel["schedule"]
    ingot("verify", ingot.save(model), folder)


def test_host_steps_run_and_show(ingot, emulated):
    folder = ingot.compile(DETECTOR, "--target", "cuda")
    description = ingot("inspect", folder).stdout
    assert "cuda -arch=sm_86 -multiprocessors=6" in description
    assert re.search(r"nms.*on the host, with copies of .*144", description)
    assert "a branch, with a copy of its condition" in description
    random = np.random.default_rng(2)
    for flag in (True, False):
        feed = {
            "boxes": random.random((1, 9, 4), dtype=np.float32),
            "logits": random.random((1, 2, 9), dtype=np.float32),
            "flag": np.array(flag),
        }
        assert_all_match(ingot.run(folder, feed), reference_session(DETECTOR).run(None, feed))


def test_verify_bench_and_profile_name_the_device(ingot, emulated):
    folder = ingot.compile(NETWORK, *SM_86, "--precision", "fp16")
    ingot("verify", ingot.save(NETWORK), folder)
    bench, profile = (
        json.loads(ingot(command, folder, "--runs", 1, "--json").stdout)
        for command in ("bench", "profile")
    )
    assert "not a GPU" in bench["device"] and "not a GPU" in profile["device"]
    ingot("profile", folder, "--runs=1", "--html=page.html", "--trace=trace.json")
    page, trace = ((ingot.folder / name).read_text() for name in ("page.html", "trace.json"))
    assert "not a GPU" in page and "not a GPU" in trace
    assert '"roofs":{"bytes":null,"flops":null}' in page
    # The stand-in's events count memory accesses, so the parts add up.
    assert sum(k["ms"] for k in profile["kernels"]) == pytest.approx(bench["device_ms"], rel=1e-3)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("VERSION", "11080", "supports CUDA 11.8, and CUDA 12.0 is needed"),
        ("VERSION", "12040", "supports CUDA 12.4, and CUDA 13.0 is needed"),
        ("DEVICES", "0", "finds no GPU"),
        ("MEMORY", "4000", "too little memory to hold an arena"),
        ("ARCHITECTURE", "75", 'is sm_75; compile with --target "cuda -arch=sm_75"'),
    ],
)
def test_each_lack_has_its_message(ingot, emulated, monkeypatch, setting, value, message):
    folder = ingot.compile(NETWORK, *SM_86)
    monkeypatch.setenv(f"INGOT_STANDIN_{setting}", value)
    assert message in ingot("bench", folder, status=1).stderr


def tune(ingot, trials, *options):
    model = ingot.save(NETWORK)
    ingot("tune", model, *SM_86, "--database=db.jsonl", "--trials", trials, "-o", "out", *options)
    ingot("verify", model, "out")
    records = map(json.loads, (ingot.folder / "db.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == "trial"]


def test_tuning_behind_a_runner_outlives_device_faults(ingot, emulated):
    # No default has blocks of 32 threads.
    runner = f"INGOT_STANDIN_FAULT='bounds__(32)' {BIN / 'ingot-worker'}"
    trials = tune(ingot, 12, "--runner", runner, "--seed", 1)
    failed = [trial for trial in trials if trial.get("stage")]
    assert 0 < len(failed) < len(trials)
    assert all("CUDA_ERROR_ILLEGAL_ADDRESS" in trial["error"] for trial in failed)


def test_tuning_keeps_its_context(ingot, emulated, monkeypatch):
    monkeypatch.setenv("INGOT_STANDIN_LOG", str(ingot.folder / "contexts"))
    ingot("tune", ingot.save(NETWORK), *SM_86, "--database=db.jsonl", "--trials=12")
    # The trials share one. Looking at the GPU and timing the whole model make the others.
    assert len((ingot.folder / "contexts").read_text().splitlines()) <= 6


def test_runners_must_have_the_same_gpu(ingot, emulated):
    runners = [f"INGOT_STANDIN_ARCHITECTURE={sm} {BIN / 'ingot-worker'}" for sm in (86, 89)]
    command = ("tune", ingot.save(NETWORK), *SM_86, "--database=db.jsonl", "--trials=2")
    error = ingot(*command, "--runner", runners[0], "--runner", runners[1], status=1).stderr
    assert re.search(r"ARCHITECTURE=89 .*its GPU is '.*sm_89.*', not '.*sm_86", error)
    ingot(*command, "--runner", runners[1], "--runner", runners[1])


@slow
def test_tuning_ends_a_kernel_that_hangs(ingot, emulated, monkeypatch):
    monkeypatch.setenv("INGOT_STANDIN_HANG", "bounds__(32)")
    assert {trial.get("stage", "") for trial in tune(ingot, 12, "--seed", 1)} == {"", "timeout"}


@slow
def test_the_bundle_is_small_and_its_check_passes(emulated, tmp_path):
    archive = tmp_path / "bundle.tar.xz"
    subprocess.run([ROOT / "scripts" / "gpu-bundle", archive], check=True)
    assert archive.stat().st_size < 55e6
    subprocess.run(["tar", "-xf", archive], cwd=tmp_path, check=True)
    command = [tmp_path / "ingot-gpu" / "check", "--side=32", "--runs=1", "--tune=60s"]
    environment = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok       verify tuned" in done.stdout
    assert not re.search(r"^ok +time .* ms", done.stdout, re.M), "emulation has no times"
    results = tmp_path / "ingot-gpu-check"
    assert (results / "steps.txt").read_text() == done.stdout
    assert json.loads((results / "profile-fp16.json").read_text())["kernels"]

    late = [*command, "--deadline=10", "--steps", "tuning", "correctness"]
    environment["INGOT_STANDIN_HANG"] = "ingot_gpu"
    done = subprocess.run(late, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("skipped  verify fp32") and "time fp32" not in done.stdout
