"""Templates for structure that is predicted: the segments of a sequence, and the brackets and rules of a tree."""

from collections.abc import Callable, Sequence
from typing import Any

from gmcrf.data.spans import ChartScopes
from gmcrf.features.fields import positive
from gmcrf.features.spans import WHOLE, parts_read
from gmcrf.structures.cliques import Cliques


class _OfChart(Cliques):
    def __init__(self, name: str, scopes: ChartScopes, features: Any, bias: bool) -> None:
        super().__init__(name, scopes, features, bias=bias)
        for feature in self.features:
            if WHOLE in parts_read(feature) and scopes.role == "rules":
                raise ValueError(f"{feature!r} is a feature of Brackets; those of Rules read the words at the split")


class Segments(_OfChart):
    """Scores each labelled span as a whole, which makes a chain over span tags a semi-Markov CRF.

    Features read the span's last token, or its first with `.of(0)`. No span may have more than `max_length` tokens;
    by default that is the length of the longest in the training data.
    """

    def __init__(self, *features: Any, max_length: int | None = None) -> None:
        longest = None if max_length is None else positive(max_length, "max_length")
        super().__init__("segments", ChartScopes("segments", longest), features, bias=False)


class Brackets(_OfChart):
    """Scores the phrases of a tree, which makes the model a parser. Its grammar is read off the training trees.

    Features read the phrase's last word, or its first with `.of(0)`.
    """

    def __init__(self, *features: Any) -> None:
        super().__init__("spans", ChartScopes("spans"), features, bias=True)


class Rules(_OfChart):
    """Scores a parser's binary rules. Features read the first word after the split, so `word[-1]` is before it."""

    def __init__(self, *features: Any) -> None:
        super().__init__("rules", ChartScopes("rules"), features, bias=True)


def chart_builder(templates: Sequence[Cliques]) -> Callable[..., Any] | None:
    """What stands in for `compiling.structure_for`, if the templates describe a chart."""
    roles = {template.scopes.role for template in templates if isinstance(template.scopes, ChartScopes)}
    if not roles:
        return None
    if roles == {"segments"}:
        from gmcrf.structures.segments.structure import segmenter_for

        return segmenter_for
    if "segments" in roles or not all(isinstance(template.scopes, ChartScopes) for template in templates):
        raise ValueError("Brackets and Rules go with no other template")
    from gmcrf.structures.constituency.structure import parser_for

    return parser_for
