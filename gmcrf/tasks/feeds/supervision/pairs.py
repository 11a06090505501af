"""Saved pages, each beside the feed that it should give."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gmcrf.errors import DataError, DataWarning
from gmcrf.io.compression import ENDINGS, plain_name
from gmcrf.io.files import FilePath, Source
from gmcrf.io.markup.outline import Outline
from gmcrf.io.markup.pages import files_below
from gmcrf.io.rss import Feed, read_feed, web_address
from gmcrf.tasks.feeds.page.survey import Survey
from gmcrf.tasks.feeds.supervision.matching import address_key

PAGES, FEEDS = (".html", ".htm", ".xhtml"), (".xml", ".rss", ".atom")
SUFFIXES = PAGES + FEEDS
"""Of the files that are read as pages and feeds."""

# Folders, or pages beside their feeds; or (page, feed) as `Outline` and `read_feed` take them, or with a `Feed`.
Examples: TypeAlias = FilePath | Iterable[FilePath | tuple[bytes | str | Source, Feed | bytes | Source]]


class Pair(NamedTuple):
    """A page and the feed that it should give."""

    outline: Outline
    url: str  # of the page
    feed: Feed

    def survey(self) -> Survey:
        return Survey(self.outline, self.url)


def read_pairs(examples: Examples, encoding: str | None = None) -> Iterator[Pair]:
    """Read each page with its feed, and work out the page's address."""
    for example in [examples] if isinstance(examples, str | os.PathLike) else examples:
        for page, source in [example] if isinstance(example, tuple) else _files(Path(example)):
            outline = Outline(page, encoding=encoding)
            feed = source if isinstance(source, Feed) else read_feed(source)
            yield Pair(outline, _address(outline, feed), feed)


def _files(path: Path) -> list[tuple[Path, Path]]:
    """List (page, feed) for one page, or for each page below a folder."""
    path.stat()
    pages = files_below(path, PAGES) if path.is_dir() else [path]
    endings = [suffix + packed for packed in ("", *ENDINGS) for suffix in (*FEEDS, *map(str.upper, FEEDS))]
    feeds = [next(filter(Path.is_file, map(Path(plain_name(page)).with_suffix, endings)), None) for page in pages]
    pairs = [(page, feed) for page, feed in zip(pages, feeds) if feed not in (None, page) and feed]
    if not pairs:
        raise DataError(f"{path}: there is no page NAME.html with its feed NAME.xml beside it")
    if alone := [page for page, feed in zip(pages, feeds) if feed is None]:
        more = f", and so are {len(alone) - 1} more" * (len(alone) > 1)
        warnings.warn(f"{alone[0]} has no feed beside it and is left out{more}", DataWarning, stacklevel=4)
    return pairs


def _address(outline: Outline, feed: Feed) -> str:
    """Choose the page's address that explains most of its feed's links. The feed's own link may be the site's."""
    root = outline.root
    claimed = root.xpath("*/link[@rel='canonical']/@href | */meta[@property='og:url']/@content")
    first = next((item.link for item in feed.items if item.link), "")
    options = [feed.link, *(web_address(feed.link or first, claim.strip()) for claim in claimed)]
    options += [feed.link.rstrip("/") + "/" * bool(feed.link), *(web_address(first, up) for up in ("/", ".", ".."))]
    if not (options := list(dict.fromkeys(filter(None, options)))):
        raise DataError(f"{outline.name}: its feed has no http or https link; give the page's address as the channel's")
    wanted = {address_key(item.link) for item in feed.items}
    relative = [href for href in dict.fromkeys(root.xpath("//a/@href")) if not href.startswith("http")][:500]
    return max(options, key=lambda url: len(wanted & {address_key(web_address(url, href)) for href in relative}))
