"""Whatever users pass as X, packed."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gmcrf.data.array_inputs import ArrayForm, ArrayInputs, Images, Networks
from gmcrf.data.frames import answers_of, cells_of, check_not_spelt, feature_of, is_column, is_frame, names_of
from gmcrf.data.label_rows import LabelRows, Pairs, label_matrix
from gmcrf.data.matrices import as_matrix, is_sparse
from gmcrf.data.networks import Network
from gmcrf.data.scopes import Adjacent
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.data.trees import Tree, Trees
from gmcrf.errors import DataError
from gmcrf.features.fields import given
from gmcrf.model.entities import are_texts, label_tokens
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.cliques import Cliques

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF

Inputs = Iterable[Any]


def as_sequence(X: Inputs) -> Any:
    """X in a form that can be looked into without using it up."""
    if isinstance(X, str):
        raise DataError("X is one string, not a list of texts or of sequences")
    if isinstance(X, Tree):
        raise DataError("X is one tree; pass a list of trees")
    if isinstance(X, Network):
        raise DataError("X is one Network; pass a list of networks, and a list with the labels of each")
    if is_sparse(X):
        raise DataError("X is one sparse matrix; pass a list of them, or of gmcrf.Network")
    if isinstance(X, Sequences):
        return X
    items = X if type(X) is list else [X] if _is_page(X) else list(_rows(X))
    if items and _is_page(items[0]):
        raise DataError("a Page is not an input; pass a list of trees, such as [page.tree]")
    return items


def _rows(X: Any) -> Iterable[Any]:
    """The inputs in a container. A table or a dict would iterate over its names instead."""
    check_not_dict(X)
    if is_frame(X):
        return _read_table(X, {"label": False})[0]
    if not is_column(X):
        return X
    cells = cells_of(X, feature_of(X))
    check_not_spelt(cells and cells[0], "the column of inputs")
    return cells


def check_not_dict(X: Any) -> None:
    if isinstance(X, Mapping):
        raise DataError(
            f"X is a dict with the keys {list(X)[:5]}; pass one of its values, or if it holds columns, "
            "what gmcrf.read_frame(X) gives"
        )


def _read_table(*arguments: Any, **options: Any) -> tuple[list[Any], Any]:
    from gmcrf.io.frames import read_table

    return read_table(*arguments, **options)


def inputs_for(model: "CRF", X: Inputs, prefers_texts: bool = False) -> Any:
    """`as_sequence` for a fitted model, which reads a table as it read the one that it was fitted on."""
    if model.fitted_.arrays:
        return X
    if type(X) is list or not is_frame(X):
        return as_sequence(X)
    options = model.report_.get("columns", {}) | {"label": False}
    return list(_read_table(X, options, prefers_texts or not model.tokenizer_.for_corpus)[0])


def answers_for(model: "CRF", y: Iterable[Any]) -> Iterable[Any]:
    """y with the names of a column's classes, unless the model knows them by number."""
    return answers_of(y, has_numbered_classes(model.fitted_))


def has_numbered_classes(fitted: FittedModel) -> bool:
    return isinstance(next(iter(fitted.structure.layers[0].classes), None), Integral)


def labelled_for(model: "CRF", X: Inputs, y: Iterable[Any] | None) -> tuple[Any, Iterable[Any]]:
    """The inputs and the answers to score a model by. Without y, X is a table that holds both."""
    if y is not None:
        return inputs_for(model, X), answers_for(model, y)
    check_not_dict(X)
    if not is_frame(X):
        raise TypeError("y is needed, unless X is a table that holds the labels too")
    X, y = _read_table(X, model.report_.get("columns", {}), numbered=has_numbered_classes(model.fitted_))
    return list(X), y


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
    if items and is_frame(items[0]):
        _check_not_of_words(items[0])
    if items and Networks.holds(items[0]):
        return Networks(items)
    return Trees.of(items) if items and isinstance(items[0], Tree) else TokenLists(items)


def _check_not_of_words(table: Any) -> None:
    """Refuse a table of words as one sequence. Any other may be a matrix of features."""
    from gmcrf.io.columns.header import word_column

    names = names_of(table) or []
    words = word_column(list(map(str, names)))
    if words is not None and any(isinstance(cell, str) for cell in cells_of(table[names[words]])):
        raise DataError("a table is not one sequence; pass its column of words, or give the whole table as X")


def _pack_arrays(X: Inputs, form: ArrayForm) -> Sequences:
    batch: ArrayInputs
    if form.kind == "rows":
        batch = LabelRows(as_matrix(X, "X"), form.labels)
    elif items := as_sequence(X):
        batch = Images(items) if form.kind == "images" else Networks(items)
    else:
        return TokenLists([])
    if batch.width != form.width:
        hint = "; X is a list of images" * (form.kind == "images")
        raise DataError(f"{batch.unit} 0 has {batch.width} features, but the model was fitted on {form.width}{hint}")
    return batch


def pack_training_arrays(X: Any, y: Any, templates: Sequence[Cliques]) -> tuple[Any, Any]:
    """X packed as multi-label rows or as images, if the labels or the templates show it to be those; and y.

    X alone cannot tell: a matrix may also be sequences of numbers, and an array of three axes a sequence of matrices.
    """
    if _is_multi_label(X, y, templates):
        return LabelRows(as_matrix(X, "X"), label_matrix(y).shape[1]), y
    X, y = as_sequence(X), list(y)
    if not templates or any(given in template.features for template in templates):
        _check_not_rows(X, y)
    if isinstance(X, Sequences) or not X or not _is_array(X[0]):
        return X, y
    labels: Any = next((answer for answer in y if answer is not None), None)
    if isinstance(labels, Mapping):
        labels = next(iter(labels.values()), None)
    has_grid = any(isinstance(t.scopes, Adjacent) and t.scopes.width is None for t in templates)
    are_images = np.ndim(X[0]) >= 2 and (has_grid or (_is_array(labels) and np.ndim(labels) >= 2))
    return Images(X) if are_images else X, y


def _is_multi_label(X: Any, y: Any, templates: Sequence[Cliques]) -> bool:
    if isinstance(X, Sequences):
        return False
    if is_sparse(X) or any(isinstance(template.scopes, Pairs) for template in templates):
        return True
    if not all(len(getattr(matrix, "shape", ())) == 2 for matrix in (X, y)):
        return False
    is_numeric = np.asarray(X).dtype.kind in "biuf"
    return is_numeric and X.shape[1] != y.shape[1] and (is_sparse(y) or np.asarray(y).dtype.kind in "biuf")


def _check_not_rows(X: Any, y: list[Any]) -> None:
    """Refuse rows of numbers with rows of 0s and 1s. As sequences, their tokens would have no features."""
    if isinstance(X, Sequences) or not X or not y:
        return
    if all(isinstance(row, list | tuple | np.ndarray) and np.iterable(row) and len(row) for row in (X[0], y[0])):
        are_numbers = all(isinstance(value, Real | np.bool_) for value in (*X[0], *y[0]))
        if are_numbers and set(y[0]) <= {0, 1}:
            raise DataError(
                "X and y are matrices of numbers; for multi-label data, give the templates [Nodes(given), LabelPairs()]"
            )


def _is_array(value: Any) -> bool:
    """Whether numpy can take a value as it is, as it can a tensor or a PIL image."""
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")
