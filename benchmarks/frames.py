"""Microseconds a token to read tables, compressed files, treebanks and roles, on a million tokens each.

    python benchmarks/frames.py

It needs pandas and GMCRF_DATA. Hugging Face's datasets are timed if they are installed.
"""

import bz2
import gzip
import lzma
import math
import os
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

import gmcrf
from gmcrf.data.frames import answers_of
from gmcrf.io.roles.role_files import read_roles
from gmcrf.model.inputs import as_sequence

DATA, TOKENS = Path(os.environ["GMCRF_DATA"]), 1_000_000


def report(name, tokens, read, *arguments, **options):
    """The least processor time of three runs."""
    times = []
    for _ in range(3):
        began = time.process_time()
        read(*arguments, **options)
        times.append(time.process_time() - began)
    print(f"{name:44}{min(times) / tokens * 1e6:6.2f} µs a token", flush=True)


def tables(path):
    rows, y = gmcrf.read(path)
    X, pos = ([[token[column] for token in tokens] for tokens in rows] for column in (0, 1))
    lists = pd.DataFrame({"sentence_id": range(len(X)), "tokens": X, "pos": pos, "tags": y})
    long = lists.explode(["tokens", "pos", "tags"], ignore_index=True).infer_objects()
    sparse = long.assign(sentence_id=long.sentence_id.astype(str).mask(long.sentence_id.duplicated()))
    texts = pd.DataFrame({"text": map(" ".join, X), "spans": [[(0, len(words[0]), "A")] for words in X]})
    for name, table in {"token": long, "token, sparse": sparse, "sequence": lists, "text": texts}.items():
        report(f"DataFrame, a row a {name}", rows.size, gmcrf.read_frame, table)
    report("DataFrame, a row a token, two inputs", rows.size, gmcrf.read_frame, long, inputs=["tokens", "pos"])
    if find_spec("datasets"):
        from datasets import ClassLabel, Dataset, Features, List, Value

        classes = ClassLabel(names=sorted(long.tags.unique()))
        features = Features({"tokens": List(Value("string")), "tags": List(classes)})
        dataset = Dataset.from_dict({"tokens": X, "tags": y}, features)
        report("Dataset", rows.size, gmcrf.read_frame, dataset)
        report("Dataset, shuffled", rows.size, gmcrf.read_frame, dataset.shuffle(seed=0))
        report(
            "Dataset, two lazy columns",
            rows.size,
            lambda: (as_sequence(dataset["tokens"]), answers_of(dataset["tags"])),
        )


def repeated(folder, source, tokens):
    """A file that holds the source often enough, and how many tokens that makes."""
    times = math.ceil(TOKENS / tokens)
    (path := Path(folder, source.name)).write_bytes((source.read_bytes() + b"\n") * times)
    return path, tokens * times


with tempfile.TemporaryDirectory() as folder:
    source = DATA / "sequences/conll2000/train.txt"
    path, tokens = repeated(folder, source, gmcrf.read(source)[0].size)
    tables(path)
    report("Columns", tokens, gmcrf.read, path)
    for ending, codec in {".gz": gzip, ".bz2": bz2, ".xz": lzma}.items():
        # Each copy is a stream of its own, so that the repeats do not make unpacking easier.
        stream = codec.compress(source.read_bytes() + b"\n")
        Path(f"{path}{ending}").write_bytes(stream * (path.stat().st_size // source.stat().st_size))
        report(f"Columns, {ending}", tokens, gmcrf.read, f"{path}{ending}")
    for name, read, words in [
        ("ewt-trees/train.mrg", gmcrf.read_treebank, 204_550),
        ("ewt-propbank/train.gold_conll", read_roles, 204_550),
        ("up-english-ewt/en_ewt-up-train.conllu", read_roles, 204_585),
    ]:
        path, tokens = repeated(folder, DATA / "trees" / name, words)
        report(name, tokens, read, path)
