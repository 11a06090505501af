"""All that a model file says of a model, whichever tool wrote it."""

from typing import TYPE_CHECKING, Any, NamedTuple

from gmcrf.data.tokenizers import Tokenizer
from gmcrf.model.fitted import FittedModel

if TYPE_CHECKING:
    from gmcrf.io.columns.layout import Layout
    from gmcrf.model.task import Decoder


class ModelState(NamedTuple):
    """The fitted attributes of a `CRF`. Its parameters are in the report."""

    fitted: FittedModel
    report: dict[str, Any]
    layout: "Layout | None"
    tokenizer: Tokenizer
    task: "Decoder | None"
    has_templates: bool  # whether the user gave them, rather than leaving the choice to the model


def untrained_state(fitted: FittedModel, origin: str, size: int, pairs: str) -> ModelState:
    """Describe a chain whose `size` weights were not trained here."""
    report = {"objective": 0.0, "iterations": 0, "stop": origin, "history": [], "params": {"pairs": pairs}}
    report |= {"weights": size, "active": len(fitted.weights), "engine": "chain", "exact": True}
    return ModelState(fitted, report, None, Tokenizer(for_corpus=True), None, True)
