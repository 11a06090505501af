"""How many planted mistakes `gmcrf suspects` finds: 2% of a corpus's spans are changed, and twice as many are read.

    python benchmarks/suspects.py                       # the types of CoNLL-2003's training spans
    python benchmarks/suspects.py --corpus conll2003/eng.testa --changes type missed extra edge name

"name" changes the type of a name at all its mentions in a document, as a labeller who misreads it would.
"""

import argparse
import random
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from common import data

from gmcrf.data.sequences import Column
from gmcrf.improve import find_suspects
from gmcrf.io.columns.corpus import read_corpus
from gmcrf.labels import schemes

SHARE = 0.02


def read(path):
    """The corpus, and its spans as (first token, end, type)."""
    corpus = read_corpus(path)
    spans = schemes.spans(*corpus.labels, corpus.inputs.offsets, "IOB2")
    return corpus, [(int(start), int(end), spans.kinds[kind]) for start, end, kind in zip(*spans[:3])]


def plant(corpus, spans, change, seed):
    """The spans with mistakes in them, and each mistake as (the true span, the false one). Either may be None."""
    draw, types = random.Random(seed), sorted({span[2] for span in spans})
    words, bounds = corpus.inputs.column(0).values(), set(corpus.inputs.offsets.tolist())
    free = set(range(len(words))).difference(*(range(start, end) for start, end, _ in spans))
    outside = draw.sample(sorted(free), len(free))
    documents, mentions, of_name = corpus.inputs.offsets[corpus.documents], defaultdict(list), {}
    for span in spans:
        of_name[span] = mentions[documents.searchsorted(span[0], side="right"), *words[span[0] : span[1]], span[2]]
        of_name[span].append(span)
    mistakes = []
    for span in draw.sample(spans, len(spans)):
        if len(mistakes) >= round(SHARE * len(spans)):
            break
        start, end, kind = span
        other = draw.choice([name for name in types if name != kind])
        if change == "type":
            mistakes.append((span, (start, end, other)))
        elif change == "name" and span == of_name[span][0]:
            mistakes += [(mention, (*mention[:2], other)) for mention in of_name[span]]
        elif change == "missed":
            mistakes.append((span, None))
        elif change == "extra":
            mistakes.append((None, (token := outside.pop(), token + 1, kind)))
        elif change == "edge" and end - start > 1:
            mistakes.append((span, draw.choice([(start + 1, end, kind), (start, end - 1, kind)])))
        elif change == "edge" and end in free and end not in bounds:
            mistakes.append((span, (start, end + 1, kind)))
    true, false = map(set, zip(*mistakes))
    return sorted((set(spans) - true | false) - {None}), mistakes


def write(source, corpus, spans, path):
    """Copy the file with these spans in its own scheme."""
    tags = ["O"] * corpus.inputs.size
    for start, end, kind in spans:
        tags[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    scheme = schemes.detect(*corpus.labels, corpus.inputs.offsets)
    names, codes = np.unique(tags, return_inverse=True)
    tags = Column(*schemes.convert(names.tolist(), codes, corpus.inputs.offsets, scheme)).values()
    lines = source.read_text().split("\n")
    for number, tag in zip(corpus.inputs.lines.tolist(), tags):
        lines[number - 1] = f"{lines[number - 1].rsplit(None, 1)[0]} {tag}"
    path.write_text("\n".join(lines))


def suspects_of(path, corpus):
    """Each suspect's gold and suggested spans, from the plain call."""

    def spans(suspect, mentions):
        first = int(corpus.inputs.offsets[suspect.input])
        return {(first + mention.start, first + mention.end, mention.label) for mention in mentions}

    return [(spans(suspect, suspect.gold), spans(suspect, suspect.predicted)) for suspect in find_suspects(path)]


def by_majority(corpus, spans):
    """The baseline needs no model: a span is suspect if the same words mostly have another type."""
    words, counts = corpus.inputs.column(0).values(), defaultdict(Counter)
    names = [" ".join(words[start:end]).casefold() for start, end, _ in spans]
    for name, span in zip(names, spans):
        counts[name][span[2]] += 1
    ranked = []
    for name, span in zip(names, spans):
        if rivals := [(count, kind) for kind, count in counts[name].items() if kind != span[2]]:
            count, kind = max(rivals)
            ranked.append((count / counts[name][span[2]], {span}, {(*span[:2], kind)}))
    return [pair for _, *pair in sorted(ranked, key=lambda row: -row[0])]


def shares(ranked, mistakes):
    """The shares of the mistakes that twice as many suspects name, and that they also put right."""
    named = put_right = 0
    top = ranked[: 2 * len(mistakes)]
    for true, false in mistakes:
        for gold, suggested in top:
            if false in gold if false else true in suggested:
                named += 1
                put_right += suggested == {true} - {None}
    return f"{named / len(mistakes):.1%}", f"{put_right / len(mistakes):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="conll2003/eng.train")
    parser.add_argument("--changes", nargs="+", default=["type"], choices=["type", "missed", "extra", "edge", "name"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    source = data() / "sequences" / options.corpus
    corpus, spans = read(source)
    print("| Change | Mistakes | Found | Put right | Found by majority | All suspects | Time | CPU time |")
    print("|---|" + "--:|" * 7)
    for change in options.changes:
        changed, mistakes = plant(corpus, spans, change, options.seed)
        with tempfile.TemporaryDirectory() as folder:
            write(source, corpus, changed, path := Path(folder) / "gold.txt")
            began, cpu_began = time.perf_counter(), time.process_time()
            ranked = suspects_of(path, corpus)
            times = f"{time.perf_counter() - began:.0f} s", f"{time.process_time() - cpu_began:.0f} s"
        baseline, _ = shares(by_majority(corpus, changed), mistakes)
        cells = change, len(mistakes), *shares(ranked, mistakes), baseline, len(ranked), *times
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
