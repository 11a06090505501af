"""Handwritten words, as chains of letters with 128 pixels each: python ocr.py ocr_letters.npz"""

import sys

import numpy as np

import gmcrf
from gmcrf.templates import Chain, End, Nodes, Start, bias, given


def read(path):
    """Each word's (letters, pixels) array, its letters, and its fold."""
    with np.load(path) as data:
        cuts = data["lengths"].cumsum()[:-1]
        return np.split(data["pixels"], cuts), np.split(data["labels"], cuts), data["folds"]


def main(path):
    X, y, folds = read(path)
    train, test = np.flatnonzero(folds == 1), np.flatnonzero(folds != 1)
    model = gmcrf.CRF([Nodes(given, bias), Chain(), Start(), End()], c2=1, pairs="all")
    model.fit([X[i] for i in train], [y[i] for i in train])
    accuracy = model.evaluate([X[i] for i in test], [y[i] for i in test])["accuracy"]
    print(f"letter accuracy {accuracy:.4f}")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:])
