"""Classifying the nodes of a network, from their features and the labels of a few."""

from typing import Any

from gmcrf.data.arrays import Array
from gmcrf.data.networks import Network
from gmcrf.labels.values import label_array
from gmcrf.model.crf import CRF
from gmcrf.templates import Edges, Nodes, bias, given

__all__ = ["classify", "train"]


def train(network: Network, labels: Any, *, edges: Any = None, **params: Any) -> CRF:
    """Train a classifier of nodes.

    Args:
        network: The nodes' features and the edges.
        labels: One for each node. Masked entries, None, NaN and pandas' NA are unknown.
        edges: Templates in place of `Edges()`; `[]` is none.
        params: Those of `gmcrf.CRF`.
    """
    templates = [Nodes(given, bias), Edges() if edges is None else edges]
    params.setdefault("pairs", "all")
    return CRF(templates, **params).fit([network], [labels])


def classify(model: CRF, network: Network, known: Any = None) -> Array:
    """Give the most probable label of each node. The `known` labels, as `train` takes them, inform the rest."""
    [marginals] = model.predict_marginals([network], allowed=None if known is None else [known], as_arrays=True)
    return label_array(model.classes_)[marginals.argmax(axis=1)]
