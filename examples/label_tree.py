"""Learning a tree over the labels (Bradley and Guestrin 2010): python label_tree.py TRAIN.conllu TEST.conllu

A word has many labels at once: its part of speech, case, number and so on. An edge between two of them is worth what a
model of the pair gains over a model of each, which estimates their mutual information given the word. The tree that is
worth most is a maximum spanning tree, and inference on a tree is exact.
"""

import sys
from collections import Counter
from itertools import combinations

import networkx

import gmcrf
from gmcrf.templates import Between, Nodes, bias, word

lower = word.lower()
FEATURES = [bias, lower.window(-1, 1), word.shape(), [lower.suffix(length) for length in (1, 2, 3, 4, 5)]]
SETTINGS = {"c2": 0.1, "tol": 1e-2}
RAREST = 30  # words that a kind of label needs
SAMPLE = 200  # sentences that edges are judged on


def read(path):
    """The sentences, and each word's labels as a dict such as {"POS": "NOUN", "Case": "Acc"}."""

    def labels(tag, features):
        return {"POS": tag} | dict(feature.split("=") for feature in features.split("|") if feature != "_")

    X, tags = gmcrf.read(path, label="UPOS")
    return X, [list(map(labels, *own)) for own in zip(tags, gmcrf.read(path, label="FEATS")[1])]


def layers(y, names):
    return [{name: [labels.get(name, "_") for labels in sentence] for name in names} for sentence in y]


def fit(X, y, names, edges=()):
    templates = [*(Nodes(FEATURES, layer=name) for name in names), *map(Between, edges)]
    return gmcrf.CRF(templates, pairs="all-transitions", **SETTINGS).fit(X, layers(y, names))


def learn_tree(X, y, names):
    alone = {name: fit(X, y, [name]).objective_ for name in names}
    graph = networkx.Graph()
    for pair in combinations(names, 2):
        graph.add_edge(*pair, weight=sum(alone[name] for name in pair) - fit(X, y, pair, [pair]).objective_)
    return list(networkx.maximum_spanning_tree(graph).edges)


def words_right(model, X, y, names):
    """The share of words that get all their labels right."""
    found, gold = ([own for x in z for own in zip(*map(x.get, names))] for z in (model.predict(X), layers(y, names)))
    return sum(one == other for one, other in zip(found, gold)) / len(gold)


def main(train, test):
    X, y = read(train)
    counts = Counter(name for sentence in y for labels in sentence for name in labels)
    names = [name for name, count in counts.items() if count >= RAREST]
    step = max(len(X) // SAMPLE, 1)
    tree = learn_tree(X[::step], y[::step], names)
    print("tree:", ", ".join(map("-".join, tree)))
    scores = {}
    for title, edges in {"independent": [], "tree": tree}.items():
        scores[title] = words_right(fit(X, y, names, edges), *read(test), names)
        print(f"{title:11}  {scores[title]:.2%} of words have all {len(names)} labels right")
    return tree, scores


if __name__ == "__main__":
    main(*sys.argv[1:])
