"""The errors of the approximate engines, at their defaults, on the models of the UAI 2014 competition.

    GMCRF_DATA=... python benchmarks/uai_errors.py [MODEL...]

PR is the error in log10 Z. MAR is the mean, over variables, of the largest error in a probability. MAP is how far
the labelling's natural-log score falls short of the exact one or, where that is unknown, of the published one.
The last rows are the mean size of the errors, and an engine's time for all the models.
"""

import json
import math
import sys
import time
import warnings

import numpy as np
from common import data, duration

import gmcrf
from gmcrf.io.uai import read_evidence

ENGINES = ["loopy", "mean_field", "trw", "gibbs"]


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


def measure(error, engine, graph, evidence, facts, path):
    """(the error or None, its cell in the table, seconds)."""
    began = time.process_time()
    posterior = graph.infer(evidence, engine=engine)
    try:
        size = error(graph, posterior, facts, path)
    except gmcrf.DataError:
        return math.inf, "none found", time.process_time() - began
    cell = "–" if size is None else f"{size:.3g}{'' if posterior.converged else ' †'}"
    return size, cell, time.process_time() - began


def main(names):
    warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
    folder = data() / "graphs/uai"
    index = json.loads((folder / "index.json").read_text())
    paths = {name: folder / f"{name}.uai" for name in names or index}
    models = {
        name: (gmcrf.FactorGraph.read_uai(path), read_evidence(path.with_suffix(".uai.evid")), index[name], path)
        for name, path in paths.items()
    }
    for task, error in ERRORS.items():
        print(f"| {task} | {' | '.join(ENGINES)} |\n|---|{'--:|' * len(ENGINES)}")
        rows = []
        for name, model in models.items():
            rows.append([measure(error, engine, *model) for engine in ENGINES])
            print(f"| {name} | {' | '.join(cell for _, cell, _ in rows[-1])} |", flush=True)
        columns = list(zip(*rows))
        sizes = [np.array([size for size, _, _ in column if size is not None]) for column in columns]
        means = [np.mean(each.clip(0) if task == "MAP" else abs(each)) if len(each) else math.nan for each in sizes]
        print(f"| Mean size | {' | '.join(f'{mean:.3g}' for mean in means)} |")
        print(f"| Time | {' | '.join(duration(sum(cell[2] for cell in column)) for column in columns)} |\n")
    print("† Not converged. – No answer to compare with. Negative under MAP: better than the published labelling.")


if __name__ == "__main__":
    main(sys.argv[1:])
