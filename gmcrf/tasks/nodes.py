"""Labelling every node of a tree: of XML and HTML, whose labels are held in attributes, or of brackets."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from gmcrf.data.sequences import Column
from gmcrf.data.trees import Trees, WholeTrees
from gmcrf.errors import DataError, DataWarning
from gmcrf.features.fields import bias, column, word
from gmcrf.features.trees import (
    child_count,
    depth,
    descendants,
    first_child,
    last_child,
    left,
    parent,
    path,
    position,
    right,
)
from gmcrf.io.brackets.bracket_file import BracketFile, read_brackets, without_confidence
from gmcrf.io.compression import plain_name
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.markup.pages import NO_LABEL, SUFFIXES, read_pages
from gmcrf.io.streams import BLANK, is_folder, peek
from gmcrf.io.writing import writer
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.cliques import Nodes
from gmcrf.structures.distribution import Distribution
from gmcrf.tasks.base import FIT, Fit, Task, task_of
from gmcrf.tasks.encoders import with_encoder
from gmcrf.tasks.trees import distribution_of, edges, pass_on_if_empty, require_trees

__all__ = ["estimator", "evaluate", "features", "read", "scores", "tag", "train"]

STRUCTURES = {"markup": "parent-child", "brackets": "independent"}  # docs/trees.md compares them
TUNED: dict[str, dict[str, Any]] = {
    "markup": {"c1": 0.02, "c2": 0.05, "tol": 1e-3},
    "brackets": {"c1": 0.1, "c2": 0.4, "tol": 1e-3},
}


def features(format: str = "markup") -> list[Any]:
    """The built-in features for "markup", which is XML and HTML, or for "brackets"."""
    if format not in TUNED:
        raise ValueError(f"the format is one of {', '.join(TUNED)}, not {format!r}")
    return _page_features() if format == "markup" else _phrase_features()


def _page_features() -> list[Any]:
    name, style, text = column("name"), column("class"), word.prefix(30)
    place = name & position
    return [
        [bias, name, place, name & depth, name & child_count, name & style, name & column("id")],
        [name & text.lower(), name & text.shape(), path(name, 8)],
        [name & step(name) for step in (parent, left, right, last_child)],
        [name & parent(style), name & parent(parent(style)), name & left(style), name & last_child(text.shape())],
        [place & parent(name) & parent(position), name & parent(parent(name)) & parent(parent(position))],
    ]


def _phrase_features() -> list[Any]:
    lower, length = word.lower(), column("length")
    return [
        [bias, word, lower, lower.prefix(5), lower.suffix(3), length, depth.matches("^0$")],
        [first_child(lower), last_child(lower), first_child(lower) & last_child(lower)],
        [column("first").lower(), column("last").lower(), descendants(lower, 12)],
    ]


def estimator(structure: str | None = None, *, format: str = "markup", **params: Any) -> CRF:
    """The CRF that `train` fits to the format "markup" or "brackets"."""
    return CRF([Nodes(features(format)), edges(structure or STRUCTURES[format])], **TUNED[format] | params)


def read(
    source: Source, label: str | None = None, hidden: Sequence[str] = (), *, encoding: str | None = None
) -> tuple[Trees, list[list[str]]]:
    """(trees, labels) of brackets; or, given the `label` attribute, of an XML or HTML file or a folder of them."""
    source = require_trees(source)
    if label is not None:
        pages = list(read_pages(source, label, hidden, encoding=encoding))
        return Trees.of([page.tree for page in pages]), [page.labels for page in pages]
    brackets = read_brackets(source, encoding or "utf-8")
    types, codes = brackets.nodes.columns["label"]
    labels, bounds = Column(list(map(without_confidence, types)), codes).values(), brackets.nodes.offsets.tolist()
    return _phrases(brackets), [labels[begin:end] for begin, end in pairwise(bounds)]


def _phrases(brackets: BracketFile) -> Trees:
    """The trees without their labels, and with each node's first word, last word and rough length."""
    nodes, words = brackets.nodes, brackets.nodes.columns["word"]
    lengths = brackets.spans[:, 1] - brackets.spans[:, 0]
    first, in_order = np.cumsum(brackets.is_word) - brackets.is_word, words.codes[brackets.is_word]
    columns = {
        "word": words,
        "first": Column(words.types, in_order[first]),
        "last": Column(words.types, in_order[first + lengths - 1]),
        "length": Column([str(2**n) for n in range(32)], np.ceil(np.log2(lengths)).astype(np.int32)),
    }
    return Trees(WholeTrees(nodes.offsets, nodes.parents, columns, places=nodes.places))


def _recognise(source: Source) -> tuple[str, Source]:
    """Return "markup" or "brackets", and the source to read from now."""
    head, source = peek(source)
    has_suffix = plain_name(name_of(source)).lower().endswith(SUFFIXES)
    is_markup = is_folder(source) or has_suffix or head.lstrip(BLANK).startswith(b"<")
    return "markup" if is_markup else "brackets", source


def train(
    source: Source,
    dev: Source | None = None,
    *,
    encoding: str | None = None,
    structure: str | None = None,
    label: str | None = None,
    emitter: str | None = None,
    fine_tune: bool = False,
    device: str | None = None,
    fit: Fit = FIT,
    **params: Any,
) -> CRF:
    """Train a model of the labels of nodes.

    Args:
        source: Brackets, an XML or HTML file, or a folder of those.
        dev: Development data, scored at each iteration as `evaluate` scores it.
        encoding: The files' text encoding.
        structure: "independent", "parent-child", "siblings" or "triangles".
        label: The attribute with the labels and then, after commas, any others to hide from features.
        emitter: A Hugging Face encoder, by its name or folder, whose vectors join the features.
        fine_tune: Train the encoder too.
        device: Where it runs in training, such as "cuda".
        fit: `gmcrf.CRF.tune` also searches for the penalties.
        params: Parameters of `gmcrf.CRF`.

    Returns:
        The fitted model.
    """
    format, source = _recognise(require_trees(source))
    if format == "brackets" and label is not None:
        raise DataError(f"{name_of(source)}: this is not XML or HTML, so it has no attributes; leave out --label")
    first, *hidden = map(str.strip, (label or "label").split(","))
    attribute = None if format == "brackets" else first
    model = with_encoder(estimator(structure, format=format, **params), emitter, fine_tune, device, params)
    model.task_ = NodeLabelling(attribute, hidden)
    X, y = read(source, attribute, hidden, encoding=encoding)
    if all(one == NO_LABEL for labels in y for one in labels):
        cause = f"no node has a label in the attribute {attribute!r}; name it with --label"
        raise DataError(f"{name_of(source)}: {cause}")
    held_out = () if dev is None else read(dev, attribute, hidden, encoding=encoding)
    return fit(model, X, y, *held_out)


def _predict_nodes(model: CRF, trees: Trees, confidence: bool) -> tuple[list[str], list[float] | None]:
    """Return the labels of all the trees' nodes and, if asked for, the probability of each."""
    labels, probabilities = distribution_of(model, trees).packed_best(confidence)
    return labels.values(), None if probabilities is None else probabilities.tolist()


def tag(model: CRF, source: Source, output: Output, *, encoding: str | None = None, confidence: bool = False) -> None:
    """Write the input back with the predicted labels in place of its own.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        output: A path, which is replaced in one step at the end, or a binary file.
        encoding: The input's text encoding.
        confidence: Whether to add each label's probability.
    """
    task = task_of(model, NodeLabelling)
    with writer(output, source) as write:
        if (given := pass_on_if_empty(source, write)) is None:
            return
        if task.label is None:
            write(_relabel_brackets(model, read_brackets(given, encoding or "utf-8"), confidence).encode())
            return
        page, *others = islice(read_pages(given, task.label, task.hidden, encoding=encoding), 2)
        if others:
            raise DataError(
                f"{name_of(source)}: the folder has several pages, but the output is one document; tag each file"
            )
        write(page.relabelled(*_predict_nodes(model, Trees.of([page.tree]), confidence)))


def _relabel_brackets(model: CRF, brackets: BracketFile, confidence: bool) -> str:
    labels, probabilities = _predict_nodes(model, _phrases(brackets), confidence)
    if probabilities is not None:
        labels = [f"{label}:{probability:.4f}" for label, probability in zip(labels, probabilities)]
    return brackets.relabelled(np.arange(len(labels)), labels)


def scores(model: CRF, X: Any, y: Sequence[Sequence[str]], background: Any = "auto") -> dict[str, Any]:
    """The scores of plain tags, and `root_accuracy`. Precision, recall and F1 leave out NOANN, or else `background`."""
    return _compare(y, model.predict(X), background)


def _compare(
    y: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]], background: Any = "auto"
) -> dict[str, Any]:
    from gmcrf.metrics import tags

    has_unlabelled = any(NO_LABEL in labels for labels in (*y, *predicted))
    table = tags.evaluate(y, predicted, scheme="plain", background=NO_LABEL if has_unlabelled else background)
    table["labels"].pop(NO_LABEL, None)
    return table | {"root_accuracy": sum(true[0] == guess[0] for true, guess in zip(y, predicted)) / max(len(y), 1)}


def evaluate(model: CRF, source: Source, *, encoding: str | None = None, background: Any = "auto") -> dict[str, Any]:
    """Score a model against the labels of a file or folder.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        encoding: Its text encoding.
        background: The label that precision, recall and F1 leave out, unless there is NOANN.

    Returns:
        The table of `scores`.
    """
    task = task_of(model, NodeLabelling)
    table = scores(model, *read(source, task.label, task.hidden, encoding=encoding), background)
    if not table["gold"]:
        warnings.warn(f"{name_of(source)}: no node has a label", DataWarning, stacklevel=2)
    return table


@dataclass(frozen=True)
class NodeLabelling(Task):
    """The task of a model of nodes."""

    label: str | None  # the attribute that holds the labels; None for brackets
    hidden: list[str]  # the other attributes that features may not read

    name = "nodes"
    train, tag, evaluate = staticmethod(train), staticmethod(tag), staticmethod(evaluate)

    def predict(self, model: CRF, X: Any, allowed: Iterable[Any] | None) -> list[list[str]]:
        return distribution_of(model, X, allowed).best()

    def dev_score(self, fitted: FittedModel, distribution: Distribution, X: Trees, y: Sequence[list[str]]) -> float:
        from gmcrf.metrics.tags import main_score

        return main_score(_compare(y, distribution.best()))
