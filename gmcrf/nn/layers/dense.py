"""A fully connected CRF whose mean-field iterations are a network's last layers (Zheng et al. 2015)."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from gmcrf.checks import COUNT, check_value
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.nn.autograd import uncompiled
from gmcrf.nn.bridge.lattices import BatchFilter
from gmcrf.nn.tensors import array_of, precision_of
from gmcrf.structures.dense.grids import check_colours, grid_features
from gmcrf.structures.dense.limits import WEIGHT
from gmcrf.structures.dense.mean_field import check_settings

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class DenseCRF(nn.Module):
    """Refine a segmentation network's scores, and train through the refinement.

    It starts as `gmcrf.tasks.images.refine` with the same options. The widths stay as they are given.

    Args:
        labels: The number of labels.

    Attributes:
        weights: The smoothing and the bilateral kernel's weights.
        compatibility: A (labels, labels) table for both kernels, which starts as the identity.

    Examples:
        >>> scores, images = torch.randn(2, 5, 20, 30), torch.randint(256, (2, 3, 20, 30))
        >>> DenseCRF(5)(scores, images).shape
        torch.Size([2, 5, 20, 30])
    """

    def __init__(
        self,
        labels: int,
        *,
        iterations: int = 5,
        smooth_width: "ArrayLike" = 3.0,
        smooth_weight: float = 3.0,
        bilateral_width: "ArrayLike" = 80.0,
        colour_width: "ArrayLike | None" = None,
        bilateral_weight: float = 10.0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__()
        check_value("labels", labels, COUNT)
        check_value("smooth_weight", smooth_weight, WEIGHT)
        check_value("bilateral_weight", bilateral_weight, WEIGHT)
        check_settings(iterations, n_jobs)
        self.num_labels, self.iterations, self.n_jobs = int(labels), iterations, n_jobs
        self.widths = smooth_width, bilateral_width, colour_width
        self.weights = nn.Parameter(torch.tensor([float(smooth_weight), float(bilateral_weight)]))
        self.compatibility = nn.Parameter(torch.eye(self.num_labels))

    @uncompiled
    def forward(self, scores: Tensor, images: Tensor, positions: Tensor | None = None) -> Tensor:
        """Return the refined log probabilities in the shape of the scores, ready for `cross_entropy`.

        Args:
            scores: Logits of shape (batch, labels, height, width), or with any other number of axes after the labels.
            images: (batch, channels, height, width). The default `colour_width` needs values from 0 to 255.
            positions: (batch, coordinates, points), for points that lie on no grid. The scores and images then end
                in the same axis of points.
        """
        if not isinstance(scores, Tensor):
            raise TypeError(f"scores must be a tensor, not {type(scores).__name__}")
        if scores.dim() < 3 or scores.shape[1] != self.num_labels:
            raise DataError(
                f"scores must have the shape (batch, {self.num_labels}, height, width), not {tuple(scores.shape)}"
            )
        colours = _constant("images", images, scores)
        places = None if positions is None else _constant("positions", positions, scores)
        # With the labels last, as the filters take them.
        rows = scores.flatten(2).transpose(1, 2).to(precision_of([scores])).contiguous()
        if scores.numel() and self.iterations:
            with torch.autocast(scores.device.type, enabled=False):  # the iterations would amplify its rounding
                rows = self._iterate(rows, *self._filters(colours, places))
        return rows.log_softmax(-1).transpose(1, 2).reshape(scores.shape).contiguous()

    def _iterate(self, unary: Tensor, smooth: BatchFilter, bilateral: BatchFilter) -> Tensor:
        """The scores, of shape (batch, points, labels), whose softmax is the marginals after the iterations."""
        scores, weights, compatibility = unary, self.weights.to(unary.dtype), self.compatibility.to(unary.dtype)
        for _ in range(self.iterations):
            marginals = scores.softmax(-1)
            scores = unary + (weights[0] * smooth(marginals) + weights[1] * bilateral(marginals)) @ compatibility.T
        return scores

    def _filters(self, images: Array, positions: Array | None) -> tuple[BatchFilter, BatchFilter]:
        """The smoothing and the bilateral filters. On a grid, all images share the first."""
        check_colours(images, self.widths[2] is None)  # as a whole, since one image may well be dark
        features = [
            grid_features(image, self.num_labels, *self.widths, None if positions is None else positions[row])
            for row, image in enumerate(images)
        ]
        smooth, bilateral = zip(*features)
        sizes = len(images), self.num_labels, self.n_jobs
        return BatchFilter(smooth[:1] if positions is None else smooth, *sizes), BatchFilter(bilateral, *sizes)

    def extra_repr(self) -> str:
        return f"{self.num_labels}, iterations={self.iterations}"


def _constant(name: str, tensor: Tensor, scores: Tensor) -> Array:
    """The array of a tensor that gives each point of the scores some features."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.shape[:1] != scores.shape[:1] or tensor.shape[2:] != scores.shape[2:] or not tensor.shape[1]:
        wanted = ", ".join(map(str, [len(scores), "channels", *scores.shape[2:]]))
        raise DataError(f"{name} must have the shape ({wanted}) to fit the scores, not {tuple(tensor.shape)}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise NotImplementedError(f"DenseCRF has no gradient for its {name}; detach() them")
    return array_of(tensor, precision_of([tensor]) if tensor.is_floating_point() else tensor.dtype)
