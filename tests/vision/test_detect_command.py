"""`ingot detect` and ingot.vision, on models whose outputs a test dictates."""

import json

import numpy as np
import pytest
from detecting import dictated, save_photo

import ingot as package
from ingot.vision import Detector

# The 64x64 input shows it at half its size, from row 16 on.
WIDE = np.zeros((64, 128, 3), np.uint8)
NAMES = "{0: 'cat', 1: 'dog', 2: 'owl'}"


def anchors(*rows):
    """As a raw head gives them: a column for each of 84 anchors."""
    return np.pad(np.array(rows, float), [(0, 84 - len(rows)), (0, 0)]).T


def found_by(ingot, model):
    return Detector(ingot.compile(model)).detect(WIDE)


def test_keypoints_are_in_the_photos_pixels(ingot):
    output = anchors([32, 32, 10, 8, 0.9, 30, 20, 0.5, 40, 36, 0.25])
    model = dictated(output, task="pose", kpt_shape="[2, 3]", names="{0: 'person'}")
    (found,) = found_by(ingot, model)
    assert found.box == (54, 24, 74, 40)
    assert found.keypoints.tolist() == [[60, 8, 0.5], [80, 40, 0.25]]


def test_oriented_boxes_suppress_only_those_that_lie_like_them(ingot):
    rows = [
        [32, 32, 20, 4, score, 0, 0, angle]
        for score, angle in [(0.9, 0.5), (0.8, 0.52), (0.7, 1.5)]
    ]
    found = found_by(ingot, dictated(anchors(*rows), task="obb", names=NAMES))
    assert [one.score for one in found] == pytest.approx([0.9, 0.7])
    assert found[0].oriented == pytest.approx((64, 32, 40, 8, 0.5))


def test_rt_detr_gives_shares_of_a_stretched_picture(ingot):
    queries = [[0.5, 0.25, 0.25, 0.5, 0.1, 0.2, 0.6], [0.1, 0.1, 0.1, 0.1, 0.1, 0.2, 0.1]]
    (found,) = found_by(ingot, dictated(queries + [[0] * 7] * 28, names=NAMES))
    assert (found.name, found.box) == ("owl", (48, 0, 80, 32))


def test_a_classifier_gives_its_best_classes(ingot):
    found = found_by(ingot, dictated([0.2, 0.7, 0.1], task="classify", names=NAMES))
    assert [one.name for one in found] == ["dog", "cat", "owl"]


def test_a_folder_of_photos_is_labelled(ingot):
    compiled = ingot.compile(dictated([[8, 20, 40, 44, 0.9, 1]], names=NAMES))
    (ingot.folder / "photos").mkdir()
    for name in ("a.png", "b.jpg"):
        save_photo(ingot.folder / "photos", WIDE, name)
    reports = json.loads(ingot("detect", compiled, "photos", "-o", "labelled").stdout)
    assert reports["b.jpg"]["detections"][0]["box"] == [16, 8, 80, 56]
    assert {path.name for path in (ingot.folder / "labelled").iterdir()} == {"a.png", "b.jpg"}
    assert (
        "replace the originals"
        in ingot("detect", compiled, "photos", "-o", "photos", status=1).stderr
    )


def test_a_cameras_frame_and_a_photo_give_the_same_boxes(ingot):
    model = dictated([[8, 20, 40, 44, 0.9, 1]])
    camera = "nv12,size=128x64,stride=160"
    detector = Detector(package.compile(model, ingot.folder / "out", image_input=camera))
    assert detector.camera_size == (128, 64)
    (found,) = detector.detect_camera_frame(bytes(160 * 96))
    assert found.box == detector.detect(WIDE)[0].box == (16, 8, 80, 56)
    with pytest.raises(package.Error, match="15360"):
        detector.detect_camera_frame(bytes(128 * 96))


def test_an_unknown_model_is_refused(ingot):
    compiled = ingot.compile(dictated(np.zeros((300, 84))))
    photo = save_photo(ingot.folder, WIDE)
    assert "gives float32[1x300x84]" in ingot("detect", compiled, photo, status=1).stderr
    with pytest.raises(package.Error, match="gives float32"):
        Detector(compiled)
