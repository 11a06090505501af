"""From the arguments of `fit` to what it learns from."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any

from gmcrf.data.functions import Function
from gmcrf.data.sequences import Sequences
from gmcrf.data.sharded import sample_weights
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.io.columns.layout import Layout
from gmcrf.model.entities import are_texts
from gmcrf.model.fit.expectations import checked
from gmcrf.model.fit.run import TrainingData
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.streams import Files, gathered, is_pair
from gmcrf.model.inputs import examples, listed, packed


@contextmanager
def training_data_of(
    settings: Settings,
    layout: Layout | None,
    X: Any,
    y: Iterable[Any] | None,
    X_dev: Any,
    y_dev: Iterable[Any] | None,
    sample_weight: Iterable[float] | None,
    expectations: Any,
    client: Any,
) -> Iterator[tuple[TrainingData, Tokenizer, Any]]:
    """With the tokenizer, and the layout of any files. A cluster holds its shards until this ends.

    `layout` is that of the model that training goes on from.
    """
    expectations = checked(expectations)
    with ExitStack() as stack:
        cluster = None
        if client is not None:
            from gmcrf.model.fit.cluster import connected

            cluster = stack.enter_context(connected(client, settings.n_jobs))
        X, y = _sources(X, y, may_be_unlabelled=bool(expectations))
        files = X.with_layout(layout) if isinstance(X, Files) else None
        if files is not None:
            X, y = files.read() if cluster is None else cluster.read(files)
        X = listed(X)
        tokenizer = Tokenizer(None if settings.tokenizer is None else Function.of(settings.tokenizer), not are_texts(X))
        if y is None:
            X = X if are_texts(X) else packed(X)
            y = [None] * len(X)
        batch, y = examples(tokenizer, X, y)
        if are_texts(X):
            expectations = [expect.of_spans() for expect in expectations]
        dev = None
        if X_dev is not None:
            X_dev, y_dev = _sources(X_dev, y_dev, may_be_unlabelled=False)
            if isinstance(X_dev, Files):
                X_dev, y_dev = X_dev.like(batch, files).read()
            dev = examples(tokenizer, X_dev, y_dev)
        elif y_dev is not None:
            raise ValueError("X_dev and y_dev go together")
        weights = sample_weights(batch) if sample_weight is None else list(sample_weight)
        training_data = TrainingData(
            batch, list(y), weights, dev and (dev[0], list(dev[1])), expectations, cluster=cluster
        )
        yield training_data, tokenizer, getattr(X if isinstance(X, Sequences) or not X else X[0], "layout", None)


def _sources(X: Any, y: Iterable[Any] | None, may_be_unlabelled: bool) -> tuple[Any, Any]:
    """Files, and None; or inputs, and their labels if they have any."""
    if y is not None:
        return gathered(X, y)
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
    return (X, None) if may_be_unlabelled and not is_pair(first) else gathered(X, None)
