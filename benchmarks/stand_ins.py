"""The stand-ins beside the originals. Arguments choose among fit, tutorial, predict, parse and load."""

import importlib.util
import sys
import tempfile
from pathlib import Path

import sklearn_crfsuite as theirs
from common import data, duration, header, row, timed
from crfsuite_chunker import features, sentences

import gmcrf
from gmcrf.compat import pycrfsuite, sklearn_crfsuite

ADDRESSES = [
    "123 Main St. Suite 100 Chicago, IL",
    "1600 Pennsylvania Avenue NW, Washington, DC 20500",
    "PO Box 1142 Springfield MO",
    "Robie House, 5757 South Woodlawn Avenue, Chicago, IL 60637",
    "42 Elm St",
]


def dicts(name):
    rows = sentences(data() / "sequences/conll2000" / name)
    return [features(sentence) for sentence in rows], [[token[-1] for token in sentence] for sentence in rows]


def compare_fits(name, X, y, params, repeats):
    ours, model = timed(lambda: sklearn_crfsuite.CRF(n_jobs=2, **params).fit(X, y), repeats)
    seconds, peer = timed(lambda: theirs.CRF(**params).fit(X, y))
    losses = (crf.training_log_.last_iteration["loss"] for crf in (model, peer))
    row("{}, two threads (objectives {:.2f} and {:.2f})".format(name, *losses), ours, seconds)


def fit():
    compare_fits("`fit` with the defaults", *dicts("train.txt"), {}, 2)


def tutorial():
    """The commonest script: named entities, with many features that are False, and a fixed number of iterations."""
    rows = [s for s in sentences(data() / "sequences/conll2003/eng.train") if s[0][0] != "-DOCSTART-"][:6000]
    X, y = [[tutorial_features(s, t) for t in range(len(s))] for s in rows], [[row[-1] for row in s] for s in rows]
    params = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "all_possible_transitions": True}
    compare_fits("`fit` as in the tutorial", X, y, params, 5)


def tutorial_features(sentence, t):
    own = sentence[t][0]
    found = {"bias": 1.0, "end2": own[-2:], "end3": own[-3:], "digits": own.isdigit()}
    for step in (-1, 0, 1):
        if 0 <= t + step < len(sentence):
            word, tag = sentence[t + step][:2]
            values = {"word": word.lower(), "upper": word.isupper(), "title": word.istitle()}
            values |= {"tag": tag, "kind": tag[:2]}
        else:
            values = {"outside": True}
        found |= {f"{step}:{key}": value for key, value in values.items()}
    return found


def predict():
    (X, y), (test, _) = dicts("train.txt"), dicts("test.txt")
    model = sklearn_crfsuite.CRF(max_iterations=20).fit(X, y)
    peer, opened = (module.CRF(model_filename=model.modelfile.name) for module in (theirs, sklearn_crfsuite))
    for method in ("predict", "predict_marginals"):
        seconds = timed(lambda name=method: getattr(peer, name)(test), 3)[0]
        for name, crf in (("fitted", model), ("loaded", opened)):
            ours = timed(lambda crf=crf, name=method: getattr(crf, name)(test), 7)[0]
            row(f"`{method}` on 47k tokens, {name} model", ours, seconds)


def parse():
    import usaddress

    sys.modules["pycrfsuite"] = pycrfsuite
    spec = importlib.util.find_spec("usaddress")
    spec.loader.exec_module(substituted := importlib.util.module_from_spec(spec))
    featured = [usaddress.tokens2features(usaddress.tokenize(text)) for text in ADDRESSES]
    for name, inputs, functions in (
        ("`usaddress.parse`", ADDRESSES * 40, (substituted.parse, usaddress.parse)),
        ("Its `Tagger.tag`", featured * 40, (substituted.TAGGER.tag, usaddress.TAGGER.tag)),
    ):
        row(name, *(timed(lambda f=f, inputs=inputs: list(map(f, inputs)), 10)[0] / len(inputs) for f in functions))


def load():
    (X, y), (test, gold) = dicts("train.txt"), dicts("test.txt")
    model = gmcrf.CRF(tol=0.9).fit(X + test, y + gold)
    with tempfile.TemporaryDirectory() as folder:
        for format in ("gmcrf", "crfsuite"):
            model.save(path := Path(folder, format), format)
            seconds = timed(lambda path=path: gmcrf.load(path).predict(test[:1]), 5)[0]
            print(f"\nOpening {model.report_['active']:,} weights in the format {format}: {duration(seconds)}.")


if __name__ == "__main__":
    header("CRFsuite", "Stand-in")
    for part in (fit, tutorial, predict, parse, load):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
