"""Trained models in int8 agree with their float selves, on photos that set no range."""

import sys

import numpy as np
import pytest

import ingot as package
from bench import accuracy, samples
from harness import ROOT, exported

sys.path.append(str(ROOT / "tests" / "examples"))
from detecting import detect, iou, mask_of  # noqa: E402

pytestmark = pytest.mark.slow


def agreement(ingot, model, calibration, kind, name, shape):
    """By the kind's own measure, over the shared photos for judging."""
    inputs = {name: np.zeros(shape, np.float32)}
    files = samples.evaluation_samples(None, kind)

    def answers(*options):
        with package.load(ingot.compile(model, *options)) as executor:
            return accuracy.answer_samples(lambda: executor.run(inputs), inputs, kind, files)

    got = answers("--precision=int8", "--calibrate", calibration)
    return accuracy.judge(kind, got, answers())["agreement"]


def test_yolov8n_agrees_as_well_as_with_nncf(ingot, shared):
    model = shared / "models" / "yolov8n-trained.onnx"
    photos, kind = shared / "photos" / "coco-calibration", samples.Kind("detector", True, 80)
    assert agreement(ingot, model, photos, kind, "images", (1, 3, 640, 640)) >= 0.935


def test_resnet50_agrees_as_well_as_with_nncf(ingot, shared):
    model, inputs = exported("resnet50")
    kind, (name,) = samples.Kind("classifier", True), inputs
    arrays = [
        samples.read_sample(f, kind, inputs)[name] for f in samples.calibration_samples(None, kind)
    ]
    np.save(ingot.folder / "all.npy", np.concatenate(arrays))
    assert agreement(ingot, model, ingot.folder / "all.npy", kind, name, inputs[name].shape) >= 0.96


def test_minilm_keeps_its_embeddings_without_samples(ingot):
    model, inputs = exported("minilm")
    got, want = (
        ingot.run(ingot.compile(model, f"--precision={precision}"), inputs)[0][0].mean(axis=0)
        for precision in ("int8", "fp32")
    )
    assert 0.99 <= got @ want / np.linalg.norm(got) / np.linalg.norm(want) < 0.99999


def test_the_best_object_keeps_its_box_and_mask(ingot, shared):
    model = shared / "models" / "yolo11n-seg-trained.onnx"
    options = ["--precision=int8", "--calibrate", shared / "photos" / "coco-calibration"]
    folders = ingot.compile(model, "--image-input=rgb", *options), ingot.compile(model)
    for name in ("astronaut", "chelsea", "coffee"):
        reports = [detect(f, shared / "photos" / f"{name}.png", "--mask-runs") for f in folders]
        want = reports[1]["detections"][0]
        got = max(reports[0]["detections"], key=lambda found: iou(found["box"], want["box"]))
        assert got["name"] == want["name"]
        assert got["score"] == pytest.approx(want["score"], abs=0.05)
        assert iou(got["box"], want["box"]) >= 0.9
        ours, theirs = mask_of(got, reports[0]), mask_of(want, reports[1])
        assert (ours & theirs).sum() / (ours | theirs).sum() >= 0.9
