"""Numbering the cells of a snake, on a grid whose edges read the input: python snakes.py snakes.npz [OBJECTIVE]

A cell's colour says only where the snake goes next, so its number has to be passed along from the ends.
"""

import sys
import time

import numpy as np

import gmcrf
from gmcrf.templates import Nodes, column, grid


def read(path, part):
    """Each image as a Document of rows of cells, and its labels row by row."""
    with np.load(path) as data:
        shapes, rgb, labels = (data[f"{part}_{name}"] for name in ("shapes", "rgb", "labels"))
    cuts = shapes.prod(axis=1).cumsum()[:-1]
    colours = np.array([f"#{r:02x}{g:02x}{b:02x}" for r, g, b in rgb])
    X = [gmcrf.Document(image.reshape(shape).tolist()) for image, shape in zip(np.split(colours, cuts), shapes)]
    return X, np.split(labels, cuts)


def main(path, objective="likelihood"):
    colour = column(0)
    templates = [Nodes(colour), grid(colour.of(0), colour.of(1))]
    model = gmcrf.CRF(templates, c2=0.01, pairs="all", objective=objective, inference="loopy")
    began = time.perf_counter()
    model.fit(*read(path, "train"))
    seconds = time.perf_counter() - began
    accuracy = model.evaluate(*read(path, "test"))["accuracy"]
    print(f"cell accuracy {accuracy:.4f}, after {model.n_iter_} iterations in {seconds:.1f} s")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:])
