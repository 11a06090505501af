"""Chain CRFs on CoNLL-2000, beside python-crfsuite. A run takes about five minutes."""

import os
import tempfile
import warnings
from pathlib import Path

import sklearn_crfsuite
from common import GMCRF, data, duration, header, peak_megabytes, process, timed
from crfsuite_chunker import features, sentences

import gmcrf
from gmcrf import _kernels

warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
CORPUS = data() / "sequences/conll2000"
TEMPLATE = data() / "peers/crfpp/chunking/template"


def dicts(name):
    rows = sentences(CORPUS / name)
    return [features(sentence) for sentence in rows], [[token[-1] for token in sentence] for sentence in rows]


def race(name, ours, theirs):
    """A row: `ours()` gives seconds, with each level of kernels in turn. The narrower levels' ratios come last."""
    seconds = []
    for level in _kernels.levels:
        _kernels.select(level)
        os.environ["GMCRF_SIMD"] = level
        seconds.append(ours())
    others = "".join(f" {theirs / own:.1f}× |" for own in seconds[-2::-1])
    print(
        f"| {name} | {duration(seconds[-1])} | {duration(theirs)} | {theirs / seconds[-1]:.1f}× |{others}", flush=True
    )


def fit_seconds(X, y, peer, **params):
    """Of a whole fit that ends at the first iteration to reach the peer's final objective."""
    target = peer.training_log_.last_iteration["loss"]

    def fit():
        return gmcrf.CRF(tol=0, **params).fit(X, y, callback=lambda entry, _: entry["objective"] <= target)

    seconds, model = timed(fit, 2)
    assert model.objective_ <= target
    return seconds


def all_pairs_seconds(X, y):
    history = gmcrf.CRF(pairs="all", max_iter=30, n_jobs=1).fit(X, y).history_
    return (history[30]["seconds"] - history[10]["seconds"]) / 20


def training(folder):
    X, y = dicts("train.txt")
    seconds, peer = timed(lambda: sklearn_crfsuite.CRF(c2=1, model_filename=str(folder / "peer")).fit(X, y))
    race("`fit` from dicts to CRFsuite's objective, L2, one thread", lambda: fit_seconds(X, y, peer, n_jobs=1), seconds)
    race("The same, two threads", lambda: fit_seconds(X, y, peer, n_jobs=2), seconds)
    seconds, sparse = timed(lambda: sklearn_crfsuite.CRF(c1=1, c2=0, max_iterations=300).fit(X, y))
    race("The same with L1, two threads", lambda: fit_seconds(X, y, sparse, c1=1, c2=0, n_jobs=2), seconds)
    iteration = sum(entry["time"] for entry in peer.training_log_.iterations) / len(peer.training_log_.iterations)
    name = "An iteration with all 7.4M pairs, one thread, against CRFsuite's with 456k"
    race(name, lambda: all_pairs_seconds(X, y), iteration)
    gmcrf.CRF().fit(X, y).save(folder / "dicts")
    return peer


def prediction(folder, peer):
    X, _ = dicts("test.txt")
    short = [x for x in X if 5 <= len(x) <= 12]

    def opened():
        return gmcrf.load(folder / "dicts").set_params(n_jobs=1)

    def batch(model, method):
        return timed(lambda: getattr(model, method)(X), 7)[0]

    def singly(tag):
        return timed(lambda: [tag(x) for x in short], 30)[0] / len(short)

    for method in ("predict", "predict_marginals"):
        race(
            f"`{method}` on 47k tokens from dicts, one thread", lambda m=method: batch(opened(), m), batch(peer, method)
        )
    name = "`predict_single` on 5 to 12 tokens, against `Tagger.tag`"
    race(name, lambda: singly(opened().predict_single), singly(peer.tagger_.tag))


def commands(folder):
    train = [*GMCRF, "train", CORPUS / "train.txt", "-q", "-o", folder / "model"]
    peaks = {
        "the built-in features": peak_megabytes(train),
        "the template and all pairs": peak_megabytes([*train, "--template", TEMPLATE, "--pairs", "all"]),
        "the template and seen pairs": peak_megabytes([*train, "--template", TEMPLATE]),
    }
    text = (CORPUS / "train.txt").read_text() + (CORPUS / "test.txt").read_text()
    (folder / "million.txt").write_text(text * 4)
    ours = [*GMCRF, "tag", folder / "model", folder / "million.txt"]
    peer = [GMCRF[0], Path(__file__).with_name("crfsuite_chunker.py"), folder / "peer", folder / "million.txt"]
    race("`gmcrf tag` on 1.04M tokens, whole process", lambda: process(ours, 5), process(peer))

    print()
    for name, megabytes in peaks.items():
        print(f"`gmcrf train` with {name} peaks at {megabytes:.0f} MB.")
    sample = Path(__file__).parents[1] / "examples/sample/train.txt"
    process([*GMCRF, "train", sample, "-q", "-o", folder / "small"])
    (folder / "one.txt").write_text(text[: text.index("\n\n")])
    seconds = process([*GMCRF, "tag", folder / "small", folder / "one.txt"], 10)
    print(f"`gmcrf tag` with a small model and one sentence takes {duration(seconds)}.")


if __name__ == "__main__":
    header("CRFsuite", more=_kernels.levels[-2::-1])
    with tempfile.TemporaryDirectory() as name:
        prediction(Path(name), training(Path(name)))
        commands(Path(name))
