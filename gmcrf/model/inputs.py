"""Whatever users pass as X, packed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gmcrf.data.array_inputs import ArrayForm, ArrayInputs, Images, Networks
from gmcrf.data.networks import Network
from gmcrf.data.scopes import Adjacent
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.data.trees import Tree, Trees
from gmcrf.errors import DataError
from gmcrf.model.entities import are_texts, label_tokens
from gmcrf.structures.cliques import Cliques

Inputs = Iterable[Any]


def as_sequence(X: Inputs) -> Any:
    """X in a form that can be looked into without using it up."""
    if isinstance(X, str):
        raise DataError("X is one string, not a list of texts or of sequences")
    if isinstance(X, Tree):
        raise DataError("X is one tree; pass a list of trees")
    if isinstance(X, Network):
        raise DataError("X is one Network; pass a list of networks, and a list with the labels of each")
    if isinstance(X, Sequences):
        return X
    items = X if isinstance(X, list) else [X] if _is_page(X) else list(_rows(X))
    if items and _is_page(items[0]):
        raise DataError("a Page is not an input; pass a list of trees, such as [page.tree]")
    return items


def _rows(X: Any) -> Iterable[Any]:
    """The inputs in a container. A table or a dict would iterate over its names instead."""
    if isinstance(X, Mapping):
        raise DataError(f"X is a dict with the keys {list(X)[:5]}; pass a list of texts or of sequences")
    if (names := getattr(X, "column_names", getattr(X, "columns", None))) is None:
        return X
    if len(names) != 1:
        raise DataError(f"X is a table with the columns {list(names)[:5]}; pass the one that holds the inputs")
    column = X[names[0]]
    return column.to_pylist() if hasattr(column, "to_pylist") else column


def _is_page(value: Any) -> bool:
    return isinstance(getattr(value, "tree", None), Tree)


def examples(tokenizer: Tokenizer, X: Any, y: Iterable[Any]) -> tuple[Sequences, Iterable[Any]]:
    X = as_sequence(X)
    if are_texts(X):
        return label_tokens(tokenizer, X, y)
    batch = pack_inputs(X)
    return batch, flat_answers(batch, y)


def flat_answers(batch: Sequences, y: Iterable[Any]) -> Iterable[Any]:
    """The answers with a flat list of labels for each input, where they may be arrays of another shape."""
    return batch.flat_answers(y) if isinstance(batch, ArrayInputs) else y


def pack_inputs(X: Inputs, form: ArrayForm | None = None) -> Sequences:
    """Pack the inputs. `form` is that of the model's training data, if those were arrays."""
    if form is None and type(X) is list and X and type(X[0]) is list:  # first for the sake of one-sentence calls
        return TokenLists(X)
    if form is not None and not isinstance(X, Sequences):
        return _pack_arrays(X, form)
    items = as_sequence(X)
    if isinstance(items, Sequences):
        return items
    if items and Networks.holds(items[0]):
        return Networks(items)
    return Trees.of(items) if items and isinstance(items[0], Tree) else TokenLists(items)


def _pack_arrays(X: Inputs, form: ArrayForm) -> Sequences:
    items = as_sequence(X)
    batch = Images(items) if items and form.kind == "images" else pack_inputs(items)
    if isinstance(batch, ArrayInputs) and batch.width != form.width:
        raise DataError(
            f"the model was fitted on {form.kind} with {form.width} features at each token, "
            f"but {batch.unit} 0 has {batch.width}; X is a list of {form.kind}"
        )
    return batch


def pack_training_arrays(X: Any, y: list[Any], templates: Sequence[Cliques]) -> Any:
    """X packed as images if the labels or the templates show it to be those, and otherwise as it is.

    X alone cannot tell: an array of three axes may also be a sequence of matrices.
    """
    if isinstance(X, Sequences) or not X or not _is_array(X[0]):
        return X
    axes, labels = np.ndim(X[0]), next((answer for answer in y if answer is not None), None)
    if isinstance(labels, Mapping):
        labels = next(iter(labels.values()), None)
    has_grid = any(isinstance(t.scopes, Adjacent) and t.scopes.width is None for t in templates)
    return Images(X) if axes >= 2 and (has_grid or (_is_array(labels) and np.ndim(labels) >= 2)) else X


def _is_array(value: Any) -> bool:
    """Whether numpy can take a value as it is, as it can a tensor or a PIL image."""
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")
