"""Built-in features, for tokens that are words or rows of columns. They assume no particular language.

A model saves the features themselves, so changing this file leaves saved models as they are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmcrf.data.array_inputs import Images, Networks
from gmcrf.data.label_rows import LabelRows
from gmcrf.data.networks import Network
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.data.texts import Spacing, Texts
from gmcrf.data.trees import Trees
from gmcrf.features.clusters import cluster_fields
from gmcrf.features.documents import in_document
from gmcrf.features.fields import Field, bias, column, given
from gmcrf.features.labels import label_parts
from gmcrf.features.trees import first_child, left, parent, right
from gmcrf.features.vectors import WordVectors
from gmcrf.structures.cliques import Chain, Cliques, End, Nodes, Start
from gmcrf.structures.graph.templates import Edges, LabelPairs, ParentChild, grid

spacing = Field(Spacing())
"""What stands before the token in raw text: none, space, line or paragraph."""


@dataclass(frozen=True)
class BuiltIn:
    """Stands among templates for a chain whose features `fit` chooses to suit the tokens."""

    def suited_to(self, batch: Sequences) -> list[Cliques]:
        """The first column is taken for a word, and any others for tags or the like."""
        if isinstance(batch, Trees):
            return [Nodes(bias, [_node_features(column(name)) for name in batch.nodes.columns]), ParentChild()]
        if isinstance(batch, LabelRows):
            return [Nodes(given), LabelPairs()]
        if isinstance(batch, Images):
            return [Nodes(given, bias), *grid()]
        token, word = batch.first_token(), column(0)
        if has_edges(batch):
            return [Nodes(bias, word if isinstance(token, str) else given), Edges()]
        if isinstance(token, dict) or _is_vector(token):
            return [Nodes(given), Chain(), Start(), End()]
        features = [bias, _word_features(word)]
        if isinstance(token, tuple | list | np.ndarray):
            features += [_tag_features(column(c), word) for c in range(1, len(token))]
            features += [_wider_tag_features(column(1), word)] if len(token) > 1 else []
        if isinstance(batch, Texts):
            features += [_spacing_features(word), _mention_features(word)]
        if batch.has_context():
            features.append(in_document)
        return [Nodes(features, label_parts), Chain(), Start(), End()]


def has_edges(batch: Sequences) -> bool:
    """Whether the inputs say which tokens are neighbours, so that a chain would not suit them."""
    return isinstance(batch, Images | LabelRows) or (
        isinstance(batch, Networks | TokenLists) and isinstance(batch[0], Network)
    )


def _is_vector(token: Any) -> bool:
    if isinstance(token, tuple | list):
        return bool(token) and all(isinstance(value, float | np.floating) for value in token)
    return bool(getattr(token, "ndim", 0)) and np.asarray(token).dtype.kind == "f"


def word_vectors(vectors: WordVectors) -> Cliques:
    """The vectors of the word and its neighbours, and their clusters."""
    word = column(0)
    dense = [field.vector(vectors) for field in word.window(-2, 2)]
    clusters = cluster_fields(word, vectors)
    return Nodes(
        dense,
        [[cluster.window(-1, 1), cluster & word.shape()] for cluster in clusters],
        [coarsest.window(-1, 1, n=2) for coarsest in clusters[:1]],
    )


def _mention_features(word: Field) -> list[Any]:
    """What is clear at one mention of a name helps at the next."""
    return [
        field[side].at_mention(which) for field in (word.lower(), word.shape()) for side in (-1, 1) for which in (-1, 1)
    ]


def _spacing_features(word: Field) -> list[Any]:
    shape, around = word.shape(), spacing & spacing[1]
    return [
        around & shape,
        around & word.lower(),
        spacing[-1] & spacing & shape[-1],
        spacing[1] & spacing[2] & shape[1],
    ]


def _node_features(field: Field) -> list[Any]:
    around = [parent(field), left(field), right(field), first_child(field)]
    return [field, around, [field & other for other in around], parent(parent(field))]


def _word_features(word: Field) -> list[Any]:
    lower, shape = word.lower(), word.shape()
    return [
        word,
        lower.window(-2, 2),
        lower.window(-2, 2, n=2),
        lower[-1] & lower[1],
        [lower.prefix(length) for length in (1, 2, 3, 4)],
        [lower.suffix(length) for length in (1, 2, 3, 4, 5)],
        [lower.suffix(3)[-1], lower.suffix(3)[1]],
        word.shape(4),
        shape.window(-2, 2),
        shape.window(-1, 1, n=2),
        shape.window(-1, 1, n=3),
        [lower[-1] & shape, shape & lower[1]],
    ]


def _tag_features(tag: Field, word: Field) -> list[Any]:
    lower = word.lower()
    return [tag.window(-2, 2), tag.window(-2, 2, n=2), tag.window(-1, 1, n=3), lower & tag, lower[-1] & tag]


def _wider_tag_features(tag: Field, word: Field) -> list[Any]:
    """For the first column of tags alone, which is usually the part of speech."""
    lower = word.lower()
    return [tag.window(-2, 0, n=3), tag.window(0, 2, n=3), lower & tag[-1], lower & tag[1], lower[1] & tag]
