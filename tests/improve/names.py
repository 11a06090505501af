"""Sentences with names whose types can only partly be told, so that a tagger makes errors of every probability."""

from functools import cache
from itertools import accumulate

import numpy as np

import gmcrf

CUES = {"PER": ["met", "told", "saw"], "LOC": ["in", "near", "saw"]}


def sentences(seed, count):
    """Words and IOB2 tags. A name's number nearly tells its type, and low numbers are common."""
    random, X, y = np.random.default_rng(seed), [], []
    for _ in range(count):
        words, tags = ["we"], ["O"]
        for _ in range(random.integers(1, 4)):
            name = int(random.zipf(1.3)) % 300
            kind = list(CUES)[(name + (random.random() < 0.1)) % 2]
            spelling = "N" + "".join("abcdefghij"[int(digit)] for digit in str(name * 7919 % 1009))
            more = ["Major"] * (name % 5 == 0)
            words += [str(random.choice(CUES[kind])), spelling, *more]
            tags += ["O", f"B-{kind}", *[f"I-{kind}"] * len(more)]
        X.append(words)
        y.append(tags)
    return X, y


def spans_of(tags):
    """(first token, end, type) of each span of IOB2 tags."""
    spans = []
    for t, tag in enumerate(tags):
        if tag[0] == "B":
            spans.append((t, t + 1, tag[2:]))
        elif tag[0] == "I":
            spans[-1] = (spans[-1][0], t + 1, tag[2:])
    return spans


def as_texts(X, y):
    starts = [[0, *accumulate(len(word) + 1 for word in words)] for words in X]
    spans = [[(at[first], at[end] - 1, kind) for first, end, kind in spans_of(tags)] for at, tags in zip(starts, y)]
    return list(map(" ".join, X)), spans


FORMS = {
    "tokens": lambda X, y: (X, y),
    "texts": as_texts,
    "background": lambda X, y: (X, [[tag[2:] or "O" for tag in tags] for tags in y]),
    "plain": lambda X, y: (X, [[tag[2:] or "WORD" for tag in tags] for tags in y]),
}


def examples(form, seed, count):
    return FORMS[form](*sentences(seed, count))


@cache
def _trained(form, params):
    return (
        gmcrf.tagger(**{"tol": 1e-3, "c1": 0, "c2": 0.01, "n_jobs": 1} | dict(params))
        .fit(*examples(form, 0, 80))
        .to_bytes()
    )


def overconfident(form="tokens", **params):
    """A new copy of a tagger that was trained with too little penalty."""
    return gmcrf.loads(_trained(form, tuple(params.items()))).set_params(n_jobs=1)


def as_columns(X, y=None):
    rows = X if y is None else [map(" ".join, zip(*pair)) for pair in zip(X, y)]
    return "".join("\n".join(lines) + "\n\n" for lines in rows)
