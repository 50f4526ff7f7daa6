"""PyTorch's part of the check, as a program of its own, so that the deadline can end it.

python -m bench.gpu.pytorch reference MODEL IMAGE.npy RESULT.npy
python -m bench.gpu.pytorch time MODEL IMAGE.npy PRECISION RUNS
"""

import sys
from pathlib import Path

import numpy as np
import torch

from bench.gpu.torch_model import TorchModel

WARM_UP_RUNS = 10


def replayed_milliseconds(path: Path, image: np.ndarray, precision: str, runs: int) -> float:
    """cuDNN at its best: channels last, tuned, and replayed as a graph without dispatch."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    dtype = torch.float16 if precision == "fp16" else torch.float32
    model = TorchModel(path, "cuda", dtype)
    x = torch.tensor(image, device="cuda", dtype=dtype).contiguous(
        memory_format=torch.channels_last
    )
    graph = torch.cuda.CUDAGraph()
    with torch.inference_mode():
        # cuDNN picks its algorithms here. A capture needs that done, on a stream of its own.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(WARM_UP_RUNS):
                model(x)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            model(x)
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(WARM_UP_RUNS + runs):
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop))
    return float(np.median(times[WARM_UP_RUNS:]))


def main(action: str, model: str, image: str, *rest: str) -> None:
    x = np.load(image)
    if action == "reference":
        np.save(rest[0], TorchModel(Path(model), "cpu", torch.float32)(torch.tensor(x)).numpy())
    elif torch.cuda.is_available():
        print(f"{replayed_milliseconds(Path(model), x, rest[0], int(rest[1])):.3f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
