"""spaCy's docs as a model's input."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from spacy.tokens import Doc, Token

from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.sequences import Row
from gmcrf.data.texts import Texts
from gmcrf.data.tokenizers import Tokens
from gmcrf.errors import DataError
from gmcrf.features.fields import Given
from gmcrf.io.columns.layout import count_of
from gmcrf.model.crf import CRF
from gmcrf.structures.components import components_of
from gmcrf.tasks.tagging.reading import layout_of

# The attributes that are empty until another component sets them.
ANNOTATIONS = {"tag_": "TAG", "pos_": "POS", "lemma_": "LEMMA", "dep_": "DEP", "morph": "MORPH"}


class Batch(NamedTuple):
    """Docs without their whitespace tokens, which no model has seen. Token t is number `positions[t]` of its doc."""

    texts: Texts
    positions: Array
    offsets: Offsets  # each doc's share of the tokens


def attribute_named(column: str) -> str:
    """A token's attribute, in its form as a string: "TAG" and "tag" are "tag_"."""
    if column.startswith("_."):
        return column
    for name in (f"{column.lower()}_", column.lower()):
        if hasattr(Token, name):
            return name
    raise ValueError(f'columns names {column!r}, which is no attribute of a token, such as "text", "tag_" or "_.mine"')


def check_columns(model: CRF, columns: Sequence[str]) -> None:
    """Refuse a model that reads anything but these columns."""
    try:
        layout = layout_of(model)
    except DataError:
        layout = None
    if layout is None or any(isinstance(p, Given) for p in components_of(tuple(model.fitted_.structure.templates))):
        raise DataError("the model reads ready-made features, which a doc lacks; train one on words or columns")
    if len(columns) != len(layout.inputs):
        examples = " and ".join(str(list(values[:3])) for values in layout.common_values[:-1])
        raise DataError(
            f"the model reads {count_of(len(layout.inputs), 'column')}{examples and f', with values like {examples}'}, "
            f'but "columns" is {list(columns)}; name a token attribute for each, such as "text" and "tag_"'
        )


def read_docs(model: CRF, docs: Sequence[Doc], attributes: Sequence[str]) -> Batch:
    """Pack docs. A model of sentences gets each doc's own, or else guessed ones, with the doc as their context."""
    tables = [_token_table(doc) for doc in docs]
    positions, starts, ends, known = map(np.ascontiguousarray, np.concatenate(tables, axis=1))
    rows = None
    if list(attributes) not in (["text"], ["orth_"]):
        rows = [row for doc in docs for row in _rows(doc, attributes)]
    located = Tokens(starts, ends, offsets_from(table.shape[1] for table in tables), rows)
    texts = Texts([doc.text for doc in docs], located)
    texts.cut(model.tokenizer_.for_corpus, model.fitted_.structure.on_documents, known)
    return Batch(texts, positions, located.offsets)


def _token_table(doc: Doc) -> Array:
    """Four rows: each word's number, its start and end in the text, and what `Texts.cut` is to know of it."""
    names: list[int | str] = ["IDX", "LENGTH", "IS_SPACE", "SENT_START"]
    starts, lengths, is_space, marks = doc.to_array(names).astype(np.int64).reshape(-1, 4).T
    words = np.flatnonzero(is_space == 0)
    known = np.zeros_like(words)
    if doc.has_annotation("SENT_START"):
        sentences = np.cumsum(marks == 1)[words]  # a sentence may begin with whitespace
        known = np.where(np.diff(sentences, prepend=-1) > 0, 1, -1)
    return np.stack([words, starts[words], (starts + lengths)[words], known])


def _rows(doc: Doc, attributes: Sequence[str]) -> list[Any]:
    words = [token for token in doc if not token.is_space]
    for name in attributes:
        if words and name in ANNOTATIONS and not doc.has_annotation(ANNOTATIONS[name]):
            raise DataError(f"the model reads token.{name}, which is not set; add it after a component that sets that")
        if name.startswith("_.") and not Token.has_extension(name[2:]):
            raise DataError(f"the model reads token.{name}, but no such extension is registered")
    columns = [[_as_column(value) for value in map(attrgetter(name), words)] for name in attributes]
    return columns[0] if len(columns) == 1 else list(map(Row, zip(*columns)))


def _as_column(value: Any) -> str:
    """As a column file has it, where an underscore stands for nothing."""
    return "_" if value is None else str(value) or "_"
