"""Entities and their relations, jointly and apart, on drawn sentences: python relations.py

A sentence is a list of mentions. Each has a type, and each pair of them a relation or none. The types limit the
relations, so a clear relation tells of unclear mentions, and clear mentions rule relations out (Roth and Yih, "A
Linear Programming Formulation for Global Inference in Natural Language Tasks").
"""

from itertools import combinations

import numpy as np

import gmcrf
from gmcrf.templates import Cliques, Nodes, column, given

TYPES = ["PER", "ORG", "LOC"]
RELATIONS = {("PER", "ORG"): "works_for", ("ORG", "LOC"): "based_in", ("PER", "LOC"): "lives_in"}
CUES = ["O", *RELATIONS.values()]


def draw(count, seed, noise=0.3):
    """Sentences and their labels. A mention's word hints at its type, and its cues at its relations to earlier ones."""
    random = np.random.default_rng(seed)

    def hint(label, labels):
        return labels[random.integers(len(labels))] if random.random() < noise else label

    X, y = [], []
    for _ in range(count):
        types = random.choice(TYPES, random.integers(1, 6)).tolist()
        pairs = combinations(range(len(types)), 2)
        relations = {
            (i, j): RELATIONS.get((types[i], types[j]), "O") if random.random() < 0.8 else "O" for i, j in pairs
        }
        cues = [[hint(relations[i, j], CUES) for i in range(j)] for j in range(len(types))]
        X.append([{"word": hint(kind, TYPES).lower(), "cues": before} for kind, before in zip(types, cues)])
        y.append({"entity": types, "relation": list(relations.values())})
    return X, y


def pairs(sentence):
    """A token for each pair of mentions."""
    return [
        {"cue": second["cues"][i], "words": f"{first['word']} {second['word']}"}
        for (i, first), (_, second) in combinations(enumerate(sentence), 2)
    ]


def arguments(sentence):
    """Two mentions, and the number of their pair."""
    return [(i, j, pair) for pair, (i, j) in enumerate(combinations(range(len(sentence)), 2))]


APART = [Nodes(column("word"), layer="entity"), Nodes(given, layer="relation", tokens=pairs)]
JOINT = [*APART, Cliques("arguments", arguments, layers=["entity", "entity", "relation"])]


def main(count=1000):
    train, test = draw(int(count), seed=0), draw(int(count), seed=1)
    results = {}
    for name, templates in [("apart", APART), ("joint", JOINT)]:
        scores = gmcrf.CRF(templates, c2=0.1, pairs="all").fit(*train).evaluate(*test)
        results[name] = 100 * scores["entity"]["accuracy"], 100 * scores["relation"]["f1"]
        print("{}: entity accuracy {:.1f}, relation F1 {:.1f}".format(name, *results[name]))
    return results


if __name__ == "__main__":
    main()
