"""Test scores of `gmcrf train` with its defaults, and of CRFsuite on the part-of-speech corpora."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import sklearn_crfsuite
from common import GMCRF, data

import gmcrf

S = data() / "sequences"
TREEBANKS = {"UD English EWT": "ud_english_ewt/en_ewt", "UD French Sequoia": "ud_french_sequoia/fr_sequoia"}
HUNGARIAN = "ud_hungarian_szeged/hu_szeged-ud"
ENCODER = "distilbert/distilbert-base-cased"
RUNS = [
    ("CoNLL-2000, F1", "conll2000/train.txt", "conll2000/test.txt", []),
    ("CoNLL-2003, F1", "conll2003/eng.train", "conll2003/eng.testb", []),
    ("With `--vectors`, from spaCy", "conll2003/eng.train", "conll2003/eng.testb", ["--vectors", data() / "vectors"]),
    (f"With `--vectors {ENCODER}`", "conll2003/eng.train", "conll2003/eng.testb", ["--vectors", ENCODER]),
    ("UD Hungarian, UPOS+FEATS", f"{HUNGARIAN}-train.conllu", f"{HUNGARIAN}-test.conllu", ["--label", "UPOS+FEATS"]),
    ("Chinese résumés, F1", "resume_ner/train.char.bmes", "resume_ner/test.char.bmes", []),
    *((f"{name}, UPOS", f"{stem}-ud-train.conllu", f"{stem}-ud-test.conllu", []) for name, stem in TREEBANKS.items()),
]


def command(*arguments):
    return json.loads(subprocess.check_output([*GMCRF, *map(str, arguments), "--json"]))


def shape(word):
    return re.sub(
        r"(.)\1+",
        r"\1",
        "".join("X" if c.isupper() else "x" if c.islower() else "d" if c.isdigit() else c for c in word),
    )


def usual_features(words):
    """Words, affixes and shapes."""
    padded = ["<s>", "<s>", *words, "</s>", "</s>"]
    return [
        {"bias": 1, "word": word}
        | {f"lower{d}": padded[i + 2 + d].lower() for d in range(-2, 3)}
        | {f"shape{d}": shape(padded[i + 2 + d]) for d in range(-1, 2)}
        | {f"prefix{n}": word.lower()[:n] for n in range(1, 5)}
        | {f"suffix{n}": word.lower()[-n:] for n in range(1, 5)}
        for i, word in enumerate(words)
    ]


def crfsuite_accuracy(train, test):
    (X, y), (X_test, y_test) = gmcrf.read(train), gmcrf.read(test)
    peer = sklearn_crfsuite.CRF(c1=0.1, c2=0.1, max_iterations=150, all_possible_transitions=True)
    return peer.fit(map(usual_features, X), y).score(list(map(usual_features, X_test)), y_test)


if __name__ == "__main__":
    print("| Corpus | gmcrf | Training | CRFsuite |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        for name, train, test, options in RUNS:
            seconds = command("train", S / train, "-q", "-o", model, *options)["seconds"]
            score = command("eval", model, S / test)["f1"]
            peer = f"{100 * crfsuite_accuracy(S / train, S / test):.2f}" if name.endswith("UPOS") else ""
            print(f"| {name} | {100 * score:.2f} | {seconds:.1f} s | {peer} |", flush=True)
            if name == "CoNLL-2003, F1":
                X, y = gmcrf.read(S / test)
                score = gmcrf.load(model).score(list(map(list, X)), y)
                print(f"| The same, each test sentence without its document | {100 * score:.2f} | | |", flush=True)
