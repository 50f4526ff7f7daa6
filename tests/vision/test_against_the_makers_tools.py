"""The vision library and InferenceSession, against Ultralytics, rapidocr and OpenCV."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from detecting import iou
from PIL import Image, ImageDraw, ImageFont

from harness import ROOT, exported
from ingot.vision import Detector

pytestmark = pytest.mark.slow

TOOLS = Path(__file__).with_name("makers_tools.py")


@pytest.fixture
def python(tmp_path):
    """Runs the Python that has those tools, and reads its last line."""
    subprocess.run([ROOT / "models/export", "--help"], check=True, stdout=subprocess.DEVNULL)
    environment = os.environ | {
        "PYTHONPATH": str(ROOT / "python"),
        "INGOT_CACHE_DIR": str(tmp_path / "cache"),
        "YOLO_CONFIG_DIR": str(tmp_path),
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
    }

    def run(*arguments):
        command = [ROOT / ".venv-export/bin/python", *map(str, arguments)]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def corners(x, y, width, height, angle):
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    signs = [(1, 1), (1, -1), (-1, -1), (-1, 1)]
    return [(x, y) + a * along * width / 2 + b * across * height / 2 for a, b in signs]


def is_same(ours, theirs):
    if ours["class"] != theirs["class"] or abs(ours["score"] - theirs["score"]) > 2e-4:
        return False
    if "corners" in theirs:
        gaps = np.array(corners(*ours["oriented"]))[:, None] - theirs["corners"]
        return np.linalg.norm(gaps, axis=-1).min(0).max() < 0.5
    fields = theirs.keys() & {"box", "keypoints"}
    return all(np.allclose(ours[field], theirs[field], atol=0.1) for field in fields)


@pytest.mark.parametrize("name", ["yolo11n-pose", "yolo11n-obb", "rtdetr-l", "yolo11n-cls"])
def test_each_task_agrees_with_ultralytics(ingot, shared, python, name):
    """The photo has the model's size, so that both see the same tensor."""
    model, _ = exported(name)
    photo = ingot.folder / "photo.png"
    Image.open(shared / "photos/astronaut.png").convert("RGB").resize((640, 640)).save(photo)
    compiled = ingot.compile(model)
    # Seeded weights have no confidence of their own, so the widest gap among the best is taken.
    best = Detector(compiled).detect(Image.open(photo), confidence=0)[:40]
    scores = np.array([found.score for found in best])
    cut = len(scores) // 4 + np.argmax(-np.diff(scores)[len(scores) // 4 :])
    confidence = (scores[cut] + scores[cut + 1]) / 2
    ours = json.loads(ingot("detect", compiled, photo, "--confidence", confidence).stdout)[
        "detections"
    ]
    theirs = python(TOOLS, "onnxruntime", "predict", model, photo, confidence)
    assert len(ours) == len(theirs) >= 5
    assert all(any(is_same(found, wanted) for found in ours) for wanted in theirs)


def test_ultralytics_predicts_the_same_through_a_session(shared, python):
    arguments = (
        "predict",
        shared / "models/yolov8n-trained.onnx",
        shared / "photos/coffee.png",
        0.25,
    )
    ours, theirs = (python(TOOLS, engine, *arguments) for engine in ("ingot", "onnxruntime"))
    assert len(ours) == len(theirs) > 1
    assert all(map(is_same, ours, theirs))


def test_rapidocr_reads_the_same_through_a_session(tmp_path, python):
    photos = []
    for number, (width, height) in enumerate([(640, 200), (900, 700), (420, 1000), (1500, 300)]):
        photo = Image.new("RGB", (width, height), "white")
        text = f"Invoice {1234 * number}\nTotal due by Friday" + " and then some" * (width > 800)
        ImageDraw.Draw(photo).text((20, 30), text, "black", ImageFont.load_default(36), spacing=30)
        photos.append(tmp_path / f"{number}.png")
        photo.save(photos[-1])
    ours, theirs = (python(TOOLS, engine, "read", *photos) for engine in ("ingot", "onnxruntime"))
    assert ours == theirs
    assert all("Total" in " ".join(lines) for lines in ours)
    assert list(tmp_path.glob("cache/sessions/*/deploy_lib.so"))


THROUGH_OPENCV = """
import sys, cv2, numpy
i420 = cv2.cvtColor(cv2.resize(cv2.imread(sys.argv[1]), (1920, 1080)), cv2.COLOR_BGR2YUV_I420)
nv12 = numpy.vstack([i420[:1080], i420[1080:].reshape(2, -1).T.reshape(540, 1920)])
numpy.pad(nv12, [(0, 0), (0, 128)], constant_values=255).tofile("frame.nv12")
cv2.imwrite("small.png", cv2.resize(cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12), (640, 360)))
print(0)
"""


@pytest.mark.parametrize("photo", ["astronaut", "chelsea", "coffee"])
def test_a_camera_frame_gives_the_boxes_of_opencvs_picture(ingot, shared, python, photo):
    python("-c", THROUGH_OPENCV, shared / f"photos/{photo}.png")
    model = shared / "models/yolov8n-trained.onnx"
    camera = ingot.compile(model, "--image-input=nv12,size=1920x1080,stride=2048")
    ours, theirs = (
        json.loads(ingot("detect", compiled, file).stdout)["detections"]
        for compiled, file in [(camera, "frame.nv12"), (ingot.compile(model), "small.png")]
    )
    assert [found["name"] for found in ours] == [found["name"] for found in theirs] != []
    for found, wanted in zip(ours, theirs, strict=True):
        assert iou(found["box"], 3 * np.array(wanted["box"])) >= 0.98
