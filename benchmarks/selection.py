"""What to label next: F1 by the number of labelled tokens, against random choice; and the cost of a large pool.

python benchmarks/selection.py [conll2003] [ewt] [resume] [speed] [--dev]

The default is conll2003.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import GMCRF, data, duration, peak_megabytes, timed

import gmcrf

FOLDER = data() / "sequences"
CORPORA = {  # the pool, the development set and the test set
    "conll2003": ("conll2003/eng.train", "conll2003/eng.testa", "conll2003/eng.testb"),
    "ewt": tuple(f"ud_english_ewt/en_ewt-ud-{part}.conllu" for part in ("train", "dev", "test")),
    "resume": tuple(f"resume_ner/{part}.char.bmes" for part in ("train", "dev", "test")),
}
SEEDS = 5
FIRST, BATCH = 100, 100  # sentences: chosen at random to begin with, and in each later round
MARKS = [5_000, 10_000, 14_000, 20_000]  # tokens


def read(path):
    return gmcrf.read(FOLDER / path, inputs=None if path.endswith(".conllu") else 0)


def fit(X, y, numbers):
    return gmcrf.tagger(n_jobs=1).fit([X[i] for i in numbers], [y[i] for i in numbers])


def curves(X, y, test, seed):
    """The scores of random and of selected sentences at each mark. A batch is cut short there, as at a budget."""
    lengths = np.diff(X.offsets)
    random = np.random.default_rng(seed).permutation(len(X)).tolist()
    selected = random[:FIRST]
    while lengths[selected].sum() < MARKS[-1]:
        selected += gmcrf.improve.select(fit(X, y, selected), X, BATCH, exclude=[X[i] for i in selected])
    return [
        [100 * fit(X, y, order[: lengths[order].cumsum().searchsorted(mark, "right")]).score(*test) for mark in MARKS]
        for order in (random, selected)
    ]


def learning(name):
    pool, dev, test = CORPORA[name]
    X, y = read(pool)
    held_out = read(dev if "--dev" in sys.argv else test)
    scores = np.array([curves(X, y, held_out, seed) for seed in range(SEEDS)])
    print(f"| {name} | {' | '.join(f'{mark:,} tokens' for mark in MARKS)} |\n|---|{'--:|' * len(MARKS)}")
    for way, means, spreads in zip(("Random", "`select`"), scores.mean(axis=0), scores.std(axis=0, ddof=1)):
        print(f"| {way} | {' | '.join(f'{mean:.1f} ± {spread:.1f}' for mean, spread in zip(means, spreads))} |")
    random, selected = scores.mean(axis=0)
    needed = np.interp(random[-1], selected, MARKS)
    print(f"\nSelection reaches {random[-1]:.1f} at about {needed:,.0f} tokens, by interpolation.\n", flush=True)


def speed(folder):
    """Each text of the pool joins halves of two sentences, so that few are alike."""
    X, y = read(CORPORA["conll2003"][0])
    fit(X, y, range(500)).save(folder / "model")
    halves = [(" ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])) for words in X]
    for size in (100_000, 1_000_000):
        pairs = np.random.default_rng(0).integers(len(X), size=(size, 2)).tolist()
        (folder / "pool").write_text("".join(f"{halves[i][0]} {halves[j][1]}\n" for i, j in pairs))
        seconds, memory = timed(lambda: peak_megabytes([*GMCRF, "select", folder / "model", folder / "pool", "--text"]))
        print(f"`gmcrf select` on {size:,} texts takes {duration(seconds)} and {memory:.0f} MB.", flush=True)


if __name__ == "__main__":
    for part in [argument for argument in sys.argv[1:] if argument != "--dev"] or ["conll2003"]:
        if part == "speed":
            with tempfile.TemporaryDirectory() as name:
                speed(Path(name))
        else:
            learning(part)
