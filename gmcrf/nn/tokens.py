"""Distributions over a label for each token of a padded batch."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gmcrf._kernels.padding import Padded
from gmcrf.checks import check_count
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Labelling
from gmcrf.engines.limits import check_n_best_size, check_sample_size
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import DEFAULT_LAYER, Label, Labels
from gmcrf.nn import batches
from gmcrf.nn.autograd import Inputs, uncompiled
from gmcrf.nn.batches import SKIP, UNKNOWN
from gmcrf.nn.distribution import Answers, Counts, Distribution
from gmcrf.nn.tensors import Seed, index_of_first, optional_array


class TokenDistribution(Distribution):
    """Its answers are (batch, length) label numbers, with SKIP where the mask has no token."""

    def __init__(self, tensors: Inputs, mask: Tensor | None, names: list[Label]) -> None:
        self._tensors, self._mask, self._names = tensors, mask, names

    @cached_property
    def _tokens(self) -> Padded:
        return batches.tokens_of(self._tensors[0].shape, optional_array(self._mask), None)[0]

    @property
    def _offsets(self) -> Offsets:  # type: ignore[override]
        return self._tokens.offsets

    @property
    def _layers(self) -> list[Labels]:  # type: ignore[override]
        return [Labels(DEFAULT_LAYER, self._names)]

    def __len__(self) -> int:
        return len(self._tensors[0])

    def _labels(self, y: Answers) -> Tensor:
        """The checked labels, or mask of allowed labels, from a tensor or a list of its rows."""
        emissions = self._tensors[0]
        if isinstance(y, list) and y:
            y = torch.stack([torch.as_tensor(row) for row in y])
        labels = batches.as_labels(y, emissions)
        if not (torch.compiler.is_compiling() or labels.is_meta):
            if labels.dim() == 3:
                has_none = ~labels.any(dim=2)
            else:
                has_none = (labels != labels.clamp(0, len(self._names) - 1)) & (labels != UNKNOWN)
            if place := index_of_first(has_none if self._mask is None else has_none & self._mask):
                raise batches.token_fault(emissions, self._mask, labels, self._names) or DataError(
                    f"row {place[0]}, position {place[1]}: the label is {SKIP}, but the distribution has a token here; "
                    "mask the position, or leave its label open with gmcrf.nn.UNKNOWN"
                )
        return labels

    def _evidence(self, y: Answers) -> list[Evidence]:
        arrays = optional_array(self._mask), optional_array(self._labels(y))
        _, evidence = batches.tokens_of(self._tensors[0].shape, *arrays)
        assert evidence is not None
        return [evidence]

    def _decode(self, labellings: Labelling) -> Tensor:
        return torch.from_numpy(self._tokens.paths(np.ascontiguousarray(labellings[0]))).to(self._tensors[0].device)

    def _places(self) -> Array:
        return self._tokens.places

    @uncompiled
    def sample(self, n: int = 1, seed: Seed = None) -> Tensor:
        check_count(n, 0)
        check_sample_size(n, self._tensors[0].shape[:2].numel())
        return super().sample(n, seed)

    @uncompiled
    def padded_n_best(self, n: int) -> tuple[Tensor, Tensor]:
        """(n, batch, length) labels and (n, batch) probabilities, with SKIP and 0 once a row has no more."""
        check_count(n, 1)
        check_n_best_size(n, self._tensors[0].shape[:2].numel())
        paths, probabilities, counts = self._rank(n)
        if isinstance(counts, list) and min(counts, default=0) == n:
            return paths, probabilities
        paths, missing = paths.masked_fill(~ranks_in_use(paths, counts)[..., None], SKIP), n - len(paths)
        return pad(paths, (0, 0, 0, 0, 0, missing), value=SKIP), pad(probabilities, (0, 0, 0, missing))


def ranks_in_use(paths: Tensor, counts: Counts) -> Tensor:
    """A (ranks, batch) mask of the ranked paths that exist, given how many each row has."""
    return torch.arange(len(paths), device=paths.device)[:, None] < torch.as_tensor(counts, device=paths.device)
