"""Runs the built-in YOLO11n's ONNX file in PyTorch, where no ONNX package is installed."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

# A protobuf message: the values of each field, by its number in onnx.proto.
Message = dict[int, list[Any]]


def parse(data: bytes) -> Message:
    """Takes integers and length-delimited fields, which are all that this model has."""
    fields: Message = defaultdict(list)
    position = 0

    def varint() -> int:
        nonlocal position
        value = shift = 0
        while True:
            byte = data[position]
            value |= (byte & 127) << shift
            position, shift = position + 1, shift + 7
            if byte < 128:
                return value - (value >> 63 << 64)

    while position < len(data):
        number, wire_type = divmod(varint(), 8)
        if wire_type not in (0, 2):
            raise ValueError("this is not the file that ingot-yolo11n writes")
        value = varint()
        fields[number].append(data[position : position + value] if wire_type else value)
        position += value if wire_type else 0
    return fields


# Each takes the node's attributes, as lists of integers, and then its inputs.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, x, y: x + y,
    "Concat": lambda a, *pieces: torch.cat(pieces, a["axis"][0]),
    "Conv": lambda a, x, weight, bias=None: functional.conv2d(
        x, weight, bias, a.get("strides", 1), a.get("pads", [0, 0])[:2], 1, a.get("group", [1])[0]
    ),
    "MatMul": lambda _, x, y: x @ y,
    "MaxPool": lambda a, x: functional.max_pool2d(
        x, a["kernel_shape"], a.get("strides", 1), a["pads"][:2]
    ),
    "Mul": lambda _, x, y: x * y,
    "Reshape": lambda _, x, shape: x.reshape(shape),
    "Resize": lambda _, x, _roi, _scales: functional.interpolate(x, scale_factor=2),
    "Sigmoid": lambda _, x: x.sigmoid(),
    "SiLU": lambda _, x: functional.silu(x, inplace=True),
    "Softmax": lambda a, x: x.softmax(a["axis"][0]),
    "Split": lambda a, x, sizes: x.split(sizes, a["axis"][0]),
    "Sub": lambda _, x, y: x - y,
    "Transpose": lambda a, x: x.permute(a["perm"]),
}


class TorchModel:
    def __init__(self, path: Path, device: str, dtype: Any) -> None:
        graph = parse(parse(path.read_bytes())[7][0])
        self.input, self.output = (parse(graph[field][0])[1][0] for field in (11, 12))
        self.constants: dict[bytes, Any] = {b"": None}
        for tensor in map(parse, graph[5]):
            if tensor[2] == [1]:
                array = np.frombuffer(tensor[9][0], np.float32).reshape(tensor[1])
                constant = torch.tensor(array, device=device, dtype=dtype)
                if array.ndim == 4:
                    constant = constant.contiguous(memory_format=torch.channels_last)
                self.constants[tensor[8][0]] = constant
            else:
                self.constants[tensor[8][0]] = np.frombuffer(tensor[9][0], np.int64).tolist()

        self.steps: list[tuple[str, dict[str, list[int]], list[bytes], list[bytes]]] = []
        for node in map(parse, graph[1]):
            operator, inputs = node[4][0].decode(), node[1]
            attributes = {a[1][0].decode(): a[3] + a[8] for a in map(parse, node[5])}
            # PyTorch's own model has one kernel for x * sigmoid(x), so this gets one too.
            if operator == "Mul" and self.steps[-1] == ("Sigmoid", {}, inputs[:1], inputs[1:]):
                self.steps.pop()
                operator, inputs = "SiLU", inputs[:1]
            self.steps.append((operator, attributes, inputs, node[2]))

    def __call__(self, image: Any) -> Any:
        values = {**self.constants, self.input: image}
        for operator, attributes, inputs, outputs in self.steps:
            result = OPERATORS[operator](attributes, *(values[name] for name in inputs))
            values.update(zip(outputs, result if operator == "Split" else [result], strict=True))
        return values[self.output]
