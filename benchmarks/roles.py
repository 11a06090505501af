"""Training semantic roles on the English Web Treebank, beside python-crfsuite. A run takes about four minutes.

gmcrf is timed as a whole command, from the file to the saved model. CRFsuite gets the same candidates and features as
independent items, and is timed only while it trains. Its 120 iterations are estimated from the first few, unless
--iterations is 120.
"""

import argparse
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

import pycrfsuite
from common import GMCRF, data, duration, header, peak_megabytes, row, timed

import gmcrf
from gmcrf._kernels.strings import Strings
from gmcrf.features.extraction import Numbering
from gmcrf.io.roles.role_files import read_roles
from gmcrf.tasks import roles

ITERATIONS = 120


def attributes(structure, trees):
    """For each candidate, the numbers of its features."""
    extractor = structure.extractor(0, Numbering(Strings()), grow=True)
    for part in trees.blocks(structure.block_tokens):
        starts, ids, _ = extractor.observe(part, structure.graph(part).groups[0]).attributes
        yield from (ids[begin:end] for begin, end in pairwise(starts.tolist()))


def crfsuite_seconds(items, labels, iterations, path):
    trainer = pycrfsuite.Trainer(verbose=False)
    for ids, label in zip(items, labels):
        trainer.append([[str(number) for number in ids.tolist() if number >= 0]], [label])
    trainer.set_params({"c2": roles.TUNED["c2"], "max_iterations": iterations, "epsilon": 0, "delta": 0})
    seconds, _ = timed(lambda: trainer.train(str(path)))
    times = [iteration["time"] for iteration in trainer.logparser.iterations]
    return seconds + (ITERATIONS - len(times)) * statistics.median(times)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a training file, instead of ewt-propbank's")
parser.add_argument("--iterations", type=int, default=20, help="how many CRFsuite runs")
options = parser.parse_args()
file = options.file or data() / "trees/ewt-propbank/train.gold_conll"

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "roles.crf")
    seconds, peak = timed(lambda: peak_megabytes([*GMCRF, "train", "--task", "roles", file, "-o", path, "-q"]))
    model = gmcrf.load(path)
    structure = model.fitted_.structure
    reading, gold = timed(lambda: read_roles(file, gold=True).propositions)
    pruning, (trees, labels) = timed(lambda: roles.examples(gold, model.task_.lexicon))
    featurising, items = timed(lambda: list(attributes(structure, trees)))
    flat = [label for own in labels for label in own]
    theirs = crfsuite_seconds(items, flat, options.iterations, Path(folder, "roles.crfsuite"))

header(
    f"python-crfsuite, {ITERATIONS} iterations" + f" (from {options.iterations})" * (options.iterations < ITERATIONS)
)
row(f"Train on {trees.size:,} candidates with {len(structure.templates[0].features)} features", seconds, theirs)
print(
    f"\ngmcrf: {model.n_iter_} iterations and at most {peak:.0f} MB. Reading takes {duration(reading)}, "
    f"pruning {duration(pruning)} and featurising {duration(featurising)}."
)
