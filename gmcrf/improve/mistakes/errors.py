"""Where a tagger's predictions differ from the gold."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from gmcrf.errors import OptionError
from gmcrf.improve.arguments import read_arguments
from gmcrf.improve.folds import store, train_folds
from gmcrf.improve.mistakes.findings import EXTRA, MISSED, WRONG_EDGE, WRONG_TYPE, Finding, Findings, Mention
from gmcrf.labels.marks import Triple
from gmcrf.model.crf import CRF
from gmcrf.tasks.tagging.labelled import LabelledData


class Difference(NamedTuple):
    """Gold and predicted spans that overlap but are not the same. They lie from `start` up to `end`."""

    start: int
    end: int
    gold: list[Triple]
    predicted: list[Triple]


def find_errors(
    model: CRF | None,
    X: Any,
    y: Iterable[Any] | None = None,
    *,
    folds: int | None = None,
    groups: Iterable[Hashable] | None = None,
    seed: int = 0,
    **options: Any,
) -> Findings:
    """List a tagger's errors, as `gmcrf errors` does.

    Args:
        model: A fitted tagger. With `folds` it is a recipe, as for `cross_validate`, and may be None.
        X: Sequences or raw texts; or without `y`, a labelled file or table.
        y: Their labels or spans.
        folds: Predict by cross-validation with so many folds, to see errors on the training data.
        groups: As for `cross_validate`.
        seed: As for `cross_validate`.
        options: As for `cross_validate`.

    Returns:
        The errors, in the order of the data. Each span that `gmcrf eval` counts as wrong is in exactly one.
    """
    if model is None and folds is None:
        raise OptionError("give a model, or a number of folds to cross-validate with")
    model, data = read_arguments(model, X, y, retrain=folds is not None, groups=groups, **options)
    if folds is None:
        answers = data.predict(model, data.X)
    else:
        answers = [None] * len(data.X)
        for fold in train_folds(model, data, data.documents, folds, seed):
            store(answers, fold.numbers, fold.answers)
    gold, predicted = data.spans(answers)
    errors = [describe(data, one, kind_of(one.gold, one.predicted)) for one in differences(gold, predicted)]
    return Findings(errors, "errors", data.source, len(gold), len(predicted), len(gold & predicted))


def differences(gold: set[Triple], predicted: set[Triple]) -> list[Difference]:
    """Group the spans that only one side has. Two of one extent make a pair, and others join those they overlap."""
    unpaired: dict[tuple[int, int], list[Triple]] = {}
    for span in sorted(predicted - gold):
        unpaired.setdefault(span[:2], []).append(span)
    groups, missed = [], []
    for span in sorted(gold - predicted):
        if rivals := unpaired.get(span[:2]):
            groups.append(Difference(span[0], span[1], [span], [rivals.pop()]))
        else:
            missed.append(span)

    runs: list[list[Triple]] = []
    end = 0
    for span in sorted([*missed, *(span for spans in unpaired.values() for span in spans)]):
        if not runs or span[0] >= end:
            runs.append([])
        runs[-1].append(span)
        end = max(end, span[1])
    for run in runs:
        true, guessed = [span for span in run if span in gold], [span for span in run if span in predicted]
        if guessed:
            groups.append(Difference(run[0][0], max(span[1] for span in run), true, guessed))
        else:  # gold spans may be nested, and each is then missed
            groups += [Difference(span[0], span[1], [span], []) for span in true]
    return sorted(groups)


def kind_of(right: list[Triple], wrong: list[Triple]) -> str:
    """Name what is amiss with the `wrong` side of a difference."""
    if not wrong:
        return MISSED
    if not right:
        return EXTRA
    return WRONG_TYPE if len(right) == len(wrong) == 1 and right[0][:2] == wrong[0][:2] else WRONG_EDGE


def describe(data: LabelledData, difference: Difference, kind: str, score: float | None = None) -> Finding:
    """Give a difference its words and its place."""
    index, base = data.locate(difference.start)

    def mentions(spans: list[Triple]) -> list[Mention]:
        return [Mention(start - base, end - base, label, data.quote(start, end)[1]) for start, end, label in spans]

    gold, predicted = mentions(difference.gold), mentions(difference.predicted)
    context = data.quote(difference.start, difference.end)
    return Finding(kind, data.place(difference.start), index, gold, predicted, *context, score)
