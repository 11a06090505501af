"""Hungarian morphological tagging, with 444 labels, beside python-crfsuite. A run takes about a minute."""

import json
import subprocess
import sys
import tempfile
import warnings
from itertools import pairwise
from pathlib import Path
from statistics import median

import sklearn_crfsuite
from accuracy import usual_features
from common import GMCRF, data, duration, header, row, timed

import gmcrf
from gmcrf.templates import BuiltIn, Chain, Nodes, candidates, word

warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
STEM = data() / "sequences/ud_hungarian_szeged/hu_szeged-ud"
PEER_ITERATIONS = 3  # its iterations and its tagging take the same time however far it has come


def corpus(part, label="UPOS+FEATS"):
    X, y = gmcrf.read(f"{STEM}-{part}.conllu", label=label)
    return list(map(list, X)), y


def iteration(model):
    """The median seconds of those that took one evaluation."""
    steps = pairwise(model.history_)
    return median(b["seconds"] - a["seconds"] for a, b in steps if b["evaluations"] == a["evaluations"] + 1)


def beside_crfsuite():
    (X, y), (X_test, _) = corpus("train"), corpus("test")
    X, X_test = list(map(usual_features, X)), list(map(usual_features, X_test))
    peer = sklearn_crfsuite.CRF(c2=1, max_iterations=PEER_ITERATIONS).fit(X, y)
    theirs = min(entry["time"] for entry in peer.training_log_.iterations)
    header("CRFsuite")
    for threads, name in ((2, "two threads"), (1, "one thread")):
        model = gmcrf.CRF(c2=1, n_jobs=threads).fit(X, y)
        assert model.report_["weights"] == peer.training_log_.featgen_num_features
        row(f"An iteration, {name}", iteration(model), theirs)
    theirs = timed(lambda: peer.predict(X_test))[0]
    row("`predict` on 10k tokens from dicts, one thread", timed(lambda: model.predict(X_test), 7)[0], theirs)
    row("The same, a sentence a call", timed(lambda: list(map(model.predict_single, X_test)), 7)[0], theirs)


def variants():
    (X, y), (X_test, _) = corpus("train"), corpus("test")
    hidden = [[label if (n + t) % 3 else None for t, label in enumerate(own)] for n, own in enumerate(y)]
    stems = [[lemma[:4].lower() for lemma in own] for own in corpus("train", "LEMMA")[1]]
    limited = Nodes(candidates(min_count=5))
    runs = [
        ("Built-in features", [], y, {}),
        ("With candidates", limited, y, {}),
        ("With `Chain(word)`", Chain(word), y, {}),
        ("A third of the labels unknown", [], hidden, {}),
        ('`pairs="all-transitions"`', [], y, {"pairs": "all-transitions"}),
        ("The first four letters of the lemma", [], stems, {}),
        ("The same with candidates", limited, stems, {}),
    ]
    print("\n| Model, one thread | Labels | An iteration | `predict` on 10k tokens |\n|---|--:|--:|--:|")
    for name, extra, labels, params in runs:
        model = gmcrf.CRF([BuiltIn(), extra], max_iter=10, n_jobs=1, **params).fit(X, labels)
        seconds = timed(lambda model=model: model.predict(X_test), 3)[0]
        print(f"| {name} | {len(model.classes_):,} | {duration(iteration(model))} | {duration(seconds)} |", flush=True)


def commands():
    def command(*arguments):
        return json.loads(subprocess.check_output([*GMCRF, *map(str, arguments), "--json"]))

    print()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        for options in ([], ["--candidates", "10"]):
            report = command("train", f"{STEM}-train.conllu", "--label", "UPOS+FEATS", "-q", "-o", model, *options)
            accuracy = command("eval", model, f"{STEM}-test.conllu")["accuracy"]
            name = " ".join(["gmcrf train", *options])
            print(f"`{name}` takes {duration(report['seconds'])}, for a test accuracy of {100 * accuracy:.2f}.")


if __name__ == "__main__":
    for part in (beside_crfsuite, variants, commands):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
