"""From the arguments of `fit` to what it learns from."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from gmcrf.graph.functions import Function
from gmcrf.graph.sequences import Sequences
from gmcrf.graph.tokenizers import Tokenizer
from gmcrf.model.entities import are_texts, tokenised
from gmcrf.model.expectations import checked
from gmcrf.model.fitting import Lesson
from gmcrf.model.inputs import examples, listed, packed
from gmcrf.model.settings import Settings
from gmcrf.model.streams import Files, as_files, gathered


@contextmanager
def lesson_of(
    settings: Settings,
    X: Any,
    y: Iterable[Any] | None,
    X_dev: Any,
    y_dev: Iterable[Any] | None,
    sample_weight: Iterable[float] | None,
    expectations: Any,
    client: Any,
) -> Iterator[tuple[Lesson, Tokenizer, Any]]:
    """With the tokenizer, and the layout of any files. A cluster holds its shards until this ends."""
    expectations = checked(expectations)
    is_unlabelled = y is None and bool(expectations) and not isinstance(X, Files)  # strings are then texts
    files = as_files(X) if y is None and not is_unlabelled else None
    dev_files = as_files(X_dev) if y_dev is None else None
    if dev_files is None and (X_dev is None) != (y_dev is None):
        raise ValueError("X_dev and y_dev go together, unless X_dev names files")
    with ExitStack() as stack:
        cluster = None
        if client is not None:
            from gmcrf.model.cluster import connected

            cluster = stack.enter_context(connected(client, settings.n_jobs))
        if files is not None:
            X, y = files.read() if cluster is None else cluster.read(files)
        elif not is_unlabelled:
            X, y = gathered(X, y)
        X = listed(X)
        tokenizer = Tokenizer(None if settings.tokenizer is None else Function.of(settings.tokenizer), not are_texts(X))
        if y is None:
            batch: Sequences = tokenised(tokenizer, X) if are_texts(X) else packed(X)
            y = [None] * len(batch)
        else:
            batch, y = examples(tokenizer, X, y)
        if dev_files is not None:
            X_dev, y_dev = dev_files.read() if isinstance(X_dev, Files) else dev_files.like(batch, files).read()
        dev = None if y_dev is None else examples(tokenizer, X_dev, y_dev)
        if sample_weight is None:
            sample_weight = getattr(batch, "sample_weight", None)  # a CRFsuite file's own
        weights = None if sample_weight is None else list(sample_weight)
        lesson = Lesson(batch, list(y), weights, dev and (dev[0], list(dev[1])), expectations, cluster=cluster)
        yield lesson, tokenizer, getattr(X if isinstance(X, Sequences) or not X else X[0], "layout", None)
