"""From a model and a file, or X and y, to the tagger and the labelled data that are examined."""

import copy
import os
from collections.abc import Hashable, Iterable
from typing import Any

from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.functions import Function
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.data.trees import Trees
from gmcrf.errors import DataError, OptionError
from gmcrf.improve.labelled import LabelledData, LabelledTexts, LabelledTokens
from gmcrf.io.columns.sense import require_two_labels
from gmcrf.io.files import Source, name_of
from gmcrf.io.formats.base import ReadOptions
from gmcrf.io.formats.columns import TokenRows
from gmcrf.labels.layer import DEFAULT_LAYER, require_input_tokens
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_texts
from gmcrf.model.inputs import as_sequence, pack_inputs
from gmcrf.tasks.tagging.estimator import tagger
from gmcrf.tasks.tagging.reading import check_options, choose_format, choose_format_for, options_for
from gmcrf.tasks.tagging.training import new_tagger

_ONLY_TAGGERS = "errors, suspects and cross-validation are for taggers"


def read_arguments(
    model: CRF | None,
    X: Any,
    y: Iterable[Any] | None,
    *,
    retrain: bool,
    groups: Iterable[Hashable] | None = None,
    format: str | None = None,
    strict: bool = False,
    background: Any = "auto",
    **options: Any,
) -> tuple[CRF, LabelledData]:
    """Return a copy of the model, or with `retrain` its unfitted recipe; and the data.

    Without `y`, X is a file. The `options` are those of reading it, and parameters of `CRF`.
    """
    reading = {name: options.pop(name) for name in ReadOptions._fields if name in options}
    source = ""
    if model is not None:
        check_tagger(model)
    if y is None:
        if not (isinstance(X, str | os.PathLike) or hasattr(X, "read")):
            raise TypeError("give the gold as y, or give a labelled file as X")
        source = name_of(X)
        model, X, y = _read_file(model, X, format, ReadOptions(is_guess=format is None, **reading))
    elif reading or format:
        raise OptionError(f"{next(iter(reading), 'format')} applies to a file, and not to X and y")
    model = tagger() if model is None else model
    model = (_recipe_of(model) if retrain else copy.copy(model)).set_params(**options)

    data: LabelledData
    if are_texts(X := as_sequence(X)):
        if background != "auto":
            raise OptionError("--background does not apply to annotated text")
        tokenizer = Tokenizer(model.tokenizer and Function.of(model.tokenizer)) if retrain else model.tokenizer_
        data = LabelledTexts(X, y, tokenizer, reading.get("labels") or ())
    elif isinstance(batch := pack_inputs(X), Trees | ArrayInputs):
        raise DataError(f"{_ONLY_TAGGERS} of tokens or raw texts; for other inputs, use scikit-learn's cross_validate")
    else:
        layer = None if retrain else model.fitted_.structure.layers[0]
        name, scheme = (layer.name, layer.scheme) if layer else (DEFAULT_LAYER, None)
        data = LabelledTokens(batch, y, name, strict=strict, background=background, model_scheme=scheme)
    data.source = source
    if groups is not None:
        data.documents = list(groups)
        if len(data.documents) != len(data.X):
            raise DataError(f"there are {len(data.X)} inputs but {len(data.documents)} groups")
    return model, data


def check_tagger(model: CRF) -> None:
    """Refuse a model that does not give one label to each token."""
    if not isinstance(model, CRF):
        raise TypeError(f"the model must be a gmcrf.CRF, not {model!r:.40}; open a file with gmcrf.load")
    if model.task_ is not None:
        raise DataError(f"{_ONLY_TAGGERS}, but this model is for the task {model.task_.name}")
    if hasattr(model, "fitted_"):
        layers = model.fitted_.structure.layers
        if len(layers) > 1 or model.fitted_.arrays or not layers[0].on_tokens:
            raise DataError(f"{_ONLY_TAGGERS} that give one label to each token, which this model does not")
        require_input_tokens(layers, "a comparison with the gold")


def _read_file(model: CRF | None, source: Source, name: str | None, options: ReadOptions) -> tuple[CRF, Any, Any]:
    """Read a file as `gmcrf eval` does for a fitted model, and otherwise as `gmcrf train` does."""
    if model is not None and hasattr(model, "fitted_"):
        format, source = choose_format_for(model, source, name, options)
        check_options(format, source, options)
        return model, *format.read(source, options_for(model, format, options))
    format, source = choose_format(source, name, options)
    check_options(format, source, options)
    if model is None:
        model = new_tagger(source, format.holds == "attributes", options.encoding, {}, {})
    X, y = format.read(source, options)
    if isinstance(format, TokenRows) and not options.trust_columns:
        require_two_labels(y, name_of(source))
    return model, X, y


def _recipe_of(model: CRF) -> CRF:
    """Make an unfitted model with the same templates and settings. If it stopped early, it stops there again."""
    params = model.get_params(deep=False)
    params.update(warm_start=False, checkpoint=None)
    if hasattr(model, "fitted_"):
        if not model.history_:
            raise DataError(
                f"the model was {model.report_['stop']}, so how it was trained is not known; "
                "leave it out, or give one that gmcrf has trained"
            )
        if model.patience is not None:
            params["max_iter"] = max(model.report_["kept"], 1)
    return type(model)(**params)
