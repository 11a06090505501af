"""Each interface on a tiny and a large input from a corpus that no speed was tuned on: UD French, lemmas as a column.

The first table is beside sklearn-crfsuite. The second has what it cannot do, as a time per token, to show any gap.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import sklearn_crfsuite
from common import GMCRF, data, duration, header, process, row, timed
from crfsuite_chunker import features, sentences

import gmcrf
from gmcrf.compat import sklearn_crfsuite as stand_in

warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
TEMPLATE = data() / "peers/crfpp/chunking/template"
PEER = [sys.executable, Path(__file__).with_name("crfsuite_chunker.py")]
ITERATIONS = 20
[TREEBANK] = (data() / "sequences/ud_french_sequoia").glob("*train*")
ROWS, TAGS = gmcrf.read(TREEBANK, inputs="FORM,LEMMA")
SIZES = {"tiny": 10, "large": len(ROWS)}


def written(folder, count):
    lines = (
        "".join(f"{'_'.join(w.split())} {'_'.join(m.split())} {tag}\n" for (w, m), tag in zip(*pair))
        for pair in zip(ROWS[:count], TAGS)
    )
    (path := folder / f"{count}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def beside_crfsuite(folder, size, path):
    X, y = list(map(features, sentences(path))), TAGS[: SIZES[size]]
    repeats = 20 if size == "tiny" else 1

    def race(work, theirs, **ours):
        seconds, result = timed(theirs, repeats)
        for name, call in ours.items():
            row(f"{work}, {size}: {name.replace('_', '-')}", timed(call, repeats + 2)[0], seconds)
        return result

    native, twin = gmcrf.CRF(max_iter=ITERATIONS), stand_in.CRF(max_iterations=ITERATIONS)
    peer = sklearn_crfsuite.CRF(max_iterations=ITERATIONS, model_filename=str(folder / "peer"))
    race("`fit`", lambda: peer.fit(X, y), Python=lambda: native.fit(X, y), stand_in=lambda: twin.fit(X, y))
    race("`predict`", lambda: peer.predict(X), Python=lambda: native.predict(X), stand_in=lambda: twin.predict(X))
    race("`predict_marginals`", lambda: peer.predict_marginals(X), Python=lambda: native.predict_marginals(X))
    native.save(folder / "dicts")
    race(
        "Opening a model and tagging a sentence",
        lambda: sklearn_crfsuite.CRF(model_filename=str(folder / "peer")).predict_single(X[0]),
        Python=lambda: gmcrf.load(folder / "dicts").predict_single(X[0]),
    )
    train = [*GMCRF, "train", path, "-q", "-o", folder / "model", "--template", TEMPLATE, "--max-iter", ITERATIONS]
    row(f"Training, {size}: command", process(train, 3), process([*PEER, folder / "peer", path, ITERATIONS]))
    tag = [*GMCRF, "tag", folder / "model", path]
    row(f"Tagging, {size}: command", process(tag, 3), process([*PEER, folder / "peer", path]))


def alone(path):
    """Each piece of work, to be timed over the whole file."""
    X, y = gmcrf.read(path)
    model = gmcrf.tagger(max_iter=ITERATIONS).fit(X, y)
    spans = [["B-N" if tag in ("NOUN", "PROPN") else "O" for tag in tags] for tags in y]
    words = [[token[0] for token in x] for x in X]
    finder, texts = gmcrf.tagger(max_iter=ITERATIONS).fit(words, spans), list(map(" ".join, words))
    trees = [gmcrf.Tree([(i - 1) // 3 for i in range(len(x))], {"word": x}) for x in words]
    hidden = [[None if i % 2 else tag for i, tag in enumerate(tags)] for tags in y]

    def fit(*data, **params):
        return lambda: gmcrf.tagger(max_iter=ITERATIONS, **params).fit(*data)

    return {
        "Reading the file": lambda: gmcrf.read(path),
        "`fit`, built-in features": fit(X, y),
        "`fit` from iterators": lambda: fit(iter(X), iter(y))(),
        "`fit`, half the labels unknown": fit(X, hidden),
        "`fit`, perceptron": fit(X, y, trainer="perceptron"),
        "`fit`, skip-chain": fit(X, y, structure="skip"),
        "`fit`, segments": fit(X, spans, structure="segments"),
        "`fit`, trees": fit(trees, y),
        "`partial_fit`": lambda: gmcrf.loads(model.to_bytes()).partial_fit(X, y),
        "`predict`": lambda: model.predict(X),
        "`predict_single`": lambda: list(map(model.predict_single, X)),
        "`predict_n_best`, 5": lambda: model.predict_n_best(X, 5),
        "`log_likelihood`": lambda: model.log_likelihood(X, y),
        "`evaluate`": lambda: model.evaluate(X, y),
        "`infer`, with 10 samples": lambda: [model.infer(x).sample(10, seed=0) for x in X],
        "`spans` of raw texts": lambda: finder.spans(texts),
    }, X.size


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        paths = {size: written(Path(name), count) for size, count in SIZES.items()}
        if "alone" not in sys.argv:
            header("sklearn-crfsuite")
            for size, path in paths.items():
                beside_crfsuite(Path(name), size, path)
        (tiny, few), (large, many) = map(alone, paths.values())
        print(f"\n| Work, for each token | {few} tokens | {many:,} tokens |\n|---|--:|--:|")
        for work in tiny:
            times = timed(tiny[work], 5)[0] / few, timed(large[work], 1 if "fit" in work else 3)[0] / many
            print(f"| {work} | {duration(times[0])} | {duration(times[1])} |", flush=True)
