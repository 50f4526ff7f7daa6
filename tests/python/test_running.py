"""Models and executors in Python."""

import concurrent.futures
import copy
import gc
import mmap
import os
import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from small_models import model_of, negation, two_convolutions

import ingot
from harness import ROOT, assert_all_match, reference_session

X = np.random.default_rng(1).normal(size=(1, 16, 24, 24)).astype(np.float32)
FILES = ("deploy_graph.json", "deploy_lib.so", "deploy_param.params")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = two_convolutions()
    helper.set_model_props(model, {"names": "{0: 'café'}", "zero\0byte": "left out"})
    return ingot.compile(model, tmp_path_factory.mktemp("compiled"))


def expected(x=X):
    return reference_session(two_convolutions()).run(None, {"x": x})


def test_a_model_describes_itself(folder):
    model = ingot.Model(folder)
    assert model.inputs() == [ingot.Port("x", np.dtype("float32"), (1, 16, 24, 24), False)]
    assert model.outputs() == [ingot.Port("y", np.dtype("float32"), (1, 24, 24, 24), False)]
    assert model.metadata == {"names": "{0: 'café'}"}
    assert model.target.startswith("llvm")
    assert model.plan_count == 1
    with pytest.raises(ingot.Error, match="no plan 1"):
        model.inputs(1)


def test_a_model_is_freed_with_its_last_copy(tmp_path):
    def is_mapped():
        return str(tmp_path / "deploy_param.params") in Path("/proc/self/maps").read_text()

    model = copy.copy(ingot.Model(ingot.compile(negation([1]), tmp_path)))
    assert is_mapped()
    assert ingot.Executor(model).run(np.float32([2]))[0].tolist() == [-2]
    del model
    assert not is_mapped()


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), offset=1)
    moved[...] = array
    return moved


@pytest.mark.parametrize(
    "inputs",
    [X, [X], (X,), {"x": X}, np.asfortranarray(X), X.astype(">f4"), unaligned(X), memoryview(X)],
    ids=["alone", "list", "tuple", "dict", "fortran", "big-endian", "unaligned", "buffer"],
)
def test_inputs_come_in_any_form(folder, inputs):
    assert_all_match(ingot.load(folder).run(inputs), expected())


def test_results_outlive_later_runs_and_the_executor(folder):
    with ingot.load(folder, threads=2) as executor:
        assert executor.threads == 2
        first, second = executor.run(X), executor.run(-X)
    assert_all_match(first + second, expected() + expected(-X))
    with pytest.raises(ingot.Error, match="closed"):
        executor.run(X)


def test_it_writes_into_the_callers_array_for_that_run_only(folder):
    executor, mine = ingot.load(folder), np.zeros((1, 24, 24, 24), np.float32)
    assert executor.run(X, out=[mine])[0] is mine
    executor.run(-X)
    assert_all_match([mine], expected())


@pytest.mark.parametrize(
    ("inputs", "out", "message"),
    [
        (X.astype(np.float64), None, "is float32, and float64 was given"),
        (X.transpose(0, 2, 3, 1), None, "channels-last"),
        ({"images": X}, None, r"inputs are \['x'\], and \['images'\]"),
        ([X, X], None, "and 2 were given"),
        (X, [], "1 outputs"),
        (X, [np.zeros(3, np.float32)], "of shape"),
        (X, [np.zeros((1, 24, 24, 24), np.float32, order="F")], "C-contiguous"),
        (X, [np.ndarray((1, 24, 24, 24), np.float32, bytes(4 * 24**3))], "writable"),
    ],
)
def test_a_wrong_call_is_refused_and_the_executor_goes_on(folder, inputs, out, message):
    executor = ingot.load(folder)
    with pytest.raises(ingot.Error, match=message) as caught:
        executor.run(inputs, out=out)
    assert pickle.loads(pickle.dumps(caught.value)).status is ingot.Status.ARGUMENT
    assert_all_match(executor.run(X), expected())


def test_loading_from_memory_and_from_bad_files(folder):
    graph, library, parameters = ((folder / name).read_bytes() for name in FILES)
    executor = ingot.Executor(ingot.Model.from_bytes(graph, library, bytes(bytearray(parameters))))
    gc.collect()
    assert_all_match(executor.run(X), expected())
    with pytest.raises(ingot.Error) as caught:
        ingot.Model.from_bytes(graph, library[:-1], parameters)
    assert caught.value.status is ingot.Status.DAMAGED
    with pytest.raises(ingot.Error, match="absent") as caught:
        ingot.load(folder / "absent")
    assert caught.value.status is ingot.Status.FILE


def mapped(path):
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


BUFFERS = {
    "bytearray": lambda path: bytearray(path.read_bytes()),
    "memoryview": lambda path: memoryview(b"?" + path.read_bytes())[1:],
    "mmap": mapped,
    "array": lambda path: np.fromfile(path, np.uint8),
    "strided": lambda path: np.fromfile(path, np.uint8).repeat(2)[::2],
    "one wide element": lambda path: np.fromfile(path, f"S{path.stat().st_size}"),
}


@pytest.mark.parametrize("kind", BUFFERS)
def test_loading_from_any_buffer(folder, kind):
    model = ingot.Model.from_bytes(*(BUFFERS[kind](folder / name) for name in FILES))
    gc.collect()
    assert_all_match(ingot.Executor(model).run(X), expected())


def test_a_writable_buffer_may_be_reused_after_loading(folder):
    graph, library, parameters = ((folder / name).read_bytes() for name in FILES)
    with mmap.mmap(-1, len(parameters)) as aligned:
        aligned[:] = parameters
        model = ingot.Model.from_bytes(graph, library, aligned)
        aligned[:] = bytes(len(parameters))
    assert_all_match(ingot.Executor(model).run(X), expected())


def test_a_read_only_mapping_is_read_in_place(folder):
    graph, library, parameters = (mapped(folder / name) for name in FILES)
    model = ingot.Model.from_bytes(graph, library, parameters)
    graph.close()
    library.close()
    with pytest.raises(BufferError):
        parameters.close()
    assert_all_match(ingot.Executor(model).run(X), expected())


def test_a_model_holds_no_file_descriptor(folder):
    gc.collect()
    before = set(Path("/proc/self/fd").iterdir())
    executor = ingot.load(folder)
    assert set(Path("/proc/self/fd").iterdir()) == before
    assert_all_match(executor.run(X), expected())


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.int64, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_each_type_and_odd_shape(tmp_path, dtype, shape):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    model = negation(shape, dtype=helper.np_dtype_to_tensor_dtype(x.dtype))
    (y,) = ingot.load(ingot.compile(model, tmp_path)).run(x)
    np.testing.assert_array_equal(y, -x, strict=True)


def test_sizes_that_depend_on_data(tmp_path):
    model = model_of([helper.make_node("NonZero", ["x"], ["y"])], {"x": [2, 3]}, {"y": [2, "n"]})
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    executor, room = ingot.load(ingot.compile(model, tmp_path)), np.zeros((2, 6), np.int64)
    assert executor.model.outputs()[0].data_dependent
    for x in np.float32([[[0, 1, 0], [2, 0, 3]], [[0, 0, 0], [0, 0, 0]]]):
        for out in (None, [room]):
            np.testing.assert_array_equal(executor.run(x, out=out)[0], np.nonzero(x))


def test_threads_share_a_model_and_take_turns_on_an_executor(folder):
    model = ingot.Model(folder)
    executors = [ingot.Executor(model, threads=1) for _ in range(2)]
    want = [expected(X * n) for n in range(4)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: executors[n % 2].run(X * (n % 4)), range(200))
    for n, got in enumerate(results):
        assert_all_match(got, want[n % 4])


def test_a_run_releases_the_gil(folder):
    """With no forced switches, another thread gets to run only if this one lets go."""
    executor, gate, has_run = ingot.load(folder, threads=1), threading.Event(), []
    executor.run(X)
    other = threading.Thread(target=lambda: gate.wait() and has_run.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        assert any(executor.run(X) and has_run for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def run_script(text, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, "-c", text, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True, timeout=120)


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    """A model that counts up to its input."""
    model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    counting (int64 trips) => (int64 count) <int64 zero = {0}, int64 one = {1}, bool yes = {1}> {
      count = Loop(trips, yes, zero) <body =
        step (int64 i, bool go, int64 n) => (bool on, int64 m) { on = Identity(go) m = Add(n, one) }
      >
    }""")
    return ingot.compile(model, tmp_path_factory.mktemp("counting"))


FOR_EVER = np.int64(2**62)


def test_another_thread_cancels_a_run(counting):
    executor = ingot.load(counting)
    assert not executor.cancel()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        run = pool.submit(executor.run, FOR_EVER)
        while not executor.cancel():
            assert not run.done()
    assert run.exception().status is ingot.Status.CANCELLED
    assert executor.run(np.int64(3)) == [3]
    executor.close()
    assert not executor.cancel()


def test_signals_reach_their_handlers_during_a_run(counting):
    script = """
import os, signal, sys, threading, numpy, ingot
executor = ingot.load(sys.argv[1])

def run_until(number):
    threading.Timer(0.3, os.kill, [os.getpid(), number]).start()
    try:
        executor.run(numpy.int64(2**62))
    except BaseException as error:
        print(repr(error), executor.run(numpy.int64(3))[0])

def go_on_and_then_cancel(*_):
    signal.signal(signal.SIGUSR1, lambda *_: executor.cancel())
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGUSR1]).start()

sys.unraisablehook = print
signal.signal(signal.SIGINT, signal.default_int_handler)
run_until(signal.SIGINT)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
run_until(signal.SIGTERM)
signal.signal(signal.SIGUSR1, go_on_and_then_cancel)
run_until(signal.SIGUSR1)
"""
    assert run_script(script, counting).splitlines() == [
        "KeyboardInterrupt() 3",
        "SystemExit(7) 3",
        "Error('the run was cancelled') 3",
    ]


def test_a_child_of_fork_closes_an_executor_that_a_thread_was_running(counting):
    script = """
import os, signal, sys, threading, time, numpy, ingot
executor = ingot.load(sys.argv[1], threads=2)
threading.Thread(target=executor.run, args=[numpy.int64(2**62)], daemon=True).start()
time.sleep(0.3)
if os.fork() == 0:
    signal.alarm(30)
    executor.close()
    os._exit(0)
print(os.wait()[1])
"""
    assert run_script(script, counting) == "0\n"


def test_a_child_of_fork_is_told_to_make_its_own_executor(folder):
    script = """
import os, sys, numpy, ingot
executor, x = ingot.load(sys.argv[1], threads=2), numpy.ones((1, 16, 24, 24), "float32")
(before,) = executor.run(x)
if os.fork() == 0:
    try:
        executor.run(x)
    except ingot.Error as error:
        print(error)
    executor = ingot.Executor(executor.model, threads=2)
    print((executor.run(x)[0] == before).all())
else:
    sys.exit(os.wait()[1] != 0)
"""
    assert re.fullmatch(r".*fork\(\).*\nTrue\n", run_script(script, folder))


def test_running_loads_nothing_of_the_compiler(folder):
    script = "import sys, ingot; ingot.load(sys.argv[1]); print(open('/proc/self/maps').read())"
    mapped = run_script(script, folder)
    assert "libingot_runtime" in mapped
    assert not re.search("libingot_compiler|LLVM|protobuf", mapped)


def test_the_statuses_are_those_of_the_header():
    header = (ROOT / "runtime/include/ingot/runtime.h").read_text()
    declared = {name: int(n) for name, n in re.findall(r"INGOT_ERROR_(\w+) = (\d+)", header)}
    assert declared == {status.name: status.value for status in ingot.Status}
