"""InferenceSession, against ONNX Runtime's own."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from cases import floats, parse

import ingot as package
from harness import ROOT, assert_all_match, reference_session

MODEL = parse("""
    scaler (float[batch, length, 4] x, int64[2] n) => (float[batch, length, 4] y, int64[2] m) {
      y = Softmax<axis = 1>(x)  m = Neg(n)
    }""")
MODEL.producer_name, MODEL.doc_string = "maker", "what it does"
onnx.helper.set_model_props(MODEL, {"names": "{0: 'cat'}"})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "sessions"


@pytest.fixture
def compilations(caplog):
    caplog.set_level(logging.INFO, "ingot")
    return lambda: sum(message.startswith("compiling") for message in caplog.messages)


def feed(length, batch=1):
    return {"x": floats(batch, length, 4, seed=length), "n": np.array([1, length])}


def assert_runs(session, *sizes):
    assert_all_match(
        session.run(None, feed(*sizes)), reference_session(MODEL).run(None, feed(*sizes))
    )


def test_it_describes_the_model_as_onnx_runtime_does(ingot, compilations):
    ours, theirs = package.InferenceSession(ingot.save(MODEL)), reference_session(MODEL)
    for ports in ("get_inputs", "get_outputs"):
        got, want = (
            [(p.name, p.type, p.shape) for p in getattr(s, ports)()] for s in (ours, theirs)
        )
        assert got == want
    for field, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), field), field
    assert ours.get_providers() == theirs.get_providers()
    assert compilations() == 0


def test_it_takes_onnx_runtimes_arguments():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = package.InferenceSession(
        MODEL.SerializeToString(), sess_options=options, providers=["CPUExecutionProvider"]
    )
    m, y = session.run(["m", "y"], feed(3) | {"n": [4, 5]})
    assert (m.tolist(), y.shape) == ([-4, -5], (1, 3, 4))


def test_a_stream_of_shapes_costs_a_few_compilations(compilations):
    session = package.InferenceSession(MODEL.SerializeToString())
    for length in np.random.default_rng(0).integers(1, 500, 40):
        assert_runs(session, int(length))
    assert compilations() <= 4
    assert_runs(session, 7, 3)


def test_the_cache_is_keyed_by_model_and_options(compilations):
    source = MODEL.SerializeToString()
    for _ in range(2):
        assert_runs(package.InferenceSession(source), 5)
    assert compilations() == 1
    assert_runs(package.InferenceSession(source, weights="compact"), 5)
    other = onnx.ModelProto.FromString(source)
    other.graph.node[1].op_type = "Abs"
    assert package.InferenceSession(other.SerializeToString()).run(["m"], feed(5))[0][1] == 5
    assert compilations() == 3


def test_a_damaged_entry_is_compiled_again(cache):
    assert_runs(package.InferenceSession(MODEL.SerializeToString()), 5)
    (library,) = cache.glob("*/deploy_lib.so")
    library.unlink()
    library.write_bytes(b"rubbish")
    assert_runs(package.InferenceSession(MODEL.SerializeToString()), 5)


def test_the_cache_keeps_to_its_bound(cache, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_BYTES", "1")
    session = package.InferenceSession(MODEL.SerializeToString())
    for length in (2, 9, 2):
        assert_runs(session, length)
    assert not list(cache.glob("*/deploy_lib.so"))


def test_threads_share_a_session():
    session = package.InferenceSession(MODEL.SerializeToString())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda length: assert_runs(session, length), [3, 8, 5, 30] * 6))


def test_processes_share_one_compilation(ingot):
    program = """if 1:
        import logging, sys, numpy, ingot
        logging.basicConfig(level="INFO")
        session = ingot.InferenceSession(sys.argv[1])
        session.run(None, {"x": numpy.ones((1, 3, 4), "f"), "n": [1, 2]})
    """
    command = [sys.executable, "-c", program, ingot.save(MODEL)]

    def log_of_a_process(_):
        return subprocess.run(
            command, cwd=ROOT / "python", capture_output=True, text=True, check=True
        ).stderr

    with ThreadPoolExecutor(3) as pool:
        assert "".join(pool.map(log_of_a_process, range(3))).count("compiling") == 1


def test_bad_calls_name_their_cause(tmp_path):
    session = package.InferenceSession(MODEL.SerializeToString())
    with pytest.raises(ValueError, match=r"\['n'\] are missing"):
        session.run(None, {"x": floats(1, 2, 4)})
    with pytest.raises(package.Error, match="no output 'z'"):
        session.run(["z"], feed(2))
    with pytest.raises(package.Error, match="float64"):
        session.run(None, feed(2) | {"x": np.zeros((1, 2, 4))})
    with pytest.raises(package.Error, match="'x'"):
        session.run(None, feed(2) | {"x": floats(1, 2, 5)})
    with pytest.raises(package.Error, match="cannot read"):
        package.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(package.Error, match="ONNX"):
        package.InferenceSession(b"no model")
    assert_runs(session, 2)
