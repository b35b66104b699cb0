"""Fourier transforms at the sizes of real audio, against NumPy, and the mel scale."""

import numpy as np
import pytest
from onnx import helper
from onnx_models import Case, assert_close, f32, floats, i64, model_of, onnx_runtime, refusal

import ferrule


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def assert_near(actual, expected):
    assert actual.shape[:-1] == expected.shape
    assert np.linalg.norm(as_complex(actual) - expected) < 5e-7 * np.linalg.norm(expected)


# A matrix, two steps, more of them, a short prime, and a long one.
@pytest.mark.parametrize("length", [1, 30, 400, 16_384, 127, 2 * 131])
@pytest.mark.parametrize(("parts", "inverse"), [(1, 0), (2, 1)])
def test_transform(length, parts, inverse):
    x = floats(2, length, 3, parts)
    (y,) = Case("DFT", x, None, i64(1), opset=20, inverse=inverse).run()
    assert_near(y, (np.fft.ifft if inverse else np.fft.fft)(as_complex(x), axis=1))


@pytest.mark.parametrize("length", [7, 400, 513])
def test_one_sided_transforms_cut_or_pad_to_their_length(length):
    x = floats(3, 450, 1)
    (spectrum,) = Case("DFT", x, i64(length), opset=17, onesided=1).run()
    assert_near(spectrum, np.fft.rfft(x[..., 0].astype(np.float64), length))
    (back,) = Case("DFT", spectrum, i64(length), opset=17, onesided=1, inverse=1).run()
    assert_near(back, np.fft.irfft(as_complex(spectrum), length))


def test_a_free_length():
    node = helper.make_node("DFT", ["x"], ["y"], onesided=1)
    model = ferrule.compile(model_of([node], {"x": ["batch", "samples", 1]}))
    for length in (1, 2, 9, 16_001):
        x = floats(2, length, 1)
        assert_near(model.run([x])[0], np.fft.rfft(x[..., 0].astype(np.float64)))


def test_a_spectrogram_of_any_duration():
    nodes = [
        helper.make_node("HannWindow", ["length"], ["window"]),
        helper.make_node("STFT", ["x", "step", "window", "length"], ["y"]),
    ]
    weights = {"length": i64(400), "step": i64(160)}
    model = ferrule.compile(model_of(nodes, {"x": ["batch", "samples", 1]}, weights=weights))
    for samples in (400, 16_000):
        x = floats(2, samples, 1)
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
        assert_near(model.run([x])[0], np.fft.rfft(frames * np.hanning(401)[:-1]))


@pytest.mark.parametrize(("bands", "length", "low"), [(80, 400, 0), (40, 1024, 20)])
def test_mel_weights(bands, length, low):
    case = Case("MelWeightMatrix", *map(i64, (bands, length, 16_000)), f32(low), f32(7600), fed=0)
    assert_close(case.run(), onnx_runtime(case.model, {}))


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (Case("DFT", floats(1, 4, 3)), "must be 1 or 2"),
        (Case("DFT", floats(1, 4, 2), onesided=1), "must be real"),
        (Case("DFT", floats(1, 4, 2), axis=-1), "holds the real and imaginary parts"),
        (Case("DFT", floats(1, 4, 2), i64(0)), "its length must be from 1"),
        (Case("STFT", floats(1, 4, 1), i64(1), floats(5)), "shorter than a frame"),
        (Case("HannWindow", i64(4), fed=0, symmetric=1), "'symmetric' is not supported"),
    ],
    ids=str,
)
def test_refusals(case, words):
    assert words in refusal(case.model)
