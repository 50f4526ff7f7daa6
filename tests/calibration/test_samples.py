"""What --calibrate takes, and what it says about the rest."""

import json

import numpy as np
import pytest
from networks import Network, calibration_of, detector, noise, perceptron, save_samples
from PIL import Image
from small_models import contents

import ingot as package
from harness import assert_matches, reference_session

INT8 = ["--precision", "int8"]


def save_photos(folder, colour, size=(48, 16), count=3):
    """Of one colour, with a white dot."""
    folder.mkdir()
    for position in range(count):
        photo = Image.new("RGB", size, colour)
        photo.putpixel((position, 0), (255, 255, 255))
        photo.save(folder / f"{position}.png")
    return folder


def input_range(compiled):
    """Of the tensor that the first layer reads."""
    tensors = calibration_of(compiled)["tensors"]
    (found,) = (entry for entry in tensors.values() if len(entry.get("means", ())) == 3)
    return found


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ([], [0, 1, 2]),
        (["--image-input=bgra"], [0, 1, 2]),
        (["--image-input=rgb,model=bgr"], [2, 1, 0]),
    ],
)
def test_photos_are_letterboxed_and_keep_their_bytes(ingot, options, order):
    net = Network()
    net.conv("x", 3, 8, name="y")
    model = net.model({"x": [1, 3, 16, 24]}, {"y": [1, 8, 16, 24]})
    colour = np.array([200, 100, 10])
    photos = save_photos(ingot.folder / "photos", tuple(colour))
    (photos / "labels.txt").write_text("no sample")
    found = input_range(ingot.compile(model, *INT8, "--calibrate", photos, *options))
    assert (found["scale"], found["zero_point"]) == (pytest.approx(1 / 255), 0)
    # The photo covers half of the input's rows, and grey the rest.
    assert np.array(found["means"]) * 255 == pytest.approx((colour[order] + 114) / 2, abs=1)


def test_photos_get_the_mean_and_std_of_the_image_input(ingot):
    photos = save_photos(ingot.folder / "photos", (255, 0, 102), size=(24, 16))
    option = "--image-input=rgb,mean=0.5,std=0.25"
    net = Network()
    net.conv("x", 3, 8, name="y")
    model = net.model({"x": [2, 3, 16, 24]}, {"y": [2, 8, 16, 24]})
    found = input_range(ingot.compile(model, *INT8, "--calibrate", photos, option))
    assert found["means"] == pytest.approx([2, -2, -0.4], abs=0.02)


def test_a_frame_and_its_padding_are_exact(ingot):
    net = Network()
    weight = np.float32(net.random.integers(-127, 128, (8, 3, 3, 3)))
    weight[:, 0, 0, 0] = 127
    net.node("Conv", "x", weight / 64, name="y", pads=[1] * 4)
    model = net.model({"x": [1, 3, 16, 24]}, {"y": [1, 8, 16, 24]})
    photos = save_photos(ingot.folder / "photos", (5, 6, 7))
    compiled = ingot.compile(model, *INT8, "--calibrate", photos, "--image-input=bgr")
    frame = net.random.integers(0, 256, (1, 16, 24, 3), np.uint8)
    x = np.float32(frame[..., ::-1].transpose(0, 3, 1, 2) / 255)
    want = reference_session(model).run(None, {"x": x})[0]
    assert_matches(ingot.run(compiled, {"x": frame})[0], want)


def test_samples_are_regrouped_into_the_models_batches(ingot):
    model, samples = detector(batch=2), noise(6, 3, 16, 24)
    np.save(ingot.folder / "all.npy", np.float64(samples))
    forms = [
        ingot.folder / "all.npy",
        save_samples(ingot.folder / "singles", samples),
        save_samples(ingot.folder / "triples", samples.reshape(2, 3, 3, 16, 24)),
    ]
    first, *others = (calibration_of(ingot.compile(model, *INT8, "--calibrate", f)) for f in forms)
    assert others == [first, first]


def two_inputs():
    net = Network()
    net.node("MatMul", net.node("Sub", "x", "file"), net.normal(32, 16), name="y")
    return net.model({"x": [1, 32], "file": [1, 32]}, {"y": [1, 16]})


def test_python_takes_a_folder_or_the_samples_themselves(ingot):
    model, arrays = perceptron(), noise(6, 12, 32)
    folder = save_samples(ingot.folder / "samples", arrays)
    want = contents(ingot.compile(model, *INT8, "--calibrate", folder, "--max-error=0.015"))
    for samples in (folder, iter(arrays), [{"x": array} for array in arrays]):
        options = {"precision": "int8", "calibrate": samples, "max_error": 0.015}
        assert contents(package.compile(model, ingot.folder / "out", **options)) == want


def test_several_inputs_go_by_name(tmp_path):
    samples = [{"file": x, "x": x + 5} for x in noise(4, 1, 32)]
    out = package.compile(two_inputs(), tmp_path / "out", precision="int8", calibrate=samples)
    (difference,) = calibration_of(out)["tensors"].values()
    assert difference["means"] == pytest.approx([5] * 32)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (perceptron, ["--calibrate=good"], "add --precision int8"),
        (perceptron, [*INT8, "--max-error=0.1"], "give --calibrate a folder"),
        (perceptron, [*INT8, "--calibrate=nowhere"], "there is no nowhere"),
        (perceptron, [*INT8, "--calibrate=empty"], "empty holds no samples"),
        (perceptron, [*INT8, "--calibrate=narrow.npy"], "shape 12x8, and the model takes 12x32"),
        (perceptron, [*INT8, "--calibrate=nan.npy"], "nan.npy has NaN"),
        (perceptron, [*INT8, "--calibrate=integers.npy"], "save it as float32"),
        (perceptron, [*INT8, "--calibrate=photos"], "photos do not fit the input 'x'"),
        (two_inputs, [*INT8, "--calibrate=photos"], "a photo is one input"),
        (two_inputs, [*INT8, "--calibrate=good"], "with the arrays 'x', 'file'"),
        (detector, [*INT8, "--calibrate=damaged.jpg"], "cannot read damaged.jpg"),
        (perceptron, [*INT8, "--calibrate=other.json"], "other.json is no calibration"),
    ],
)
def test_bad_samples_are_named_with_a_remedy(ingot, model, options, message):
    folder = ingot.folder
    save_samples(folder / "good", noise(2, 12, 32))
    save_samples(folder / "empty", [])
    save_photos(folder / "photos", (1, 2, 3))
    np.save(folder / "narrow.npy", noise(12, 8))
    np.save(folder / "nan.npy", noise(12, 32) * np.nan)
    np.save(folder / "integers.npy", np.int32(noise(12, 32)))
    (folder / "damaged.jpg").write_text("no photo")
    (folder / "other.json").write_text('{"layers": []}')
    assert message in ingot("compile", ingot.save(model()), "-o", "out", *options, status=1).stderr
    assert not (folder / "out").exists()


def test_a_calibration_of_another_model_is_refused(ingot):
    samples = save_samples(ingot.folder / "samples", noise(2, 1, 3, 16, 24))
    file = ingot.compile(detector(), *INT8, "--calibrate", samples) / "calibration.json"

    def refusal(model):
        options = ["-o", "out", *INT8, "--calibrate", file]
        return ingot("compile", ingot.save(model), *options, status=1).stderr

    assert "has other weights" in refusal(detector(seed=1))
    assert "names none of this one's layers" in refusal(perceptron())
    edited = json.loads(file.read_text())
    edited["tensors"]["stem"]["scale"] = 0
    file.write_text(json.dumps(edited))
    assert "'stem' needs a positive scale" in refusal(detector())
