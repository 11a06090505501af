"""Seeded random features in every form that CRFsuite takes."""

import random

LABELS = ["O", "B-X", "I-X", "é:語"]


def token(rng, label):
    word = f"w{LABELS.index(label) * 3 + rng.randrange(7)}"
    if rng.random() < 0.15:
        return [f"word:{word}", "listed", *["twice"] * rng.randrange(3)]
    features = {"word": word, "real": rng.random() + LABELS.index(label) / 4, "flag": rng.random() < 0.3}
    extras = {
        "count": rng.randrange(4),
        "nested": {"word": word, "flag": rng.random() < 0.5, "deeper": {"é": "語", "half": 0.5}},
        "list": rng.sample("abc", 2),
        "set": set(rng.sample("abc", 2)),
        "a:b": "c",
        "a": "b:c",
        b"bytes": b"value",
        "empty": "",
        "a rather long name, so that its hash takes several rounds": word,
    }
    return features | {key: value for key, value in extras.items() if rng.random() < 0.3}


def corpus(seed, count=40):
    rng = random.Random(seed)
    y = []
    for _ in range(count):
        y.append([rng.choice(LABELS)])
        for _ in range(rng.randrange(7)):  # some transitions never occur
            y[-1].append(LABELS[(LABELS.index(y[-1][-1]) + rng.choice([0, 1, 1, 2])) % 4])
    return [[token(rng, label) for label in labels] for labels in y], y


def indicators(X):
    """Without real values, whose sums CRFsuite's min_freq takes for counts."""
    return [[{k: v for k, v in t.items() if k in ("word", "flag")} if type(t) is dict else t for t in x] for x in X]
