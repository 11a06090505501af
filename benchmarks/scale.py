"""Time and memory at 1, 10 and 50 times CoNLL-2000, and two Dask workers against one.

    python benchmarks/scale.py [sizes] [dask]

Each copy of the corpus spells its rare words anew, so the vocabulary grows in step with the text.
"""

import json
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

from common import data, duration, peak_megabytes, timed

import gmcrf

RARE = 5  # occurrences; such words are an eighth of the tokens
ITERATIONS = 30


def corpus(folder, copies):
    lines = [line.partition(" ") for line in (data() / "sequences/conll2000/train.txt").read_text().splitlines()]
    counts = Counter(word for word, _, _ in lines)
    with (path := folder / f"{copies}.txt").open("w") as file:
        for copy in range(copies):
            file.writelines(f"{w}{f'~{copy}' * (counts[w] <= RARE)}{space}{rest}\n" for w, space, rest in lines)
    return path, copies * (len(lines) - counts[""])


def template():
    return data() / "peers/crfpp/chunking/template"


def sizes(folder):
    print("| Tokens | Weights | Whole fit, a token | An iteration, a token | Peak memory |\n|--:|--:|--:|--:|--:|")
    for copies in (1, 10, 50):
        path, tokens = corpus(folder, copies)
        megabytes = peak_megabytes([sys.executable, __file__, "fit", path, folder / "report"])
        report = json.loads((folder / "report").read_text())
        times = f"{duration(report['seconds'] / tokens)} | {duration(report['iteration'] / tokens)}"
        print(f"| {tokens:,} | {report['weights']:,} | {times} | {megabytes:,.0f} MB |", flush=True)


def fitted(path, **where):
    model = gmcrf.CRF(gmcrf.templates.read(template()), max_iter=ITERATIONS)
    with warnings.catch_warnings(action="ignore", category=gmcrf.ConvergenceWarning):
        seconds, _ = timed(lambda: model.fit(path, **where))
    first, last = model.history_[2], model.history_[-1]
    iteration = (last["seconds"] - first["seconds"]) / (last["evaluations"] - first["evaluations"])
    return {"seconds": seconds, "iteration": iteration, "weights": model.report_["weights"]}


def dask(folder):
    from distributed import Client, LocalCluster

    path, tokens = corpus(folder, 10)
    print(f"| One-thread workers, {tokens:,} tokens | Whole fit | An iteration |\n|--:|--:|--:|")
    for workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster, direct_to_workers=True) as client:
            report = fitted(path, client=client)
        times = f"{duration(report['seconds'])} | {duration(report['iteration'])}"
        print(f"| {workers} | {times} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["fit"]:  # in a process of its own, whose memory is measured
        Path(sys.argv[3]).write_text(json.dumps(fitted(sys.argv[2])))
    else:
        with tempfile.TemporaryDirectory() as name:
            for part in sys.argv[1:] or ["sizes", "dask"]:
                {"sizes": sizes, "dask": dask}[part](Path(name))
