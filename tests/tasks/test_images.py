"""Refining a segmentation."""

import subprocess
import sys

import numpy as np
import pytest

from gmcrf import DataError, DataWarning, GaussianKernel, dense_marginals
from gmcrf.tasks.images import refine
from tests.structures.dense_twins import blobs, gaussian_matrix, mean_field

P, IMAGE, TRUTH = blobs((18, 25), 4)


@pytest.mark.parametrize("shape", [(300,), (24, 30), (7, 9, 10), (4, 5, 5, 6)])
def test_it_agrees_with_the_quadratic_twin(shape):
    probabilities, image, truth = blobs(shape, 4)
    positions, colours = np.indices(shape).reshape(len(shape), -1).T, image.reshape(-1, 3)
    terms = [
        (gaussian_matrix(positions / 3), 3 * np.eye(4)),
        (gaussian_matrix(np.c_[positions / 80, colours / 13]), 10 * np.eye(4)),
    ]
    expected = mean_field(np.log(probabilities).reshape(-1, 4), terms).reshape(probabilities.shape)
    refined = refine(probabilities, image)
    assert refined.dtype == np.float32 and np.allclose(refined.sum(axis=-1), 1, atol=1e-5)
    assert np.abs(refined - expected).mean() < 0.003
    assert (refined.argmax(-1) == expected.argmax(-1)).mean() > 0.99
    assert (refined.argmax(-1) == truth).mean() > 0.97 > 0.7 > (probabilities.argmax(-1) == truth).mean()


def test_each_option_reaches_its_kernel(level):
    table = np.random.default_rng(0).normal(size=(4, 4))
    y, x = np.indices(TRUTH.shape)
    kernels = [
        GaussianKernel(np.dstack([x, y]), width=[4, 2], weight=0.5, compatibility=table),
        GaussianKernel(np.dstack([x, y, IMAGE]), width=[9, 20, 10, 20, 30], weight=2, compatibility=table),
    ]
    widths = {"smooth_width": (2, 4), "bilateral_width": (20, 9), "colour_width": (10, 20, 30)}
    refined = refine(P, IMAGE, iterations=2, smooth_weight=0.5, bilateral_weight=2, compatibility=table, **widths)
    assert np.allclose(refined, dense_marginals(np.log(P), kernels, iterations=2), atol=1e-5)


def test_the_forms_that_people_have():
    expected = refine(P, IMAGE, iterations=1)
    channels_first = np.moveaxis(np.moveaxis(P, -1, 0).copy(), 0, -1)
    for probabilities, image, options in [
        (channels_first, np.asfortranarray(IMAGE), {}),
        (P.tolist(), IMAGE.tolist(), {}),
        (P.astype(">f4"), IMAGE.astype(">f8"), {}),
        (P.astype(np.float16), IMAGE.astype(np.float16), {}),
        (P, np.dstack([IMAGE, np.full(TRUTH.shape, 255)]), {}),
        (P, IMAGE / 255, {"colour_width": 13 / 255}),
        (P, IMAGE.astype(np.uint16) * 257, {"colour_width": 13 * 257}),
    ]:
        assert np.allclose(refine(probabilities, image, iterations=1, **options), expected, atol=2e-3)
    assert np.array_equal(refine(P, IMAGE[..., 0]), refine(P, IMAGE[..., :1]))
    assert np.array_equal(refine(P, IMAGE // 30), refine(P, IMAGE // 30.0))
    assert refine(P[:0], IMAGE[:0]).shape == (0, 25, 4)
    assert refine(np.ones((1, 1, 1)), np.zeros((1, 1))).tolist() == [[[1]]]


def test_the_arguments_are_left_alone():
    probabilities = P.astype(np.float32)
    refine(probabilities, IMAGE)
    assert np.array_equal(probabilities, P.astype(np.float32))


@pytest.mark.parametrize(("mode", "same_as"), [("RGB", "RGB"), ("RGBA", "RGB"), ("P", "RGB"), ("LA", "L"), ("1", "L")])
def test_pil_images(mode, same_as):
    image = pytest.importorskip("PIL.Image").fromarray(IMAGE).convert(mode)
    assert np.array_equal(refine(P, image), refine(P, np.asarray(image.convert(same_as))))


def test_zeros_stay_and_hard_labels_warn(level):
    probabilities = P.copy()
    probabilities[:9] = np.eye(4)[(TRUTH[:9] + 1) % 4]
    refined = refine(probabilities, IMAGE)
    assert np.array_equal(refined[:9], probabilities[:9]) and np.isfinite(refined).all()
    with pytest.warns(DataWarning, match="soften"):
        refine(np.eye(4, dtype=bool)[TRUTH], IMAGE)


def spoilt(array, value):
    array = array.astype(float)
    array[3, 5, 1] = value
    return array


@pytest.mark.parametrize(
    ("probabilities", "image", "message"),
    [
        (np.moveaxis(P, -1, 0), IMAGE, "labels seem to be first"),
        (np.moveaxis(P, -1, 0), IMAGE[..., 0], "labels seem to be first"),
        (np.moveaxis(P[:4, :4], -1, 0), IMAGE[:4, :4], "along their first axis"),
        (P, np.moveaxis(IMAGE, -1, 0), "channels seem to be first"),
        (np.moveaxis(P, -1, 0), np.moveaxis(IMAGE, -1, 0), "labels and channels seem to be first"),
        (P[None], IMAGE, "axis of the batch"),
        (P[..., 0], IMAGE, "axis of labels"),
        (P[..., 0], IMAGE[..., 0], "must sum to 1"),
        (P[..., :1], IMAGE, "have one label"),
        (P, IMAGE[1:], "same height and width"),
        (P, IMAGE.swapaxes(0, 1), "same height and width"),
        (P[0, 0], IMAGE, "must have the shape"),
        (np.log(P), IMAGE, "take their softmax"),
        (P + np.array([2, -2, 0, 0]), IMAGE, "take their softmax"),
        (spoilt(P, np.inf), IMAGE, "take their softmax"),
        (spoilt(P, np.nan), IMAGE, r"NaN at \(3, 5, 1\)"),
        (spoilt(P, 1), IMAGE, r"at \(3, 5\) they sum to"),
        (P, IMAGE / 255, "such as 0.05"),
        (P, (IMAGE - 120.0) / 60, "colour_width"),
        (P, IMAGE.astype(np.uint16) * 257, "colour_width"),
        (P, spoilt(IMAGE, np.nan), "image has NaN"),
        (P, "photo.png", "array of real numbers"),
        (np.broadcast_to(0.5, (10**5, 10**5, 2)), np.broadcast_to(np.uint8(0), (10**5, 10**5, 3)), "past the limit"),
        (np.broadcast_to(0.5, (10**5, 10**5, 2)), np.broadcast_to(0.0, (10**5, 10**5, 4)), "past the limit"),
    ],
)
def test_likely_mistakes_are_named(probabilities, image, message):
    with pytest.raises(DataError, match=message):
        refine(probabilities, image)


@pytest.mark.parametrize(
    "option", ["iterations", "smooth_width", "smooth_weight", "bilateral_width", "colour_width", "bilateral_weight"]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=f"^{option} must be"):
        refine(P, IMAGE, **{option: -np.inf})


def test_it_imports_nothing_heavy():
    code = "import sys; from gmcrf.tasks.images import refine; refine([[0.4, 0.6]], [0]); print(*sys.modules)"
    assert not {"torch", "scipy", "PIL"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
