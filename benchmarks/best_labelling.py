"""The default best labelling of the UAI competitions' models.

    python benchmarks/best_labelling.py 2014     beside pytoulbar2, which must be installed
    python benchmarks/best_labelling.py 2022     against the competition's records, by default and in ten seconds

Times are of reading the files and solving.
"""

import csv
import math
import sys
import warnings
from statistics import geometric_mean

import numpy as np
from common import data, duration, header, timed

import gmcrf

PEER_SECONDS = 20


def ours(path, evidence=None, **options):
    graph = gmcrf.FactorGraph.read_uai(path)
    posterior = graph.infer(evidence and gmcrf.read_evidence(evidence), **options)
    return graph, posterior.best(), posterior


def toulbar2(path):
    import pytoulbar2

    problem = pytoulbar2.CFN(resolution=7)
    problem.Read(str(path))  # and the evidence beside it
    return np.array(problem.Solve(timeLimit=PEER_SECONDS)[0])


def uai_2014():
    header("pytoulbar2", more=["Score, less the peer's", "Exact"])
    ratios = []
    for path in sorted((data() / "graphs/uai").glob("*.uai")):
        seconds, (graph, best, posterior) = timed(lambda: ours(path, f"{path}.evid"), 3)  # noqa: B023
        peer_seconds, theirs = timed(lambda: toulbar2(path))  # noqa: B023
        if peer_seconds < 1:
            peer_seconds = timed(lambda: toulbar2(path), 3)[0]  # noqa: B023
        ratios.append(peer_seconds / seconds)
        lead = round(graph.score(best) - graph.score(theirs), 6) + 0.0
        times = f"{duration(seconds)} | {duration(peer_seconds)} | {ratios[-1]:.2f}×"
        print(f"| {path.stem} | {times} | {lead:+.3f} | {'yes' if posterior.exact else 'no'} |", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}×")


def uai_2022():
    folder = data() / "graphs/uai2022"
    print("| Model | Default | Short of the 20 s record | Of the 1,200 s record | With 10 s: of the 1,200 s record |")
    print("|---|--:|--:|--:|--:|")
    with open(folder / "records.tsv") as file:
        records = list(csv.DictReader(file, delimiter="\t"))
    for record in records:
        [path] = folder.glob(f"{record['problem']}.uai*")
        seconds, (graph, best, _) = timed(lambda: ours(path))  # noqa: B023
        longer = ours(path, time_limit=10)[1]
        cells = []
        for labelling, column in ((best, "20s"), (best, "1200s"), (longer, "1200s")):
            target = float(record[f"best_log10_{column}"])  # to one decimal
            cells.append(f"{(target - round(graph.score(labelling) / math.log(10), 1)) / abs(target):.3%}")
        print(f"| {record['problem']} | {duration(seconds)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
    for year in sys.argv[1:] or ["2014", "2022"]:
        {"2014": uai_2014, "2022": uai_2022}[year]()
