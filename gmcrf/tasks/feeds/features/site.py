"""The features of a site's model. Each names a place in the template, so that in another template few are known."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from gmcrf.io.markup.outline import HREF, TEXT
from gmcrf.tasks.feeds.features.items import TRUSTED, Features, Row
from gmcrf.tasks.feeds.page.class_words import Style
from gmcrf.tasks.feeds.page.survey import PROSE, link_shape, width


def place_rows(page: Features) -> Iterator[Row]:
    """Yield each node's features: its path, its position among its siblings, and the classes around it."""
    survey = page.survey
    ranks, lefts = _sibling_positions(page)
    # Per node, for itself and its nearest ancestors: their styles, and the path above those that lie in a record.
    lines: list[tuple[tuple[tuple[Style, ...], str | None], ...]] = []
    for node, kind, role, record in zip(page.nodes, page.kinds, page.roles, page.hosts):
        number = node.number
        entry = survey.styles[number], survey.paths[node.parent] if record and role != "record" else None
        lines.append((entry, *lines[node.parent][:3]) if number else (entry,))
        tags, path = f"{kind} {survey.tags[number]}", f"{kind} {survey.paths[number]}"
        place = f"{ranks[node.parent]}.{ranks[number]}"
        row = [f"path={path}", f"role={role} {tags}", f"place={place} {path}", f"after={lefts[number]} {path}"]
        row += _surroundings(kind, tags, lines[number])
        if kind == HREF:
            row += [f"to={link_shape(survey.link_at[number].url)}"] * TRUSTED * (role == "lead")
        elif kind == TEXT:
            shape = "date" if number in survey.dates else bisect_right((8, 32, PROSE), width(node.text))
            row.append(f"shape={shape} {path}")
            if node.size < 32 and survey.repeats[node.text] > 1:
                row.append(f"text={node.text} {path}")
        yield tuple(row)


def _sibling_positions(page: Features) -> tuple[list[int], list[str]]:
    """Find, for each node in a record, how many elder siblings have its style, and the style of the last."""
    ranks, lefts = [0] * len(page.nodes), [""] * len(page.nodes)
    for node in page.nodes:
        if node.children:
            count, left = Counter[str](), ""
            for child in node.children:
                styles = page.survey.styles[child.number]
                step = styles[0].step if styles else ""
                if page.hosts[child.number] and page.roles[child.number] not in ("record", "run"):
                    ranks[child.number], lefts[child.number] = min(count[step], 5), left
                count[step] += 1
                left = step
    return ranks, lefts


@lru_cache(1024)
def _surroundings(kind: str, tags: str, line: tuple[tuple[tuple[Style, ...], str | None], ...]) -> Row:
    """The classes of a node and its nearest ancestors, and the parts of its record that it lies in."""
    row = [f"class={name} {tags}" for styles, _ in line for style in styles[-6:] for name in style.classes]
    for styles, path in line:
        for style in islice(styles, 0 if path is None else 4):
            path = f"{path}/{style.step}"
            row.append(f"under={kind} {path}")
    return tuple(dict.fromkeys(row))
