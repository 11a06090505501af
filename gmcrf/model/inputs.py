"""Whatever users pass as X, packed."""

from collections.abc import Iterable, Mapping
from typing import Any

from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.data.trees import Tree, Trees
from gmcrf.errors import DataError
from gmcrf.model.entities import are_texts, label_tokens

Inputs = Iterable[Any]


def as_sequence(X: Inputs) -> Any:
    """X in a form that can be looked into without using it up."""
    if isinstance(X, str):
        raise DataError("X is one string, not a list of texts or of sequences")
    if isinstance(X, Tree):
        raise DataError("X is one tree; pass a list of trees")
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
    return label_tokens(tokenizer, X, y) if are_texts(X) else (pack_inputs(X), y)


def pack_inputs(X: Inputs) -> Sequences:
    if type(X) is list and X and type(X[0]) is list:  # the usual case, first for the sake of one-sentence calls
        return TokenLists(X)
    items = as_sequence(X)
    if isinstance(items, Sequences):
        return items
    return Trees.of(items) if items and isinstance(items[0], Tree) else TokenLists(items)
