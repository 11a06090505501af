"""What a factor graph costs before any inference, and the memory of contrast-sensitive Potts.

    python benchmarks/building.py

The memory is the peak of a whole process that builds a 256×256 grid of 21 states and finds its best labelling.
"""

import sys
from functools import partial

import numpy as np
from common import data, duration, peak_megabytes, timed

import gmcrf

SIDE, STATES, SCRIBBLES = 256, 21, 20_000
MODELS = ["uai/Grids_15.uai", "uai/linkage_16.uai", "uai2022/grid80x80.f10.uai", "uai2022/pdb1kgn.uai.gz"]


def potts(is_scaled):
    random, graph = np.random.default_rng(0), gmcrf.FactorGraph()
    y = graph.add_variables((SIDE, SIDE), STATES)
    graph.add_factors(y[..., None], random.normal(size=(SIDE, SIDE, STATES)))
    for pairs in (np.stack([y[:, :-1], y[:, 1:]], axis=-1), np.stack([y[:-1], y[1:]], axis=-1)):
        contrast = random.random(pairs.shape[:-1])
        if is_scaled:
            graph.add_factors(pairs, np.eye(STATES), scales=contrast)
        else:
            graph.add_factors(pairs, contrast[..., None, None] * np.eye(STATES))
    return graph


def main():
    print("| Work | gmcrf |\n|---|--:|")
    for form in ("scales", "separate tables"):
        print(f"| Potts, given as {form} | {peak_megabytes([sys.executable, __file__, form]):.0f} MB |", flush=True)
    graph, pixels = potts(True), np.random.default_rng(0).permutation(SIDE**2)[:SCRIBBLES].tolist()
    evidence = {pixel: pixel % STATES for pixel in pixels}
    print(f"| `infer` with {SCRIBBLES:,} observed pixels | {duration(timed(partial(graph.infer, evidence), 5)[0])} |")
    for name in MODELS:
        seconds, _ = timed(partial(gmcrf.FactorGraph.read_uai, data() / "graphs" / name), 5)
        print(f"| `read_uai`, {name} | {duration(seconds)} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        potts(sys.argv[1] == "scales").infer().best()
    else:
        main()
