"""From the arguments of `fit` to what it learns from."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.functions import Function
from gmcrf.data.sequences import Sequences
from gmcrf.data.sharded import sample_weights
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.io.columns.layout import Layout
from gmcrf.model.entities import are_texts
from gmcrf.model.fit.data import TrainingData
from gmcrf.model.fit.expectations import DataWithExpectations, Expect, check_expectations
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.streams import Files, gather, is_pair
from gmcrf.model.inputs import as_sequence, examples, pack_inputs, pack_training_arrays

if TYPE_CHECKING:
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
    settings: Settings, layout: Layout | None, arguments: Arguments
) -> Iterator[tuple[TrainingData, Tokenizer, Layout | None]]:
    """Read the arguments of `fit`, and give the training data, the tokenizer, and the layout of any files.

    `layout` is that of the model that training goes on from. A cluster holds its shards until this context ends.
    """
    X, y, X_dev, y_dev, sample_weight, expectations, client = arguments
    expected = check_expectations(expectations)
    with _connect(client, settings.n_jobs) as cluster:
        X, y = _sources(X, y, may_be_unlabelled=bool(expected))
        files = X.with_layout(layout) if isinstance(X, Files) else None
        if files is not None:
            X, y = files.read() if cluster is None else cluster.read(files)
        X = as_sequence(X)
        if y is not None:
            X = pack_training_arrays(X, y := list(y), settings.stated_templates())
        tokenizer = Tokenizer(None if settings.tokenizer is None else Function.of(settings.tokenizer), not are_texts(X))
        if y is None:
            X = X if are_texts(X) else pack_inputs(X)
            y = [None] * len(X)
        batch, y = examples(tokenizer, X, y)
        dev = _read_dev(X_dev, y_dev, tokenizer, batch, files)
        weights = sample_weights(batch) if sample_weight is None else list(sample_weight)
        data = TrainingData(batch, list(y), weights, dev, cluster)
        if (cluster or expected) and batch.size:
            settings.require_lbfgs(batch, "a cluster" if cluster else "expectations")
        if expected:
            expected = [expect.of_spans() for expect in expected] if are_texts(X) else expected
            data = DataWithExpectations(**vars(data), expectations=expected)
        yield data, tokenizer, getattr(X if isinstance(X, Sequences) or not X else X[0], "layout", None)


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
