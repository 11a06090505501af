"""Whether what a model file holds fits together, before anything is allocated or shown by it."""

import math
from typing import Any

import numpy as np

from gmcrf.graph.spans import ChartScopes
from gmcrf.model.explain.shelves import LINEAR, shelves
from gmcrf.model.network import Network
from gmcrf.model.parts import parts_of
from gmcrf.potentials.features import Field
from gmcrf.potentials.tied import ONE

MOST_NUMBERS = 1 << 31  # in a table, or in a vector's weights for all its cells
REPORTED: dict[str, Any] = {
    "objective": float | int,
    "iterations": int,
    "weights": int,
    "active": int,
    "stop": str,
    "history": list,
    "params": dict,
}


def check_sizes(network: Network) -> None:
    """A ValueError if they do not. The kernels check the arrays that index others."""
    structure = network.structure
    if sum(potential.size for own in network.potentials for potential in own) != len(network.weights):
        raise ValueError("the weights do not fit the potentials")
    for template, shape, own in zip(structure.templates, structure.shapes, network.potentials, strict=True):
        if template.scopes.arity != len(template.layers):
            raise ValueError(f"{template.name} has the wrong number of members")
        if isinstance(template.scopes, ChartScopes):
            from gmcrf.potentials.span_features import parts_read

            list(map(parts_read, template.features))  # refuses any that cannot read a span
        for outer in own:
            potential, wanted = (outer.inner, ONE) if hasattr(outer, "inner") else (outer, shape)
            numbers = math.prod(wanted) * getattr(potential, "dimensions", 1)
            if getattr(potential, "shape", wanted) != wanted or not 0 <= numbers < MOST_NUMBERS:
                raise ValueError(f"a potential of {template.name} has the wrong shape")
    for part in parts_of(tuple(structure.templates)):
        if isinstance(part, Field):
            part.__post_init__()


def check_description(network: Network, report: dict[str, Any]) -> None:
    """An error unless the report and the names can be shown. Prediction reads none of them."""
    for key, kind in REPORTED.items():
        if not isinstance(report.get(key), kind):
            raise ValueError(f"its report has no proper {key!r}")
    if not all({"iteration", "objective"} <= entry.keys() and "kept" in report for entry in report["history"]):
        raise ValueError("its history is incomplete")
    structure = network.structure
    names = [name for template in structure.templates for name in (template.name, *template.layers)]
    if not all(isinstance(name, str) for name in (*names, *(layer.name for layer in structure.layers))):
        raise ValueError("a name is not text")
    repr([template.features for template in structure.templates])
    for shelf in shelves(network):
        if isinstance(shelf.potential, LINEAR):
            shelf.described(structure, np.arange(min(len(shelf.weights), 1)))
