"""Image segmentation: a label for each pixel, learnt from colour, position and texture."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from gmcrf.checks import COUNT, check_value
from gmcrf.data.array_inputs import Images, read_image
from gmcrf.data.arrays import Array
from gmcrf.data.squares import interpolate, square_classes, square_means
from gmcrf.errors import DataError, DataWarning
from gmcrf.features.fields import Feature, Given
from gmcrf.labels.layer import Label, labels_by_layer, number_labels
from gmcrf.labels.values import label_array
from gmcrf.model.crf import CRF
from gmcrf.templates import Nodes, bias, given, grid, similarity

__all__ = ["examples", "features", "probabilities", "segment", "step_of", "train", "tune", "update"]

STEP = 3


@dataclass(frozen=True, repr=False)
class Squares(Given):
    """`given`, for the `features` of images with so many channels. As part of a template it outlasts any new fit."""

    step: int = STEP
    channels: int = 3


def train(images: Iterable[Any], masks: Iterable[Any], *, step: int = STEP, edges: Any = None, **params: Any) -> CRF:
    """Train a segmenter.

    Args:
        images: Arrays of (height, width, channels) or (height, width), or PIL images. Their sizes may differ.
        masks: For each image, a (height, width) array of labels. Masked entries, None, NaN and pandas' NA are unknown.
        step: Each square of so many pixels a side is one variable.
        edges: Templates in place of the grid whose tables depend on the features and their contrasts; `[]` is none.
        params: Those of `gmcrf.CRF`.
    """
    pixels = _read_images(images)
    X, y = examples(pixels, masks, step)
    return _estimator(Squares(step=int(step), channels=pixels[0].shape[2]), edges, params).fit(X, y)


def update(model: CRF, images: Iterable[Any], masks: Iterable[Any]) -> CRF:
    """Train a segmenter further in place, as `partial_fit` does. The masks may bring new classes."""
    squares = _squares_of(model)
    return model.partial_fit(*examples(_read_images(images, squares.channels), masks, squares.step))


def tune(
    images: Iterable[Any],
    masks: Iterable[Any],
    dev_images: Iterable[Any],
    dev_masks: Iterable[Any],
    *,
    steps: Iterable[int] = (2, STEP, 5),
    c2: Iterable[float] = (10.0, 1.0, 0.1),
    edges: Any = None,
    **params: Any,
) -> CRF:
    """Train the segmenter whose step and penalty do best on the development images.

    For each of the `steps`, `CRF.tune` chooses among the values of `c2`. The steps are then compared by their mean
    intersection over union of the classes, in pixels. The other arguments are those of `train`.
    """
    pixels, masks, dev_masks, steps, c2 = _read_images(images), list(masks), list(dev_masks), list(steps), list(c2)
    channels = pixels[0].shape[2]
    dev_pixels = _read_images(dev_images, channels)
    if not steps:
        raise ValueError("steps needs a value to try")
    dev_numbers, dev_classes = _read_masks(dev_pixels, dev_masks)

    def tune_at(step: int) -> CRF:
        data = *examples(pixels, masks, step), *examples(dev_pixels, dev_masks, step)
        model = _estimator(Squares(step=int(step), channels=channels), edges, params)
        return model.tune(*data, c1=[model.c1], c2=c2)

    return max(map(tune_at, steps), key=lambda model: _mean_overlap(model, dev_pixels, dev_numbers, dev_classes))


def examples(images: Iterable[Any], masks: Iterable[Any], step: int = STEP) -> tuple[list[Array], list[Array]]:
    """Give the X and y that the model's own methods take, such as `score`: the features and labels of the squares."""
    check_value("step", step, COUNT)
    pixels = _read_images(images)
    numbers, classes = _read_masks(pixels, list(masks))
    by_square, labels = square_classes(numbers, len(classes), step), label_array(classes)
    if lost := sorted(set(range(len(classes))).difference(*(np.unique(one).tolist() for one in by_square))):
        message = f"no square of {step} pixels a side has the label {classes[lost[0]]!r}; use a smaller step"
        warnings.warn(message, DataWarning, stacklevel=3)
    return [features(image, step) for image in pixels], [np.ma.array(labels[one], mask=one < 0) for one in by_square]


def segment(model: CRF, image: Any) -> Array:
    """Give the most probable label of each pixel, as a (height, width) array."""
    return label_array(model.classes_)[probabilities(model, image).argmax(axis=2)]


def probabilities(model: CRF, image: Any) -> Array:
    """Give (height, width, classes) probabilities, in the order of `model.classes_`."""
    squares = _squares_of(model)
    [pixels] = _read_images([image], squares.channels)
    [marginals] = model.predict_marginals([features(pixels, squares.step)])
    return interpolate(marginals, pixels.shape[:2], squares.step)


def step_of(model: CRF) -> int:
    """Give the side of a segmenter's squares, in pixels."""
    return _squares_of(model).step


def _squares_of(model: CRF) -> Squares:
    for feature in model.fitted_.structure.templates[0].features:
        if isinstance(feature, Squares):
            return feature
    raise ValueError("the model is not one that gmcrf.tasks.segmentation.train gave")


def _estimator(squares: Squares, edges: Any, params: dict[str, Any]) -> CRF:
    return CRF([Nodes(squares, bias), grid(given, _contrasts(squares.channels)) if edges is None else edges], **params)


def _contrasts(colours: int) -> list[Feature]:
    """How alike two neighbours are in each of the first groups of `features`."""
    return [
        similarity(0.1, 0.25, 0.6, channels=range(colours)),  # in standard deviations of the image
        similarity(0.2, 0.6, channels=[colours]),
        similarity(0.2, 0.6, channels=[colours + 1]),
        similarity(0.15, channels=range(colours + 2, colours + 6)),
    ]


def _read_images(images: Iterable[Any], channels: int | None = None) -> list[Array]:
    """Read images that all have the model's number of `channels`, or without one, that of the first."""
    pixels = [read_image(image, i) for i, image in enumerate(images)]
    if not pixels:
        raise DataError("there are no images")
    wanted, other = (channels, "the training images have") if channels else (pixels[0].shape[2], "image 0 has")
    for i, image in enumerate(pixels):
        if image.shape[2] != wanted:
            has, needs = map(_describe_channels, (image.shape[2], wanted))
            raise DataError(f"image {i} has {has}, but {other} {needs}; convert them all to one kind")
    return pixels


def _describe_channels(count: int) -> str:
    return {1: "1 channel (grey)", 3: "3 channels (RGB)", 4: "4 channels (RGBA)"}.get(count, f"{count} channels")


def _read_masks(images: list[Array], masks: list[Any]) -> tuple[list[Array], list[Label]]:
    """Each mask as class numbers, with -1 where the label is unknown; and the classes."""
    if len(images) != len(masks):
        raise DataError(f"there are {len(images)} images and {len(masks)} masks")
    numbers: dict[Label, int] = {}
    coded = []
    for i, (image, mask) in enumerate(zip(images, masks)):
        batch = Images([image])
        batch.first = i
        [labels] = labels_by_layer(batch.flat_answers([mask]), {"label": batch.offsets}, i)
        coded.append(number_labels(labels, numbers, batch.place, grow=True).values.reshape(image.shape[:2]))
    if not numbers:
        raise DataError("no pixel has a known label")
    return coded, list(numbers)


def _mean_overlap(model: CRF, images: list[Array], masks: list[Array], classes: list[Label]) -> float:
    """The mean over the classes of intersection over union, among the known pixels of masks of class numbers."""
    numbers = np.array([classes.index(label) if label in classes else len(classes) for label in model.classes_])
    confusion = np.zeros((len(classes), len(classes) + 1))
    for image, mask in zip(images, masks):
        np.add.at(confusion, (mask[mask >= 0], numbers[probabilities(model, image).argmax(axis=2)[mask >= 0]]), 1)
    both = confusion.diagonal()
    return float(np.mean(both / (confusion.sum(axis=1) + confusion.sum(axis=0)[:-1] - both)))


def features(image: Any, step: int = STEP) -> Array:
    """Describe each square of `step` pixels.

    The first channels are its mean colour, standardised over the image. The next two say how common that colour is
    along the image's border and in its middle, and the next four are its texture. The rest add its position.
    """
    pixels = read_image(image, 0)
    pixels = (pixels - pixels.mean(axis=(0, 1))) / (pixels.std() or 1)
    colour = square_means(pixels, step)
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
    return np.sqrt(square_means(np.abs(np.dstack(changes)), step))


def _log_density(colours: Array, samples: Array) -> Array:
    """How common each colour is among some samples, of which about 64 are looked at."""
    samples = samples[:: max(len(samples) // 64, 1)]
    squares = (colours**2).sum(axis=2, keepdims=True) - 2 * colours @ samples.T + (samples**2).sum(axis=1)
    return np.log(np.exp(-np.minimum(8 * squares, 30)).mean(axis=2) + 0.01) / 2 + 1
