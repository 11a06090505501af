"""The online trainers on CoNLL-2000, beside CRFsuite's: python trainers.py [speed | accuracy | svm | classes]

Speed takes half a minute, and accuracy three. The structured SVM and class weights run beside the default trainer.
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

import pycrfsuite
import sklearn_crfsuite
from common import data, header, row, timed
from crfsuite_chunker import features, sentences

import gmcrf

CORPUS = data() / "sequences/conll2000"
PEERS = {"sgd": "l2sgd", "adagrad": "l2sgd", "perceptron": "ap", "passive-aggressive": "pa", "arow": "arow"}
SEEDS = 3
PENALTIES = {"lbfgs": [0.03, 0.1, 0.3, 1], "svm": [1, 3, 10, 30]}
RARE = ["ADJP", "ADVP", "CONJP", "PRT", "SBAR"]  # with INTJ, LST and UCP, which are too few to score


def dicts(name):
    rows = sentences(CORPUS / name)
    return [features(sentence) for sentence in rows], [[token[-1] for token in sentence] for sentence in rows]


def peer_epoch(algorithm, X, y, epochs, model):
    """The mean of the epochs after the first. Its log rounds to milliseconds, so whole runs are timed."""
    never_stop = {"period": epochs + 2} if algorithm == "l2sgd" else {"epsilon": -1}
    trainer = pycrfsuite.Trainer(algorithm, never_stop, verbose=False)
    for pair in zip(X, y):
        trainer.append(*pair)
    seconds = []
    for count in (1, 1 + epochs):
        trainer.set("max_iterations", count)
        seconds.append(timed(lambda: trainer.train(str(model)), 1 if len(X) > 1000 else 2)[0])
        assert len(trainer.logparser.iterations) == count
    return (seconds[1] - seconds[0]) / epochs


def speed(X, y):
    header("CRFsuite")
    with tempfile.TemporaryDirectory() as folder:
        for size, epochs in [(len(X), 10), (1000, 20), (100, 50)]:
            own = X[:size], y[:size]
            theirs = {name: peer_epoch(name, *own, epochs, Path(folder, "model")) for name in set(PEERS.values())}
            for name, peer in PEERS.items():
                history = gmcrf.CRF(trainer=name, max_iter=1 + epochs, tol=0, n_jobs=1).fit(*own).history_
                ours = (history[1 + epochs]["seconds"] - history[1]["seconds"]) / epochs
                row(f"An epoch of `{name}` on {size:,} sentences, one thread", ours, theirs[peer])


def accuracy(X, y):
    X_test, y_test = dicts("test.txt")

    def f1(model):
        return 100 * gmcrf.evaluate(y_test, list(map(list, model.fit(X, y).predict(X_test))))["f1"]

    print(f"| Trainer | Test F1, {SEEDS} seeds | CRFsuite's |\n|---|--:|--:|")
    theirs = {name: f1(sklearn_crfsuite.CRF(name, max_iterations=100)) for name in dict.fromkeys(PEERS.values())}
    trainers = [*PEERS.items(), (gmcrf.AROW(gamma=1), "arow")]
    for trainer, peer in trainers:
        scores = [f1(gmcrf.CRF(trainer=trainer, random_state=seed)) for seed in range(SEEDS)]
        name = trainer if isinstance(trainer, str) else "AROW(gamma=1)"
        print(f"| `{name}` | {min(scores):.2f} to {max(scores):.2f} | {theirs[peer]:.2f} |", flush=True)


def svm(X, y):
    """The SVM beside L-BFGS. Each takes the c2 that scores best on the last tenth of the training data."""
    test, cut = dicts("test.txt"), len(X) * 9 // 10
    print("| Trainer | Held-out F1 by c2 | c2 | Iterations | Stop | Test F1 |\n|---|---|--:|--:|---|--:|")
    for trainer, penalties in PENALTIES.items():
        held_out = {
            c2: 100 * gmcrf.CRF(trainer=trainer, c2=c2).fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])
            for c2 in penalties
        }
        tried = ", ".join(f"{c2}: {f1:.2f}" for c2, f1 in held_out.items())
        for c2 in dict.fromkeys([max(held_out, key=held_out.get), 1]):  # and the default
            model = gmcrf.CRF(trainer=trainer, c2=c2).fit(X, y)
            cells = [f"`{trainer}`", tried, c2, model.n_iter_, model.report_["stop"], f"{100 * model.score(*test):.2f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def classes(X, y):
    """What class weights do for the rare kinds of chunk, with all other settings at their defaults."""
    test = dicts("test.txt")
    print(f"| Trainer | `class_weight` | F1 | Mean precision, recall and F1 of {', '.join(RARE)} |\n|---|---|--:|--:|")
    for trainer in PENALTIES:
        for name, weights in [("None", None), ("5 for those", dict.fromkeys(RARE, 5)), ("balanced", "balanced")]:
            scores = gmcrf.CRF(trainer=trainer, class_weight=weights).fit(X, y).evaluate(*test)
            rare = [scores["labels"][kind] for kind in RARE]
            means = [100 * mean(one[measure] for one in rare) for measure in ("precision", "recall", "f1")]
            shown = ", ".join(f"{value:.1f}" for value in means)
            print(f"| `{trainer}` | {name} | {100 * scores['f1']:.2f} | {shown} |", flush=True)


if __name__ == "__main__":
    corpus = dicts("train.txt")
    for part in (speed, accuracy, svm, classes):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part(*corpus)
