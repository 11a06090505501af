"""Probable mistakes in the gold: where a model that has not seen an input firmly disagrees with its labels.

A difference between gold and prediction scores

    log P(prediction) - log P(gold) + the mean over its words of log((for + 1/2) / (against + 1/2)),

where each probability is that of the least probable token label. `for` and `against` count the word's other
occurrences in its document whose gold has the predicted type, or the same type as here.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from statistics import fmean
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.improve.arguments import read_arguments
from gmcrf.improve.folds import FOLDS, store, train_folds
from gmcrf.improve.mistakes.errors import describe, differences, kind_of
from gmcrf.improve.mistakes.findings import Findings
from gmcrf.labels.spelling import span_types
from gmcrf.labels.values import is_missing
from gmcrf.model.crf import CRF
from gmcrf.tasks.tagging.labelled import LabelledData

LEAST_PROBABILITY = 1e-12  # that of a label which the model lacks, or holds to be impossible
PRIOR_COUNT = 0.5


def find_suspects(
    X: Any,
    y: Iterable[Any] | None = None,
    *,
    model: CRF | None = None,
    folds: int = FOLDS,
    groups: Iterable[Hashable] | None = None,
    seed: int = 0,
    **options: Any,
) -> Findings:
    """Rank probable mistakes in the gold, as `gmcrf suspects` does.

    Args:
        X: Sequences or raw texts; or without `y`, a labelled file or table.
        y: Their labels or spans.
        model: The recipe to train, as for `cross_validate`.
        folds: How many parts to divide the data into. More take longer, and each model learns from more.
        groups: Each input's document, in which a word usually has one type. None takes those that the file marks.
        seed: Decides the division.
        options: As for `cross_validate`.

    Returns:
        The suspects, by falling `score`. Each one's `predicted` spans are the suggested correction, and its `kind` says
        what is amiss with the gold.
    """
    recipe, data = read_arguments(model, X, y, retrain=True, groups=groups, **options)
    answers: list[Any] = [None] * len(data.X)
    tokens = data.tokens
    owners = np.arange(len(answers)).repeat(np.diff(tokens.offsets))
    of_gold, of_predicted = np.ones((2, len(owners)))
    # Documents are divided on purpose: a model that knows a document's names makes fewer errors of its own.
    for fold in train_folds(recipe, data, None, folds, seed):
        store(answers, fold.numbers, fold.answers)
        distribution, held_out = fold.model.distribution(fold.inputs), np.isin(owners, fold.numbers)
        marginals = np.concatenate(distribution.marginals)
        for probabilities, side in (
            (of_gold, [data.y[number] for number in fold.numbers]),
            (of_predicted, fold.answers),
        ):
            labels = data.token_labels(fold.inputs, side)
            probabilities[held_out] = _probabilities(labels, distribution.classes, marginals)
    of_gold = np.where(np.isnan(of_gold), 1 - of_predicted, of_gold)  # all that is known is that the span was rejected
    log_gold, log_predicted = np.log(np.maximum([of_gold, of_predicted], LEAST_PROBABILITY))
    votes = _votes(data, answers, owners)

    gold, predicted = data.spans(answers)
    suspects = []
    for difference in differences(gold, predicted):
        inside = slice(tokens.ends.searchsorted(difference.start, "right"), tokens.starts.searchsorted(difference.end))
        score = log_predicted[inside].min(initial=0) - log_gold[inside].min(initial=0)
        score += fmean([vote for vote in votes[inside] if vote is not None] or [0])
        suspects.append(describe(data, difference, kind_of(difference.predicted, difference.gold), float(score)))
    suspects.sort(key=lambda suspect: -(suspect.score or 0))
    return Findings(suspects, "suspects", data.source, len(gold), len(predicted), len(gold & predicted))


def _is_known(label: Any) -> bool:
    return not is_missing(label) and not isinstance(label, set | frozenset | list)


def _probabilities(labels: list[Any], classes: list[Any], marginals: Array) -> list[float]:
    """Return each token's probability of its label, or NaN where that is in doubt.

    A tag that the model lacks, such as IOB1's rare B-LOC, has the probability of its type.
    """
    every_label = list(dict.fromkeys([*classes, *filter(_is_known, labels)]))
    types = span_types(every_label)
    columns = {
        label: [number] if number < len(classes) else [c for c in range(len(classes)) if types[c] == types[number]]
        for number, label in enumerate(every_label)
    }
    return [
        sum(row[column] for column in columns[label]) if _is_known(label) else math.nan
        for label, row in zip(labels, marginals, strict=True)
    ]


def _votes(data: LabelledData, answers: list[Any], owners: Array) -> list[float | None]:
    """For each token whose predicted type is not the gold's, the log-odds that its word's other occurrences give."""
    sides = [data.token_labels(data.X, side) for side in (data.y, answers)]
    labels = list(dict.fromkeys(filter(_is_known, sides[0] + sides[1])))
    type_of = dict(zip(labels, span_types(labels)))
    gold, predicted = ([type_of[label] if _is_known(label) else None for label in side] for side in sides)
    documents = data.documents or range(len(answers))
    words = [(documents[owner], word.casefold()) for owner, word in zip(owners.tolist(), data.tokens.words)]
    counts = Counter(zip(words, gold))
    return [
        None
        if true is None or true == guess
        else math.log((counts[word, guess] + PRIOR_COUNT) / (counts[word, true] - 1 + PRIOR_COUNT))
        for word, true, guess in zip(words, gold, predicted)
    ]
