"""The spaCy factory "gmcrf". Every pipeline imports this entry point, so the rest is imported only on use."""

from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from spacy.language import Language

if TYPE_CHECKING:
    from gmcrf.compat.spacy.component import Component


@Language.factory(
    "gmcrf",
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
    default_config={
        "model": None,
        "target": "auto",
        "spans_key": "sc",
        "overwrite": False,
        "columns": ["text"],
        "layer": None,
        "functions": None,
    },
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_component(
    nlp: Language,
    name: str,
    model: str | None,
    target: str,
    spans_key: str,
    overwrite: bool,
    columns: list[str],
    layer: str | None,
    functions: dict[str, Any] | None,
) -> "Component":
    """Make the component for `nlp.add_pipe("gmcrf", config={"model": "model.crf"})`.

    Args:
        nlp: The pipeline.
        name: The component's name in it.
        model: The path of a model file. A saved pipeline holds the model, and no longer reads the path.
        target: Where the labels go: "ents", "spans", "tag" or "pos". "auto" is "tag" for plain tags, or else "ents".
        spans_key: The key in `doc.spans`, for the target "spans".
        overwrite: Whether the model's entities or tags replace those that a doc already has.
        columns: The token attribute for each column that the model reads, such as ["text", "tag_"].
        layer: Which layer to use, of a model that has several.
        functions: Your own functions that the model uses, as `gmcrf.load` takes them.
    """
    from gmcrf.compat.spacy.component import Component, Settings

    component = Component(name, Settings(model, target, spans_key, overwrite, columns, layer, functions))
    if model is not None and not _is_from_config():
        component.open_model()
    return component


def _is_from_config() -> bool:
    """Whether a whole pipeline is being built, as by `spacy.load`, which hands over the saved model afterwards.

    spaCy tells a factory nothing of this. Yet `add_pipe` should report a wrong path, and `load` must not read it.
    """
    return any(frame.f_code is Language.from_config.__code__ for frame, _ in walk_stack(None))
