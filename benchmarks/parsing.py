"""The parser on the English Web Treebank, beside the treebank PCFG: python parsing.py [MODEL]

Without a model it first trains one. The PCFG has the parser's binarisation and unary chains, and rules that name the
gold tags, which the parser sees only through features. Its probabilities are relative frequencies.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import GMCRF, data, duration, peak_megabytes, process

import gmcrf
from gmcrf.data.arrays import offsets_from
from gmcrf.engines.tables import blank_tables
from gmcrf.structures.constituency.cky import CKY, TreeChart
from gmcrf.structures.constituency.treebank import Treebank
from gmcrf.tasks import parse

TREES = data() / "trees/ewt-trees"


class PCFG:
    """A tag is the phrase ("tag", its name) over one word."""

    def __init__(self, sentences, trees):
        tagged = [
            [*tree, *((i, i + 1, ("tag", tag)) for i, (_, tag) in enumerate(sentence))]
            for sentence, tree in zip(sentences, trees)
        ]
        words = offsets_from(map(len, sentences))
        self.layer, known = Treebank.read(tagged, words, None)
        grammar = self.layer.productions
        chart = TreeChart(words, len(grammar.top), grammar)
        self.chains = self.shares(known.values[known.values >= 0], grammar.top)
        self.rules = self.shares(chart.fired("rules", [known.values])[1], grammar.rules[:, 0])
        roots = grammar.top[known.values[chart.by_token[words[:-1] + 1] - 1]]
        self.roots = self.shares(roots, np.zeros(len(grammar.is_root), int))[grammar.top]
        self.tags = np.array([shown[-1][1] if shown and type(shown[-1]) is tuple else "" for shown in self.layer.shown])

    @staticmethod
    def shares(events, contexts):
        counts = np.bincount(events, minlength=len(contexts))
        with np.errstate(divide="ignore"):
            return np.log(counts / np.maximum(np.bincount(contexts, counts)[contexts], 1))

    def parse(self, sentence):
        """The most probable tree, or None."""
        words = offsets_from([len(sentence)])
        chart = TreeChart(words, len(self.chains), self.layer.productions)
        spans, rules = tables = blank_tables(chart, is_double=False)
        rules.own()[:, : len(self.rules)] = self.rules
        scores = spans.own()[:, : len(self.chains)]
        scores[:] = self.chains
        scores[len(sentence) - 1] += self.roots
        scores[chart.by_token[:-1]] += np.where(np.array(sentence)[:, 1:] == self.tags, 0, -np.inf)
        [states], [score] = CKY(chart).best(tables)
        return [s for s in self.layer.decode(states, words)[0] if type(s[2]) is str] if score > -np.inf else None


def main(model, folder):
    if model is None:
        model, began = folder / "parser.crf", time.perf_counter()
        megabytes = peak_megabytes([*GMCRF, "train", "--task", "parse", TREES / "train.mrg", "-o", model, "--quiet"])
        print(f"Training: {duration(time.perf_counter() - began)}, {megabytes:,.0f} MB")
    sentences, gold = gmcrf.read_treebank(TREES / "test.mrg")
    seconds = process([*GMCRF, "tag", model, TREES / "test.mrg"])
    print(f"gmcrf tag, the whole command: {len(sentences) / seconds:,.0f} sentences a second")
    found = gmcrf.load(model).predict(sentences)
    ours = parse.compare(sentences, gold, found)
    print(f"Parser: F1 {100 * ours['short']['f1']:.2f} up to 40 words, {100 * ours['f1']:.2f} on all")

    pcfg = PCFG(*gmcrf.read_treebank(TREES / "train.mrg"))
    short = [(s, tree, own) for s, tree, own in zip(sentences, gold, found) if len(s) <= parse.SHORT]
    # Where the PCFG has no tree it gets the parser's, so that its gaps do not count against it.
    trees = [pcfg.parse(sentence) for sentence, _, _ in short]
    filled = [own if tree is None else tree for tree, (_, _, own) in zip(trees, short)]
    f1 = parse.compare(*list(zip(*short))[:2], filled)["f1"]
    print(f"PCFG: F1 {100 * f1:.2f} up to 40 words; {trees.count(None)} of {len(short):,} sentences have no tree")
    print(f"The parser has {1 - (1 - ours['short']['f1']) / (1 - f1):.1%} less error")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(next(iter(sys.argv[1:]), None), Path(folder))
