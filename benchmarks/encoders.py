"""Pretrained encoders on CoNLL-2003: python encoders.py [frozen] [small] [vectors] [fine-tuned] [speed] [--dev]"""

import resource
import sys
import time
from itertools import pairwise

import torch
import transformers
from common import data, header, row, timed

import gmcrf
from gmcrf.nn import FrozenEncoder
from gmcrf.templates import Nodes

SMALL, LARGE = "distilbert/distilbert-base-cased", "google-bert/bert-base-cased"
SPEED_SENTENCES = 600


def read(name):
    return gmcrf.read(data() / "sequences/conll2003" / name, inputs=0)


def ill_formed(predictions):
    """The I- tags that go on with no span. The corpus is in IOB2 for this."""
    pairs = (pair for tags in predictions for pair in pairwise(["O", *tags]))
    return sum(tag.startswith("I-") and before[2:] != tag[2:] for before, tag in pairs)


def in_iob2(y):
    def opens(before, tag):
        return tag.startswith("I-") and before[2:] != tag[2:]

    return [["B" + tag[1:] if opens(before, tag) else tag for before, tag in pairwise(["O", *tags])] for tags in y]


def report(name, make, sentences=None):
    (X, y), (X_test, y_test) = read("eng.train"), read("eng.testa" if "--dev" in sys.argv else "eng.testb")
    began = time.process_time()
    model = make().fit(X[:sentences], in_iob2(y[:sentences]))
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    predicted = model.predict(X_test)
    f1 = 100 * gmcrf.evaluate(in_iob2(y_test), predicted)["f1"]
    print(f"| {name} | {f1:.2f} | {ill_formed(predicted)} | {seconds:.0f} s | {peak:.1f} GB |", flush=True)
    return model


def frozen():
    report("Frozen", lambda: gmcrf.tagger(emitter=SMALL))


def small():
    """The second model has the first one's features without its chain, and finds the vectors ready."""
    model = report("Frozen, 2,000 sentences", lambda: gmcrf.tagger(emitter=SMALL), 2000)
    features = model.fitted_.structure.templates[0].features
    report("The same under a softmax", lambda: gmcrf.CRF([Nodes(features)], c2=model.c2, tol=model.tol), 2000)


def vectors():
    report("No vectors", gmcrf.tagger)
    report("Static vectors", lambda: gmcrf.tagger(vectors=SMALL))


def fine_tuned():
    report("Fine-tuned", lambda: gmcrf.tagger(emitter=LARGE, fine_tune=True))


def speed():
    """The pipeline's head is untrained, which does not change its time. It gets the batch size that suits it best."""
    (X, y), (X_test, _) = read("eng.train"), read("eng.testb")
    documents = X_test[400 : 400 + SPEED_SENTENCES]
    texts = [" ".join(words) for words in documents]
    pipeline = transformers.pipeline("token-classification", SMALL, aggregation_strategy="first")
    pipeline(texts[:20])
    by_length = sorted(texts, key=len)
    plain, best = timed(lambda: pipeline(texts))[0], timed(lambda: pipeline(by_length, batch_size=32))[0]
    header("Pipeline")
    for precision in ("bfloat16", "int8"):
        encoder = FrozenEncoder(SMALL, precision=precision)
        model = gmcrf.tagger(emitter=SMALL)
        model.templates[1] = Nodes(encoder)
        model.fit(X[:50], y[:50])
        seconds = timed(lambda model=model: model.predict(documents))[0]
        row(f"{precision}, in documents; the pipeline's plain call", seconds, plain)
        row(f"{precision}, in documents; the pipeline sorted and batched", seconds, best)
        row(f"{precision}, raw sentences; the same", timed(lambda model=model: model.spans(texts))[0], best)
    print(f"\n{documents.size:,} tokens, on {torch.get_num_threads()} threads")


PARTS = {"frozen": frozen, "small": small, "vectors": vectors, "fine-tuned": fine_tuned, "speed": speed}

if __name__ == "__main__":
    chosen = [name for name in sys.argv[1:] if name != "--dev"] or ["speed"]
    if chosen != ["speed"]:
        print("| Model | F1 | Ill-formed spans | CPU time | Peak memory |\n|---|--:|--:|--:|--:|")
    for name in chosen:
        PARTS[name]()
