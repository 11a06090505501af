"""How fast each format of tokens in JSON, or of texts with spans, is read; and F1 on held-out references.

python benchmarks/span_formats.py [FORMAT...]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from common import GMCRF, data

import gmcrf
from gmcrf.io.formats import format_named
from gmcrf.io.formats.base import ReadOptions

FORMATS = ["huggingface", "prodigy", "doccano", "label-studio", "spacy", "dataturks", "xml", "inline", "brat"]
IN_FOLDERS = ("inline", "brat")
COPIES, SENTENCES_IN_A_FILE = 5, 20


def time_readers(names, folder):
    """On copies of CoNLL-2003's training set, with a sentence in each record. The least CPU time of three."""
    X, y = gmcrf.read(data() / "sequences/conll2003/eng.train", inputs=0)
    X, y = [list(words) for words in X] * COPIES, y * COPIES
    tokens = sum(map(len, X))
    print(f"| Format | µs a token, on {tokens:,} tokens |\n|---|--:|")
    for name in names:
        examples = (join_sentences(X), join_sentences(y)) if name in IN_FOLDERS else (X, y)
        gmcrf.write(*examples, folder / name, name)
        seconds = min(time_reading(folder / name, name) for _ in range(3))
        print(f"| `{name}` | {1e6 * seconds / tokens:.2f} |", flush=True)


def join_sentences(sentences):
    starts = range(0, len(sentences), SENTENCES_IN_A_FILE)
    return [[item for row in sentences[start : start + SENTENCES_IN_A_FILE] for item in row] for start in starts]


def time_reading(path, name):
    began = time.process_time()
    examples = format_named(name).read(path, ReadOptions())
    seconds = time.process_time() - began
    del examples  # freeing them is no part of reading
    return seconds


def score_references(folder):
    """Train with no option on a random four fifths, and score whole fields on the rest."""
    pairs = list(zip(*gmcrf.read_spans(data() / "sequences/references/core.xml")))
    random.Random(0).shuffle(pairs)
    cut = len(pairs) // 5
    gmcrf.write(*zip(*pairs[cut:]), folder / "train.xml")
    gmcrf.write(*zip(*pairs[:cut]), folder / "test.xml")
    subprocess.run([*GMCRF, "train", "train.xml", "-o", "m.crf", "-q"], cwd=folder, check=True, capture_output=True)
    scores = json.loads(subprocess.check_output([*GMCRF, "eval", "m.crf", "test.xml", "--json"], cwd=folder))
    print(f"\nReferences: trained on {len(pairs) - cut:,}; F1 of fields on {cut} others {100 * scores['f1']:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gmcrf.DataWarning)
    with tempfile.TemporaryDirectory() as scratch:
        time_readers(sys.argv[1:] or FORMATS, Path(scratch))
        if not sys.argv[1:]:
            score_references(Path(scratch))
