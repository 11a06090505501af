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
from gmcrf.formats.outline import BROKEN, Outline, joined
from gmcrf.tasks.edits import DROP, Schema
from gmcrf.tasks.feeds.cues import MARGINS, named
from gmcrf.tasks.feeds.survey import Survey, width
from gmcrf.templates import Nodes, Siblings, given

FOLDS = 5
SCHEMA = Schema({"article": ["body"]})


class Sections:
    """A page as a tree whose leaves are whole lines of text: paragraphs, headings, entries of menus."""

    def __init__(self, html, url):
        outline = Outline(html)
        self.survey, nodes = Survey(outline, url), outline.nodes
        lines = []
        for leaf in outline.texts(nodes[0]):
            if leaf.gap == BROKEN or not lines:
                lines.append([])
            lines[-1].append(leaf)
        self.lines = {line[0].number: line for line in lines}  # by their first nodes
        self.counts = Counter()  # lines below each node
        self.prose = Counter()  # unlinked characters in its long lines
        self.nearby = Counter()  # the same, but counting less with each level between
        for number, line in self.lines.items():
            size = sum(width(leaf.text) for leaf in line if not self.is_linked(leaf))
            size *= (size > 60) * (0.2 if self.survey.cues[number] & MARGINS else 1)
            block = outline.around(*line)
            for level, above in enumerate([block, *outline.ancestors(block)]):
                self.nearby[above.number] += size * 0.5 ** max(level - 1, 0) * (level > 0)
            for above in [nodes[number], *outline.ancestors(nodes[number])]:
                self.counts[above.number] += 1
                self.prose[above.number] += size
        self.core = nodes[max(self.nearby, key=self.nearby.get, default=0)]
        self.kept = [
            node for node in nodes if not node.number or node.number in self.lines or self.counts[node.number] > 1
        ]
        place = {node.number: n for n, node in enumerate(self.kept)}
        self.parents = [
            next((place[above.number] for above in outline.ancestors(node) if above.number in place), -1)
            for node in self.kept
        ]
        self.texts = [joined(self.lines.get(node.number, ())) for node in self.kept]
        self.tree = gmcrf.Tree(self.parents, {"text": self.texts})
        self.paths = Counter()  # prose at each place in the template
        for number, line in self.lines.items():
            self.paths[self.path(line)] += self.prose[number]

    def is_linked(self, leaf):
        return "in=anchor" in named("in", self.survey.cues[leaf.number])

    def block(self, line):
        return self.survey.outline.around(*line)

    def path(self, line):
        return re.sub(r"(/(a|b|i|em|span|strong)(\.[^/]*)?)+$", "", self.survey.paths[self.block(line).number])

    def features(self, node, text):
        survey, core, total = self.survey, self.core, self.prose[self.core.number] + 1
        side = "in" if node in core else "over" if core in node else "before" if node.number < core.number else "after"
        cues = survey.cues[node.number] & ~survey.cues[core.number]
        if not text:
            return ["box"]
        line = self.lines[node.number]
        block, path = self.block(line), self.path(line)
        links = sum(leaf.size for leaf in line if self.is_linked(leaf)) / len(text)
        tags = {style.tag for style in survey.styles[block.number]} | {survey.nodes[block.parent].name}
        box = next((above for above in survey.outline.ancestors(node) if self.counts[above.number] > 1), node)
        likeness = self.paths[path] / (max(self.paths.values()) + 1)
        progress = (node.number - core.number) / (core.end - core.number)
        return [
            side,
            *named("in", cues),
            *steps("box prose", self.prose[box.number] / total, 0.01, 0.1, 0.4, 0.8),
            *steps("box links", box.linked / box.size, 0.2, 0.5, 0.8),
            *(f"tag {tag}" for tag in tags),
            *steps("width", width(text), 10, 25, 50, 100, 200),
            *steps("links", links, 0.1, 0.5, 0.9),
            *steps("alike", likeness, 0.02, 0.2, 0.5, 0.95),
            *steps(f"{side} alike", likeness, 0.5),
            *steps("progress", progress, -0.5, 0.05, 0.8, 0.95, 1.5),
            *steps("repeated", survey.repeats[line[0].text], 2),
            *(f"word {word}" for word in set(words(text.lower())[:6])),
            f"ends {text[-1] if not text[-1].isalnum() else 'a'}",
            f"child of core {block.parent == core.number}",
            f"dated {node.number in survey.dates}",
            f"styled {all(survey.near(leaf) and survey.styles[leaf.number] for leaf in line)}",
        ]

    def described(self):
        """The tree that the CRF reads."""
        rows = [self.features(node, text) for node, text in zip(self.kept, self.texts)]
        return gmcrf.Tree(self.parents, {"f": rows})

    def labels(self, body):
        """A line is in the body if most of its 4-grams are; a short one, if it also stands beside such a line."""
        known, spelt = shingles(body), f" {' '.join(words(body))} "
        found = {}
        for n, text in enumerate(self.texts):
            if len(words(text)) > 5:
                grams = shingles(text)
                found[n] = 2 * sum(gram in known for gram in grams) > len(grams)
        sure = [n for n, holds in found.items() if holds] or [0]
        labels = [DROP if text else "article" for text in self.texts]
        for n, text in enumerate(self.texts):
            is_near = sure[0] - 2 <= n <= sure[-1] + 2
            if found.get(n, text and is_near and f" {' '.join(words(text))} " in spelt):
                labels[n] = "body"
        return labels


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
        pages.append((fold, page.described(), page.labels(entry["articleBody"]), entry["articleBody"], page.tree))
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
