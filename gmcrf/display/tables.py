"""Tables for a terminal or a notebook. Whatever is put in them stays text."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

FOR, AGAINST = (33, 118, 199), (222, 110, 35)  # blue and orange, which colour-blind eyes tell apart too


class Cell(NamedTuple):
    """A number as it is shown. `shade` runs from -1, strongly against, to 1."""

    text: str
    shade: float = 0.0


def printable(value: Any, longest: int = 120) -> str:
    """Put a value on one line, with control characters and lone surrogates spelt as escapes."""
    text = str(value)
    if len(text) > longest:
        text = f"{text[: longest - 1 - longest // 2]}…{text[-(longest // 2) :]}"
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in text)


def width_of(text: str) -> int:
    """Measure a text in a terminal's columns."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def signed(value: float, largest: float) -> Cell:
    """Make a cell for a signed number, shaded by its share of `largest`."""
    return Cell(f"{value:+.3f}", max(-1.0, min(value / largest, 1.0)) if 0 < largest < float("inf") else 0.0)


def text_table(rows: Sequence[Sequence[Any]]) -> list[str]:
    """Lay rows out as lines of text. Columns that hold a Cell are set to the right."""
    columns = []
    for column in zip(*rows):
        texts = [cell.text if isinstance(cell, Cell) else printable(cell) for cell in column]
        width, to_right = max(map(width_of, texts)), any(isinstance(cell, Cell) for cell in column)
        gaps = (" " * (width - width_of(text)) for text in texts)
        columns.append([gap + text if to_right else text + gap for gap, text in zip(gaps, texts)])
    return ["  ".join(row).rstrip() for row in zip(*columns)]


class Html(str):
    """Markup that `element` made. Any other string is escaped."""

    __slots__ = ()


def element(name: str, /, *children: Any, **attributes: str) -> Html:
    """Make an HTML element. Children that are not `Html` are escaped. `class_` and `data_x` spell class and data-x."""
    from html import escape

    inside = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children)
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items() if value)
    return Html(f"<{name}{''.join(pairs)}>{inside}</{name}>")


def tint(shade: float) -> str:
    """Give the CSS background of a shade. It is translucent, to suit light and dark pages."""
    red, green, blue = FOR if shade > 0 else AGAINST
    return f"background:rgba({red},{green},{blue},{0.55 * abs(shade):.2f});" if shade else ""


def html_table(rows: Sequence[Sequence[Any]], header: bool = True) -> Html:
    """Lay rows out as an HTML table. Columns that hold a Cell are set to the right."""
    to_right = [any(isinstance(cell, Cell) for cell in column) for column in zip(*rows)]

    def line(name: str, row: Iterable[Any]) -> Html:
        cells = []
        for cell, right in zip(row, to_right):
            text, shade = cell if isinstance(cell, Cell) else (printable(cell), 0)
            style = f"padding:2px 8px;white-space:pre;text-align:{'right' if right else 'left'};{tint(shade)}"
            cells.append(element(name, text, style=style))
        return element("tr", *cells)

    head = element("thead", *(line("th", row) for row in rows[:header]))
    body = element("tbody", *(line("td", row) for row in rows[header:]))
    return element("table", head, body, style="border-collapse:collapse;font-variant-numeric:tabular-nums")


def notebook_html(*parts: Html) -> str:
    """Wrap markup for a notebook, with classes that keep Jupyter from setting `$...$` as mathematics."""
    page = f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{"".join(parts)}</div>'
    return page.encode("utf-8", "backslashreplace").decode()
