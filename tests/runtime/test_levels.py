"""Several x86-64 levels in one library."""

import json
import platform
import subprocess
from pathlib import Path

import pytest
from small_programs import run_model, small_network

from harness import BIN, Ingot, assert_all_match, reference_session

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
TARGET = ["--target=llvm -mcpu=x86-64-v4,x86-64-v2,x86-64-v3", "--threads=1"]


def metadata(compiled):
    return json.loads((compiled / "deploy_graph.json").read_text())["metadata"]


def levels_in(compiled):
    """Each level's schedules and plans, with the weights' bytes in place of their numbers."""
    described = metadata(compiled)
    data = (compiled / "deploy_param.params").read_bytes()
    weights = [data[p["offset"] : p["offset"] + p["bytes"]] for p in described["parameters"]]
    levels = [described, *described.get("higher_levels", [])]
    for level in levels:
        for kernel in level["kernels"]:
            del kernel["symbol"]
        for step in level["plans"][0]["steps"]:
            step["inputs"] = [weights[a[1]] if a[0] == "parameter" else a for a in step["inputs"]]
    return [{key: level[key] for key in ("target", "kernels", "plans")} for level in levels]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The model's file, its compiled folder, an input and the right outputs."""
    ingot = Ingot(tmp_path_factory.mktemp("levels"))
    model, x = small_network()
    path = ingot.save(model)
    return path, ingot.compile(path, *TARGET), x, reference_session(model).run(None, {"x": x})


def test_each_level_is_what_it_would_be_alone_and_equal_weights_are_shared(ingot, network):
    model = network[0]
    compiled = ingot.compile(model, *TARGET, "--weights=packed")
    alone = [ingot.compile(model, f"--target=llvm -mcpu={cpu}", "--threads=1") for cpu in LEVELS]
    assert levels_in(compiled) == [levels_in(folder)[0] for folder in alone]
    counts = [len(metadata(folder)["parameters"]) for folder in alone]
    assert max(counts) < len(metadata(compiled)["parameters"]) < sum(counts)


@pytest.mark.parametrize(
    ("processor", "level"),
    [
        ("Nehalem", "x86-64-v2"),
        ("IvyBridge", "x86-64-v2"),
        ("Haswell", "x86-64-v3"),
        ("Haswell,-fma", "x86-64-v2"),
        ("Haswell,-xsave", "x86-64-v2"),
        ("EPYC", "x86-64-v3"),
    ],
)
def test_an_older_processor_gets_the_best_level_that_it_can_run(network, processor, level):
    _, compiled, x, want = network
    command = ["qemu-x86_64", "-cpu", processor, BIN / "run_model", compiled]
    picked, got = run_model(command, [x], want)
    assert picked == level
    assert_all_match(got, want)


@pytest.mark.parametrize(
    ("processor", "level", "message"),
    [
        ("core2duo", [], "sse4.1, sse4.2, which this processor lacks"),
        ("Nehalem", ["x86-64-v3"], "avx2, f16c, fma, which this processor lacks"),
        ("Nehalem", ["v3"], "no level 'v3'; it has x86-64-v2, x86-64-v3, x86-64-v4"),
    ],
)
def test_a_level_that_cannot_run_is_refused(network, processor, level, message):
    command = ["qemu-x86_64", "-cpu", processor, BIN / "run_model", network[1], *level]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 1
    assert message in result.stderr


def best_here():
    flags = Path("/proc/cpuinfo").read_text().split()
    return LEVELS[("avx2" in flags) + ("avx512vl" in flags)]


def test_the_commands_work_on_each_level(ingot, network):
    model, compiled, x, want = network
    best = best_here()
    assert f"{best} (shown)" in ingot("inspect", compiled).stdout
    assert "avx512f" in ingot("inspect", compiled, "--level=x86-64-v4").stdout
    assert json.loads(ingot("bench", compiled, "--runs=1", "--json").stdout)["target"].endswith(
        best
    )
    verified = ingot("verify", model, compiled).stdout
    for level in LEVELS[: LEVELS.index(best) + 1]:
        assert f"Level {level}\n" in verified
        assert_all_match(ingot.run(compiled, {"x": x}, "--level", level), want)
        profile = ingot("profile", compiled, "--runs=1", "--level", level).stdout
        assert f"ingot_{level.replace('-', '_')}_window" in profile


def test_tuning_records_belong_to_the_level_that_the_runner_loads(ingot, network):
    model, _, x, want = network
    runner = f"--runner=qemu-x86_64 -cpu Nehalem {BIN}/ingot-worker"
    options = [*TARGET, "--database=db", "--trials=2", "--task=2"]
    result = ingot("tune", model, *options, runner, "-o", "out")
    assert "Tuning the level x86-64-v2" in result.stderr
    assert "x86-64-v2: Found 1 of" in result.stderr
    assert "x86-64-v3: Found 0 of" in result.stderr
    assert len(levels_in(ingot.folder / "out")) == 3
    assert_all_match(ingot.run("out", {"x": x}, "--level=x86-64-v2"), want)
