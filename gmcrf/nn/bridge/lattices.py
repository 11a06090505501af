"""The Gaussian filters of a batch, as a differentiable operation on tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmcrf._kernels.permutohedral import Lattice
from gmcrf.nn.tensors import array_of
from gmcrf.structures.dense.grids import GridFeatures
from gmcrf.structures.dense.lattice import build_lattice, gaussian_filter, threads_for
from gmcrf.threads import each


class BatchFilter:
    """One kernel's filter for each row of a batch. A single set of features serves all the rows."""

    def __init__(self, features: Sequence[GridFeatures], rows: int, labels: int, n_jobs: int | None) -> None:
        threads = threads_for(rows * features[0].planes[0].size, n_jobs)
        self._row_threads = min(rows, threads)
        self._tile_threads = threads // self._row_threads

        def build(row: GridFeatures) -> Lattice:
            return build_lattice(row.planes.reshape(len(row.planes), -1), row.widths, labels, self._tile_threads)

        self._lattices = each(build, features, self._row_threads) * (rows // len(features))

    def __call__(self, values: Tensor) -> Tensor:
        """Filter values of shape (rows, points, labels)."""
        return _Filter.apply(values, self, False)  # type: ignore[no-untyped-call]

    def multiply(self, values: Tensor, transpose: bool) -> Tensor:
        """The product of each row with its filter or its transpose, in float32 on the CPU and without a gradient."""
        rows = array_of(values, torch.float32)
        out = np.empty_like(rows)

        def filter_row(row: int) -> None:
            gaussian_filter(self._lattices[row], rows[row], out[row], self._tile_threads, transpose)

        each(filter_row, range(len(rows)), self._row_threads)
        return torch.from_numpy(out).to(values.device, values.dtype)


class _Filter(torch.autograd.Function):
    """The filter is linear, so its backward pass is its transpose, and saves no tensor."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, filters: BatchFilter, transpose: bool) -> Tensor:
        ctx.filters, ctx.transpose = filters, transpose
        return filters.multiply(values, transpose)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return _Filter.apply(upstream, ctx.filters, not ctx.transpose), None, None  # type: ignore[no-untyped-call]
