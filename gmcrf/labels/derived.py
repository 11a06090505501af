"""The labels of a layer that has tokens of its own."""

from dataclasses import dataclass, field
from typing import cast

from gmcrf.data.layer_tokens import LayerTokens
from gmcrf.data.sequences import Extents, Sequences
from gmcrf.labels.layer import Labels


@dataclass(eq=False)
class DerivedLabels(Labels):
    """Variable t is token t of those that a function derives from the input."""

    tokens: LayerTokens = field(kw_only=True)

    @property
    def source(self) -> LayerTokens:
        return self.tokens

    def tokens_of(self, batch: Sequences) -> Sequences:
        return self.tokens.tokens(batch)

    def extents_of(self, inputs: Extents) -> Extents:
        return self.tokens.extents(cast(Sequences, inputs))
