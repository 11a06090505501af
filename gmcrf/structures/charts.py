"""Templates for the parts of a chart, which score only where a tree or a segmentation has them."""

from dataclasses import dataclass
from typing import Any

from gmcrf.features.spans import WHOLE, parts_read
from gmcrf.structures.cliques import Cliques, PartScopes


@dataclass(frozen=True)
class ChartScopes(PartScopes):
    """Parts whose features read two tokens."""

    role: str  # "segments"; or, in a tree, "spans", "opens", "closes" or "rules"
    longest: int | None = None
    arity = 2

    @property
    def structure(self) -> str:
        return "segments" if self.role == "segments" else "constituency"


class ChartTemplate(Cliques):
    def __init__(self, name: str, scopes: ChartScopes, features: Any, bias: bool) -> None:
        super().__init__(name, scopes, features, bias=bias)
        for feature in self.features:
            if WHOLE in parts_read(feature) and scopes.role == "rules":
                raise ValueError(f"{feature!r} is a feature of Brackets; those of Rules read the words at the split")
