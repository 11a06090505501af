"""Whether what a model file holds fits together, before anything is allocated or shown by it."""

import math
from typing import Any

import numpy as np

from gmcrf.features.fields import Field
from gmcrf.model.explain.weight_groups import LINEAR, weight_groups
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.tied import ONE
from gmcrf.structures.components import components_of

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


def check_sizes(fitted: FittedModel) -> None:
    """A ValueError if they do not. The kernels check the arrays that index others."""
    structure = fitted.structure
    if sum(potential.size for own in fitted.potentials for potential in own) != len(fitted.weights):
        raise ValueError("the weights do not fit the potentials")
    structure.check()
    for template, shape, own in zip(structure.templates, structure.shapes, fitted.potentials, strict=True):
        for outer in own:
            potential, wanted = (outer.inner, ONE) if hasattr(outer, "inner") else (outer, shape)
            numbers = math.prod(wanted) * getattr(potential, "dimensions", 1)
            if getattr(potential, "shape", wanted) != wanted or not 0 <= numbers < MOST_NUMBERS:
                raise ValueError(f"a potential of {template.name} has the wrong shape")
    for part in components_of(tuple(structure.templates)):
        if isinstance(part, Field):
            part.__post_init__()


def check_description(fitted: FittedModel, report: dict[str, Any]) -> None:
    """An error unless the report and the names can be shown. Prediction reads none of them."""
    for key, kind in REPORTED.items():
        if not isinstance(report.get(key), kind):
            raise ValueError(f"its report has no proper {key!r}")
    if not all({"iteration", "objective"} <= entry.keys() and "kept" in report for entry in report["history"]):
        raise ValueError("its history is incomplete")
    structure = fitted.structure
    names = [name for template in structure.templates for name in (template.name, *template.layers)]
    if not all(isinstance(name, str) for name in (*names, *(layer.name for layer in structure.layers))):
        raise ValueError("a name is not text")
    repr([template.features for template in structure.templates])
    for weight_group in weight_groups(fitted):
        if isinstance(weight_group.potential, LINEAR):
            weight_group.described(structure, np.arange(min(len(weight_group.weights), 1)))
