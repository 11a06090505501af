"""Trains the general feed model that the package ships: python -m tools.feeds.build_general OUTPUT FOLDER...

Beside the saved pages below the folders, it learns from a disguised copy of each and from synthetic pages.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy

from lxml import etree

from gmcrf.io.files import FilePath
from gmcrf.io.markup.outline import HEADINGS, Outline
from gmcrf.tasks.feeds.learning import TrainingPage, learn_general
from gmcrf.tasks.feeds.supervision.pairs import Pair, read_pairs
from tools.feeds.synthetic_pages import synthetic_page

SYNTHETIC_PAGES = 480
MOST_NODES = 1500  # a larger page is not also shown in disguise

_SEMANTIC = ("article", "aside", "footer", "header", "main", "nav", "section", "time")


def synthetic_pages(count: int = SYNTHETIC_PAGES) -> list[TrainingPage]:
    """Generate pages, each aligned with its complete feed."""
    pages = map(synthetic_page, range(count))
    return [TrainingPage.of(Pair(Outline(page), feed.link, feed), True) for page, feed in pages]


def disguise(pairs: Iterable[Pair]) -> Iterator[TrainingPage]:
    """Yield each page without its class names, or else without headings and the tags that name regions."""
    for number, pair in enumerate(pairs):
        if len(pair.outline.nodes) > MOST_NODES:
            continue
        root = deepcopy(pair.outline.root)
        for element in root.iter("*"):
            if number % 2:
                element.tag = "div" if element.tag in (*HEADINGS, *_SEMANTIC) else element.tag
            else:
                for key in ("class", "id", "role", "rel", "itemprop"):
                    element.attrib.pop(key, None)
        outline = Outline(etree.tostring(root, encoding=str, method="html"))
        yield TrainingPage.of(pair._replace(outline=outline), False)


def build(output: FilePath, folders: Sequence[FilePath], synthetic: int = SYNTHETIC_PAGES) -> None:
    """Train on the folders' pages and on so many `synthetic` ones, and save the model."""
    learn_general(folders, extra=[*disguise(read_pairs(folders)), *synthetic_pages(synthetic)]).save(output)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    build(sys.argv[1], sys.argv[2:])
