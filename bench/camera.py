"""Times a detector from a camera's frame to boxes, against the model alone, on one thread."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import ingot
from bench.__main__ import describe_machine
from bench.in_process import row, timed
from ingot.vision import Detector

# Width, height and stride. The first is a whole multiple of a YOLO's 640, and the second is not.
FRAMES = [(1920, 1080, 2048), (1600, 900, 1664)]
RUNS = 100


def main() -> None:
    parser = argparse.ArgumentParser("bench/run camera", description=__doc__)
    parser.add_argument("model", type=Path, help="a detector's ONNX file")
    model = parser.parse_args().model
    print(f"{describe_machine()}\n")
    print(row("NV12 frame", "Model alone, ms", "From frame to boxes, ms more"))
    print(row(*["---"] * 3))
    with tempfile.TemporaryDirectory() as folder:
        alone = ingot.load(ingot.compile(model, folder, threads=1), threads=1)
        picture = np.zeros(alone.model.inputs()[0].shape, np.float32)
        outputs = alone.run(picture)
        for width, height, stride in FRAMES:
            camera = f"nv12,size={width}x{height},stride={stride}"
            detector = Detector(
                ingot.compile(model, folder, threads=1, image_input=camera), threads=1
            )
            frame = np.random.default_rng(0).integers(0, 256, stride * height * 3 // 2, np.uint8)
            calls = (
                partial(alone.run, picture, out=outputs),
                partial(detector.detect_camera_frame, frame),
            )
            ms = 1e3 * np.array([[timed(call)[1] for call in calls] for _ in range(RUNS)])
            more = np.median(ms[:, 1] - ms[:, 0])
            print(row(f"{width}x{height}", f"{np.median(ms[:, 0]):.1f}", f"{more:.2f}"))


if __name__ == "__main__":
    main()
