"""Extract an article's main text by labelling a page's sections, with the parts that make feeds.

    python examples/articles.py FOLDER

FOLDER is scrapinghub's article-extraction benchmark: ground-truth.json and html/*.html.gz. The score is its F1 of word
4-grams, cross-validated so that no host is both trained on and scored.
"""

import gzip
import json
import re
import sys
from bisect import bisect
from collections import Counter
from pathlib import Path
from statistics import mean
from urllib.parse import urlsplit

import gmcrf
from gmcrf.io.markup.outline import BROKEN, Outline, join_texts
from gmcrf.tasks.edits import DROP, Schema
from gmcrf.tasks.feeds.page.class_words import ANCHOR, MARGINS, cue_features
from gmcrf.tasks.feeds.page.survey import Survey, width
from gmcrf.templates import Nodes, Siblings, given

FOLDS = 5
SCHEMA = Schema({"article": ["body"]})


class Sections:
    """A page's lines of text: paragraphs, headings, entries of menus. In the tree they are the root's children."""

    def __init__(self, html, url):
        self.outline = outline = Outline(html)
        self.survey, self.lines = Survey(outline, url), []
        for leaf in outline.texts(outline.nodes[0]):
            if leaf.gap == BROKEN or not self.lines:
                self.lines.append([])
            self.lines[-1].append(leaf)
        self.texts = [join_texts(line) for line in self.lines]
        self.blocks = [outline.around(*line) for line in self.lines]
        self.counts = Counter()  # lines below each node
        self.prose = Counter()  # unlinked characters in its long lines
        self.places = Counter()  # the same, by place in the template
        nearby, passed = Counter(), 0  # the same, but less for each level between, and late in the page
        for line, block in zip(self.lines, self.blocks):
            size = sum(width(leaf.text) for leaf in line if not self.is_linked(leaf))
            size *= (size > 60) * (0.2 if self.survey.cues[block.number] & MARGINS else 1)
            self.places[self.place(block)] += size
            for level, above in enumerate(outline.ancestors(block)):
                nearby[above] += size * 0.5**level / (1 + passed / 2000)
                self.counts[above] += 1
                self.prose[above] += size
            passed += size
        self.core = max(nearby, key=nearby.get, default=outline.nodes[0])

    def is_linked(self, leaf):
        return self.survey.cues[leaf.number] & ANCHOR

    def place(self, block):
        return re.sub(r"(/(a|b|i|em|span|strong)(\.[^/]*)?)+$", "", self.survey.paths[block.number])

    def features(self, line, block, text):
        survey, core, first = self.survey, self.core, line[0]
        side = "in" if first in core else "before" if first.number < core.number else "after"
        box = next((above for above in self.outline.ancestors(block) if self.counts[above] > 1), block)
        likeness = self.places[self.place(block)] / (max(self.places.values()) + 1)
        return [
            side,
            *cue_features("in", survey.cues[first.number] & ~survey.cues[core.number]),
            *(f"tag {tag}" for tag in {box.name, *(style.tag for style in survey.styles[block.number])}),
            *steps("box prose", self.prose[box] / (self.prose[core] + 1), 0.01, 0.1, 0.4, 0.8),
            *steps("box links", box.linked / box.size, 0.2, 0.5, 0.8),
            *steps("width", width(text), 10, 25, 50, 100, 200),
            *steps("links", sum(leaf.size for leaf in line if self.is_linked(leaf)) / len(text), 0.1, 0.5, 0.9),
            *steps("alike", likeness, 0.02, 0.2, 0.5, 0.95),
            *steps(f"{side} alike", likeness, 0.5),
            *steps("progress", (first.number - core.number) / (core.end - core.number), -0.5, 0.05, 0.8, 0.95, 1.5),
            *steps("repeated", survey.repeats[first.text], 2),
            *(f"word {word}" for word in sorted(set(words(text.lower())[:6]))),
            f"ends {'a' if text[-1].isalnum() else text[-1]}",
            f"in core's own {box is core}",
            f"dated {first.number in survey.dates}",
        ]

    def tree(self, column, values):
        return gmcrf.Tree([None] + [0] * len(self.lines), {column: [None, *values]})

    def labels(self, body):
        """A line is in the body if most of its 4-grams are; a short one, if it is and stands near such a line."""
        known, spelt = shingles(body), f" {' '.join(words(body))} "
        found = {}
        for n, text in enumerate(self.texts):
            if len(grams := shingles(text)) > 2:
                found[n] = 2 * sum(gram in known for gram in grams) > len(grams)
        sure = [n for n, holds in found.items() if holds] or [0]
        for n, text in enumerate(self.texts):
            found.setdefault(n, sure[0] - 2 <= n <= sure[-1] + 2 and f" {' '.join(words(text))} " in spelt)
        return ["article", *("body" if found[n] else DROP for n in range(len(self.texts)))]


def steps(name, value, *bounds):
    return [f"{name} over {bound}" for bound in bounds[: bisect(bounds, value)]]


def words(text):
    return re.findall(r"\w+", text)


def shingles(text):
    tokens = words(text)
    return Counter(tuple(tokens[n : n + 4]) for n in range(max(len(tokens) - 3, 1)) if tokens)


def f1(pairs):
    """Precision and recall are each averaged over (right, extracted) texts."""
    grams = [(shingles(right), shingles(extracted)) for right, extracted in pairs]
    precision = mean((right & own).total() / own.total() for right, own in grams if own)
    recall = mean((right & own).total() / right.total() for right, own in grams if right)
    return 2 * precision * recall / (precision + recall)


def cross_validated(folder):
    truth = json.loads((folder / "ground-truth.json").read_text(encoding="utf-8"))
    hosts = sorted({urlsplit(entry["url"]).hostname for entry in truth.values()})
    pages = []
    for name, entry in truth.items():
        page = Sections(gzip.decompress((folder / f"html/{name}.html.gz").read_bytes()).decode(), entry["url"])
        fold = hosts.index(urlsplit(entry["url"]).hostname) % FOLDS
        tree, body = page.tree("f", map(page.features, page.lines, page.blocks, page.texts)), entry["articleBody"]
        pages.append((fold, tree, page.labels(body), body, page.tree("text", page.texts)))
    for fold in range(FOLDS):
        X, y = zip(*((tree, labels) for own, tree, labels, *_ in pages if own != fold))
        model = gmcrf.CRF(
            [Nodes(given), Siblings(), *SCHEMA.constraints()], c2=10, min_count=5, pairs="all", tol=1e-3
        ).fit(X, y)
        for own, tree, _, body, plain in pages:
            if own == fold:
                yield body, SCHEMA.xml(plain, model.predict_single(tree)).findtext("body", "")


if __name__ == "__main__":
    print(f"F1 {f1(cross_validated(Path(sys.argv[1]))):.4f}")
