"""Graph cuts: binary grids beside PyMaxflow, and stereo beside gco's expansion moves.

    pip install PyMaxflow gco-wrapper pillow
    python benchmarks/cuts.py [binary | stereo] [--engine NAME]

Both sides start from an array of costs, and their times include building the graph. An energy is a labelling's summed
costs, so lower is better.
"""

import argparse
from functools import partial

import numpy as np
from common import data, duration, header, timed

import gmcrf

DISPARITIES = 60
DISTANCE = np.abs(np.subtract.outer(np.arange(DISPARITIES), np.arange(DISPARITIES)))
PRIORS = {"Potts": 20 * np.minimum(DISTANCE, 1), "truncated linear": 10 * np.minimum(DISTANCE, 4)}


def noisy_square(side, noise):
    """Each pixel's costs of being 0 and 1, under Gaussian noise."""
    image = noise * np.random.default_rng(0).normal(size=(side, side))
    image[side // 4 : -side // 4, side // 4 : -side // 4] += 1
    return np.stack([image**2, (image - 1) ** 2], axis=-1) / (2 * noise**2)


def teddy():
    """Each pixel's cost of each disparity: the absolute difference of the colours, truncated."""
    from PIL import Image

    left, right = (np.asarray(Image.open(data() / f"images/middlebury/teddy/im{n}.png"), np.int32) for n in (2, 6))
    columns = np.arange(left.shape[1])
    costs = [np.abs(left - right[:, np.maximum(columns - d, 0)]).sum(axis=-1) for d in range(DISPARITIES)]
    return np.minimum(np.stack(costs, axis=-1), 60).astype(np.int32)


def energy(costs, prior, labels):
    labels = labels.reshape(costs.shape[:2]).astype(int)
    pairs = prior[labels[:, :-1], labels[:, 1:]].sum() + prior[labels[:-1], labels[1:]].sum()
    return np.take_along_axis(costs, labels[..., None], axis=-1).sum() + pairs


def by_gmcrf(scores, table, **options):
    graph = gmcrf.FactorGraph()
    y = graph.add_variables(scores.shape[:2], states=len(table))
    graph.add_factors(y[..., None], scores)
    graph.add_factors(np.stack([y[:, :-1], y[:, 1:]], axis=-1), table)
    graph.add_factors(np.stack([y[:-1], y[1:]], axis=-1), table)
    return graph.infer(**options).best()


def by_pymaxflow(costs, prior):
    import maxflow

    pixels = costs.shape[0] * costs.shape[1]
    graph = maxflow.GraphFloat(pixels, 2 * pixels)
    nodes = graph.add_grid_nodes(costs.shape[:2])
    graph.add_grid_edges(nodes, prior[0, 1], structure=np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), symmetric=True)
    graph.add_grid_tedges(nodes, costs[..., 1], costs[..., 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def by_gco(costs, prior):
    import gco

    return gco.cut_grid_graph_simple(costs, prior.astype(np.int32), n_iter=-1, connect=4, algorithm="expansion")


def compare(work, costs, prior, peer, repeats, options):
    calls = partial(by_gmcrf, -costs, -prior, **options), partial(peer, costs, prior)
    (ours, our_labels), (theirs, their_labels) = map(timed, calls, repeats)
    energies = " | ".join(f"{energy(costs, prior, labels):,.1f}" for labels in (our_labels, their_labels))
    print(f"| {work} | {duration(ours)} | {duration(theirs)} | {theirs / ours:.1f}× | {energies} |", flush=True)


def binary(options):
    header("PyMaxflow", more=["Our energy", "Theirs"])
    for side, repeats in ((256, 15), (1024, 3)):
        for name, noise in (("light", 0.5), ("heavy", 2)):
            costs = noisy_square(side, noise)
            compare(f"{side}×{side}, {name} noise", costs, 1 - np.eye(2), by_pymaxflow, (repeats, repeats), options)


def stereo(options):
    header("gco", more=["Our energy", "Theirs"])
    costs = teddy()
    for name, prior in PRIORS.items():
        compare(f"Teddy, {DISPARITIES} labels, {name}", costs, prior, by_gco, (3, 1), options)


if __name__ == "__main__":
    tables = {"binary": binary, "stereo": stereo}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", choices=tables)
    parser.add_argument("--engine", help="in place of the default")
    arguments = parser.parse_args()
    for name in [arguments.table] if arguments.table else tables:
        tables[name]({"engine": arguments.engine} if arguments.engine else {})
        print()
