"""Cross-validation: each input is predicted by a model that has seen neither it, a copy of it, nor its document."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import compress, pairwise
from statistics import mean, stdev
from typing import Any, NamedTuple

import numpy as np

from gmcrf.checks import check_value, integer
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Document
from gmcrf.display.console import log
from gmcrf.display.tables import Cell, text_table
from gmcrf.errors import DataError, DataWarning, warn
from gmcrf.improve.arguments import read_arguments
from gmcrf.metrics import tags
from gmcrf.model.crf import CRF
from gmcrf.model.thresholds import check_tagger
from gmcrf.tasks.tagging.labelled import LabelledData

FOLDS = 5
MEASURES = ("accuracy", "precision", "recall", "f1")


class Fold(NamedTuple):
    """Some of the inputs, with a model that was trained on the others, and its answers."""

    numbers: list[int]
    inputs: list[Any]
    model: CRF
    answers: list[Any]
    training_size: int  # in inputs


def cross_validate(
    model: CRF | None,
    X: Any,
    y: Iterable[Any] | None = None,
    *,
    folds: int = FOLDS,
    groups: Iterable[Hashable] | None = None,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Score a tagger's recipe by cross-validation, as `gmcrf eval --folds` does.

    Args:
        model: A tagger, fitted or not. Its templates and settings are trained afresh for each fold, and it stays as it
            is. None is the model of `gmcrf train`.
        X: Sequences or raw texts; or without `y`, a labelled file or table.
        y: Their labels or spans.
        folds: How many parts to divide the data into.
        groups: Each input's document, which stays in one fold; or a table's column of them, or its name. None takes
            those that the file or table marks.
        seed: Decides the division.
        options: The command's `format`, `encoding`, `inputs`, `label`, `labels`, `unknown`, `either`, `tag_names`,
            `trust_columns`, `strict` and `background`; `documents`, as for `gmcrf.read`; and parameters of `CRF`.

    Returns:
        The table of `gmcrf.evaluate` for all the folds' predictions together. Under `folds` it lists each fold's
        measures and sizes, and under `spread` each measure's `mean`, `std`, `min` and `max`. `by_document` says whether
        documents were kept whole.
    """
    recipe, data = read_arguments(model, X, y, retrain=True, groups=groups, **options)
    predicted: list[Any] = [None] * len(data.X)
    parts = []
    for fold in train_folds(recipe, data, data.documents, folds, seed):
        store(predicted, fold.numbers, fold.answers)
        parts.append((fold.numbers, fold.training_size))
    pooled, rows = data.score(predicted), []
    for numbers, training_size in parts:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the pooled score has given them
            scores = data.score(predicted, numbers)
        sizes = {"gold": round(scores["gold"]), "trained_on": training_size, "tested_on": len(numbers)}
        rows.append({key: scores[key] for key in MEASURES} | sizes)
    spread = {key: _spread([row[key] for row in rows]) for key in MEASURES}
    return pooled | {"folds": rows, "spread": spread, "by_document": data.documents is not None}


def _spread(values: list[float]) -> dict[str, float]:
    return {"mean": mean(values), "std": stdev(values), "min": min(values), "max": max(values)}


def store(results: list[Any], numbers: list[int], values: Iterable[Any]) -> None:
    """Put a fold's values in the places of its inputs."""
    for number, value in zip(numbers, values, strict=True):
        results[number] = value


def train_folds(
    recipe: CRF, data: LabelledData, documents: Sequence[Hashable] | None, count: int, seed: int
) -> Iterator[Fold]:
    """Train a model for each fold, one at a time, and predict the fold with it."""
    fold_of, inputs = assign_folds(data, documents, count, seed), list(data.X)
    first_to_warn: dict[type[Warning], int] = {}
    for fold in range(count):
        if recipe.verbose:
            log(f"fold {fold + 1} of {count}")
        numbers = np.flatnonzero(fold_of == fold).tolist()
        X, y = _without(inputs, data, {key for number in numbers for key in data.contents[number]})
        model = copy.copy(recipe).set_params(verbose=False, patience=None)
        with warnings.catch_warnings(record=True) as caught:
            if recipe.patience is not None:  # its max_iter is where the development data stopped it
                warnings.filterwarnings("ignore", ".*max_iter was reached")
            try:
                model.fit(X, y)
            except DataError as error:
                raise DataError(f"in training without fold {fold + 1} of {count}: {error}") from error
        for warning in caught:
            if first_to_warn.setdefault(warning.category, fold) == fold:  # later folds would say much the same
                warn(f"in training without fold {fold + 1} of {count}: {warning.message}", warning.category)
        check_tagger(model, "cross-validation")
        held_out = [inputs[number] for number in numbers]
        yield Fold(numbers, held_out, model, data.predict(model, held_out), len(X))


def assign_folds(data: LabelledData, documents: Sequence[Hashable] | None, count: int, seed: int) -> Array:
    """Return each input's fold. Documents, or else single inputs, are dealt out at random; equal ones go together."""
    check_value("folds", count, integer(2))
    members: dict[Hashable, list[int]] = {}
    for number, document in enumerate(range(len(data.X)) if documents is None else documents):
        members.setdefault(document, []).append(number)
    units: dict[Hashable, list[int]] = {}
    for numbers in members.values():
        units.setdefault(tuple(data.contents[number] for number in numbers), []).extend(numbers)
    if len(units) < count:
        place, noun = f"{data.source}: " * bool(data.source), "inputs" if documents is None else "documents"
        advice = f"give --folds {len(units)}" if len(units) > 1 else "divide the data into several"
        raise DataError(f"{place}{count} folds need as many different {noun}, but the data has {len(units)}; {advice}")
    fold_of = np.empty(len(data.X), np.int64)
    for numbers, turn in zip(units.values(), np.random.default_rng(seed).permutation(len(units))):
        fold_of[numbers] = turn % count
    return fold_of


def _without(inputs: list[Any], data: LabelledData, held_out: set[Hashable]) -> tuple[list[Any], list[Any]]:
    """Return X and y without any copy of the held-out sentences.

    Joining all the documents that share a sentence would not do: a few headings would chain a corpus into one fold.
    """
    X, y = [], []
    for x, answer, sentences in zip(inputs, data.y, data.contents):
        is_kept = [sentence not in held_out for sentence in sentences]
        if all(is_kept):
            X.append(x)
            y.append(answer)
        elif any(is_kept):
            bounds = list(compress(pairwise(x.offsets.tolist()), is_kept))
            X.append(Document(x[begin:end] for begin, end in bounds))
            y.append([label for begin, end in bounds for label in answer[begin:end]])
    return X, y


def report(scores: Mapping[str, Any], confusion: bool = False) -> str:
    """Show the result of `cross_validate` as tables, in per cent."""
    sizes = ("gold", "trained_on", "tested_on")
    rows: list[list[Any]] = [["fold", *MEASURES, *(size.replace("_", " ") for size in sizes)]]
    for number, fold in enumerate(scores["folds"], 1):
        shares = (Cell(f"{100 * fold[key]:.2f}") for key in MEASURES)
        rows.append([number, *shares, *(Cell(f"{fold[size]:,}") for size in sizes)])
    for name in ("mean", "std"):
        rows.append([name, *(Cell(f"{100 * scores['spread'][key][name]:.2f}") for key in MEASURES), "", "", ""])
    header, *body, means, deviations = text_table(rows)
    rule = "-" * len(header)
    title = f"The figures above pool {len(body)} folds{' of whole documents' * scores['by_document']}."
    return "\n".join([tags.report(scores, confusion), "", title, header, rule, *body, rule, means, deviations])
