"""Reading and tagging a million tokens in each format of tokens: python benchmarks/column_formats.py

The tokens are CoNLL-2003's training set, five times over. Times are those of the processor, and the least of three.
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from common import data

import gmcrf
from gmcrf.data.sequences import Column
from gmcrf.io.columns.corpus import chunks
from gmcrf.io.csv_tables import as_text
from gmcrf.io.formats import format_named


def quoted(word):
    return '"' + as_text(word).replace('"', '""') + '"' if "," in word or '"' in word else as_text(word)


# The first line; the lines before each sentence; the row of token i of sentence s; what ends a sentence.
FORMS = {
    "Plain columns": ("", "", lambda s, i, word, pos, tag: f"{word} {pos} {tag}\n", "\n"),
    "Comments and token numbers": ("", "# sent_id = 1\n", lambda s, i, w, pos, tag: f"{i}\t{w}\t{pos}\t{tag}\n", "\n"),
    "Tabs with a header": ("word\tpos\ttag\n", "", lambda s, i, word, pos, tag: f"{word}\t{pos}\t{tag}\n", "\n"),
    "CSV, sparse sentence ids": (
        "Sentence #,Word,POS,Tag\n",
        "",
        lambda s, i, word, pos, tag: f"{f'Sentence: {s}' * (i == 1)},{quoted(word)},{quoted(pos)},{tag}\n",
        "",
    ),
    "CSV, filled sentence ids": (
        "Sentence #,Word,POS,Tag\n",
        "",
        lambda s, i, word, pos, tag: f"Sentence: {s},{quoted(word)},{quoted(pos)},{tag}\n",
        "",
    ),
    "CoNLL-U Plus": (
        "# global.columns = ID FORM XPOS NE\n",
        "# sent_id = 1\n",
        lambda s, i, word, pos, tag: f"{i}\t{word}\t{pos}\t{tag}\n",
        "\n",
    ),
    "word/TAG": ("", "", lambda s, i, word, pos, tag: f"{word}/{tag} ", "\n"),
    "word|TAG, one a line": ("", "", lambda s, i, word, pos, tag: f"{word}|{tag}\n", "\n"),
}


def seconds(work, *arguments):
    times = []
    for _ in range(3):
        began = time.process_time()
        work(*arguments)
        times.append(time.process_time() - began)
    return min(times)


def write_back(path, layout):
    """All that tagging does, apart from predicting."""
    for chunk in chunks(path, layout):
        chunk.write_labels(Column(["O"], np.zeros(chunk.inputs.size, np.int32)))


def main(path):
    warnings.simplefilter("ignore", gmcrf.DataWarning)
    X, y = gmcrf.read(data() / "sequences/conll2003/eng.train", inputs="0,1")
    X, y = list(X) * 5, y * 5
    size = sum(map(len, y))
    print(f"{size:,} tokens; microseconds a token\n\n| File | Read | Read and write back |\n|---|--:|--:|")
    for name, (top, before, row, after) in FORMS.items():
        with open(path, "w", encoding="utf-8") as file:
            file.write(top)
            for s, (tokens, tags) in enumerate(zip(X, y), 1):
                rows = (row(s, i, *token, tag) for i, (token, tag) in enumerate(zip(tokens, tags), 1))
                file.write(before + "".join(rows) + after)
        inputs, labels = gmcrf.read(path)
        assert labels == y, name
        times = seconds(gmcrf.read, path), seconds(write_back, path, inputs.layout)
        print(f"| {name} | {' | '.join(f'{1e6 * each / size:.2f}' for each in times)} |", flush=True)
    words = [[word for word, _ in tokens] for tokens in X]
    print("\n| Format | Write a new file |\n|---|--:|")
    for name in ("columns", "csv", "conllu", "word-tag"):
        print(f"| {name} | {1e6 * seconds(format_named(name).write, words, y, path) / size:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "tokens"))
