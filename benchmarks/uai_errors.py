"""The errors of the approximate engines, at their defaults, on the models of the UAI 2014 competition.

    GMCRF_DATA=... python benchmarks/uai_errors.py [MODEL...]

PR is the error in log10 Z. MAR is the mean, over variables, of the largest error in a probability. MAP is how far
the labelling's natural-log score falls short of the exact one or, where that is unknown, of the published one.
"""

import json
import math
import sys

import numpy as np
from common import data

import gmcrf
from gmcrf.io.uai import read_evidence

ENGINES = ["loopy", "gibbs"]


def pr_error(graph, posterior, facts, path):
    truth = facts.get("exact_log10_z", facts.get("published_log10_z"))
    return None if truth is None else posterior.log_partition / math.log(10) - truth


def mar_error(graph, posterior, facts, path):
    answers = path.with_suffix(".uai.MAR")
    if not answers.exists():
        return None
    rows = np.split(np.array(answers.read_text().split()[2:], float), np.cumsum(graph.states + 1)[:-1])
    return np.mean([abs(found - row[1:]).max() for found, row in zip(posterior.marginals, rows, strict=True)])


def map_error(graph, posterior, facts, path):
    truth = facts.get("exact_map_ln_score", facts.get("published_map_ln_score"))
    return None if truth is None else round(truth - graph.score(posterior.best()), 6) + 0.0


ERRORS = {"PR": pr_error, "MAR": mar_error, "MAP": map_error}


def cell(error, graph, posterior, facts, path):
    try:
        found = error(graph, posterior, facts, path)
    except gmcrf.DataError:
        return "none found"
    return "–" if found is None else f"{found:.3g}{'' if posterior.converged else ' †'}"


def main(names):
    folder = data() / "graphs/uai"
    index = json.loads((folder / "index.json").read_text())
    columns = [f"{engine} {task}" for engine in ENGINES for task in ERRORS]
    print(f"| Model | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in names or index:
        path = folder / f"{name}.uai"
        graph, evidence = gmcrf.FactorGraph.read_uai(path), read_evidence(path.with_suffix(".uai.evid"))
        cells = []
        for engine in ENGINES:
            posterior = graph.infer(evidence, engine=engine)
            cells += [cell(error, graph, posterior, index[name], path) for error in ERRORS.values()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("\n† Not converged. – No answer to compare with. Negative under MAP: better than the published labelling.")


if __name__ == "__main__":
    main(sys.argv[1:])
