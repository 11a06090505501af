"""Classifying the nodes of a network, from their features and the labels of a few."""

from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.networks import Network
from gmcrf.model.crf import CRF
from gmcrf.templates import Edges, Nodes, bias, given

__all__ = ["classify", "train"]


def train(network: Network, labels: Any, *, edges: Any = None, **params: Any) -> CRF:
    """Train a classifier of nodes.

    Args:
        network: The nodes' features and the edges.
        labels: One for each node. Masked entries, None and NaN are unknown.
        edges: Templates in place of `Edges()`; `[]` is none.
        params: Those of `gmcrf.CRF`.
    """
    templates = [Nodes(given, bias), Edges() if edges is None else edges]
    return CRF(templates, **{"pairs": "all"} | params).fit([network], [labels])


def classify(model: CRF, network: Network, known: Any = None) -> Array:
    """Give the most probable label of each node. The `known` labels, in the form that `train` takes, inform the rest."""
    [marginals] = model.predict_marginals([network], allowed=None if known is None else [known], as_arrays=True)
    return np.array(model.classes_)[marginals.argmax(axis=1)]
