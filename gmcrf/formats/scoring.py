"""Accuracy, precision, recall and F1: over spans as conlleval and seqeval count them, or over plain tags."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.errors import DataError, DataWarning
from gmcrf.formats import schemes
from gmcrf.formats.confusion import NONE, Confusion
from gmcrf.formats.display import Cell, text_table
from gmcrf.formats.marks import marks_of
from gmcrf.graph.arrays import Array, Offsets
from gmcrf.graph.sequences import Column
from gmcrf.graph.tokenizers import Tokens

_UNTYPED = "_"  # seqeval's name for the type of bare B and I tags
_FRACTIONS = ("accuracy", "precision", "recall", "f1")
_COUNTS = ("gold", "predicted", "correct")


def evaluate(
    y_true: Iterable[Iterable[Any]], y_pred: Iterable[Iterable[Any]], *, scheme: str = "auto", strict: bool = False
) -> dict[str, Any]:
    """Score predicted label sequences against gold ones.

    `scheme` names a span scheme such as "IOB2"; "auto" recognises it, and "plain" scores single tags. `strict`
    discards ill-formed spans, which are otherwise read as conlleval reads them. None or a set in `y_true`
    leaves that token unscored, along with any span that covers or adjoins it.

    The result has `accuracy` over tokens; `precision`, `recall` and `f1`, micro-averaged from the counts
    `gold`, `predicted` and `correct` of spans (of tokens for plain tags); all of these again under
    `labels`, per span type or plain tag; their `confusion` table; `sequence_accuracy`; the `scheme`; and
    how many `tokens` and `sequences` were scored.

    Where each sequence's labels are a dict of several layers, the result is a dict of those by layer.
    """
    y_true, y_pred = (list(y) if isinstance(y, Iterator) else y for y in (y_true, y_pred))
    if layers := _by_layer(y_true, y_pred):
        scores = {name: evaluate(*pair, scheme=scheme, strict=strict) for name, pair in layers.items()}
        return scores if len(scores) > 1 else scores.popitem()[1]
    gold, offsets = packed(y_true, "y_true")
    predicted, predicted_offsets = packed(y_pred, "y_pred")
    if any(hasattr(label, "probability") for label in predicted.types[:1]):
        raise DataError(
            "these are spans of raw text, not labels of tokens; score them with model.evaluate(texts, spans)"
        )
    if len(offsets) != len(predicted_offsets):
        raise DataError(f"y_true has {len(offsets) - 1} sequences, but y_pred has {len(predicted_offsets) - 1}")
    lengths, predicted_lengths = np.diff(offsets), np.diff(predicted_offsets)
    if len(uneven := np.flatnonzero(lengths != predicted_lengths)):
        i = uneven[0]
        raise DataError(f"sequence {i} has {lengths[i]} labels in y_true, but {predicted_lengths[i]} in y_pred")
    return score(gold, predicted, offsets, scheme=scheme, strict=strict)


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
            [own[name] if name in own else [None] * len(found[name]) for own, found in zip(gold, predicted)],
            [found[name] for found in predicted],
        )
        for name in first
    }


def score(
    gold: Column,
    predicted: Column,
    offsets: Offsets,
    *,
    scheme: str = "auto",
    strict: bool = False,
    model_scheme: str | None = None,
) -> dict[str, Any]:
    """`evaluate` for packed labels. A gold code of -1, or a gold type of None, is not scored.

    `model_scheme` is that of the predictions, if it is known.
    """
    gold, predicted = _scored(gold, predicted)
    tags = gold
    if scheme == "auto":
        if odd := [gold.types[number] for number in schemes.strays(*gold)]:
            warnings.warn(f"the gold labels {odd[:5]} are no span tags, and count as O", DataWarning, stacklevel=3)
            tags = Column(["O" if label in odd else label for label in gold.types], gold.codes)
        scheme = schemes.detect(*(predicted if tags.types == ["O"] else tags), offsets, model_scheme) or "plain"
    elif scheme != "plain":
        scheme = schemes.scheme_named(scheme)
        schemes.check_labels(gold.types, scheme)
    if scheme == "plain":
        return _table(gold, predicted, offsets, scheme, None)
    if model_scheme not in (None, scheme) and not (model_scheme == "IO" and scheme in schemes.SPARING):
        message = f"the gold is in {scheme} and the model in {model_scheme}: spans compare, but accuracies do not"
        warnings.warn(message, DataWarning, stacklevel=3)
    spans = _span_confusion(tags, predicted, offsets, (scheme, model_scheme or scheme), strict)
    return _table(gold, predicted, offsets, scheme, spans)


def score_offsets(
    gold: Sequence[Iterable[Any]],
    predicted: Sequence[Iterable[Any]],
    tokens: Tokens,
    gold_labels: list[Any],
    predicted_labels: Column,
) -> dict[str, Any]:
    """`score` for each text's spans, which are correct only if start, end and label all match.

    The accuracies come from the IOB2 labels of all the tokens.
    """
    true, found = (
        {(i, *mark[:3]) for i, own in enumerate(spans) for mark in marks_of(own, f"text {i}")}
        for spans in (gold, predicted)
    )
    labels, _ = packed([gold_labels], "the gold")
    return _table(*_scored(labels, predicted_labels), tokens.offsets, "IOB2", Confusion.of_spans(true, found))


def _scored(gold: Column, predicted: Column) -> tuple[Column, Column]:
    scored = np.array([*(label is not None for label in gold.types), False])[gold.codes]
    return _only(gold, scored), _only(predicted, scored)


def _table(gold: Column, predicted: Column, offsets: Offsets, scheme: str, spans: Confusion | None) -> dict[str, Any]:
    """The scores. Without `spans`, tokens are the items."""
    scored = gold.codes >= 0
    right = scored & (_codes_in(gold.types, predicted.types)[predicted.codes] == gold.codes)

    # `rows` names the row of the table that each gold label's tokens count towards.
    rows = [_kind_name(label) if spans is not None and schemes.is_tag(label) else str(label) for label in gold.types]
    seen, hit = _tally(rows, gold.codes), _tally(rows, gold.codes[right])
    guesses = [str(label) for label in predicted.types]
    items = [seen, _tally(guesses, predicted.codes), hit] if spans is None else spans.tallies()

    size, sequences = int(np.count_nonzero(scored)), _sequences_with(scored, offsets)
    return {
        **measures(int(np.count_nonzero(right)), size, *(sum(tally.values()) for tally in items)),
        "tokens": size,
        "sequences": sequences,
        "sequence_accuracy": _share(sequences - _sequences_with(scored & ~right, offsets), sequences),
        "scheme": scheme,
        "labels": {
            name: measures(*(tally.get(name, 0) for tally in (hit, seen, *items)))
            for name in sorted({*seen, *items[0], *items[1]})
        },
        "confusion": _confusion(rows, gold.codes[scored], guesses, predicted.codes[scored]) if spans is None else spans,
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


def packed(sequences: Iterable[Iterable[Any]], name: str) -> tuple[Column, Offsets]:
    try:
        labels, offsets = packing.flatten(sequences, 0)
    except DataError:
        raise DataError(f"{name} must hold one list of labels per sequence") from None
    code_of: dict[Any, int] = {}
    codes = []
    for label in labels:
        unknown = isinstance(label, set | frozenset | list) or (isinstance(label, float) and label != label)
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
    gold: Column, predicted: Column, offsets: Offsets, written_in: tuple[str, str], strict: bool
) -> Confusion:
    # A prediction that is no span tag is wrong, but no reason to refuse the rest.
    guesses = [label if schemes.is_tag(label) else "O" for label in predicted.types]
    true = schemes.spans(*gold, offsets, written_in[0], strict)
    found = schemes.spans(guesses, predicted.codes, offsets, written_in[1], strict)

    # Spans do not overlap, so a gold span can be looked up by its first token.
    end_at, span_at = np.zeros((2, len(gold.codes)), np.int64)
    end_at[true.start], span_at[true.start] = true.end, np.arange(len(true.start))
    matched = end_at[found.start] == found.end
    taken_for = np.full(len(true.start), len(found.kinds))
    taken_for[span_at[found.start[matched]]] = found.kind[matched]
    spurious = found.kind[~matched]
    rows, columns = ([*(kind or _UNTYPED for kind in own.kinds), NONE] for own in (true, found))
    gold_kinds = np.append(true.kind, np.full(len(spurious), len(true.kinds)))
    return _confusion(rows, gold_kinds, columns, np.append(taken_for, spurious))


def _confusion(rows: list[Any], gold: Array, columns: list[str], predicted: Array) -> Confusion:
    """Of items whose codes stand for these names."""
    cells = np.sort(gold.astype(np.int64) * len(columns) + predicted)
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    pairs = ((rows[cell // len(columns)], columns[cell % len(columns)]) for cell in cells[firsts].tolist())
    return Confusion.of(zip(pairs, np.diff(firsts, append=len(cells)).tolist()))


def _tally(names: list[Any], codes: Array) -> dict[str, int]:
    """How often each name occurs. Code -1 and the name None are not counted."""
    tally: dict[str, int] = {}
    for name, count in zip(names, np.bincount(codes + 1)[1:].tolist()):
        if count and name is not None:
            tally[name] = tally.get(name, 0) + count
    return tally


def _sequences_with(flags: Array, offsets: Offsets) -> int:
    starts = offsets[:-1][np.diff(offsets) > 0]  # reduceat misreads an empty part
    return int(np.count_nonzero(np.logical_or.reduceat(flags, starts)))


def measures(right: int, tokens: int, gold: int, predicted: int, correct: int) -> dict[str, float]:
    return {
        "accuracy": _share(right, tokens),
        "precision": _share(correct, predicted),
        "recall": _share(correct, gold),
        "f1": _share(2 * correct, gold + predicted),
        "gold": gold,
        "predicted": predicted,
        "correct": correct,
    }


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
