"""--image-input for video formats and frames of their own size, against the formulas in float64."""

import numpy as np
import pytest
from gpu_support import needs_toolkit, use_stand_ins
from small_models import negation

# The shares of red and blue in luma.
LUMA = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}


def camera_frame(form, width, height, stride):
    """Random bytes, and the three full-size channels that they stand for."""
    dice = np.random.default_rng(0)
    pitch = stride or width * {"bgr": 3, "yuyv": 2}.get(form, 1)
    rows = height * 3 // 2 if form in ("nv12", "i420") else height
    data = dice.integers(0, 256, (rows, pitch), np.uint8)
    if form == "bgr":
        return data, data[:, : 3 * width].reshape(height, width, 3)[..., ::-1].astype(float)
    if form == "yuyv":
        used = data[:, : 2 * width]
        planes = [used[:, ::2], used[:, 1::4].repeat(2, 1), used[:, 3::4].repeat(2, 1)]
        return data, np.dstack(planes).astype(float)
    if form == "nv12":
        chroma = [data[height:, first:width:2] for first in (0, 1)]
    else:
        chroma = data[height:].reshape(2, height // 2, pitch // 2)[..., : width // 2]
    planes = [data[:height, :width], *(plane.repeat(2, 0).repeat(2, 1) for plane in chroma)]
    return data, np.dstack(planes).astype(float)


def to_rgb(yuv, colors):
    red, blue = LUMA[colors.removesuffix("-full")]
    is_full = colors.endswith("-full")
    y = yuv[..., 0] if is_full else (yuv[..., 0] - 16) * 255 / 219
    u, v = ((yuv[..., c] - 128) * (1 if is_full else 255 / 224) for c in (1, 2))
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    return np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b])


def fitted(pixels, fit, height, width):
    """The resized picture, and where it lies in the model's input."""
    scales = [height / pixels.shape[0], width / pixels.shape[1]]
    if fit != "stretch":
        scales = [(min if fit == "letterbox" else max)(scales)] * 2
    place = []
    for side, scale in zip((height, width), scales, strict=True):
        count = round(len(pixels) * scale)
        start = int((side - count) / 2)
        shown = np.arange(max(start, 0), min(start + count, side))
        at = np.clip((shown - start + 0.5) * len(pixels) / count - 0.5, 0, len(pixels) - 1)
        low = at.astype(int)
        weight = (at - low)[:, None, None]
        high = np.minimum(low + 1, len(pixels) - 1)
        pixels = (pixels[low] * (1 - weight) + pixels[high] * weight).swapaxes(0, 1)
        place.append(slice(shown[0], shown[-1] + 1))
    return pixels, tuple(place)


def check(ingot, form, size, stride, fit, colors, *options):
    data, channels = camera_frame(form, *size, stride)
    option = f"{form},scale=1,size={size[0]}x{size[1]},stride={stride},fit={fit},colors={colors}"
    model = ingot.save(negation([1, 3, 32, 48]))
    compiled = ingot.compile(model, "--image-input", option, *options)
    shape = port_shape(form, size, stride, data)
    (got,) = ingot.run(compiled, {"x": data.reshape(shape)})
    picture, place = fitted(channels, fit, 32, 48)
    want = np.full((32, 48, 3), 114.0)
    want[place] = np.clip(picture if form == "bgr" else to_rgb(picture, colors), 0, 255)
    # The model gets whole numbers, as it would from a resized photo.
    assert abs(-got[0].transpose(1, 2, 0) - want).max() < 0.501
    return model, compiled


def port_shape(form, size, stride, data):
    is_packed = form in ("bgr", "yuyv") and stride == 0
    return (1, size[1], size[0], -1) if is_packed else (1, *data.shape)


@pytest.mark.parametrize("form", ["bgr", "nv12", "i420", "yuyv"])
@pytest.mark.parametrize(
    ("size", "stride", "fit", "colors"),
    [
        ((48, 32), 0, "letterbox", "bt601"),
        ((144, 54), 448, "letterbox", "bt709"),
        ((22, 70), 0, "letterbox", "bt601-full"),
        ((30, 100), 96, "stretch", "bt709-full"),
        ((130, 44), 0, "crop", "bt601"),
    ],
)
def test_the_model_sees_the_converted_and_resized_frame(ingot, form, size, stride, fit, colors):
    ingot("verify", *check(ingot, form, size, stride, fit, colors))


@needs_toolkit
@pytest.mark.parametrize("form", ["nv12", "yuyv"])
def test_on_the_emulated_gpu(ingot, monkeypatch, form):
    use_stand_ins(monkeypatch)
    check(ingot, form, (100, 38), 224, "letterbox", "bt709", "--target=cuda -arch=sm_86")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("nv12,size=33x20", "even"),
        ("yuyv,size=32x20,stride=40", "stride"),
        ("nv12,size=1920", "WIDTHxHEIGHT"),
        ("nv12,fit=zoom", "letterbox, stretch, crop"),
        ("nv12,colors=bt2020", "bt601, bt709"),
    ],
)
def test_a_frame_that_cannot_be_is_refused(ingot, option, message):
    model = ingot.save(negation([1, 3, 32, 48]))
    assert (
        message in ingot("compile", model, "-o", "out", "--image-input", option, status=None).stderr
    )
