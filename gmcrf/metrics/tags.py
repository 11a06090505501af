"""Accuracy, precision, recall and F1: over spans as conlleval and seqeval count them, or over plain tags."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.frames import answers_of, is_column
from gmcrf.data.sequences import Column
from gmcrf.data.tokenizers import Tokens
from gmcrf.display.tables import Cell, text_table
from gmcrf.errors import DataError
from gmcrf.labels import schemes
from gmcrf.labels.marks import marks_of
from gmcrf.labels.spelling import are_numbers, background_of, spelling_of
from gmcrf.labels.values import is_missing
from gmcrf.metrics.confusion import NONE, Confusion
from gmcrf.metrics.span_lists import are_spans, compare_spans
from gmcrf.metrics.span_tags import as_span_tags, word_pieces

_UNTYPED = "_"  # seqeval's name for the type of bare B and I tags
_FRACTIONS = ("accuracy", "precision", "recall", "f1")
_COUNTS = ("gold", "predicted", "correct")


def evaluate(
    y_true: Iterable[Iterable[Any]],
    y_pred: Iterable[Iterable[Any]],
    *,
    scheme: str = "auto",
    strict: bool = False,
    background: Any = "auto",
) -> dict[str, Any]:
    """Score predicted label sequences against gold ones.

    `scheme` names a span scheme such as "IOB2"; "auto" recognises it, and "plain" scores single tags. `strict`
    discards ill-formed spans, which are otherwise read as conlleval reads them. None or a set in `y_true`
    leaves that token unscored, along with any span that covers or adjoins it. `background` is the plain tag
    that precision, recall and F1 leave out; "auto" knows it by a name such as O, and None counts every tag.

    The result has `accuracy` over tokens; `precision`, `recall` and `f1`, micro-averaged from the counts
    `gold`, `predicted` and `correct` of spans (of tokens for plain tags); all of these again under
    `labels`, per span type or plain tag; their `confusion` table; `sequence_accuracy`; the `scheme`; and
    how many `tokens` and `sequences` were scored. `background` lists the tags that were left out. Where a tag
    may be a background but cannot be known as one, `average` is "macro": the overall precision, recall and F1
    are then means over the tags.

    Where each sequence's labels are a dict of several layers, the result is a dict of those by layer.

    Both sides may instead hold each text's spans, as (start, end, label), dicts or `Span`s. A span is then correct
    if all three match. The `scheme` is "spans", and there are no `tokens` and no `accuracy`.
    """
    y_true, y_pred = (list(y) if isinstance(y, Iterator) else y for y in (y_true, y_pred))
    y_pred = answers_of(y_pred)
    y_true = answers_of(y_true, numbered=is_column(y_true) and _are_numbered(y_pred))
    if any(isinstance(y, Iterable) and are_spans(y) for y in (y_true, y_pred)):
        return _span_scores(*compare_spans(list(y_true), list(y_pred)))
    if layers := _by_layer(y_true, y_pred):
        scores = {
            name: evaluate(*pair, scheme=scheme, strict=strict, background=background) for name, pair in layers.items()
        }
        return scores if len(scores) > 1 else scores.popitem()[1]
    gold, offsets = pack_labels(y_true, "y_true")
    predicted, predicted_offsets = pack_labels(y_pred, "y_pred")
    if len(offsets) != len(predicted_offsets):
        raise DataError(f"y_true has {len(offsets) - 1} sequences, but y_pred has {len(predicted_offsets) - 1}")
    lengths, predicted_lengths = np.diff(offsets), np.diff(predicted_offsets)
    if len(uneven := np.flatnonzero(lengths != predicted_lengths)):
        i = uneven[0]
        raise DataError(f"sequence {i} has {lengths[i]} labels in y_true, but {predicted_lengths[i]} in y_pred")
    return score(gold, predicted, offsets, scheme=scheme, strict=strict, background=background)


def _are_numbered(y: Iterable[Any]) -> bool:
    return isinstance(next((labels[0] for labels in y if isinstance(labels, list) and labels), None), Integral)


def _span_scores(confusion: Confusion, is_right: list[bool]) -> dict[str, Any]:
    def row(gold: int, predicted: int, correct: int) -> dict[str, Any]:
        return precision_recall_f1(correct, gold, predicted) | {"correct": correct}

    tallies = confusion.tallies()
    labels = {name: row(*(tally.get(name, 0) for tally in tallies)) for name in sorted({*tallies[0], *tallies[1]})}
    texts = {"sequences": len(is_right), "sequence_accuracy": _share(sum(is_right), len(is_right))}
    how = {"scheme": "spans", "average": "micro", "background": []}
    return row(*(sum(tally.values()) for tally in tallies)) | texts | how | {"labels": labels, "confusion": confusion}


def main_score(scores: Mapping[str, Any]) -> float:
    """The one figure to choose a model by: F1, unless no tag may be a background, and then accuracy."""
    is_retrieval = scores["scheme"] != "plain" or scores["background"] or scores["average"] == "macro"
    return scores["f1" if is_retrieval else "accuracy"]


def _by_layer(y_true: Any, y_pred: Any) -> dict[str, tuple[list[Any], list[Any]]]:
    """Each layer's gold and predicted labels, if the predictions are dicts. The gold may leave layers out."""
    first = next(iter(y_pred), None) if isinstance(y_pred, Iterable) else None
    if not isinstance(first, Mapping):
        return {}
    gold: list[Any] = [{} if labels is None else labels for labels in y_true]
    predicted = list(y_pred)
    for side, sequences in {"y_true": gold, "y_pred": predicted}.items():
        for i, labels in enumerate(sequences):
            if not isinstance(labels, Mapping) or labels.keys() - first or (side == "y_pred" and first.keys() - labels):
                raise DataError(f"{side}, sequence {i}: the labels must be a dict of lists, keyed by {list(first)}")
    if len(gold) != len(predicted):
        raise DataError(f"y_true has {len(gold)} sequences, but y_pred has {len(predicted)}")
    return {
        name: (
            [true[name] if name in true else _unknown_like(guess[name]) for true, guess in zip(gold, predicted)],
            [guess[name] for guess in predicted],
        )
        for name in first
    }


def _unknown_like(answer: Any) -> list[None] | None:
    return None if are_spans([answer]) else [None] * len(answer)


def score(
    gold: Column,
    predicted: Column,
    offsets: Offsets,
    *,
    scheme: str = "auto",
    strict: bool = False,
    background: Any = "auto",
    model_scheme: str | None = None,
    weights: Array | None = None,
) -> dict[str, Any]:
    """`evaluate` for packed labels. A gold code of -1, or a gold type of None, is not scored.

    `model_scheme` is that of the predictions, if it is known. A sequence counts as often as its entry of `weights`.
    """
    every_label = [label for label in dict.fromkeys([*predicted.types, *gold.types]) if label is not None]
    if scheme == background == "auto" and (is_piece := word_pieces(gold, every_label)) is not None:
        gold, predicted = (Column(column.types, column.codes[~is_piece]) for column in (gold, predicted))
        offsets = offsets - np.concatenate([[0], np.cumsum(is_piece)])[offsets]
    gold, predicted = _drop_unscored(gold, predicted)
    token_weights = _by_token(weights, offsets)
    if scheme != "plain" and (scheme != "auto" or background == "auto"):
        scheme, gold_tags, predicted_tags = as_span_tags(gold, predicted, offsets, every_label, scheme, model_scheme)
        if scheme != "plain":
            written_in = scheme, model_scheme or scheme
            spans = _span_confusion(gold_tags, predicted_tags, offsets, written_in, strict, token_weights)
            if model_scheme not in (None, scheme):  # or right spans would count as wrong tokens
                gold = gold_tags = Column(*schemes.convert(*gold_tags, offsets, written_in[1]))
                predicted = predicted_tags
            elif spelling_of(gold.types) != spelling_of(predicted.types):
                gold, predicted = gold_tags, predicted_tags
            return _table(
                gold, predicted, offsets, scheme, list(map(_kind_name, gold_tags.types)), spans, token_weights
            )
    table = _table(gold, predicted, offsets, "plain", list(map(str, gold.types)), None, token_weights)
    return table | _overall_of_plain_tags(table, every_label, background)


def _overall_of_plain_tags(table: dict[str, Any], labels: list[Any], background: Any) -> dict[str, Any]:
    """Overall figures that finding nothing cannot earn. Pooled over all tags, F1 would only be the accuracy."""
    rows = table["labels"]
    if background != "auto":
        left_out = [] if background is None else [str(background)]
        if left_out and left_out[0] not in map(str, labels):
            raise DataError(f"the background {background!r} is none of the labels, which begin {labels[:5]}")
    else:
        majority = next((name for name, row in rows.items() if 2 * row["gold"] > table["gold"]), None)
        left_out = background_of(list(dict.fromkeys(map(str, labels))), majority)
        if rows and not left_out and (majority is not None or are_numbers(labels)):
            means = {key: sum(row[key] for row in rows.values()) / len(rows) for key in ("precision", "recall", "f1")}
            return means | {"average": "macro"}
    counts = (sum(row[key] for name, row in rows.items() if name not in left_out) for key in _COUNTS)
    return measures(table["correct"], table["gold"], *counts) | {"background": left_out}


def score_offsets(
    gold: Sequence[Iterable[Any]],
    predicted: Sequence[Iterable[Any]],
    tokens: Tokens,
    gold_labels: list[Any],
    predicted_labels: Column,
    weights: Array | None = None,
) -> dict[str, Any]:
    """`score` for each text's spans, which are correct only if start, end and label all match.

    The accuracies come from the IOB2 labels of all the tokens.
    """
    true, guessed = (
        {(i, *mark[:3]) for i, of_text in enumerate(spans) for mark in marks_of(of_text, f"text {i}")}
        for spans in (gold, predicted)
    )
    labels, guesses = _drop_unscored(pack_labels([gold_labels], "the gold")[0], predicted_labels)
    rows = list(map(_kind_name, labels.types))
    spans = Confusion.of_spans(true, guessed, weights)
    return _table(labels, guesses, tokens.offsets, "IOB2", rows, spans, _by_token(weights, tokens.offsets))


def _by_token(weights: Array | None, offsets: Offsets) -> Array | None:
    return None if weights is None else np.repeat(weights, np.diff(offsets))


def _drop_unscored(gold: Column, predicted: Column) -> tuple[Column, Column]:
    scored = np.array([*(label is not None for label in gold.types), False])[gold.codes]
    return _only(gold, scored), _only(predicted, scored)


def _table(
    gold: Column,
    predicted: Column,
    offsets: Offsets,
    scheme: str,
    rows: list[Any],
    spans: Confusion | None,
    weights: Array | None = None,
) -> dict[str, Any]:
    """The scores. Without `spans`, tokens are the items.

    `rows` names the row of the table that each gold label's tokens count towards, or None. `weights` are per token.
    """
    scored = gold.codes >= 0
    same_label = (
        _codes_in(gold.types, predicted.types)[predicted.codes] == _codes_in(gold.types, gold.types)[gold.codes]
    )
    right = scored & same_label
    seen, hit = _tally(rows, gold.codes, weights), _tally(rows, np.where(right, gold.codes, -1), weights)
    if spans is None:
        guesses = [str(label) for label in predicted.types]
        items = [seen, _tally(guesses, predicted.codes, weights), hit]
        confusion = _confusion(rows, gold.codes[scored], guesses, predicted.codes[scored])
    else:
        items, confusion = spans.tallies(), spans

    sequences = _sequences_with(scored, offsets)
    return {
        **measures(_count(right, weights), _count(scored, weights), *(sum(tally.values()) for tally in items)),
        "tokens": _count(scored, None),
        "sequences": sequences,
        "sequence_accuracy": _share(sequences - _sequences_with(scored & ~right, offsets), sequences),
        "scheme": scheme,
        "average": "micro",
        "background": [],
        "labels": {
            name: measures(*(tally.get(name, 0) for tally in (hit, seen, *items)))
            for name in sorted({*seen, *items[0], *items[1]})
        },
        "confusion": confusion,
    }


def report(scores: Mapping[str, Any], confusion: bool = False) -> str:
    """The result of `evaluate` as a table, in per cent."""
    if confusion and "confusion" not in scores:
        raise DataError("--confusion: this task has no such table")
    rows: list[list[Any]] = [["label" if scores["scheme"] == "plain" else "type", *_FRACTIONS, *_COUNTS]]
    for name, row in [*scores["labels"].items(), ("overall", scores)]:
        percentages = [f"{100 * row[key]:.2f}" for key in _FRACTIONS]
        rows.append([name, *map(Cell, percentages), *(Cell(f"{row[key]:,}") for key in _COUNTS)])
    header, *body, overall = text_table(rows)
    rule = "-" * len(header)
    if "end_to_end_f1" in scores:
        summary = f"Arguments: {scores['tokens']:,}; predicates: {scores['sequences']:,}"
    else:
        kind = "Plain tags" if scores["scheme"] == "plain" else f"{scores['scheme']} spans"
        summary = f"{kind}; tokens: {scores['tokens']:,}; sequences: {scores['sequences']:,}"
    summary += f" ({scores['sequence_accuracy']:.2%} wholly right)"
    if scores.get("background"):
        summary += (
            f"\nOverall precision, recall and F1 count the tokens that are not {' or '.join(scores['background'])}."
        )
    if scores.get("average") == "macro":
        summary += "\nOverall precision, recall and F1 are means over the labels; --background names one to leave out."
    if short := scores.get("short"):
        summary += (
            f"\nThe {short['sequences']:,} sentences of up to {short['longest']} words: F1 {100 * short['f1']:.2f}"
        )
    if "end_to_end_f1" in scores:
        summary += (
            f"\nWith the predicates that the model finds (F1 {100 * scores['predicate_f1']:.2f}): "
            f"F1 {100 * scores['end_to_end_f1']:.2f}"
        )
    return "\n".join(
        [header, rule, *body, rule, overall, "", summary, *(["", str(scores["confusion"])] if confusion else [])]
    )


def pack_labels(sequences: Iterable[Iterable[Any]], name: str) -> tuple[Column, Offsets]:
    try:
        labels, offsets = packing.flatten(sequences, 0)
    except DataError:
        raise DataError(f"{name} must hold one list of labels per sequence") from None
    code_of: dict[Any, int] = {}
    codes = []
    for label in labels:
        unknown = isinstance(label, set | frozenset | list) or is_missing(label)
        key = None if unknown else label
        try:
            codes.append(code_of.setdefault(key, len(code_of)))
        except TypeError:
            i = int(np.searchsorted(offsets, len(codes), side="right")) - 1
            place = f"{name}, sequence {i}, token {len(codes) - offsets[i]}"
            raise DataError(f"{place}: a {type(label).__name__} cannot be a label") from None
    return Column(list(code_of), np.array(codes, np.int32)), offsets


def _only(column: Column, scored: Array) -> Column:
    """The column with code -1 at unscored tokens, and only the types that the others use."""
    codes = np.where(scored, column.codes, np.intp(-1))
    used = np.zeros(len(column.types) + 1, bool)
    used[codes] = True
    renumbered = np.cumsum(used, dtype=np.intp) - 1
    renumbered[-1] = -1
    return Column([label for label, keep in zip(column.types, used) if keep], renumbered[codes])


def _codes_in(types: list[Any], others: list[Any]) -> Array:
    """A table from codes of `others` to codes of `types`. It gives -1 for what `types` lacks, and for -1."""
    code_of = {label: code for code, label in enumerate(types)}
    return np.array([*(code_of.get(label, -1) for label in others), -1], np.int32)


def _kind_name(tag: str) -> str | None:
    return None if tag == "O" else tag[2:] or _UNTYPED


def _span_confusion(
    gold: Column, predicted: Column, offsets: Offsets, written_in: tuple[str, str], strict: bool, weights: Array | None
) -> Confusion:
    true = schemes.spans(*gold, offsets, written_in[0], strict)
    guessed = schemes.spans(*predicted, offsets, written_in[1], strict)

    # Spans do not overlap, so a gold span can be looked up by its first token.
    end_at, span_at = np.zeros((2, len(gold.codes)), np.int64)
    end_at[true.start], span_at[true.start] = true.end, np.arange(len(true.start))
    matched = end_at[guessed.start] == guessed.end
    taken_for = np.full(len(true.start), len(guessed.kinds))
    taken_for[span_at[guessed.start[matched]]] = guessed.kind[matched]
    spurious = guessed.kind[~matched]
    rows, columns = ([*(kind or _UNTYPED for kind in side.kinds), NONE] for side in (true, guessed))
    gold_kinds = np.concatenate([true.kind, np.full(len(spurious), len(true.kinds))])
    if weights is not None:
        weights = weights[np.concatenate([true.start, guessed.start[~matched]])]
    return _confusion(rows, gold_kinds, columns, np.concatenate([taken_for, spurious]), weights)


def _confusion(
    rows: list[Any], gold: Array, columns: list[str], predicted: Array, weights: Array | None = None
) -> Confusion:
    """The table of items whose codes stand for these names."""
    cells, cell_of = np.unique(gold.astype(np.int64) * len(columns) + predicted, return_inverse=True)
    pairs = ((rows[cell // len(columns)], columns[cell % len(columns)]) for cell in cells.tolist())
    return Confusion.of(zip(pairs, np.bincount(cell_of, weights).tolist()))


def _count(flags: Array, weights: Array | None) -> float:
    return int(np.count_nonzero(flags)) if weights is None else float(weights[flags].sum())


def _tally(names: list[Any], codes: Array, weights: Array | None) -> dict[str, int]:
    """How often each name occurs. Code -1 and the name None are not counted."""
    tally: dict[str, int] = {}
    for name, count in zip(names, np.bincount(codes + 1, weights)[1:].tolist()):
        if count and name is not None:
            tally[name] = tally.get(name, 0) + count
    return tally


def _sequences_with(flags: Array, offsets: Offsets) -> int:
    starts = offsets[:-1][np.diff(offsets) > 0]  # reduceat misreads an empty part
    return int(np.count_nonzero(np.logical_or.reduceat(flags, starts)))


def measures(right: float, tokens: float, gold: float, predicted: float, correct: float) -> dict[str, float]:
    return {"accuracy": _share(right, tokens), **precision_recall_f1(correct, gold, predicted), "correct": correct}


def precision_recall_f1(correct: float, gold: float, predicted: float, undefined: float | None = 0.0) -> dict[str, Any]:
    """Compute the three measures, beside the `gold` and `predicted` counts. A share of nothing is `undefined`."""
    ratios = {"precision": (correct, predicted), "recall": (correct, gold), "f1": (2 * correct, gold + predicted)}
    shares = {name: part / whole if whole else undefined for name, (part, whole) in ratios.items()}
    return shares | {"gold": gold, "predicted": predicted}


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
