"""Labelling every node of a tree: of XML and HTML, whose labels are held in attributes, or of brackets."""

import warnings
from collections.abc import Callable, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from gmcrf.errors import DataError, DataWarning
from gmcrf.formats.brackets import Brackets, read_brackets, without_confidence
from gmcrf.formats.files import Source, name_of
from gmcrf.formats.markup import NO_LABEL, SUFFIXES, read_pages
from gmcrf.graph.sequences import Column
from gmcrf.graph.trees import Trees, WholeTrees
from gmcrf.model.cliques import Nodes
from gmcrf.model.crf import CRF
from gmcrf.potentials.features import bias, column, word
from gmcrf.potentials.tree_features import (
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
from gmcrf.tasks.recipes import Fit, edges, fitted, refuse_label, task_of
from gmcrf.tasks.sources import BLANK, held, to_tag, with_trees

STRUCTURES = {"markup": "parent-child", "brackets": "independent"}  # docs/trees.md compares them
TUNED: dict[str, dict[str, Any]] = {
    "markup": {"c1": 0.02, "c2": 0.05, "tol": 1e-3},
    "brackets": {"c1": 0.1, "c2": 0.4, "tol": 1e-3},
}


def page_features() -> list[Any]:
    """For XML and HTML."""
    name, style, text = column("name"), column("class"), word.prefix(30)
    place = name & position
    return [
        [bias, name, place, name & depth, name & child_count, name & style, name & column("id")],
        [name & text.lower(), name & text.shape(), path(name, 8)],
        [name & step(name) for step in (parent, left, right, last_child)],
        [name & parent(style), name & parent(parent(style)), name & left(style), name & last_child(text.shape())],
        [place & parent(name) & parent(position), name & parent(parent(name)) & parent(parent(position))],
    ]


def phrase_features() -> list[Any]:
    """For brackets."""
    lower, length = word.lower(), column("length")
    return [
        [bias, word, lower, lower.prefix(5), lower.suffix(3), length, depth.matches("^0$")],
        [first_child(lower), last_child(lower), first_child(lower) & last_child(lower)],
        [column("first").lower(), column("last").lower(), descendants(lower, 12)],
    ]


def labeller(features: Any = None, structure: str | None = None, format: str = "markup", **params: Any) -> CRF:
    """The CRF that `gmcrf train --task nodes` fits to the format "markup" or "brackets"."""
    if format not in TUNED:
        raise ValueError(f"the format is one of {', '.join(TUNED)}, not {format!r}")
    if features is None:
        features = page_features() if format == "markup" else phrase_features()
    return CRF([Nodes(features), edges(structure or STRUCTURES[format])], **TUNED[format] | params)


def read(
    source: Source, label: str | None = None, hidden: Sequence[str] = (), encoding: str | None = None
) -> tuple[Trees, list[list[str]]]:
    """(trees, labels) of brackets; or, given the `label` attribute, of an XML or HTML file or a folder of them."""
    source = with_trees(source)
    if label is not None:
        pages = list(read_pages(source, label, hidden, encoding=encoding))
        return Trees.of([page.tree for page in pages]), [page.labels for page in pages]
    brackets = read_brackets(source, encoding or "utf-8")
    types, codes = brackets.nodes.columns["label"]
    labels, bounds = Column(list(map(without_confidence, types)), codes).values(), brackets.nodes.offsets.tolist()
    return _phrases(brackets), [labels[begin:end] for begin, end in pairwise(bounds)]


def _phrases(brackets: Brackets) -> Trees:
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


def _recognised(source: Source) -> tuple[str, Source]:
    """(the format, a source that can still be read from its start)."""
    data, source = held(source)
    is_markup = data is None or name_of(source).lower().endswith(SUFFIXES) or data.lstrip(BLANK).startswith(b"<")
    return "markup" if is_markup else "brackets", source


def train(
    source: Source,
    dev: Source | None = None,
    *,
    encoding: str | None = None,
    structure: str | None = None,
    label: str | None = None,
    fit: Fit = fitted,
    **params: Any,
) -> CRF:
    """`label` names the attribute with the labels and then, after commas, any others to hide from features."""
    format, source = _recognised(with_trees(source))
    if format == "brackets":
        refuse_label(label, f"{name_of(source)}: this is not XML or HTML, so it has no attributes")
    attribute, *hidden = [None] if format == "brackets" else map(str.strip, (label or "label").split(","))
    settings: dict[str, Any] = {"label": attribute, "hidden": hidden}
    model = labeller(None, structure, format, **params)
    X, y = read(source, **settings, encoding=encoding)
    if all(one == NO_LABEL for labels in y for one in labels):
        cause = f"no node has a label in the attribute {attribute!r}; name it with --label"
        raise DataError(f"{name_of(source)}: {cause}")
    model = fit(model, X, y, *(() if dev is None else read(dev, **settings, encoding=encoding)))
    model.task_ = {"name": "nodes", **settings}
    return model


def _settings(model: CRF) -> dict[str, Any]:
    return {key: task_of(model, "nodes")[key] for key in ("label", "hidden")}


def _predicted(model: CRF, trees: Any, confidence: bool) -> tuple[list[str], list[float] | None]:
    """The labels of all the trees' nodes and, if asked for, the probability of each."""
    labels = [label for own in model.predict(trees) for label in own]
    if not confidence or not labels:
        return labels, None
    number = {label: n for n, label in enumerate(model.classes_)}
    marginals = np.concatenate(model.predict_marginals(trees, as_arrays=True))
    return labels, marginals[np.arange(len(labels)), [number[label] for label in labels]].tolist()


def tag(
    model: CRF, source: Source, write: Callable[[bytes], Any], *, encoding: str | None = None, confidence: bool = False
) -> None:
    """Write the input back with the predicted labels in place of its own."""
    settings, given = _settings(model), to_tag(source, write)
    if given is None:
        return
    if settings["label"] is not None:
        page, *others = islice(read_pages(given, **settings, encoding=encoding), 2)
        if others:
            raise DataError(
                f"{name_of(source)}: the folder has several pages, but the output is one document; tag each file"
            )
        write(page.relabelled(*_predicted(model, [page.tree], confidence)))
        return
    brackets = read_brackets(given, encoding or "utf-8")
    labels, probabilities = _predicted(model, _phrases(brackets), confidence)
    if probabilities is not None:
        labels = [f"{label}:{probability:.4f}" for label, probability in zip(labels, probabilities)]
    write(brackets.relabelled(np.arange(len(labels)), labels).encode())


def evaluate(model: CRF, source: Source, *, encoding: str | None = None) -> dict[str, Any]:
    """The scores of plain tags, and `root_accuracy`. Precision, recall and F1 leave out NO_LABEL."""
    from gmcrf.formats import scoring

    X, y = read(source, **_settings(model), encoding=encoding)
    predicted = model.predict(X)
    scores = scoring.evaluate(y, predicted, scheme=None)
    unlabelled = scores["labels"].pop(NO_LABEL, {})
    gold, found, correct = (scores[key] - unlabelled.get(key, 0) for key in ("gold", "predicted", "correct"))
    if not gold:
        warnings.warn(f"{name_of(source)}: no node has a label", DataWarning, stacklevel=2)
    scores |= scoring.measures(scores["correct"], scores["tokens"], gold, found, correct)
    return scores | {"root_accuracy": sum(true[0] == own[0] for true, own in zip(y, predicted)) / max(len(y), 1)}
