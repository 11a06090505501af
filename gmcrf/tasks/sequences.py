"""Classifying whole sequences, by a chain of hidden states for each class (a hidden CRF).

A token's label is a pair (class, state), and neighbours must share their class.
"""

from collections.abc import Hashable, Iterable, Sequence, Sized
from typing import Any

import numpy as np

from gmcrf.checks import COUNT
from gmcrf.data.sequences import Document
from gmcrf.data.tokenizers import tokenize
from gmcrf.errors import DataError
from gmcrf.labels.layer import Label
from gmcrf.labels.values import is_missing
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_prose
from gmcrf.model.inputs import Inputs, as_sequence
from gmcrf.templates import Chain, Nodes, bias, given, word

__all__ = ["classify", "probabilities", "token_labels", "train", "update"]


def train(
    X: Inputs,
    classes: Iterable[Label],
    *,
    states: int = 4,
    features: Any = None,
    sample_weight: Iterable[float] | None = None,
    **params: Any,
) -> CRF:
    """Train a classifier of sequences.

    Args:
        X: The sequences: lists of words or of feature dicts, or (length, features) arrays.
        classes: One for each sequence.
        states: How many hidden states each class has.
        features: Those of a token. The default is the word, or the token's own features, and a bias.
        sample_weight: A weight for each sequence, such as a larger one for a rare class.
        params: Those of `gmcrf.CRF`.

    Example:
        `classify(train([["a", "b"], ["b", "a"]], ["up", "down"], c2=0.01), [["a", "b"]])`
    """
    X = _checked(X)
    y = token_labels(X, classes, states)
    if features is None:
        has_words = bool(X) and isinstance(next(iter(X[0])), str)
        features = [word if has_words else given, bias]
    return CRF([Nodes(features), Chain(forbid=_changes_class)], **params).fit(X, y, sample_weight=sample_weight)


def update(model: CRF, X: Inputs, classes: Iterable[Label]) -> CRF:
    """Train the model further in place, as `partial_fit` does. The sequences may bring new classes."""
    X = _checked(X)
    y = token_labels(X, classes, states=len({state for _, state in _pairs(model)}))
    # A loaded model lists what is forbidden among its old classes only.
    model.set_params(templates=[model.templates[0], Chain(forbid=_changes_class)])
    return model.partial_fit(X, y)


def classify(model: CRF, X: Inputs) -> list[Label]:
    """Give the most probable class of each sequence."""
    return [max(by_class, key=by_class.__getitem__) for by_class in probabilities(model, X)]


def probabilities(model: CRF, X: Inputs) -> list[dict[Label, float]]:
    """Give each sequence's probability of each class, summed over all paths of hidden states."""
    labels = _pairs(model)
    results = []
    for marginals in model.predict_marginals(_checked(X), as_arrays=True):
        by_class: dict[Label, float] = {}
        for (name, _), probability in zip(labels, marginals[0].tolist()):  # all tokens share the first one's class
            by_class[name] = by_class.get(name, 0.0) + probability
        results.append(by_class)
    return results


def token_labels(X: Inputs, classes: Iterable[Label], states: int = 4) -> list[list[set[tuple[Label, int]]]]:
    """Give the `y` that the model's own methods take, such as `tune`: a token may be any state of its class."""
    if not COUNT.holds(states):
        raise ValueError(f"states must be {COUNT.wanted}, not {states!r:.40}")
    X = _checked(X)
    names = [name.item() if isinstance(name, np.generic) else name for name in classes]
    if len(names) != len(X):
        raise DataError(f"there are {len(X)} sequences but {len(names)} classes")
    y = []
    for number, (x, name) in enumerate(zip(X, names)):
        if is_missing(name) or not isinstance(name, Hashable):
            raise DataError(f"sequence {number} needs one class, not {name!r:.40}")
        y.append([{(name, state) for state in range(states)}] * len(x))
    return y


def _pairs(model: CRF) -> list[tuple[Label, int]]:
    if not all(isinstance(label, tuple) and len(label) == 2 for label in model.classes_):
        raise ValueError("the model's labels are not pairs (class, state); train it with sequences.train")
    return model.classes_


def _changes_class(previous: tuple[Label, int], label: tuple[Label, int]) -> bool:
    return previous[0] != label[0]


def _checked(X: Inputs) -> Sequence[Any]:
    """List the sequences. Each must be one unbroken chain, since that is what gives it one class."""
    sequences = list(as_sequence(X))
    if are_prose(sequences):
        sequences = [[token.word for token in tokenize(text)] for text in sequences]
    for number, x in enumerate(sequences):
        if isinstance(x, str) or not isinstance(x, Sized):
            raise DataError(f"sequence {number} must be a list of tokens, not {x!r:.40}")
        if isinstance(x, Document):
            raise DataError(
                f"sequence {number} is a Document, whose chain breaks at each sentence; pass list(document)"
            )
        if len(x) == 0:
            raise DataError(f"sequence {number} is empty, so it has no class")
    return sequences
