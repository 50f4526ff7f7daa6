"""The benchmark's measures of accuracy, and what it gives the peers' quantisers."""

import argparse

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image

from bench import report
from bench.accuracy import Answer, answer_of, judge, mean_average_precision
from bench.contest import Contest
from bench.precision import examination_for, list_entrants
from bench.quantisers import float_nodes
from bench.samples import Kind, kind_of, list_samples, read_sample
from bench.workload import study

IMAGE = {"x": np.zeros((1, 3, 8, 8), np.float32)}
CAT, DOG = [0, 0, 10, 10, 0.9, 1], [20, 20, 30, 30, 0.8, 2]


@pytest.mark.parametrize(
    ("found", "want"),
    [
        ([CAT, DOG], 1),
        ([CAT], 0.5),
        ([CAT, [20, 20, 30, 30, 0.8, 1]], 0.5),
        # An overlap of 0.72 passes five of the ten levels.
        ([[0, 0, 10, 7.2, 0.9, 1], DOG], 0.75),
        # A false cat that outranks the true one halves that class's precision.
        ([[50, 50, 60, 60, 0.95, 1], CAT, DOG], 0.75),
        ([], 0),
    ],
)
def test_mean_average_precision(found, want):
    got = mean_average_precision([np.array(found).reshape(-1, 6)], [np.array([CAT, DOG])])
    assert got == pytest.approx(want)


def test_an_object_is_claimed_once():
    other = [40, 40, 50, 50, 0.5, 1]
    got = mean_average_precision([np.array([CAT, CAT, other])], [np.array([CAT, other])])
    assert got == pytest.approx((51 + 50 * 2 / 3) / 101)


def test_a_detector_is_known_by_its_scores_and_judged_by_its_boxes():
    raw = np.zeros((1, 7, 9), np.float32)
    raw[0, :, 0] = [5, 5, 10, 10, 0.1, 0.9, -3]
    raw[0, :, 1] = [5, 5, 10, 9, 0.1, 0.8, 2]
    kind = kind_of(IMAGE, raw)
    assert kind == Kind("detector", True, classes=2)
    want = answer_of(raw, kind)
    np.testing.assert_allclose(want.detections, [CAT])
    raw[0, 0] += 20
    assert judge(kind, [answer_of(raw, kind)], [want])["agreement"] == 0


def test_classes_and_embeddings_have_their_own_measures():
    got, want = (
        [Answer(np.array(row), np.empty((0, 6))) for row in rows]
        for rows in ([[4, 3], [0, 5]], [[3, 4], [0, 5]])
    )
    assert judge(kind_of(IMAGE, np.zeros((1, 2))), got, want)["agreement"] == 0.5
    verdict = judge(kind_of({"ids": np.zeros((1, 4), np.int64)}, np.zeros((1, 2))), got, want)
    assert (verdict["agreement"], verdict["relative_error"]) == pytest.approx((0.98, 0.2))


def test_photos_are_letterboxed_for_a_detector_and_cropped_for_a_classifier(tmp_path):
    with pytest.raises(SystemExit, match="--calibrate and --evaluate"):
        list_samples(tmp_path, Kind("detector", True))
    Image.new("RGB", (16, 8), (255, 0, 0)).save(tmp_path / "red.png")
    boxed = read_sample(tmp_path / "red.png", Kind("detector", True), IMAGE)["x"]
    np.testing.assert_allclose(boxed[0, 0, :, 0] * 255, [114] * 2 + [255] * 4 + [114] * 2, 1e-6)
    cropped = read_sample(tmp_path / "red.png", Kind("classifier", True), IMAGE)["x"]
    np.testing.assert_allclose(cropped[0, 0], (1 - 0.485) / 0.229, 1e-6)


def test_only_box_decoding_is_kept_from_the_quantisers():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        head (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y)
        <float[2, 1, 1, 1] w = {1, 2}, float[2, 2, 1, 1] v = {1, 2, 3, 4},
         float[1, 2, 1, 1] bins = {0, 1}>
        {
            a = Conv(x, w)  b = Relu(a)  c = Conv(b, v)
            d = Softmax<axis = 1>(c)  e = Conv(d, bins)  y = Sigmoid(e)
        }
    """)
    assert sorted(float_nodes(model, Kind("detector"))) == ["node 3", "node 4", "node 5"]
    assert float_nodes(model, Kind("classifier")) == []


def test_an_int8_contest_reports_accuracy_and_keeps_the_peers_file(tmp_path):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        product (float[4, 32] x) => (float[4, 16] y) { y = MatMul(x, w) }
    """)
    weight = random.standard_normal((32, 16), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "product.onnx")
    samples = tmp_path / "samples"
    samples.mkdir()
    for number in range(3):
        np.savez(samples / f"{number}.npz", x=random.standard_normal((4, 32), np.float32))
    options = argparse.Namespace(precision="int8", peers=["onnxruntime"], tune=0, avx2=False)
    vars(options).update(calibrate=samples, evaluate=samples, samples=2, peer_files=False)
    options.exported = tmp_path
    workload = study(tmp_path / "product.onnx", tmp_path)

    ours, peer = list_entrants(workload, options)
    assert len(list(ours.calibration.glob("*.npy"))) == 3
    assert list_entrants(workload, options) == [ours, peer]
    entries = Contest(workload, 1, tmp_path, examination_for(workload, options)).run([peer], 2)
    assert 0.001 < entries["onnxruntime"]["relative_error"] < 0.03
    result = {"model": "product", "threads": 1, "gflop": 1, "peak_gflops": 1, "engines": entries}
    assert "cosine on 2" in report.table([result])

    (samples / "2.npz").unlink()
    assert list_entrants(workload, options)[1] != peer
