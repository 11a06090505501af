"""Refining a segmentation with a fully connected CRF."""

import sys
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from gmcrf.checks import check_value
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError, DataWarning
from gmcrf.structures.dense.grids import check_colours, grid_features
from gmcrf.structures.dense.kernels import GaussianKernel, real_array
from gmcrf.structures.dense.limits import WEIGHT, check_lattice_size
from gmcrf.structures.dense.mean_field import SUM_TOLERANCE, check_settings, log_probabilities, run_mean_field

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["refine"]

_MOVE_LAST = "move them last, with np.moveaxis({}, 0, -1)"


def refine(
    probabilities: "ArrayLike",
    image: "ArrayLike",
    *,
    iterations: int = 5,
    smooth_width: "ArrayLike" = 3.0,
    smooth_weight: float = 3.0,
    bilateral_width: "ArrayLike" = 80.0,
    colour_width: "ArrayLike | None" = None,
    bilateral_weight: float = 10.0,
    compatibility: "ArrayLike | None" = None,
    n_jobs: int | None = None,
) -> Array:
    """Make a segmentation follow the edges of its image, by mean field in a fully connected CRF.

    A smoothing kernel favours equal labels at nearby pixels. A bilateral one favours them at pixels of like colour,
    over longer distances. Widths are standard deviations: one number, or one for each axis or channel.

    Args:
        probabilities: (height, width, labels), summing to 1 at each pixel. A signal or a volume has fewer or more
            axes before the labels. A probability of 0 stays 0.
        image: (height, width, channels), (height, width) or a PIL image. A uniform alpha channel is ignored.
        iterations: The number of updates of all pixels.
        smooth_width: The smoothing kernel's width, in pixels.
        smooth_weight: Its weight; 0 leaves it out.
        bilateral_width: The bilateral kernel's width, in pixels.
        colour_width: Its width in the image's values. The default is 13, and needs values from 0 to 255.
        bilateral_weight: Its weight; 0 leaves it out.
        compatibility: A (labels, labels) table for both kernels, as in `gmcrf.GaussianKernel`.
        n_jobs: The number of threads; by default, one for each core. The result does not depend on it.

    Returns:
        The new probabilities in float32, in the same shape. Their `argmax(-1)` is the labelling.

    Examples:
        >>> probabilities = np.full((20, 30, 2), [0.6, 0.4])
        >>> refine(probabilities, np.zeros((20, 30, 3), np.uint8)).shape
        (20, 30, 2)
    """
    check_settings(iterations, n_jobs)
    check_value("smooth_weight", smooth_weight, WEIGHT)
    check_value("bilateral_weight", bilateral_weight, WEIGHT)
    probabilities = real_array("probabilities", probabilities)
    channels = _channels(real_array("image", _without_palette(image)), probabilities.shape)
    check_colours(channels, colour_width is None and bilateral_weight != 0)
    features = grid_features(channels, probabilities.shape[-1], smooth_width, bilateral_width, colour_width)
    scores = log_probabilities(probabilities, n_jobs)
    if scores is None:
        raise DataError(_why_not_probabilities(probabilities))
    if _is_one_hot(scores):
        message = "the probabilities are all 0 or 1, so none can change; soften them, as in 0.7 * p + 0.3 / p.shape[-1]"
        warnings.warn(message, DataWarning, stacklevel=2)
    kernels = [
        GaussianKernel(np.moveaxis(planes, 0, -1), width=widths, weight=weight, compatibility=compatibility)
        for (planes, widths), weight in zip(features, (smooth_weight, bilateral_weight))
    ]
    run_mean_field(scores, kernels, iterations, n_jobs)
    return scores


def _without_palette(image: Any) -> "ArrayLike":
    """A PIL image in a mode whose numbers are intensities. Anything else is returned as it is."""
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(image, pillow.Image) and image.mode in ("1", "P", "PA", "CMYK", "HSV"):
        return image.convert("L" if image.mode == "1" else "RGBA")
    return image


def _channels(image: Array, shape: tuple[int, ...]) -> Array:
    """The image as (channels, *grid), for probabilities of shape (*grid, labels)."""
    if len(shape) < 2 or not shape[-1]:
        raise DataError(f"probabilities must have the shape (height, width, labels), not {shape}")
    if image.shape == shape[:-1]:
        image = image[..., None]
    if image.shape[:-1] != shape[:-1] or not image.shape[-1]:
        raise DataError(
            f"probabilities of shape {shape} do not fit an image of shape {image.shape}: {_misfit(image.shape, shape)}"
        )
    channels = np.moveaxis(image, -1, 0)
    check_lattice_size(channels[0].size, len(shape), shape[-1])  # as if grey, before any pixel is read
    has_uniform_alpha = len(channels) in (2, 4) and image.size and channels[-1].min() == channels[-1].max()
    return channels[:-1] if has_uniform_alpha else channels


def _misfit(image: tuple[int, ...], shape: tuple[int, ...]) -> str:
    """The likely reason why the shapes of an image and its probabilities differ."""
    if shape == image[:-1]:
        return "they need an axis of labels; for a foreground's probability p, pass np.stack([1 - p, p], -1)"
    if len(shape) > 3 and shape[0] == 1:
        return "pass one image's, without the axis of the batch and with the labels last"
    if shape[1:] in (image, image[:-1]):
        return f"the labels seem to be first; {_MOVE_LAST.format('probabilities')}"
    if shape[:-1] == image[1:]:
        return f"the channels seem to be first; {_MOVE_LAST.format('image')}"
    if shape[1:] == image[1:]:
        return f"the labels and channels seem to be first; {_MOVE_LAST.format('array')}"
    return "they must have the same height and width, and the labels and channels last"


def _why_not_probabilities(values: Array) -> str:
    """Say what is wrong with values that do not hold a distribution along their last axis."""
    if np.isnan(values).any():
        return f"the probabilities have a NaN at {tuple(np.argwhere(np.isnan(values))[0].tolist())}"
    if values.min() < 0 or values.max() > 1 + SUM_TOLERANCE:
        return (
            f"probabilities must lie between 0 and 1, but these run from {values.min():.5g} to {values.max():.5g}; "
            "if they are logits or log probabilities, take their softmax"
        )
    if values.shape[-1] == 1:
        return "the probabilities have one label; for a foreground's probability p, pass np.concatenate([1 - p, p], -1)"
    if (np.abs(values.sum(axis=0, dtype=np.float64) - 1) <= SUM_TOLERANCE).all():
        return f"the probabilities sum to 1 along their first axis; if those are the labels, {_MOVE_LAST.format('p')}"
    sums = values.sum(axis=-1, dtype=np.float64)
    place = tuple(map(int, np.unravel_index(np.abs(sums - 1).argmax(), sums.shape)))
    return f"the probabilities must sum to 1 along their last axis, but at {place} they sum to {sums[place]:.3g}"


def _is_one_hot(scores: Array) -> bool:
    """Whether every pixel allows only one of several labels. The first pixel nearly always settles it."""
    labels = scores.shape[-1]
    if labels == 1 or not scores.size or np.isfinite(scores.flat[:labels]).sum() > 1:
        return False
    return bool(np.count_nonzero(np.isfinite(scores)) * labels == scores.size)
