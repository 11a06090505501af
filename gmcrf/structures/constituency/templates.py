"""The templates of a parser."""

from typing import Any

from gmcrf.structures.charts import ChartScopes, ChartTemplate


class Brackets(ChartTemplate):
    """Scores the phrases of a tree, which makes the model a parser. Its grammar is read off the training trees.

    Features read the phrase's last word, or its first with `.of(0)`.
    """

    def __init__(self, *features: Any) -> None:
        super().__init__("spans", ChartScopes("spans"), features, bias=True)


class Rules(ChartTemplate):
    """Scores a parser's binary rules. Features read the first word after the split, so `word[-1]` is before it."""

    def __init__(self, *features: Any) -> None:
        super().__init__("rules", ChartScopes("rules"), features, bias=True)
