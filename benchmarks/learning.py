"""Partial labels, labelled features, incremental learning and tuning on CoNLL-2003, each beside its plain alternative.

python benchmarks/learning.py [hidden] [features] [incremental] [tuning] [--dev]
"""

import random
import sys
from collections import Counter, defaultdict

from common import data, timed

import gmcrf
from gmcrf.templates import word

FOLDER = data() / "sequences/conll2003"
X, Y = gmcrf.read(FOLDER / "eng.train")
DEV = gmcrf.read(FOLDER / "eng.testa")
TEST = DEV if "--dev" in sys.argv else gmcrf.read(FOLDER / "eng.testb")


def show(name, f1):
    print(f"| {name} | {100 * f1:.2f} |", flush=True)


def scored(name, model):
    show(name, model.evaluate(*TEST)["f1"])


def hidden():
    draw = random.Random(0).random
    y = [[None if draw() < 0.5 else label for label in labels] for labels in Y]
    scored("Every label", gmcrf.tagger().fit(X, Y))
    scored("Half of the labels unknown", gmcrf.tagger().fit(X, y))
    scored("The same, with those taken for O", gmcrf.tagger().fit(X, [[label or "O" for label in own] for own in y]))


def labelled_words(count):
    """The commonest words of each type that nearly always have it. The training labels stand in for a user."""
    kinds = defaultdict(Counter)
    for tokens, labels in zip(X, Y):
        for token, label in zip(tokens, labels):
            kinds[token[0]][label.rpartition("-")[2]] += 1
    chosen = defaultdict(list)
    for value, counts in sorted(kinds.items(), key=lambda item: -item[1].total()):
        [(kind, most)] = counts.most_common(1)
        if most > 0.9 * counts.total() and len(chosen[kind]) < count:
            chosen[kind].append(value)
    return {value: kind if kind == "O" else f"I-{kind}" for kind, values in chosen.items() for value in values}


def features(**options):
    rules = labelled_words(50)
    show(
        f"{len(rules)} labelled words as rules",
        gmcrf.evaluate(TEST[1], [[rules.get(t[0], "O") for t in x] for x in TEST[0]])["f1"],
    )
    model = gmcrf.tagger(c1=0, c2=1, min_count=5).fit(X, expectations=gmcrf.Expect(word, rules, **options))
    scored("The same as expectations, with the training text unlabelled", model)


def incremental():
    tenths = [slice(len(X) * i // 10, len(X) * (i + 1) // 10) for i in range(10)]
    model = gmcrf.tagger()
    for tenth in tenths:
        model.partial_fit(X[tenth], Y[tenth])
    scored("`partial_fit` on each tenth in turn", model)
    scored("`fit` on the last tenth alone", gmcrf.tagger().fit(X[tenths[-1]], Y[tenths[-1]]))


def tuning():
    seconds, model = timed(lambda: gmcrf.tagger().tune(X, Y, *DEV))
    scored(f"`tune`, {seconds:.0f} s: c1 {model.c1:g}, c2 {model.c2:g}", model)
    once, _ = timed(lambda: gmcrf.tagger(c1=model.c1, c2=model.c2).fit(X, Y))
    print(f"\nThe search tried {len(model.search_)} pairs in the time of {seconds / once:.1f} fits.")


if __name__ == "__main__":
    print("| Training | F1 |\n|---|--:|")
    for part in (hidden, features, incremental, tuning):
        if part.__name__ in sys.argv or not set(sys.argv[1:]) - {"--dev"}:
            part()
