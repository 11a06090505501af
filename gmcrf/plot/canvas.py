"""What the pictures share: figures, colours, and text that stays text."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib import font_manager, pyplot, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.textpath import text_to_path

from gmcrf.display import tables

BLUE, ORANGE = (to_hex((r / 255, g / 255, b / 255)) for r, g, b in (tables.FOR, tables.AGAINST))
INK, GREY = "#222222", "#b4b4b4"
SIGNED = LinearSegmentedColormap.from_list("signed", [ORANGE, "white", BLUE]).with_extremes(bad="#e6e6e6")
POINTS = 9
# For the scripts that matplotlib's own font lacks.
FALLBACKS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Microsoft YaHei", "Arial Unicode MS")


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax`, or else the axes of a new figure of this size in inches."""
    return ax if ax is not None else pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _families() -> list[str]:
    return [*rcParams["font.family"], *_fallbacks(len(font_manager.fontManager.ttflist))]


@cache
def _fallbacks(count: int) -> list[str]:
    """List the fallbacks among the `count` fonts that matplotlib knows by now."""
    installed = {font.name for font in font_manager.fontManager.ttflist[:count]}
    return [name for name in FALLBACKS if name in installed]


def text_style(size: float = POINTS) -> dict[str, Any]:
    """Give the properties of users' text, in which a dollar sign or a backslash means nothing."""
    return {"parse_math": False, "usetex": False, "fontsize": size, "fontfamily": _families()}


def width_in_inches(texts: Iterable[str]) -> float:
    """Measure the longest line of these texts."""
    font = font_manager.FontProperties(family=_families(), size=POINTS)
    lines = {line for text in texts for line in text.split("\n")}
    return max((text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines), default=0) / 70


def short_names(labels: Iterable[Any]) -> list[str]:
    """Name labels. Long bundles such as NOUN+Case=Nom|Number=Sing lose their keys, if they stay apart without."""
    texts = [str(label) for label in labels]
    bare = [re.sub(r"[\w\[\]]+=", "", text) for text in texts]
    if max(map(len, texts), default=0) > 24 and len(set(bare)) == len(set(texts)):
        texts = bare
    return [tables.printable(text, 100) for text in texts]


def set_title(ax: Axes, title: str) -> None:
    ax.set_title(title, loc="left", **text_style(POINTS + 2))
