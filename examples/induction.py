"""Growing conjunctions by their gain in likelihood (McCallum 2003): python induction.py TRAIN TEST [ROUNDS]

The files have columns of word, tag and chunk. The model starts from atoms such as `tag[-1]=DT`. Each round looks at the
tokens that it is unsure of, joins each feature there to each atom, and keeps the conjunctions that would help most.
"""

import sys
from collections import defaultdict

import numpy as np

import gmcrf

OFFSETS = range(-2, 3)
ATOMS = 2 * len(OFFSETS)
SURE = 0.9  # tokens whose gold label is likelier than this could gain or lose little, and are left out
KEPT = 1500  # conjunctions a round
RAREST = 3  # unsure tokens that a conjunction must hold at
C2 = 0.4
WEIGHTS = np.array([0.5, 1, 2], np.float32)  # tried for a new feature


def read(path):
    """Each token as the list of its atoms, and the labels."""

    def atoms(x, t):
        rows = {i: x[t + i] if 0 <= t + i < len(x) else ("", "") for i in OFFSETS}
        return [atom for i, (word, tag) in rows.items() for atom in (f"word[{i}]={word.lower()}", f"tag[{i}]={tag}")]

    X, y = gmcrf.read(path)
    return [[atoms(x, t) for t in range(len(x))] for x in X], y


def best_conjunctions(model, X, y):
    """While the rest of the model stays fixed, a weight w for label l, where l has the probability p, adds
    w·[l is gold] - log(1 + p·(exp(w) - 1)) to the log-likelihood of each token that has the feature.
    """
    tokens = [token for x in X for token in x]
    p = np.concatenate(model.predict_marginals(X, as_arrays=True))
    is_gold = np.concatenate(list(y))[:, None] == model.classes_
    unsure = np.flatnonzero(p[is_gold] < SURE)
    gains = is_gold[unsure, :, None] * WEIGHTS - np.log1p(p[unsure, :, None] * np.expm1(WEIGHTS))

    places, present = defaultdict(list), defaultdict(list)  # of candidates, and of the model's features
    for place, token in enumerate(tokens[t] for t in unsure):
        for i, feature in enumerate(token):
            present[feature].append(place)
            for atom in token[: min(i, ATOMS)]:
                places[feature, atom].append(place)

    def gain(own):  # each label takes its best weight after the penalty, or none
        return (gains[own, ...].sum(axis=0) - C2 * WEIGHTS**2).max(axis=1, initial=0).sum()

    # Of those that hold at the same tokens, only the first counts, and only if no feature does so already.
    distinct = {tuple(own): pair for pair, own in reversed(places.items()) if len(own) >= RAREST}
    for own in present.values():
        distinct.pop(tuple(own), None)
    return [distinct[own] for own in sorted(distinct, key=gain, reverse=True)[:KEPT]]


def add(conjunctions, X):
    tokens, places = [token for x in X for token in x], defaultdict(set)
    for place, token in enumerate(tokens):
        for feature in token:
            places[feature].add(place)
    for feature, atom in conjunctions:
        for place in places[feature] & places[atom]:
            tokens[place].append(f"{feature} & {atom}")


def main(train, test, rounds=2):
    (X, y), (X_test, y_test) = read(train), read(test)
    model, scores = gmcrf.CRF(c2=C2, tol=1e-3, scheme="auto"), []
    for number in range(int(rounds) + 1):
        if number:
            add(best_conjunctions(model, X, y), X + X_test)
        scores.append(model.fit(X, y).evaluate(X_test, y_test)["f1"])
        print(f"round {number}: F1 {100 * scores[-1]:.2f} with {model.report_['active']:,} weights")
    joined = [weight for weight in model.weights() if " & " in weight.feature]
    for weight in sorted(joined, key=lambda weight: -weight.value)[:5]:
        print(f"{weight.value:+.2f}  {weight.labels[0]}  {weight.feature}")
    return scores


if __name__ == "__main__":
    main(*sys.argv[1:])
