"""Whether the sizes in a model file fit together, before anything is allocated by them."""

import math

from gmcrf.graph.spans import ChartScopes
from gmcrf.model.network import Network
from gmcrf.model.parts import parts_of
from gmcrf.potentials.features import Field
from gmcrf.potentials.tied import ONE

MOST_NUMBERS = 1 << 31  # in a table, or in a vector's weights for all its cells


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
