"""Image segmentation: a label for each pixel, learnt from colour, position and texture."""

from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from gmcrf.checks import COUNT, check_value
from gmcrf.data.array_inputs import read_image
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.features.fields import Feature
from gmcrf.model.crf import CRF
from gmcrf.templates import Nodes, bias, given, grid, similarity

__all__ = ["features", "probabilities", "segment", "train"]

STEP = 3


def train(images: Iterable[Any], masks: Iterable[Any], *, step: int = STEP, edges: Any = None, **params: Any) -> CRF:
    """Train a segmenter.

    Args:
        images: Arrays of (height, width, channels) or (height, width), or PIL images. Their sizes may differ.
        masks: For each image, a (height, width) array of labels. Masked entries, None and NaN are unknown.
        step: Each square of so many pixels a side is one variable, with the label of its middle pixel.
        edges: Templates in place of the grid whose tables depend on the features and their contrasts; `[]` is none.
        params: Those of `gmcrf.CRF`.
    """
    check_value("step", step, COUNT)
    arrays, labels = [read_image(image, i) for i, image in enumerate(images)], list(map(np.asanyarray, masks))
    if len(arrays) != len(labels) or not arrays:
        raise DataError(f"there are {len(arrays)} images and {len(labels)} masks")
    for i, (image, mask) in enumerate(zip(arrays, labels)):
        if mask.shape != image.shape[:2]:
            raise DataError(f"image {i}: the mask must have the shape {image.shape[:2]}, not {mask.shape}")
    if edges is None:
        edges = grid(given, _contrasts(arrays[0].shape[2]))
    X = [features(image, step) for image in arrays]
    y = [mask[np.ix_(*(_middles(length, step) for length in mask.shape))] for mask in labels]
    model = CRF([Nodes(given, bias), edges], **params).fit(X, y)
    model.report_["step"] = int(step)
    return model


def _contrasts(colours: int) -> list[Feature]:
    """How alike two neighbours are in each of the first groups of `features`."""
    return [
        similarity(0.1, 0.25, 0.6, channels=range(colours)),  # in standard deviations of the image
        similarity(0.2, 0.6, channels=[colours]),
        similarity(0.2, 0.6, channels=[colours + 1]),
        similarity(0.15, channels=range(colours + 2, colours + 6)),
    ]


def segment(model: CRF, image: Any) -> Array:
    """Give the most probable label of each pixel, as a (height, width) array."""
    return np.array(model.classes_)[probabilities(model, image).argmax(axis=2)]


def probabilities(model: CRF, image: Any) -> Array:
    """Give (height, width, classes) probabilities, in the order of `model.classes_`."""
    if "step" not in model.report_:
        raise ValueError("the model is not one that gmcrf.tasks.segmentation.train gave")
    image, step = read_image(image, 0), model.report_["step"]
    [marginals] = model.predict_marginals([features(image, step)])
    for axis in (0, 1):
        marginals = _interpolate(marginals, axis, image.shape[axis], step)
    return marginals


def features(image: Any, step: int = STEP) -> Array:
    """Describe each square of `step` pixels.

    The first channels are its mean colour, standardised over the image. The next two say how common that colour is
    along the image's border and in its middle, and the next four are its texture. The rest add its position.
    """
    pixels = read_image(image, 0)
    pixels = (pixels - pixels.mean(axis=(0, 1))) / (pixels.std() or 1)
    colour = _pool(pixels, step)
    height, width = colour.shape[:2]
    position = np.stack(np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij"), axis=2)
    shades = np.concatenate([colour.mean(axis=2, keepdims=True), 3 * np.diff(colour[..., :4], axis=2)], axis=2)
    basis = np.concatenate([np.tanh(shades), position], axis=2)
    products = [basis[..., i] * basis[..., j] for i, j in combinations_with_replacement(range(basis.shape[2]), 2)]
    waves = [np.cos(k * np.pi * (position + 1) / 2) for k in (3, 4, 5)]
    texture = _texture(pixels.mean(axis=2), step)
    border = np.concatenate([shades[0], shades[-1], shades[:, 0], shades[:, -1]])
    middle = shades[height // 3 : height - height // 3, width // 3 : width - width // 3].reshape(-1, shades.shape[2])
    likeness = [_log_density(shades, samples) for samples in (border, middle)]
    return np.dstack([colour, *likeness, texture, basis, *products, *waves]).astype(np.float32)


def _texture(grey: Array, step: int) -> Array:
    """The mean size of the change to the next pixel down, across and along each diagonal."""
    padded = np.pad(grey, 1, mode="edge")
    changes = [grey - other for other in (padded[2:, 1:-1], padded[1:-1, 2:], padded[2:, 2:], padded[2:, :-2])]
    return np.sqrt(_pool(np.abs(np.dstack(changes)), step))


def _log_density(colours: Array, samples: Array) -> Array:
    """How common each colour is among some samples, of which about 64 are looked at."""
    samples = samples[:: max(len(samples) // 64, 1)]
    squares = (colours**2).sum(axis=2, keepdims=True) - 2 * colours @ samples.T + (samples**2).sum(axis=1)
    return np.log(np.exp(-np.minimum(8 * squares, 30)).mean(axis=2) + 0.01) / 2 + 1


def _pool(values: Array, step: int) -> Array:
    """The mean over each square. Those at the bottom and the right may be smaller."""
    for _ in range(2):
        starts = np.arange(0, len(values), step)
        sizes = np.diff(starts, append=len(values)).astype(np.float32)
        values = (np.add.reduceat(values, starts) / sizes[:, None, None]).swapaxes(0, 1)
    return values


def _middles(length: int, step: int) -> Array:
    return np.minimum(np.arange(0, length, step) + step // 2, length - 1)


def _interpolate(values: Array, axis: int, length: int, step: int) -> Array:
    """From the middles of the squares to every pixel, linearly along one axis."""
    places = np.clip((np.arange(length) + 0.5) / step - 0.5, 0, values.shape[axis] - 1)
    lower = places.astype(int)
    share = (places - lower).reshape(-1, *[1] * (2 - axis))
    return values.take(lower, axis) * (1 - share) + values.take(lower + 1, axis, mode="clip") * share
