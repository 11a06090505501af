"""The table of structures, and which one a model's templates ask for."""

from collections.abc import Sequence
from importlib import import_module

from gmcrf.data.layer_tokens import LayerTokens
from gmcrf.structures.base import Structure
from gmcrf.structures.cliques import Cliques

# Each has a folder of this name, whose module `structure` holds the class.
STRUCTURES = {"graph": "GraphStructure", "segments": "Segmenter", "constituency": "Parser", "custom": "CustomStructure"}


def structure_class(templates: Sequence[Cliques]) -> type[Structure]:
    """The structure that these templates describe. Plain cliques leave the choice to any others."""
    name, *others = sorted({template.structure for template in templates} - {"graph"}) or ["graph"]
    if others:
        raise ValueError(f"a model has one structure, but these templates are for {name} and for {others[0]}")
    if name != "graph" and any(isinstance(template.scopes, LayerTokens) for template in templates):
        raise ValueError(f"a layer can have tokens of its own only in a graph of cliques, and not with {name}")
    return getattr(import_module(f"gmcrf.structures.{name}.structure"), STRUCTURES[name])
