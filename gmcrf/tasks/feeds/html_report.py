"""A page's nodes, coloured by label and confidence, as one HTML file.

It is written from the outline, and holds none of the page's markup: only its escaped text.
"""

from html import escape

from gmcrf.io.markup.outline import BROKEN, HOLDER, HREF, TEXT, Node
from gmcrf.io.rss import Item
from gmcrf.tasks.edits import DROP
from gmcrf.tasks.feeds.labels import DATE, DESCRIPTION, ITEM, JOIN, LINK, TITLE
from gmcrf.tasks.feeds.making import THRESHOLD, Extraction

SURE = 0.9  # below this, a node's probability is written beside it
DEEPEST = 40  # levels of boxes

_HUES = {ITEM: 275, JOIN: 275, TITLE: 45, LINK: 210, DESCRIPTION: 130, DATE: 340}
_STYLE = """
body { font: 14px/1.55 system-ui, sans-serif; margin: 0; color: #1c1c1c; background: #fff; overflow-wrap: anywhere }
header { padding: 10px 20px; border-bottom: 1px solid #ccc; background: #f6f6f6 }
h1 { font-size: 18px; margin: 0 } h2 { font-size: 15px; margin: 10px 0 } header p { margin: 3px 0 }
main { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 28px; padding: 0 20px 20px }
@media (max-width: 800px) { main { display: block } }
section div { margin: 2px 0; padding-left: 6px; border-left: 1px solid #e4e4e4 }
.drop { color: #767676 }
.field { background: hsl(var(--h) 90% 62% / calc(.08 + .5 * var(--p) * var(--p))); border-radius: 3px; padding: 0 2px }
section .item { border-left: 5px solid hsl(var(--h) 60% 55% / calc(.15 + .85 * var(--p))); margin: 10px 0 0;
  background: hsl(var(--h) 60% 55% / .06); padding: 4px 8px }
section .join { margin: 0 }
.unsure { outline: 1px dashed #b00 } sup { color: #b00; font-size: 10px }
code { font-size: 11px; margin: 0 3px }
li { margin-bottom: 10px } li p { margin: 0 } .weak { opacity: .55 }
"""


def report(extraction: Extraction, threshold: float = THRESHOLD) -> str:
    """Draw a page's text, coloured by label and confidence, beside its items.

    Args:
        extraction: What `extract` gave for the page.
        threshold: Items of less confidence are shown faded, after those of the feed.

    Returns:
        An HTML document that needs no other file.
    """
    feed = extraction.feed(threshold)
    key = " ".join(_span(label, label, 1.0) for label in (ITEM, TITLE, LINK, DESCRIPTION, DATE))
    weak = [item for item in extraction.items if item.confidence < threshold]
    items = "".join(_item_html(item, threshold) for item in [*feed.items, *weak])
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{escape(feed.title or feed.link)}</title><style>{_STYLE}</style>"
        f"<header><h1>{escape(feed.title or feed.link)}</h1><p>{escape(feed.link)}</p>"
        f'<p>{key} <span class="drop">dropped</span> · Paler is less sure, and a probability under {SURE} is '
        '<span class="unsure">marked</span>. Point at a node for its tag and label.</p></header>'
        f"<main><section><h2>Page</h2>{_page_html(extraction)}</section>"
        f"<aside><h2>Items in the feed: {len(feed.items)}</h2><ol>{items}</ol></aside></main></html>\n"
    )


def _excerpt(text: str, length: int) -> str:
    return escape(text if len(text) <= length else text[: length - 1] + "…")


def _span(markup: str, label: str, probability: float, hint: str = "") -> str:
    look = f'field" style="--h:{_HUES[label]};--p:{probability:.2f}' if label in _HUES else DROP
    unsure = probability < SURE
    return (
        f'<span class="{"unsure " * unsure}{look}" title="{hint}">{markup}</span>'
        + f"<sup>{probability:.2f}</sup>" * unsure
    )


def _item_html(item: Item, threshold: float) -> str:
    notes = [f"confidence {item.confidence:.2f}" + ", left out" * (item.confidence < threshold)]
    notes += [f"{item.date:%Y-%m-%d %H:%M %z}"] if item.date else []
    return (
        f'<li class="{"weak" * (item.confidence < threshold)}"><b>{escape(item.title)}</b>'
        f'<p class="drop">{" · ".join(notes)}<br>{escape(item.link)}</p><p>{_excerpt(item.description, 240)}</p></li>'
    )


def _page_html(extraction: Extraction) -> str:
    labelling, nodes = extraction.labelling, extraction.page.nodes
    pieces: list[str] = []
    ends: list[int] = []  # of the open boxes
    for node, label in zip(nodes, labelling.labels):
        while ends and ends[-1] <= node.number:
            pieces.append("</div>")
            ends.pop()
        probability = labelling.probability(node.number, label)
        styles = extraction.survey.styles[node.number]
        hint = escape(f"{' > '.join(style.step for style in styles) or node.name}: {label} {probability:.2f}")
        if label in (ITEM, JOIN):
            look = f'class="item{" join" * (label == JOIN)}" style="--h:{_HUES[label]};--p:{probability:.2f}"'
            pieces.append(f'<div {look} title="{hint}">' + f"<sup>{probability:.2f}</sup>" * (probability < SURE))
            ends.append(node.end)
        elif not node.children:
            if node.name == TEXT:
                markup = _excerpt(node.text, 600)
            else:
                markup = f"<code>{'→ ' * (node.name == HREF)}{_excerpt(node.text, 48)}</code>"
            breaks = node.name == TEXT and node.gap == BROKEN and nodes[node.number - 1].name == TEXT
            start = "<br>" if breaks and pieces[-1].endswith(("</span>", "</sup>")) else " " * bool(node.gap)
            pieces.append(start + _span(markup, label, probability, hint))
        elif len(ends) < DEEPEST and _is_block(node, nodes):
            pieces.append(f'<div title="{hint}">')
            ends.append(node.end)
    return "".join(pieces) + "</div>" * len(ends)


def _is_block(node: Node, nodes: list[Node]) -> bool:
    """Whether it begins a line on the page."""
    first = next((leaf for leaf in nodes[node.number : min(node.end, node.number + 8)] if leaf.name == TEXT), None)
    return first is not None and first.gap == BROKEN and node.name != HOLDER
