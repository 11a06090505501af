"""What was wrong with a corpus's spans, gathered into one message per kind."""

from collections import defaultdict
from collections.abc import Sequence

from gmcrf.errors import DataWarning, warn

SHOWN = 5


class SpanWarning(DataWarning):
    """Its message shows the first few cases, and `cases` has them all."""

    cases: Sequence[str] = ()


class Notices:
    def __init__(self) -> None:
        self._cases: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, place: str, detail: str = "") -> None:
        self._cases[kind].append(f"{place}: {detail}" if detail else place)

    def warn(self) -> None:
        for kind, cases in self._cases.items():
            warning = SpanWarning(describe_cases(kind, cases))
            warning.cases = cases
            warn(warning, SpanWarning)


def describe_cases(kind: str, cases: Sequence[str]) -> str:
    rest = f"; and {len(cases) - SHOWN:,} more" if len(cases) > SHOWN else ""
    return f"{kind} ({len(cases):,}): {'; '.join(cases[:SHOWN])}{rest}"
