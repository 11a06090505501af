"""Function tags, such as SBJ and TMP, on the phrases of constituency trees."""

import re
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column
from gmcrf.data.trees import Trees
from gmcrf.errors import DataError
from gmcrf.io.brackets.bracket_file import BracketFile, category, read_brackets
from gmcrf.io.brackets.heads import head_words
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.writing import writer
from gmcrf.metrics import tags as scoring
from gmcrf.model.crf import CRF
from gmcrf.tasks.recipes import Fit, edges, fitted, task_of
from gmcrf.tasks.sources import to_tag, with_trees
from gmcrf.templates import (
    Nodes,
    bias,
    children,
    column,
    descendants,
    first_child,
    head,
    last_child,
    left,
    parent,
    position,
    right,
    word,
)

__all__ = ["estimator", "evaluate", "features", "predict", "read", "scores", "tag", "train"]

UNTAGGED = "-"  # the label of a phrase without function tags
UNTAGGED_SHARE = 0.7  # of its probability counts, so that recall keeps up with precision
STRUCTURE = "independent"
TUNED: dict[str, Any] = {"c1": 0.1, "c2": 2.5, "tol": 1e-2}  # chosen on development data

_SUFFIX = re.compile(r"[-=][^-=]*")
_TAG = re.compile(r"-(?!\d+$).+")


def features() -> list[Any]:
    """The built-in features. The trees of `read` hold only bare categories, words and content heads."""
    tag, lower = column("tag"), word.lower()
    own, own_tag = head(lower), head(tag)
    governor, governor_tag = parent(own), parent(own_tag)
    complement = last_child(own)
    content = column("content").lower()  # such as a preposition's object, or the verb after an auxiliary
    content_shape = column("content").shape(2)
    place, headed = tag & parent(tag), tag & own
    surroundings: list[list[Any]] = [
        [left(tag), right(tag), left(tag) & right(tag), left(tag) & left(left(tag)), right(tag) & right(right(tag))],
        [parent(parent(tag)), parent(left(tag)), parent(right(tag)), position, first_child(tag) & last_child(tag)],
        [own, own_tag, own.shape(), own.prefix(4), own.suffix(3), left(lower) & right(lower) & own.shape()],
        [left(own), right(own), governor, governor_tag, parent(governor), governor & parent(governor)],
        [governor & left(tag), governor & parent(governor_tag) & own.suffix(3)],
        [own & other for other in (governor, governor_tag, left(tag), left(own), parent(left(own)))],
    ]
    companions = [
        [governor, governor_tag, parent(governor), parent(parent(left(own)))],
        [complement, complement.suffix(3), complement.shape(), last_child(own_tag)],
        [last_child(first_child(own)), last_child(complement), content, content.prefix(4), content.suffix(3)],
    ]
    return [
        [bias, tag, place, headed, own, complement, children(tag), children(own)],
        [tag & complement, tag & first_child(own), tag & own.suffix(3)],
        [content, content.prefix(4), content.prefix(6), content.suffix(3), content.suffix(4), content_shape],
        [parent(content), parent(content).prefix(5), left(content)],
        [tag & content, tag & content.prefix(4), place & content.prefix(5)],
        [place & own & feature for feature in (content, content_shape, column("content_tag"))],
        [descendants(field, 3) for field in (lower, lower.prefix(4), word.shape(2))],
        [descendants(field, 2) for field in (lower.suffix(3), tag)],
        [place & feature for row in surroundings for feature in row],
        [headed & feature for row in companions for feature in row],
    ]


def estimator(structure: str | None = None, **params: Any) -> CRF:
    """The CRF that `train` fits."""
    return CRF([Nodes(features()), *edges(structure or STRUCTURE)], **(TUNED | params))


def read(source: Source, *, encoding: str = "utf-8") -> tuple[Trees, list[list[str]]]:
    """The trees of a file of brackets, whose tokens are their phrases, and each phrase's tags, such as LOC-PRD."""
    return _examples(read_brackets(source, encoding))


def _examples(brackets: BracketFile) -> tuple[Trees, list[list[str]]]:
    trees, nodes = _phrases(brackets)
    types, codes = brackets.nodes.columns["label"]
    return trees, packing.take_nested([_tag_set(label) for label in types], codes[nodes], trees.offsets)


def predict(model: CRF, X: Trees) -> list[list[str]]:
    """Each phrase's most probable set of tags, with a lean towards tagging that `model.predict` lacks."""
    classes = model.classes_
    shares = np.array([UNTAGGED_SHARE if tags == UNTAGGED else 1 for tags in classes])
    marginals = model.predict_marginals(X, as_arrays=True)
    return [[classes[best] for best in (tree * shares).argmax(axis=1).tolist()] for tree in marginals]


def _tagged(model: CRF, brackets: BracketFile) -> str:
    """The text with predicted function tags in place of any that its phrases had."""
    trees, nodes = _phrases(brackets)
    types, codes = brackets.nodes.columns["label"]
    pairs = list(zip(codes[nodes].tolist(), (tags for tree in predict(model, trees) for tags in tree)))
    label_of = {(code, tags): _with_tags(types[code], tags) for code, tags in set(pairs)}
    return brackets.relabelled(nodes, [label_of[pair] for pair in pairs])


def scores(model: CRF, X: Trees, y: list[list[str]]) -> dict[str, Any]:
    """F1 over whole tag sets, leaving out untagged phrases. The accuracies count all phrases."""
    # A tagged phrase is scored as a span of one token.
    as_spans = (
        [["O" if tags == UNTAGGED else f"B-{tags}" for tags in tree] for tree in labels]
        for labels in (y, predict(model, X))
    )
    return scoring.evaluate(*as_spans, scheme="IOB2") | {"scheme": "plain", "background": [UNTAGGED]}


def train(
    source: Source,
    dev: Source | None = None,
    *,
    encoding: str = "utf-8",
    structure: str | None = None,
    fit: Fit = fitted,
    **params: Any,
) -> CRF:
    """A model of the function tags in a file of brackets. `params` are those of `gmcrf.CRF`."""
    model = estimator(structure, **params)
    held_out = () if dev is None else _with_gold(dev, encoding)
    model = fit(model, *_with_gold(source, encoding), *held_out)
    model.task_ = {"name": "functions"}
    return model


def tag(model: CRF, source: Source, output: Output, *, encoding: str = "utf-8", confidence: bool = False) -> None:
    """Write the brackets back with the predicted function tags."""
    _check(model)
    if confidence:
        raise DataError("--confidence: brackets have no place for it; use predict_marginals from Python")
    with writer(output, source) as write:
        if (given := to_tag(source, write)) is not None:
            write(_tagged(model, read_brackets(given, encoding)).encode())


def evaluate(model: CRF, source: Source, *, encoding: str = "utf-8") -> dict[str, Any]:
    """The `scores` of a file of brackets."""
    _check(model)
    return scores(model, *_with_gold(source, encoding))


def _check(model: CRF) -> None:
    """A model of the user's own, fitted to what `read` gives, has no task."""
    if model.task_ is not None:
        task_of(model, "functions")


def _with_gold(source: Source, encoding: str) -> tuple[Trees, list[list[str]]]:
    brackets = read_brackets(with_trees(source), encoding)
    if all(_tag_set(label) == UNTAGGED for label in brackets.nodes.columns["label"].types):
        raise DataError(f"{name_of(source)}: no phrase has a function tag, such as the SBJ of NP-SBJ")
    return _examples(brackets)


def _phrases(brackets: BracketFile) -> tuple[Trees, Array]:
    """The trees with only their phrases as tokens, and each token's node in the text."""
    syntax, nodes = brackets.syntax(unwrap=True)
    content = head_words(syntax.parents, syntax.columns["tag"], content=True)
    for name, (types, codes) in {"content": syntax.columns["word"], "content_tag": syntax.columns["tag"]}.items():
        syntax.columns[name] = Column(types, codes[content])
    is_phrase = ~brackets.is_word[nodes]
    return Trees(syntax, is_phrase), nodes[is_phrase]


def _suffixes(label: str) -> list[str]:
    """-SBJ, -1 and =2 for NP-SBJ-1=2."""
    return _SUFFIX.findall(label, len(category(label)))


def _tag_set(label: str) -> str:
    return "-".join(sorted({suffix[1:] for suffix in _suffixes(label) if _TAG.match(suffix)})) or UNTAGGED


def _with_tags(label: str, tags: str) -> str:
    if tags == _tag_set(label):
        return label
    indices = [suffix for suffix in _suffixes(label) if not _TAG.match(suffix)]
    return "".join([category(label), f"-{tags}" * (tags != UNTAGGED), *indices])
