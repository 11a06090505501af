"""A chain against a skip-chain, on the CMU seminar announcements: python seminars.py FOLDER

An e-mail often names its speaker twice: once plainly, as in "Who: Ann Lee", and once in passing. Skip edges join
the two (Sutton and McCallum, "Collective Segmentation and Labeling of Distant Entities in Information Extraction").
"""

import sys
import time
from collections import Counter

import numpy as np

import gmcrf
from gmcrf.templates import Chain, Nodes, Skip, bias, both_ends, column

FIELDS = ["stime", "etime", "location", "speaker"]
FOLDS = 5
COMMON = 4  # a word in fewer e-mails than this is known only by its form

word, gap, opener, header = map(column, range(4))
shape = word.shape()


def tokens(text):
    """Each word, what stands before it, the first word of its line, and the latest such word that a colon follows."""
    rows, previous, opener, header = [], 0, "", ""
    for start, end, word in gmcrf.tokenize(text):
        space = text[previous:start]
        gap = "paragraph" if space.count("\n") > 1 else "line" if "\n" in space else "space" * bool(space)
        if "\n" in space:
            opener = word.lower()
            header = opener if text.startswith(":", end) else header
        rows.append((word, gap, opener, header))
        previous = end
    return rows


def labels(text, spans):
    """The field of each token, or "O"."""
    return [
        next((field for first, last, field in spans if first < end and start < last), "O")
        for start, end, _ in gmcrf.tokenize(text)
    ]


def common_words(X):
    """The word in lower case, or "?" if it is rare. A model that can learn names by heart ignores their context."""
    counts = Counter(text for email in X for text in {token[0].lower() for token in email})
    return word.lower().map(lambda text: text if counts[text] >= COMMON else "?", "common")


def chain(common):
    words = [common.window(-4, 4), common.window(-2, 2, n=2), word.lower().suffix(2)]
    shapes = [word.shape(4), shape.window(-3, 3), shape.window(-2, 2, n=2), shape.window(-1, 1, n=3)]
    mixed = [common[-1] & shape, shape & common[1]]
    gaps = [gap & shape & gap[1], gap[-1] & gap & shape[-1], gap[1] & gap[2] & shape[1]]
    lines = [opener, opener & shape, header & shape, header & opener & gap]
    return [Nodes(bias, words, shapes, mixed, gaps, lines), Chain()]


def context(common):
    pairs = [header & opener, shape[-1] & gap, shape[1] & gap[1]]
    return [header, opener, *common.window(-3, 3), *shape.window(-1, 1), *pairs]


def skip_chain(common):
    """The chain, and edges between repeated capitalised words that see the context of both."""
    return [*chain(common), Skip(feature.of(end) for end in (0, 1) for feature in context(common))]


def all_pairs(common):
    """The chain, and edges between all pairs of equal capitalised words, with one set of weights for both ends."""
    return [*chain(common), Skip(both_ends(context(common)), reach=None)]


def cross_validate(structure, inference, X, y, seed=0):
    """Per-token F1 of each field, over the held-out predictions of all folds."""
    folds = np.random.default_rng(seed).permutation(len(X)) % FOLDS
    gold, predicted = [], []
    for fold in range(FOLDS):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        emails = [X[i] for i in train]
        model = gmcrf.CRF(structure(common_words(emails)), c2=0.1, tol=1e-3, inference=inference)
        model.fit(emails, [y[i] for i in train])
        predicted += model.predict([X[i] for i in test])
        gold += [y[i] for i in test]
    scores = gmcrf.evaluate(gold, predicted, scheme="plain")["labels"]
    return {field: 100 * scores[field]["f1"] for field in FIELDS}


def main(path):
    texts, spans = gmcrf.read_spans(path, labels=",".join(FIELDS))
    X, y = list(map(tokens, texts)), list(map(labels, texts, spans))
    results = {}
    models = [("chain", chain, "chain"), ("skip-chain", skip_chain, "loopy"), ("all pairs", all_pairs, "loopy")]
    for name, structure, inference in models:
        began = time.perf_counter()
        results[name] = cross_validate(structure, inference, X, y)
        scores = "  ".join(f"{field} {f1:.1f}" for field, f1 in results[name].items())
        print(f"{name:10}  {scores}  ({time.perf_counter() - began:.0f} s)")
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
