"""Raw texts in, labelled spans out."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.data.tokenizers import Text, Tokenizer
from gmcrf.errors import DataError
from gmcrf.labels import schemes
from gmcrf.labels.layer import Labels, layer_number, require_input_tokens
from gmcrf.labels.marks import PartialSpans
from gmcrf.labels.spans import Found
from gmcrf.labels.spelling import STANDARD, background_of, spelling_of
from gmcrf.model.fitted import FittedModel
from gmcrf.model.thresholds import probable_spans
from gmcrf.threads import each


class Span(NamedTuple):
    """`text` is the original's [start:end]. `probability` is that of exactly this extent and label."""

    start: int
    end: int
    label: Any
    text: str
    probability: float


def are_texts(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and isinstance(X[0], str)


def are_prose(X: Any) -> bool:
    """Whether these strings are clearly raw texts, and not the words of one sequence.

    At least half must be a `Text`, have a space inside, or have more tokens than a word of any script has.
    """
    if not are_texts(X):
        return False
    sample = [text for text in X[:100] if isinstance(text, str) and (text or isinstance(text, Text))]
    sizes = np.diff(Tokenizer().split(list(map(str, sample))).offsets)
    clear = sum(isinstance(text, Text) or len(text.split()) > 1 or size > 5 for text, size in zip(sample, sizes))
    return 2 * clear >= len(sample)


def as_input(x: Any) -> Any:
    """One input, which as a string can only be a raw text."""
    return Text(x) if isinstance(x, str) and not isinstance(x, Text) else x


def spans_by_layer(layers: list[Labels], y: Iterable[Any]) -> list[Any]:
    """For each layer, every text's spans. With several layers a text has a dict, whose missing keys are unknown."""
    if len(layers) == 1:
        return [y]
    answers: list[Any] = [{} if answer is None else answer for answer in y]
    names = [layer.name for layer in layers]
    if not all(isinstance(answer, Mapping) and answer.keys() <= set(names) for answer in answers):
        raise DataError(f"each text needs a dict of lists of spans, keyed by {names}")
    return [[answer.get(name, PartialSpans()) for answer in answers] for name in names]


def tokenise(tokenizer: Tokenizer, texts: list[Any]) -> Texts:
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise DataError(f"text {number} is {text!r:.40}, not a string")
    return Texts(texts, tokenizer.split(texts))


def label_tokens(tokenizer: Tokenizer, texts: list[Any], spans: Iterable[Any]) -> tuple[Texts, list[Any]]:
    """Texts and their spans as sequences and their IOB2 labels. None stands for a text's unknown spans."""
    from gmcrf.io.annotations.alignment import token_labels
    from gmcrf.io.annotations.repairs import checked_spans

    given = list(spans) if isinstance(spans, Iterable) else None
    batch = tokenise(tokenizer, texts)
    checked = checked_spans(texts, spans if given is None else [[] if marks is None else marks for marks in given])
    labels = token_labels(texts, batch.located, checked)
    bounds = pairwise(batch.offsets.tolist())
    return batch, [None if marks is None else labels[begin:end] for marks, (begin, end) in zip(given or (), bounds)]


def retag(y: list[Any], classes: list[Any], scheme: str | None) -> list[Any]:
    """The IOB2 labels of `label_tokens`, in the scheme and the spelling of these classes."""
    from gmcrf.metrics.tags import pack_labels

    scheme = scheme or schemes.detect(classes, np.empty(0, np.int32), np.zeros(1, np.int64))
    spelling = spelling_of(classes)
    if scheme == "IOB2" and spelling == STANDARD:
        return y
    (tags, codes), offsets = pack_labels([labels or [] for labels in y], "the spans")
    codes = np.where(np.array([tag is None for tag in tags], bool)[codes], np.int32(-1), codes)
    tags = [tag or "O" for tag in tags]
    if scheme:
        tags, codes = schemes.convert(tags, codes, offsets, scheme)
        labels = list(map(spelling.write, tags))
    else:  # without a background, nothing is known of a token outside the spans
        class_of = {str(label): label for label in classes}
        outside = next(iter(background_of(classes)), class_of.get("O"))
        labels = [outside if tag == "O" else class_of.get(tag[2:], tag[2:]) for tag in tags]
    sequences = packing.take_nested([None, *labels], codes + 1, offsets)
    return [None if given is None else sequence for given, sequence in zip(y, sequences)]


def score_texts(
    tokenizer: Tokenizer,
    texts: list[Any],
    spans: Iterable[Any],
    guesses: list[list[Span]],
    weights: Array | None = None,
) -> dict[str, Any]:
    """A span is right only if its offsets are exactly the gold's, even where those cut a token."""
    from gmcrf.io.annotations.alignment import token_labels
    from gmcrf.io.annotations.repairs import checked_spans
    from gmcrf.metrics.tags import pack_labels, score_offsets

    tokens, gold = tokenizer.split(texts), checked_spans(texts, spans)
    predicted = [[(span.start, span.end, str(span.label)) for span in of_text] for of_text in guesses]
    labels = pack_labels([token_labels(texts, tokens, predicted, for_training=False)], "the predictions")[0]
    gold_labels = token_labels(texts, tokens, gold, for_training=False)
    return score_offsets(gold, predicted, tokens, gold_labels, labels, weights)


def find_spans(
    fitted: FittedModel, tokenizer: Tokenizer, texts: list[Any], name: str | None, threads: int, threshold: float = 0
) -> list[list[Span]]:
    """The spans of each text in the layer of this name, without those that are less probable than `threshold`."""
    layer = layer_number(fitted.structure.layers, name)
    require_input_tokens([fitted.structure.layers[layer]], "the spans of a raw text")
    batch = tokenise(tokenizer, texts).cut(tokenizer.for_corpus, fitted.structure.on_documents)
    blocks = find_token_spans(fitted, batch, layer, threads)
    if threshold:
        blocks = [probable_spans(spans, threshold) for spans in blocks]
    return spans_by_text(batch, blocks, fitted.span_readers[layer].kinds)


def find_token_spans(fitted: FittedModel, batch: Texts, layer: int, threads: int) -> list[Found]:
    """The spans of each block of a batch, in order. They count the whole batch's tokens."""
    reader = fitted.span_readers[layer]

    def find(part: Sequences) -> Found:
        block = fitted.score(part, one_question=True)
        return block.spans(reader, block.best(is_last=False)[layer], layer)

    def work(part: Sequences) -> Found:
        spans, shift = find(part), batch.tokens_of(part).start
        return spans._replace(start=spans.start + shift, end=spans.end + shift) if shift else spans

    if seams := batch.seams():
        from gmcrf.model.long_texts import find_in_windows

        return find_in_windows(find, batch, seams, fitted.structure, threads)
    return each(work, batch.blocks(fitted.structure.block_tokens), threads)


def spans_by_text(batch: Texts, blocks: list[Found], kinds: list[Any]) -> list[list[Span]]:
    """Each text's spans, from spans of the batch's tokens in order."""
    texts, located = batch.texts, batch.located
    start, end, kind, probability = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks))
    labels = packing.take(kinds, kind.astype(np.int32))
    rows = list(zip(located.starts[start].tolist(), located.ends[end - 1].tolist(), labels, probability.tolist()))
    return [
        [Span(begin, stop, label, text[begin:stop], p) for begin, stop, label, p in rows[first:last]]
        for text, (first, last) in zip(texts, pairwise(start.searchsorted(located.offsets).tolist()))
    ]
