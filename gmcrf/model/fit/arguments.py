"""From the arguments of `fit` to what it learns from."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.frames import answers_of, is_column, is_frame
from gmcrf.data.functions import Function
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.data.sharded import sample_weights
from gmcrf.data.texts import Texts
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.errors import DataError
from gmcrf.io.columns.layout import Layout
from gmcrf.labels import schemes
from gmcrf.metrics.span_lists import are_spans
from gmcrf.metrics.tags import pack_labels
from gmcrf.model.entities import are_texts, retag
from gmcrf.model.fit.data import TrainingData
from gmcrf.model.fit.expectations import DataWithExpectations, Expect, check_expectations
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.streams import Files, gather, is_pair
from gmcrf.model.inputs import (
    as_sequence,
    check_not_dict,
    examples,
    has_numbered_classes,
    pack_inputs,
    pack_training_arrays,
)

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF
    from gmcrf.model.fit.cluster import Cluster


class Arguments(NamedTuple):
    """The data that `CRF.fit` is given, as the user gave it."""

    X: Any
    y: Iterable[Any] | None
    X_dev: Any = None
    y_dev: Iterable[Any] | None = None
    sample_weight: Iterable[float] | None = None
    expectations: Expect | Iterable[Expect] | None = None
    client: Any = None


@contextmanager
def read_arguments(
    settings: Settings, earlier: "CRF | None", arguments: Arguments
) -> Iterator[tuple[TrainingData, Tokenizer, Layout | None]]:
    """Read the arguments of `fit`, and give the training data, the tokenizer, and the layout of any files.

    New data is read as the `earlier` model's was, if training goes on from one. A cluster holds its shards until
    this context ends.
    """
    X, y, X_dev, y_dev, sample_weight, expectations, client = arguments
    expected = check_expectations(expectations)
    layout, columns = (None, {}) if earlier is None else (earlier.layout_, earlier.report_.get("columns", {}))
    numbered = earlier is not None and has_numbered_classes(earlier.fitted_)
    X, y = from_tables(X, y, columns, numbered)
    columns = getattr(X, "options", columns) if isinstance(X, list) else columns
    X_dev, y_dev = from_tables(X_dev, y_dev, columns, numbered)
    with _connect(client, settings.n_jobs) as cluster:
        X, y = _sources(X, y, may_be_unlabelled=bool(expected))
        files = X.with_layout(layout) if isinstance(X, Files) else None
        if files is not None:
            X, y = files.read() if cluster is None else cluster.read(files)
        if y is not None:
            X, y = pack_training_arrays(X, y, settings.stated_templates())
        X = as_sequence(X)
        tokenizer = Tokenizer(None if settings.tokenizer is None else Function.of(settings.tokenizer), not are_texts(X))
        tokenizer = tokenizer if earlier is None else replace(tokenizer, for_corpus=earlier.tokenizer_.for_corpus)
        if y is None:
            X = X if are_texts(X) else pack_inputs(X)
            y = [None] * len(X)
        batch, y = examples(tokenizer, X, y)
        if earlier is not None and tokenizer.for_corpus and isinstance(batch, Texts):
            layer = earlier.fitted_.structure.layers[0]
            batch, y = TokenLists(list(batch)), retag(list(y), layer.classes, layer.scheme)
        y = list(y)
        dev = _read_dev(X_dev, y_dev, tokenizer, batch, files)
        if dev and isinstance(dev[0], Texts) and not isinstance(batch, Texts):
            dev = dev[0], retag(dev[1], *_tagging_of(y))
        weights = sample_weights(batch) if sample_weight is None else list(sample_weight)
        data = TrainingData(batch, y, weights, dev, cluster, columns=columns)
        if (cluster or expected) and batch.size:
            settings.require_lbfgs(batch, "a cluster" if cluster else "expectations")
        if expected:
            expected = [expect.of_spans() for expect in expected] if are_texts(X) else expected
            data = DataWithExpectations(**vars(data), expectations=expected)
        yield data, tokenizer, getattr(X if isinstance(X, Sequences) or not X else X[0], "layout", None)


def from_tables(X: Any, y: Any, columns: Mapping[str, Any], numbered: bool) -> tuple[Any, Any]:
    """X and y as lists where they are a table of text or its columns. A table beside a matrix y is multi-label data."""
    check_not_dict(X)
    if is_frame(y) and (hasattr(y, "column_names") or _has_text(y)):
        raise DataError("y is a whole table; pass its column of labels, or give development data as X_dev")
    if not (is_column(y) or (is_frame(X) and (y is None or columns))):
        return X, y
    from gmcrf.io.frames import check_not_swapped, read_table

    if y is None:
        return read_table(X, columns, numbered=numbered)
    y = answers_of(y, numbered)
    if is_frame(X):
        return read_table(X, {**columns, "label": False}, prefers_texts=are_spans(y))[0], y
    if is_column(X):
        check_not_swapped(X := as_sequence(X), y)
    return X, y


def _has_text(table: Any) -> bool:
    return any(isinstance(cell, str | list | np.ndarray) for cell in np.asarray(table)[:1].flat)


def _tagging_of(y: list[Any]) -> tuple[list[Any], str | None]:
    """The classes of these labels, and their span scheme."""
    (classes, codes), offsets = pack_labels([labels for labels in y if labels is not None], "y")
    known = [label for label in classes if label is not None]
    codes = np.array([-1 if label is None else known.index(label) for label in classes], np.int32)[codes]
    return known, schemes.detect(known, codes, offsets)


def _connect(client: Any, threads: int | None) -> "AbstractContextManager[Cluster | None]":
    if client is None:
        return nullcontext()
    from gmcrf.model.fit.cluster import connect

    return connect(client, threads)


def _read_dev(
    X: Any, y: Iterable[Any] | None, tokenizer: Tokenizer, like: Sequences, files: Files | None
) -> tuple[Sequences, list[Any]] | None:
    if X is None:
        if y is not None:
            raise ValueError("X_dev and y_dev go together")
        return None
    X, y = _sources(X, y, may_be_unlabelled=False)
    if isinstance(X, Files):
        X, y = X.like(like, files).read()
    if isinstance(like, ArrayInputs):
        X = pack_inputs(X, like.form)
    batch, labels = examples(tokenizer, X, y)
    return batch, list(labels)


def _sources(X: Any, y: Iterable[Any] | None, may_be_unlabelled: bool) -> tuple[Any, Any]:
    """Files, and None; or inputs, and their labels if they have any."""
    if y is not None:
        return gather(X, y)
    if isinstance(X, Files | str | os.PathLike):
        return X if isinstance(X, Files) else Files(X), None
    if not isinstance(X, Sequence):
        X = iter(X)
        head = list(islice(X, 1))
        first, X = head[0] if head else None, chain(head, X)
    else:
        first = X[0] if X else None
    # Unlabelled strings are texts, unless they name files.
    if isinstance(first, os.PathLike) or (isinstance(first, str) and (not may_be_unlabelled or os.path.isfile(first))):
        return Files(X), None
    return (X, None) if may_be_unlabelled and not is_pair(first) else gather(X, None)
