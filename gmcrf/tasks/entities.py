"""Finding spans in files of raw or annotated text."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar

from gmcrf.io.annotations import documents, plain
from gmcrf.io.annotations.answers import answered_spans
from gmcrf.io.files import Source, Write
from gmcrf.model.crf import CRF
from gmcrf.model.entities import Span, find_spans
from gmcrf.threads import streamed, thread_count

Item = TypeVar("Item")
BATCH_CHARACTERS = 1 << 18


def _batches(items: Iterable[Item], text_of: Callable[[Item], Sized]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(text_of(item)) + 1
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


def _records(model: CRF, source: Source, format: str, encoding: str) -> Iterator[list[documents.Record]]:
    names = map(str, model.fitted_.span_readers[0].kinds)
    return _batches(documents.records(source, format, encoding, names), lambda record: record.text)


def tag_records(model: CRF, source: Source, write: Write, format: str, encoding: str) -> None:
    """Write annotated text back in its own format, with predicted spans for the gold."""
    pairs = (
        pair
        for batch in _records(model, source, format, encoding)
        for pair in zip(batch, model.spans([record.text for record in batch]))
    )
    for pieces in _batches(documents.written(pairs), lambda piece: piece):
        write(b"".join(pieces))


def tag_text(model: CRF, source: Source, write: Write, format: str | None, encoding: str, whole: bool) -> None:
    """Write a line of JSON with the spans of each line, each file of a folder or each record of an export."""
    batches: Iterable[list[Any]]
    if format in ("json", "inline"):
        batches = ([record.text for record in batch] for batch in _records(model, source, format, encoding))
    elif whole or (isinstance(source, str | os.PathLike) and os.path.isdir(source)):
        batches = _batches(plain.files(source, encoding), lambda text: text)
    else:
        batches = plain.lines(source, encoding)

    def tagged(texts: list[Any]) -> bytes:
        threads = thread_count(model.n_jobs) if len(texts) == 1 else 1
        found = find_spans(model.fitted_, model.tokenizer_, texts, None, threads)
        return "".join(map(_json_line, texts, found)).encode(errors="backslashreplace")

    streamed(tagged, batches, write, thread_count(model.n_jobs))


_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def _json_line(text: str, spans: list[Span]) -> str:
    record = {"text": text, "spans": [span._asdict() | {"probability": round(span.probability, 6)} for span in spans]}
    return _encode(record | {"source": place} if (place := getattr(text, "place", "")) else record) + "\n"


def evaluate_records(model: CRF, source: Source, format: str, encoding: str, labels: str | None) -> dict[str, Any]:
    """With `labels`, other spans are left out of the gold and of the predictions."""
    from gmcrf.model.entities import score_texts

    known = map(str, model.fitted_.span_readers[0].kinds)
    texts, gold = documents.read_spans(source, labels=labels, format=format, encoding=encoding, known=known)
    found = model.spans(texts)
    if labels is not None:
        wanted = {label.strip() for label in labels.split(",")}
        found = [[span for span in own if str(span.label) in wanted] for own in found]
    return score_texts(model.tokenizer_, texts, gold, answered_spans(gold, found))
