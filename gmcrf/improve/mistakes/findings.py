"""Errors or suspects, and the forms that they are shown in."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, overload

from gmcrf.display.tables import Cell, element, html_table, notebook_html, printable, text_table
from gmcrf.errors import OptionError, escape_controls
from gmcrf.improve.mistakes.page import PAGE_OPENING, render_page
from gmcrf.io.csv_tables import write_csv
from gmcrf.io.files import FilePath
from gmcrf.io.overwriting import FileKind, check_output, head_of
from gmcrf.io.writing import write_atomically

KINDS = MISSED, EXTRA, WRONG_TYPE, WRONG_EDGE = "missed", "extra", "wrong type", "wrong edge"
SHOWN = 30  # rows in a terminal or a notebook
NEAR = 24  # characters of context on each side there

PAGE = FileKind("a page of errors or suspects", lambda path: head_of(path).startswith(PAGE_OPENING.encode()))
_HEADER = re.compile(rb'"place","kind",("score",)?"gold text","gold label","\w+ text","\w+ label","context"\r\n')
TABLE = FileKind("a table of errors or suspects as gmcrf wrote it", lambda path: bool(_HEADER.match(head_of(path))))


class Mention(NamedTuple):
    """A span of one input. `start` and `end` count its tokens, or the characters of a raw text."""

    start: int
    end: int
    label: str
    text: str


class Finding(NamedTuple):
    """One stretch of an input where the gold and the prediction differ."""

    kind: str
    """One of "missed", "extra", "wrong type" and "wrong edge"."""
    place: str
    """Where it is, such as "test.txt, line 12"."""
    input: int
    """The number of its sequence or text in X."""
    gold: list[Mention]
    """The gold's spans there, each with `start`, `end`, `label` and `text`."""
    predicted: list[Mention]
    """The model's spans there. For a suspect, these are the suggested correction."""
    before: str
    text: str
    """The stretch itself, between the context `before` and `after`."""
    after: str
    score: float | None = None
    """For a suspect, the log-odds that the suggestion is right rather than the gold. They are not calibrated."""


@dataclass(frozen=True, repr=False)
class Findings:
    """A list of `Finding`s, which prints as a table. The counts are those of `gmcrf eval`, for all the data."""

    items: list[Finding]
    subject: Literal["errors", "suspects"]
    source: str
    gold: int
    predicted: int
    correct: int
    left_out: int = 0  # by `top`

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.items)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> list[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | list[Finding]:
        return self.items[index]

    @property
    def counts(self) -> dict[str, int]:
        """How many findings there are of each kind."""
        counts = Counter(finding.kind for finding in self)
        return {kind: counts[kind] for kind in KINDS}

    def top(self, n: int) -> Self:
        """Keep the first `n` findings."""
        return replace(self, items=self.items[:n], left_out=self.left_out + len(self.items[n:]))

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: the counts, and a dict for each finding under "errors" or "suspects"."""
        items = [
            {key: value for key, value in finding._asdict().items() if value is not None}
            | {"gold": list(map(Mention._asdict, finding.gold))}
            | {"predicted": list(map(Mention._asdict, finding.predicted))}
            for finding in self
        ]
        totals = {"gold": self.gold, "predicted": self.predicted, "correct": self.correct, "left_out": self.left_out}
        return {"counts": self.counts, **totals, self.subject: items}

    def save(self, path: FilePath) -> None:
        """Write a self-contained page or a CSV table. An existing file is replaced only if it is one of those.

        Args:
            path: A name that ends in .html or .csv.
        """
        check_output(path, kind := file_kind(path))
        if kind is PAGE:
            write_atomically(path, _encodable(render_page(self)).encode())
        else:
            write_csv(path, self._csv_rows())

    def _csv_rows(self) -> Iterator[list[Any]]:
        score, answer = ["score"] * self.is_ranked, self.answer_name
        yield ["place", "kind", *score, "gold text", "gold label", f"{answer} text", f"{answer} label", "context"]
        for finding in self:
            sides = [
                " | ".join(cells)
                for spans in (finding.gold, finding.predicted)
                for cells in ([span.text for span in spans], [span.label for span in spans])
            ]
            texts = [*sides, f"{finding.before}[{finding.text}]{finding.after}"]
            scores = [] if finding.score is None else [round(finding.score, 2)]
            yield [_encodable(finding.place), finding.kind, *scores, *(_encodable(_one_line(text)) for text in texts)]

    @property
    def is_ranked(self) -> bool:
        return self.subject == "suspects"

    @property
    def answer_name(self) -> str:
        """What the model's side is called."""
        return "suggested" if self.is_ranked else "predicted"

    def short_place(self, finding: Finding) -> str:
        """Give a place without the name of the file or folder, which the title has."""
        if not self.source:
            return finding.place
        return finding.place.removeprefix(f"{self.source}, ").removeprefix(os.path.join(self.source, ""))

    def title(self) -> str:
        """Say how many findings there are, and in which file."""
        total = len(self) + self.left_out
        text = f"{total:,} {self.subject.removesuffix('s' * (total == 1))}" + f" in {self.source}" * bool(self.source)
        return f"The first {len(self):,} of {text}" if self.left_out else text

    def totals(self) -> str:
        """Give the counts of `gmcrf eval` in a sentence."""
        if self.is_ranked:
            return f"Cross-validation agrees with {self.correct:,} of the {self.gold:,} gold spans or tags."
        return f"{self.gold:,} gold, {self.predicted:,} predicted, {self.correct:,} correct."

    def summary(self) -> str:
        """Give the counts in two lines."""
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.counts.items())
        return f"{self.title()}: {kinds}.\n{self.totals()}"

    def table(self, rows: int = SHOWN) -> str:
        """Give the first `rows` findings as a table, above the `summary`."""
        lines = [*text_table(self._rows(rows)), *[f"... and {len(self) - rows:,} more"] * (len(self) > rows), ""]
        return "\n".join([*(lines if self.items else []), self.summary()])

    def _rows(self, count: int) -> list[list[Any]]:
        rows: list[list[Any]] = [["place", "kind", *["score"] * self.is_ranked, "gold", self.answer_name, "context"]]
        for finding in self.items[:count]:
            score = [] if finding.score is None else [Cell(f"{finding.score:.1f}")]
            sides = (_brief(spans, finding.text) for spans in (finding.gold, finding.predicted))
            before, after = _one_line(finding.before), _one_line(finding.after)
            before, after = re.sub(rf"^.+(?=.{{{NEAR}}})", "…", before), re.sub(rf"(?<=.{{{NEAR}}}).+", "…", after)
            context = f"{before}[{_one_line(finding.text)}]{after}"
            rows.append([self.short_place(finding), finding.kind, *score, *sides, context])
        return rows

    def __repr__(self) -> str:
        return "\n".join(map(escape_controls, self.table().split("\n")))

    def _repr_html_(self) -> str:
        return notebook_html(html_table(self._rows(SHOWN)), element("p", self.summary()))


def file_kind(path: FilePath) -> FileKind:
    """Tell by its name whether a file is to be a page or a table."""
    name = os.fspath(path)
    if not name.lower().endswith((".html", ".htm", ".csv")):
        raise OptionError(f"{name}: the name must end in .html for a page, or in .csv for a table")
    return TABLE if name.lower().endswith(".csv") else PAGE


def _one_line(text: str) -> str:
    """Replace each run of white space with a space."""
    return re.sub(r"\s+", " ", text)


def _brief(spans: list[Mention], stretch: str) -> str:
    """A span's words are left out if they are those that the context marks."""
    texts = (span.label + f" [{printable(_one_line(span.text), 20)}]" * (span.text != stretch) for span in spans)
    return printable(", ".join(texts), 36) or "-"


def _encodable(text: str) -> str:
    """JSON may hold lone surrogates, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
