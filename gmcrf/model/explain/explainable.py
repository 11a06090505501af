"""The methods by which a CRF explains itself. Their modules are imported on first use."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, cast

from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.model.entities import tokenise
from gmcrf.model.fitted import FittedModel, Weight
from gmcrf.model.inputs import pack_inputs

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF
    from gmcrf.model.explain.explaining import Explanation
    from gmcrf.model.explain.showing import MarkedText, MarkedTokens, MarkedTree
    from gmcrf.model.explain.strongest import Strongest

Layer = str | tuple[str, ...] | None


class Explainable:
    fitted_: FittedModel
    report_: dict[str, Any]
    tokenizer_: Tokenizer

    def explain(
        self, x: Any, at: Any, *, label: Any = None, instead_of: Any = None, layer: str | None = None
    ) -> "Explanation":
        """Why a token of one input has `label` rather than `instead_of`, feature by feature.

        `at` is its position or its word; in a parser, a span's (start, end).
        By default the labels are the predicted one and the runner-up.
        """
        from gmcrf.model.explain.explaining import explain

        return explain(self.fitted_, one_input(self, x), at, label, instead_of, layer)

    def strongest(
        self, n: int = 10, *, label: Any = None, against: bool = False, template: str | None = None, layer: Layer = None
    ) -> "Strongest":
        """For each label, or for one, the n largest weights of the nodes or of `template`.

        With `against`, they are the most negative.
        """
        from gmcrf.model.explain.strongest import strongest

        return strongest(self.fitted_, n, label, against, template, layer)

    def weight(self, feature: str, *labels: Any, template: str | None = None, layer: Layer = None) -> float:
        """One weight, or 0 if training left it out. `template` and `layer` choose among several of that name."""
        from gmcrf.model.explain.editing import weight_of

        return weight_of(self.fitted_, feature, labels, template, layer)

    def set_weights(
        self, changes: Mapping[Any, float] | Iterable[Weight], *, template: str | None = None, layer: Layer = None
    ) -> Self:
        """Set weights from a dict keyed by (feature, *labels), or from Weights. New ones are added, and 0 removes.

        An error leaves the model as it was.
        """
        from gmcrf.model.explain.editing import edit_weights

        self.fitted_ = edit_weights(self.fitted_, changes, template, layer)
        active = len(self.fitted_.weights)
        self.report_ = self.report_ | {"active": active, "weights": max(active, self.report_["weights"])}
        return self

    def show(self, x: Any, *, layer: str | None = None) -> "MarkedText | MarkedTokens | MarkedTree":
        """One input with its predictions and their probabilities, to print or to display in a notebook.

        Of layers with different tokens, it shows those that have the tokens of `layer`, or else of the first.
        """
        from gmcrf.model.explain.showing import marked_sequence, marked_text

        if isinstance(x, str):
            return marked_text(cast("CRF", self), x, layer)
        return marked_sequence(self.fitted_, one_input(self, x), layer)

    def _repr_html_(self) -> str:
        from gmcrf.model.explain.showing import model_html

        return model_html(cast("CRF", self))


def one_input(model: Explainable, x: Any) -> Sequences:
    """A sequence, a tree, a graph or a raw text, packed as prediction packs it."""
    if x is None:
        raise TypeError("give one input x: a sequence, a tree, a graph or a raw text")
    return one_text(model, x) if isinstance(x, str) else pack_inputs([x], model.fitted_.arrays)


def one_text(model: Explainable, x: str) -> Texts:
    return tokenise(model.tokenizer_, [x]).cut(model.tokenizer_.for_corpus, model.fitted_.structure.on_documents)
