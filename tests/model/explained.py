"""A small fitted model of each structure and kind of potential, with an input for it."""

import random
import warnings
from functools import cache

import networkx
import numpy as np

import gmcrf
from gmcrf import templates as t
from gmcrf.features.spans import span_length, span_text
from tests.model import corpora


def _fitted(templates, X, y, **params):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
        model = gmcrf.CRF(templates, **{"c2": 0.1, "max_iter": 12, "n_jobs": 1} | params).fit(X, y)
    return model, max(X, key=len)


def _words(*templates, **params):
    return _fitted(list(templates), *corpora.words(0, longest=5), **params)


def _spans(*templates):
    X, y = corpora.words(1, longest=5)
    tags = [
        [{"D": "B-NP", "V": "O"}.get(tag, "I-NP" if p == "D" else "B-NP") for p, tag in zip("V" + "".join(own), own)]
        for own in y
    ]
    return _fitted(list(templates) or None, X, tags)


def _layers():
    X, y = corpora.words(2, longest=3)
    layers = [{"tag": tags, "long": [len(word) > 3 for word in x]} for x, tags in zip(X, y)]
    return _fitted([t.factorial(["tag", "long"], t.word), t.Between(["tag", "long"], t.word[-1])], X, layers)


def _trees(*templates):
    X, y = corpora.words(3, longest=5)
    trees = [gmcrf.Tree([-1, 0, 0, 0, 1][: len(x)], {"word": x}) for x in X]
    return _fitted([t.Nodes(t.word, t.parent(t.word), t.children(t.word)), *templates], trees, y)


def _graphs():
    X, y = corpora.dicts(4, longest=5)
    graphs = [networkx.complete_graph(len(x)) for x in X]
    for graph, x in zip(graphs, X):
        networkx.set_node_attributes(graph, dict(enumerate(x)))
    return _fitted([t.Nodes(t.given), t.Edges()], graphs, y)


def _vectors():
    X, y = corpora.words(5, longest=5)
    rng = random.Random(0)
    return _fitted(None, [[{"w": word, "v": [len(word), rng.gauss(0, 1)]} for word in x] for x in X], y, c1=0.3)


def _grid():
    images = [gmcrf.Document([list(row[:2]), list(row[2:])]) for row in ("aabb", "abab", "bbba")]
    return _fitted([t.Nodes(t.word), t.grid(t.word)], images, [[cell.upper() for cell in image] for image in images])


def alike(sequence, scopes, first, second):
    return np.array([[[(a == b) * len(sequence[j]) / 4 for b in second] for a in first] for _, j in scopes])


VECTORS = t.WordVectors(["the", "cat", "run", "that"], np.random.default_rng(0).normal(size=(4, 3)))
BUILDERS = {
    "dicts": lambda: _fitted(None, *corpora.dicts(0, longest=5), boundaries=True),
    "spans": _spans,
    "segments": lambda: _spans(t.Nodes(t.word), t.Chain(), gmcrf.Segments(span_text(), span_length(), t.word.of(0))),
    "edge features": lambda: _words(t.Nodes(t.word & t.word[-1], t.word.lower()), t.Chain(t.word, t.word[-1])),
    "second order": lambda: _words(t.Nodes(t.word), t.Chain(), t.Chain(t.word.suffix(1), order=2)),
    "skip": lambda: _words(t.Nodes(t.word), t.Chain(), t.Skip(t.word, key=t.word.suffix(1))),
    "loopy": lambda: _words(t.Nodes(t.word), t.Chain(), t.Skip(key=t.word.suffix(1)), inference="loopy"),
    "tied": lambda: _words(t.Nodes(t.word), t.Chain(t.equal(), t.equal(times=t.word), t.computed(alike))),
    "forbidden": lambda: _words(t.Nodes(t.word, t.forbid_if(t.word, ["V"], ["cat"])), t.Chain(forbid=[("D", "D")])),
    "word vectors": lambda: _words(t.Nodes(t.word.vector(VECTORS)), t.Chain(t.word[-1].vector(VECTORS))),
    "vectors": _vectors,
    "layers": _layers,
    "tree": lambda: _trees(t.ParentChild(t.word), t.Siblings()),
    "triangles": lambda: _trees(t.ParentChild(), t.Triangles(t.word)),
    "graph": _graphs,
    "grid": _grid,
    "hmm": lambda: (
        gmcrf.from_hmm([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.5, 0], [0.1, 0.3, 0.6]]),
        list("0110"),
    ),
}


def parser():
    """(a model, a sentence whose last phrase may attach in two ways)."""
    high = [(0, 5, "S"), (0, 1, "NP"), (1, 5, "VP"), (2, 3, "NP"), (3, 5, "PP"), (4, 5, "NP")]
    X = [text.split() for text in ("we eat rice with forks", "we eat rice with beans", "they cut fish with forks")]
    features = gmcrf.Brackets(t.word, t.word.of(0), span_length(), t.word & t.word.of(0))
    return _fitted([features, gmcrf.Rules(t.word)], X, [high, [*high[:3], (2, 5, "NP"), *high[3:]], high])


@cache
def _built(name):
    return BUILDERS[name]()


def model_of(name):
    """(a model that the test may edit, an input)."""
    model, x = _built(name)
    twin = object.__new__(type(model))
    vars(twin).update(vars(model))
    return twin, x
