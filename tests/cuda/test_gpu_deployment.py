"""A GPU's model inside a C program and inside Python, on the emulator."""

import subprocess
import sys

import numpy as np
from gpu_support import needs_toolkit, use_stand_ins
from onnx import helper
from small_models import model_of, negation

from harness import BIN, ROOT, assert_matches, reference_session


@needs_toolkit
def test_a_linked_model_converts_frames_in_its_first_kernel(ingot, monkeypatch):
    use_stand_ins(monkeypatch)
    random = np.random.default_rng(0)
    weights = {"w": random.normal(size=(8, 3, 3, 3)).astype(np.float32)}
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1, 1, 1, 1])
    model = model_of([node], {"x": [1, 3, 9, 14]}, {"y": [1, 8, 9, 14]}, weights)
    image = "--image-input=bgr,mean=0.2:0.4:0.6"
    compiled = ingot.compile(model, "--target=cuda -arch=sm_86", image, "--static=net")
    assert "Plan 0: 1 step," in ingot("inspect", compiled).stdout

    program = ingot.folder / "program"
    sources = [ROOT / "tests/runtime/programs/run_model.c", compiled / "net_model.o"]
    libraries = [BIN.parent / "lib/libingot_runtime.a", "-lstdc++", "-lm"]
    flags = ["-DLINKED=net_model", f"-I{ROOT}/runtime/include", "-o", program]
    subprocess.run(["cc", *flags, *sources, *libraries], check=True)
    frame = random.integers(0, 256, (1, 9, 14, 3), dtype=np.uint8)
    got = subprocess.run([program, "-"], input=frame.tobytes(), stdout=subprocess.PIPE, check=True)
    x = (frame[..., ::-1] / 255 - [0.2, 0.4, 0.6]).transpose(0, 3, 1, 2).astype(np.float32)
    (want,) = reference_session(model).run(None, {"x": np.ascontiguousarray(x)})
    assert_matches(np.frombuffer(got.stdout, np.float32).reshape(want.shape), want)


THROUGH_DLPACK = """
import ctypes, sys, numpy, ingot
executor = ingot.load(sys.argv[1])
x = numpy.arange(12, dtype="f").reshape(3, 4)
driver, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxPushCurrent_v2(context)
assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(x.nbytes)) == 0
assert driver.cuMemcpyHtoDAsync_v2(address, x.tobytes(), ctypes.c_size_t(x.nbytes), None) == 0
assert driver.cuStreamSynchronize(None) == 0
on_gpu = ingot.DeviceArray(address.value, x.shape, x.dtype, 0, None)

(y,) = executor.run(on_gpu)
assert y.__dlpack_device__() == (2, 0) and y.shape == (3, 4)
back = numpy.empty_like(x)
second = ingot.load(sys.argv[1])
second.run(y, out=[back])
assert (back == x).all()
second.run(on_gpu, out=[back])
assert (back == -x).all()
try:
    executor.run(ingot.DeviceArray(address.value, x.shape, numpy.dtype("i4"), 0, None))
except ingot.Error as error:
    print(error)
"""


@needs_toolkit
def test_python_takes_and_gives_tensors_on_the_gpu(ingot, monkeypatch):
    use_stand_ins(monkeypatch)
    compiled = ingot.compile(negation([3, 4]), "--target=cuda -arch=sm_86")
    command = [sys.executable, "-c", THROUGH_DLPACK, compiled]
    done = subprocess.run(command, cwd=ROOT / "python", capture_output=True, text=True)
    assert "'x' is float32, and int32 was given" in done.stdout, done.stderr
