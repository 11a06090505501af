"""Exact marginals on the UAI 2014 models, planning included and reading excluded, beside pyAgrum on one thread.

    GMCRF_DATA=... GMCRF_PEER_PYTHON=PYTHON_WITH_PYAGRUM python benchmarks/exact.py [MODEL...]

Each side's time is the least of up to three runs. Models on which the peer fails are left out of the mean.
"""

import json
import os
import statistics
import subprocess
import sys

import numpy as np
from common import data, duration, header, row, timed

import gmcrf
from gmcrf.io.uai import read_evidence, read_model

SECONDS, BYTES = 30, 8 * 2**30  # what the peer may take for one model

# The model goes in as JSON, so that both sides have the same tables whatever their readers do.
PEER = f"""
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, ({BYTES}, {BYTES}))
import pyagrum, pyagrum.markov_random_field as mrf
pyagrum.setNumberOfThreads(1)
states, factors, evidence = json.load(sys.stdin)
model = mrf.MarkovRandomField()
for number, count in enumerate(states):
    model.add(pyagrum.RangeVariable(f"v{{number}}", "", 0, count - 1))
model.beginTopologyTransformation()
for scope, table in factors:
    tensor = pyagrum.Tensor()
    for variable in reversed(scope):
        tensor.add(model.variable(variable))
    model.addFactor(tensor.fillWith(table))
model.endTopologyTransformation()
times = []
while len(times) < 3 and sum(times) < 2:
    began = time.perf_counter()
    engine = mrf.ShaferShenoyMRFInference(model)
    engine.setEvidence(dict(evidence))
    engine.makeInference()
    marginals = [engine.posterior(number).tolist() for number in range(len(states))]
    times.append(time.perf_counter() - began)
    del engine
json.dump([min(times), marginals], sys.stdout)
"""


def ours(path, evidence):
    graphs = [gmcrf.FactorGraph.read_uai(path) for _ in range(3)]  # a graph keeps its plans
    return timed(lambda: graphs.pop().infer(evidence, engine="junction_tree").marginals, len(graphs))


def theirs(path, evidence):
    """(seconds, marginals). The peer allows one factor for a set of variables, so repeats are merged."""
    states, factors = read_model(path)
    merged = {}
    for scope, table in factors:
        key = tuple(sorted(scope))
        merged[key] = merged.get(key, 0) + np.transpose(table, np.argsort(scope))
    model = [states, [[scope, np.exp(table).ravel().tolist()] for scope, table in merged.items()], [*evidence.items()]]
    command = [os.environ["GMCRF_PEER_PYTHON"], "-c", PEER]
    done = subprocess.run(command, input=json.dumps(model), capture_output=True, text=True, timeout=SECONDS, check=True)
    return json.loads(done.stdout)


def main(names):
    if "GMCRF_PEER_PYTHON" not in os.environ:
        sys.exit("Set GMCRF_PEER_PYTHON to the interpreter of an environment that has pyagrum.")
    folder = data() / "graphs/uai"
    index = json.loads((folder / "index.json").read_text())
    header("pyAgrum")
    ratios = []
    for name in names or [name for name, facts in index.items() if facts["log2_cells"] <= 26]:
        path, evidence = folder / f"{name}.uai", read_evidence(folder / f"{name}.uai.evid")
        seconds, marginals = ours(path, evidence)
        try:
            peer_seconds, peer_marginals = theirs(path, evidence)
        except subprocess.TimeoutExpired:
            print(f"| {name} | {duration(seconds)} | over {SECONDS} s | |", flush=True)
        except subprocess.CalledProcessError as error:
            print(f"| {name} | {duration(seconds)} | failed: {error.stderr.strip()[-60:]!r} | |", flush=True)
        else:
            agree = np.allclose(np.concatenate(list(marginals)), np.concatenate(peer_marginals), rtol=0, atol=1e-5)
            row(name if agree else f"{name} (the answers differ)", seconds, peer_seconds)
            ratios.append(peer_seconds / seconds)
    if ratios:
        print(f"| Geometric mean of {len(ratios)} | | | {statistics.geometric_mean(ratios):.1f}× |")


if __name__ == "__main__":
    main(sys.argv[1:])
