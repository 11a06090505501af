"""The BiLSTM-CRF's accuracy, that of the same network alone, and the CRF's share of a training step.

python bilstm.py [--seed N] [--threads N] [RUN...]
"""

import argparse
import time
from collections import Counter
from unittest.mock import patch

from common import data

import gmcrf
from gmcrf.nn import BiLSTM
from gmcrf.nn.emitters.run import LiveNetwork, TorchRun
from gmcrf.templates import Nodes, column
from gmcrf.training.objectives.likelihood import Likelihood

S = data() / "sequences"
RUNS = [f"{corpus}{alone}" for corpus in ("ner-vectors", "ner", "chunks-vectors", "chunks") for alone in ("", "-alone")]


def corpus(name):
    """Training, development and test data."""
    if name.startswith("ner"):
        return [gmcrf.read(S / f"conll2003/eng.{part}", inputs=0) for part in ("train", "testa", "testb")]
    return gmcrf.read(S / "conll2000/train.txt"), (), gmcrf.read(S / "conll2000/test.txt")


def iobes(labels):
    """The states that the CRF has, as plain labels for the network alone."""
    kinds = [None, *(label[2:] for label in labels), None]
    opens = [*(label[0] == "B" or kind != before for label, kind, before in zip(labels, kinds[1:], kinds)), True]
    return [
        label if label == "O" else "IEBS"[2 * opens[i] + opens[i + 1]] + label[1:] for i, label in enumerate(labels)
    ]


def accuracy(name, **params):
    parts, vectors = corpus(name), data() / "vectors" if "vectors" in name else None
    model = gmcrf.tagger(emitter="bilstm", vectors=vectors, **params)
    if name.endswith("alone"):
        parts = [part and (part[0], list(map(iobes, part[1]))) for part in parts]
        model = gmcrf.CRF([Nodes(BiLSTM(vectors=vectors, columns=[column(1)] * ("chunks" in name)))], **params)
    train, dev, test = parts
    began = time.process_time()
    model.fit(*train)
    seconds = time.process_time() - began
    scores = [
        f"{100 * gmcrf.evaluate(part[1], model.predict(part[0]))['f1']:.2f}" if part else "" for part in (dev, test)
    ]
    print(f"| {name} | {' | '.join(scores)} | {seconds:.0f} s |", flush=True)


def share(name, **params):
    """The CRF's part is a block's evaluation but for the network: the engine, and the templates' gradient."""
    seconds = Counter()

    def clocked(owner, method):
        def call(*arguments, work=getattr(owner, method)):  # noqa: B008
            began = time.perf_counter()
            result = work(*arguments)
            seconds[method] += time.perf_counter() - began
            return result

        return patch.object(owner, method, call)

    vectors = data() / "vectors" if "vectors" in name else None
    with (
        clocked(TorchRun, "_step"),
        clocked(Likelihood, "evaluate_blocks"),
        clocked(LiveNetwork, "add_scores"),
        clocked(LiveNetwork, "add_gradient"),
    ):
        model = gmcrf.tagger(emitter="bilstm", vectors=vectors, max_iter=1, **params).fit(*corpus(name)[0])
    steps = model.history_[-1]["evaluations"]
    step = 1e3 * seconds["_step"] / steps
    crf = 1e3 * (seconds["evaluate_blocks"] - seconds["add_scores"] - seconds["add_gradient"]) / steps
    print(f"| {name} | {step:.1f} ms | {crf:.2f} ms | {crf / step:.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--step", action="store_true", help="time the steps of one epoch instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.runs) - set(RUNS):
        parser.error(f"no such run: {', '.join(unknown)}")
    print("| Run | Step | CRF | Share |" if options.step else "| Run | Dev F1 | Test F1 | CPU time |")
    print("|---|--:|--:|--:|")
    for run in options.runs or RUNS[:: 1 + options.step]:
        (share if options.step else accuracy)(run, random_state=options.seed, n_jobs=options.threads)
