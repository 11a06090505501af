"""Errors or suspects as one HTML page, which loads nothing else."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from typing import TYPE_CHECKING

from gmcrf.display.tables import Html, element
from gmcrf.errors import escape_controls

if TYPE_CHECKING:
    from gmcrf.improve.mistakes.findings import Finding, Findings, Mention

PAGE_OPENING = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="gmcrf">'
_HEAD = """<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --paper: #fff; --line: #dde1e6; --wash: #f4f6f8;
  --gold: #fdeeb8; --model: #d5e8fb; --mark: #e3e6ea }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ed; --soft: #9ba5b0; --paper: #15181c; --line: #333941;
  --wash: #1f242a; --gold: #54440f; --model: #173f66; --mark: #3a414a } }
* { box-sizing: border-box }
[hidden] { display: none !important }
body { max-width: 84rem; margin: auto; padding: 1.5rem 1rem 4rem; font: 15px/1.5 system-ui, sans-serif;
  color: var(--ink); background: var(--paper); overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.4rem }
p { margin: 0 }
body > p, output, .place, .none, .columns { color: var(--soft) }
header { position: sticky; top: 0; z-index: 1; padding-top: .8rem; background: var(--paper) }
form { display: flex; flex-wrap: wrap; gap: .4rem; align-items: center; margin-bottom: .7rem }
form label, select, [type=search] { padding: .3rem .6rem; border: 1px solid var(--line);
  border-radius: .4rem; font: inherit; color: inherit; background: var(--paper) }
select { max-width: 10.2rem }
form label { cursor: pointer }
form label:has(:checked) { color: var(--paper); background: var(--ink) }
form label:has(:focus-visible) { outline: 2px solid #2176c7; outline-offset: 1px }
[type=radio] { position: absolute; opacity: 0 }
[type=search] { flex: 1 1 8rem; min-width: 0 }
ol { margin: 0; padding: 0; list-style: none; content-visibility: auto; contain-intrinsic-height: auto 200rem }
li, .columns { display: grid; grid-template-columns: 10rem 1fr 1fr 2.4fr; gap: .3rem 1.2rem; padding: .55rem .4rem;
  border-bottom: 1px solid var(--line) }
li:hover { background: var(--wash) }
.columns { padding-block: .2rem; font-size: .85rem; text-transform: capitalize }
.kind { font-weight: 600 }
.place { display: block; font-size: .85rem }
.score { float: right; font-variant-numeric: tabular-nums }
.span { display: inline-block; margin-bottom: .15rem; padding: 0 .4rem; border-radius: .3rem; text-align: start }
[dir=rtl][data-side] { text-align: left }
.span b { margin-inline-start: .2rem; font-size: .75rem; unicode-bidi: isolate }
.gold .span { background: var(--gold) }
.model .span { background: var(--model) }
mark { padding: 0 .15rem; border-radius: .2rem; font-weight: 600; color: inherit; background: var(--mark) }
@media (max-width: 48rem) {
  header { position: static; border-bottom: 1px solid var(--line) }
  .columns { display: none }
  li { grid-template-columns: 1fr 1fr; padding-inline: 0 }
  li > :first-child, li > p { grid-column: 1 / -1; order: -1 }
  .place { display: inline; margin-left: .6rem }
  [data-side]::before { content: attr(data-side); display: block; font-size: .75rem; color: var(--soft) }
}
</style>"""

_SCRIPT = """<script>
const form = document.forms[0], fields = form.elements;
const rows = Array.from(document.querySelectorAll("li"), row => ({
  row,
  labels: Array.from(row.querySelectorAll("b"), label => label.textContent),
  text: (row.querySelector(".place").textContent + " " + row.lastChild.textContent).toLowerCase(),
}));
function filter() {
  const kind = fields.kind.value, label = fields.label.value, pair = fields.pair.value;
  const query = fields.query.value.trim().toLowerCase();
  for (const {row, labels, text} of rows) {
    const fits = (!kind || row.dataset.kind === kind) && (!pair || row.dataset.pair === pair);
    row.hidden = !(fits && (!label || labels.includes(label)) && text.includes(query));
  }
  let shown = 0;
  for (const list of document.querySelectorAll("ol")) {
    const count = list.querySelectorAll("li:not([hidden])").length;
    list.style.containIntrinsicHeight = `auto ${4 * count}rem`;
    list.hidden = !count;
    shown += count;
  }
  fields.shown.value = shown < rows.length ? shown.toLocaleString("en") + " shown" : "";
}
form.addEventListener("input", () => {
  filter();
  scrollTo(0, 0);
});
form.addEventListener("submit", event => event.preventDefault());
addEventListener("pageshow", filter);
</script>"""

_BLOCK = 50  # rows in a list; the browser lays out only the lists that are in view
_RANKING = "The likeliest mistakes come first, and a kind says what may be amiss with the gold."


def render_page(findings: Findings) -> str:
    """Return the page's markup."""
    title, answer = _plain(findings.title()), findings.answer_name
    columns = ["kind, score" if findings.is_ranked else "kind", "gold", answer, "context"]
    header = element(
        "header", _filters(findings), element("div", *(element("span", c) for c in columns), class_="columns")
    )
    rows = [_row(finding, findings.short_place(finding), answer) for finding in findings]
    lists = "\n".join(element("ol", *rows[first : first + _BLOCK]) for first in range(0, len(rows), _BLOCK))
    note = element("p", findings.totals(), f" {_RANKING}" * findings.is_ranked)
    body = f"{element('h1', title)}{note}{header}\n{lists}\n{_SCRIPT}"
    return f"{PAGE_OPENING}\n{element('title', title)}\n{_HEAD}</head>\n<body>{body}</body></html>\n"


def _filters(findings: Findings) -> Html:
    choices = [
        ("", f"all {len(findings):,}"),
        *((kind, f"{kind} {count:,}") for kind, count in findings.counts.items()),
    ]
    kinds = [
        element("label", Html(f'<input type="radio" name="kind" value="{kind}"{" checked" * (not kind)}>'), text)
        for kind, text in choices
    ]
    labels = Counter(label for one in findings for label in sorted({_plain(s.label) for s in one.gold + one.predicted}))
    menus = _menu("label", "any label", labels), _menu("pair", "any confusion", Counter(map(_pair, findings)))
    search = Html('<input type="search" name="query" dir="auto" placeholder="Search" aria-label="Search">')
    return element("form", *kinds, *menus, search, element("output", name="shown"))


def _menu(name: str, title: str, counts: Counter[str]) -> Html:
    options = [element("option", f"{value} ({count:,})", value=value) for value, count in counts.most_common()]
    return element("select", Html(f'<option value="">{title}</option>'), *options, name=name, aria_label=title)


def _pair(finding: Finding) -> str:
    """Name what was taken for what."""
    sides = (
        " + ".join(sorted({span.label for span in spans})) or "none" for spans in (finding.gold, finding.predicted)
    )
    return _plain("\u200e → ".join(sides))  # the mark keeps the gold on the left among right-to-left labels


def _row(finding: Finding, place: str, answer: str) -> Html:
    score = [] if finding.score is None else [element("span", f"{finding.score:.1f}", class_="score", title="Score")]
    about = element("span", finding.kind, class_="kind"), element("span", _plain(place), class_="place")
    before, text, after = map(_plain, (finding.before, finding.text, finding.after))
    direction = _direction(before + text + after)
    return element(
        "li",
        element("div", *score, *about),
        element("div", _spans(finding.gold), class_="gold", data_side="gold", dir=direction),
        element("div", _spans(finding.predicted), class_="model", data_side=answer, dir=direction),
        element("p", before, element("mark", text), after, dir=direction),
        data_kind=finding.kind,
        data_pair=_pair(finding),
    )


def _spans(spans: list[Mention]) -> Html:
    chips = [
        element("span", element("bdi", _shorten(span.text)), " ", element("b", _plain(span.label)), class_="span")
        for span in spans
    ]
    return Html(" ".join(chips)) if chips else element("span", "none", class_="none")


def _shorten(text: str) -> str:
    """Keep a long span's edges, since the context has the whole of it."""
    return _plain(text if len(text) <= 80 else f"{text[:35]} … {text[-35:]}")


def _plain(text: str) -> str:
    """Spell out the controls that would hide or reorder the text around them."""
    return escape_controls(re.sub(r"\s+", " ", text))


def _direction(text: str) -> str:
    """The direction of most letters. A browser's `auto` goes by the first, which may be of a foreign name."""
    if text.isascii():
        return ""
    classes = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if classes["R"] + classes["AL"] > classes["L"] else ""
