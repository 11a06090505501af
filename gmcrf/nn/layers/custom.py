"""The layer for a structure that a user has written."""

import numpy as np
from torch import Tensor

from gmcrf.data.arrays import Array, Offsets
from gmcrf.errors import DataError
from gmcrf.labels.layer import Labels
from gmcrf.nn.bridge.plans import Bridge
from gmcrf.nn.layers.charts import ChartLayer
from gmcrf.structures.custom.definition import ArrayStructure
from gmcrf.structures.custom.labels import CustomLabels
from gmcrf.structures.custom.plan import CustomPlan


class StructuredCRF(ChartLayer):
    """A distribution over the answers of a `gmcrf.extend.ArrayStructure`. It has no parameters.

    Scores have an axis of positions for each token that a part reads: with an arity of 2, `scores[row, i, j, class]`
    is for the part (i, j). Gold and evidence are lists of whatever the structure's `encode` takes.
    """

    def __init__(self, structure: ArrayStructure) -> None:
        if not isinstance(structure, ArrayStructure):
            raise TypeError(f"StructuredCRF needs an instance of an ArrayStructure, not {structure!r:.40}")
        super().__init__(structure.classes)
        self.structure, self._parts, self._axes = structure, CustomLabels.of(structure), ("length",) * structure.arity

    def _label_layer(self, scores: Tensor) -> Labels:
        return self._parts

    def _places(self, scores: Tensor, offsets: Offsets) -> Array:
        parts = self._parts.graph(offsets).groups[0]
        rows = np.arange(len(scores)).repeat(np.diff(parts.offsets))
        places = np.ravel_multi_index((rows, *(parts.scopes.T - offsets[rows])), scores.shape[:-1])
        if len(np.unique(places)) < len(places):
            raise DataError(f"two parts of {self.structure.name} read the same positions, so they cannot be told apart")
        return np.asarray(places)

    def _bridge(self, scores: Tensor, offsets: Offsets) -> Bridge:
        return Bridge(CustomPlan(self.structure, self._parts.graph(offsets)), [[self._part_scores(scores, offsets)]])
