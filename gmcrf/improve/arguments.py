"""From a model and a file, a table, or X and y, to the tagger and the labelled data that are examined."""

import copy
import os
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.frames import cells_of, is_frame, names_of
from gmcrf.data.trees import Trees
from gmcrf.errors import DataError, OptionError
from gmcrf.io.files import Source, name_of
from gmcrf.io.formats.base import ReadOptions
from gmcrf.io.frames import documents_of
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_texts
from gmcrf.model.fit.arguments import from_tables
from gmcrf.model.inputs import as_sequence, check_not_dict, labelled_for, pack_inputs
from gmcrf.model.thresholds import check_tagger
from gmcrf.tasks.tagging.estimator import tagger
from gmcrf.tasks.tagging.labelled import LabelledData, labelled_data
from gmcrf.tasks.tagging.reading import read_for
from gmcrf.tasks.tagging.training import new_tagger, read_data


def read_arguments(
    model: CRF | None,
    X: Any,
    y: Iterable[Any] | None,
    *,
    retrain: bool,
    groups: Iterable[Hashable] | None = None,  # or the name of a table's column
    strict: bool = False,
    background: Any = "auto",
    **options: Any,
) -> tuple[CRF, LabelledData]:
    """Return a copy of the model, or with `retrain` its unfitted recipe; and the data.

    Without `y`, X is a file or a table. The `options` are those of reading a file, and parameters of `CRF`.
    """
    reading = {name: options.pop(name) for name in (*ReadOptions._fields, "format") if name in options}
    reading = {name: value for name, value in reading.items() if value is not None}
    labels, source, table = reading.get("labels"), "", X if is_frame(X) else None
    if model is not None:
        check_tagger(model, "cross-validation" if retrain else "a list of errors")
    if y is None and (isinstance(X, str | os.PathLike) or hasattr(X, "read")):
        source = name_of(X)
        model, X, y = _read_file(model, X, **reading)
    elif y is None and table is None:
        check_not_dict(X)
        raise TypeError("give the gold as y, or give a labelled file or table as X")
    elif reading:
        advice = "; gmcrf.read_frame reads a table as X and y" * (table is not None)
        raise OptionError(f"{next(iter(reading))} applies to a file{advice}")
    else:
        model = tagger() if model is None else model
        X, y = labelled_for(model, X, y) if hasattr(model, "fitted_") else from_tables(X, y, {}, numbered=False)
    model = (_recipe_of(model) if retrain else copy.copy(model)).set_params(**options)

    if not are_texts(X := as_sequence(X)) and isinstance(X := pack_inputs(X), Trees | ArrayInputs):
        raise DataError("the inputs must be tokens or raw texts; for others, use scikit-learn's cross_validate")
    assert y is not None
    data = labelled_data(model, X, y, strict=strict, background=background, labels=labels)
    data.source = source
    if isinstance(groups, str) and table is not None:
        if groups not in (names_of(table) or ()):
            raise DataError(f"the table has no column {groups!r} to take the groups from")
        groups = table[groups]
    if groups is not None:
        data.documents = _of_inputs(cells_of(groups), data)
    elif table is not None and (marks := documents_of(table)):
        data.documents = _of_inputs(marks, data)
    return model, data


def _read_file(model: CRF | None, source: Source, format: str | None = None, **reading: Any) -> tuple[CRF, Any, Any]:
    """Read a file as `gmcrf eval` does for a fitted model, and otherwise as `gmcrf train` does."""
    options = ReadOptions(**reading)
    if model is not None and hasattr(model, "fitted_"):
        return model, *read_for(model, source, format, options)
    has_attributes, (X, y) = read_data([source], None, format, options, on_workers=False)
    return new_tagger(source, has_attributes, options.encoding, {}, {}) if model is None else model, X, y


def _of_inputs(groups: list[Hashable], data: LabelledData) -> list[Hashable]:
    """Return each input's group, given one for each input, or as in a table of tokens one for each token."""
    if len(groups) == len(data.X):
        return groups
    if are_texts(data.X) or len(groups) != data.offsets[-1]:
        raise DataError(f"there are {len(data.X)} inputs but {len(groups)} groups")
    return [groups[first] for first in np.minimum(data.offsets[:-1], len(groups) - 1).tolist()]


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
