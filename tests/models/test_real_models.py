"""Whole models against ONNX Runtime."""

import subprocess

import numpy as np
import onnx
import pytest
from detections import assert_same_objects, assert_same_rows, letterbox

from bench.accuracy import decode
from bench.match import model_mismatch
from harness import BIN, exported, reference_session

slow = pytest.mark.slow


def noise(*shape):
    return np.random.default_rng(1).random(shape, dtype=np.float32)


def images(shared, height, width, photo="astronaut"):
    """A photo and noise, both RGB from 0 to 1."""
    return [
        letterbox(shared / "photos" / f"{photo}.png", height, width) / 255,
        noise(1, 3, height, width),
    ]


def sounds(samples):
    """A chord over faint noise, and noise alone."""
    time = np.arange(samples) / 16000
    chord = sum(np.sin(2 * np.pi * pitch * time) for pitch in (220, 277, 330)) / 4
    hiss = noise(samples) - 0.5
    return [chord.astype(np.float32) + hiss / 50, hiss]


def run_both(ingot, model, feeds):
    """Ingot's and ONNX Runtime's outputs for each of `feeds`, which have equal shapes."""
    options = []
    for name, array in feeds[0].items():
        if array.ndim:
            options += ["--input-shape", f"{name}={'x'.join(map(str, array.shape))}"]
    compiled = ingot.compile(model, *options)
    session = reference_session(model)
    return [(ingot.run(compiled, feed), session.run(None, feed)) for feed in feeds]


def assert_model_matches(ingot, model, feeds):
    results = run_both(ingot, model, feeds)
    assert [model_mismatch(model.stem, *pair) for pair in results] == [None] * len(feeds)


def generate_yolo(folder, side):
    path = folder / "yolo11n.onnx"
    subprocess.run([BIN / "ingot-yolo11n", path, str(side)], check=True, capture_output=True)
    return path


@pytest.mark.parametrize("side", [96, pytest.param(640, marks=slow)])
def test_built_in_yolo_matches_and_verifies(ingot, tmp_path, side):
    model = generate_yolo(tmp_path, side)
    compiled = ingot.compile(model)
    feed = {"images": noise(1, 3, side, side)}
    want = reference_session(model).run(None, feed)
    for threads in (1, 3):
        got = ingot.run(compiled, feed, "--threads", threads)
        assert model_mismatch(model.stem, got, want) is None
    ingot("verify", model, compiled)


def test_one_yolo_for_every_image_size(ingot, shared):
    model = shared / "models" / "yolo11n-dynamic.onnx"
    compiled = ingot.compile(model, "--input-shape", "images=1..8x3x32..1280:32x32..1280:32")
    session = reference_session(model)
    for shape in [(1, 3, 32, 32), (1, 3, 96, 160), (3, 3, 352, 224)]:
        feed = {"images": noise(*shape)}
        assert model_mismatch("yolo11n", ingot.run(compiled, feed), session.run(None, feed)) is None


def test_built_in_yolo_is_valid_and_alive(tmp_path):
    model = onnx.load(generate_yolo(tmp_path, 160))
    onnx.checker.check_model(model, full_check=True)
    assert "untrained" in model.metadata_props[0].value
    convolutions = [node.output[0] for node in model.graph.node if node.op_type == "Conv"]
    assert len(convolutions) == 88
    for name in convolutions:
        model.graph.output.add().name = name
    session = reference_session(model)
    one, other = (session.run(convolutions, {"images": x[None]}) for x in noise(2, 3, 160, 160))
    for name, a, b in zip(convolutions, one, other, strict=True):
        assert 0.05 < (a - b).std() < 5, f"{name} hardly depends on the image, or explodes"


@pytest.mark.parametrize(
    ("name", "port", "size", "prepare"),
    [
        ("yolo11n", "images", (640, 640), lambda x: x),
        ("yolo11n-seg-trained", "images", (480, 640), lambda x: x),
        ("yolov8n-trained", "images", (640, 640), lambda x: x),
        ("yolox-nano", "images", (416, 416), lambda x: x[:, ::-1] * 255),
        ("ultraface", "input", (240, 320), lambda x: x * 2 - 1),
        ("yolo11n-dynamic", "images", (224, 352), lambda x: x.repeat(2, 0)),
        ("ppocr-detector", "x", (480, 640), lambda x: (x - 0.45) / 0.225),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_image_model(ingot, shared, name, port, size, prepare):
    feeds = [{port: prepare(image)} for image in images(shared, *size)]
    assert_model_matches(ingot, shared / "models" / f"{name}.onnx", feeds)


def test_basic_pitch(ingot, shared, tmp_path):
    model = shared / "models" / "basic-pitch.onnx"
    port = "serving_default_input_2:0"
    chord, hiss = (sound.reshape(1, -1, 1) for sound in sounds(43844))
    assert_model_matches(ingot, model, [{port: hiss}])

    # The model scales all of a spectrum by the logarithm of its quietest bin. Under a chord that
    # bin is largely rounding error, and no two orders of a sum agree on it. So the parts before and
    # after the logarithm are each given the same input in both engines.
    whole = onnx.shape_inference.infer_shapes(onnx.load(model))
    (power,) = (node.input[0] for node in whole.graph.node if node.op_type == "Log")
    extractor = onnx.utils.Extractor(whole)
    front, back = tmp_path / "front.onnx", tmp_path / "back.onnx"
    onnx.save(extractor.extract_model([port], [power]), front)
    onnx.save(extractor.extract_model([power, port], [y.name for y in whole.graph.output]), back)
    assert_model_matches(ingot, front, [{port: chord}])
    (spectrum,) = reference_session(front).run(None, {port: chord})
    assert_model_matches(ingot, back, [{power: spectrum, port: chord}])


def test_silero_vad(ingot, shared):
    feeds = [
        {"input": x[None], "state": noise(2, 1, 128) - 0.5, "sr": np.array(16000)}
        for x in sounds(576)
    ]
    assert_model_matches(ingot, shared / "models" / "silero-vad.onnx", feeds)


def test_yolo_with_nms_picks_the_same_boxes(ingot, shared):
    feeds = [{"images": image} for image in images(shared, 640, 640)]
    results = run_both(ingot, shared / "models" / "yolo11n-nms.onnx", feeds)
    assert sum(assert_same_rows(got[0], want[0]) for got, want in results) > 0


def test_int8_yolo_finds_the_same_objects(ingot, shared):
    photos = {"astronaut": 0, "chelsea": 15, "coffee": 41}
    feeds = [{"images": images(shared, 640, 640, photo)[0]} for photo in photos]
    feeds.append({"images": noise(1, 3, 640, 640)})
    results = run_both(ingot, shared / "models" / "yolov8n-int8-dynamic.onnx", feeds)
    for got, want in results:
        assert_same_objects(got[0], want[0])
    for label, (got, _) in zip(photos.values(), results, strict=False):
        assert label in decode(got[0], 80, 0.7)[:, 5]


def test_private_operators_are_listed_with_the_remedy(ingot, shared, tmp_path):
    model = shared / "models" / "yolov10n-private-ops.onnx"
    message = ingot("compile", model, "-o", "out", status=1).stderr
    for operator in {
        node.op_type for node in onnx.load(model).graph.node if "nchwc" in node.domain
    }:
        assert operator in message
    assert "ONNX Runtime" in message
    assert not (tmp_path / "out").exists()


@slow
@pytest.mark.parametrize(
    "name",
    [
        *("yolo11n-seg", "yolov8s", "resnet50", "mobilenetv2", "efficientnet-b0", "minilm", "vit"),
        *("minilm-published", "distilgpt2", "whisper-tiny-encoder", "detr"),
        *("yolo11n", "yolo11n-pose", "yolo11n-obb"),
    ],
)
def test_exported_model(ingot, name):
    model, feed = exported(name)
    assert_model_matches(ingot, model, [feed])


@slow
def test_yolo26_picks_the_same_boxes(ingot):
    model, feed = exported("yolo26n")
    [(got, want)] = run_both(ingot, model, [feed])
    assert assert_same_rows(got[0], want[0]) > 0


@slow
def test_quantized_minilm_gives_the_same_embeddings(ingot):
    """Dynamic quantisation amplifies rounding, so tokens are compared by their direction."""
    model, feed = exported("minilm-published-quantized")
    [((got,), (want,))] = run_both(ingot, model, [feed])
    cosines = (got * want).sum(-1) / np.linalg.norm(got, axis=-1) / np.linalg.norm(want, axis=-1)
    assert cosines.min() > 0.98
