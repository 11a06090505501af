"""The JSON that annotation tools export. Each record's keys tell which tool wrote it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.io import files
from gmcrf.io.annotations.counting import CHARACTERS, UTF16, is_uneven
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.recognition import UNCHECKED
from gmcrf.io.annotations.record import PredictedSpan, Record, written_spans
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.annotations.tools import label_studio, pairs
from gmcrf.io.annotations.tools.label_studio import Fields, Project
from gmcrf.io.files import Source
from gmcrf.io.json_shapes import check_shape
from gmcrf.io.json_values import ARRAY, LINES, Frame, encode, read_values
from gmcrf.labels.marks import Mark, marks_of

_REFUSALS = {"reject": "rejected", "ignore": "ignored"}
_SPAN_KEYS = ("label", "labels", "spans", "entities", "annotations", "ents")
_OTHER_KEYS = {"relations": "relations", "cats": "categories", "accept": "choices"}
_YES_OR_NO_VIEWS = ("ner", "spans")  # Prodigy's interfaces that show spans without letting them be edited


class Prodigy(Record):
    """Spans are objects under `spans`. This is also the form for a record that has only a text."""

    def __init__(self, fields: Fields, text: Text) -> None:
        self._fields, self.text = fields, text

    def gold(self, notices: Notices) -> GoldSpans | str:
        place, spans = self.text.place, self._fields.get("spans")
        refusal, is_question = _refusal(self._fields), self._fields.get("_view_id") in _YES_OR_NO_VIEWS
        # A "no" to several spans at once does not say which is wrong.
        if refusal and not (refusal == "rejected" and is_question and isinstance(spans, list) and len(spans) == 1):
            return refusal
        if spans is None and "answer" not in self._fields:
            return "not annotated"
        if self._fields.get(UNCHECKED) and "answer" not in self._fields:
            return 'pre-annotated but without "answer": "accept"'
        accepted, rejected = [], []
        for span, mark in zip(spans or [], marks_of(spans or [], place)):
            span_refusal = refusal or _refusal(span)
            if not span_refusal:
                accepted.append(mark)
            elif is_question and span_refusal == "rejected":
                rejected.append(mark)
            else:
                notices.add("spans that were not accepted were dropped", place, str(mark[:3]))
        witnesses = []
        if "tokens" in self._fields and is_uneven(self.text):
            edges = {offset for mark in accepted + rejected for offset in mark[:2]}
            witnesses = [token for token in self._tokens() if token.start in edges or token.end in edges]
        # A "yes" to a text shown without spans says that it has none.
        return GoldSpans(accepted, CHARACTERS, witnesses, rejected if is_question and spans else None)

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        tokens = self._tokens()
        starting = {token.start: i for i, token in enumerate(tokens)}
        ending = {token.end: i for i, token in enumerate(tokens)}
        keys = ("start", "end", "label", "text", "probability")
        written = [{key: value for key in keys if (value := getattr(span, key)) is not None} for span in spans]
        for span in written:
            if span["start"] in starting and span["end"] in ending:
                span.update(token_start=starting[span["start"]], token_end=ending[span["end"]])
        return encode({**self._fields, "spans": written})

    def unread(self) -> Iterable[str]:
        return _other_annotations(self._fields)

    def to_correct(self, spans: Sequence[PredictedSpan]) -> str:
        return Prodigy(self._fields | {UNCHECKED: True}, self.text).with_spans(spans)

    def is_labelled(self) -> bool:
        return "answer" in self._fields

    def _tokens(self) -> list[Mark]:
        tokens = self._fields.get("tokens")
        try:
            return [Mark(int(token["start"]), int(token["end"]), "", str(token["text"])) for token in tokens or []]
        except (KeyError, OverflowError, TypeError, ValueError):  # some other tool's field of that name
            return []


class Doccano(Record):
    """Spans are triples, or objects in a project with relations. Offsets count UTF-16 units."""

    def __init__(self, fields: Fields, text: Text, key: str) -> None:
        self._fields, self.text, self._key = fields, text, key
        first = next(iter(fields[key]), None)
        self._names: tuple[str, ...] = ()  # of the offsets, where spans are objects
        if (isinstance(first, dict) and "start" in first) or key == "ents":
            self._names = ("start", "end")
        elif isinstance(first, dict) or (first is None and (key == "annotations" or "relations" in fields)):
            self._names = ("start_offset", "end_offset")
        # Other programs write `entities` too: with `start` and `end`, or as triples without doccano's `cats`.
        is_doccano = "start_offset" in self._names if self._names else key != "entities" or "cats" in fields
        self._counting = UTF16 if is_doccano else CHARACTERS
        self._verdict = {} if _prodigy_keys(fields) else fields  # an answer imported from Prodigy is out of date
        is_accepted = self._verdict.get("answer") == "accept"
        self.may_be_unopened = is_doccano and _is_doccano_export(fields) and not fields[key] and not is_accepted

    def gold(self, notices: Notices) -> GoldSpans | str:
        return _refusal(self._verdict) or GoldSpans(marks_of(self._fields[self._key], self.text.place), self._counting)

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        at = self._counting.positions(self.text)
        rows: list[Any] = [[int(at[span.start]), int(at[span.end]), span.label] for span in spans]
        if self._names:
            rows = [dict(zip(("id", *self._names, "label"), (i, *span))) for i, span in enumerate(rows)]
        relations: Fields = {"relations": []} if "relations" in self._fields else {}  # they joined the gold spans
        return encode({**self._fields, self._key: rows, **relations})

    def unread(self) -> Iterable[str]:
        return _other_annotations(self._fields) + ["groups of spans"] * isinstance(self._fields.get("spans"), dict)

    def is_labelled(self) -> bool:
        return bool(self._fields[self._key]) or "answer" in self._verdict


def _other_annotations(fields: Fields) -> list[str]:
    return [kind for key, kind in _OTHER_KEYS.items() if fields.get(key)]


def records(source: Source, encoding: str, labels: Iterable[str] = ()) -> Iterator[Record]:
    """Every record of a file. `labels` are those that may be written back."""
    name, project = files.name_of(source), Project()
    for line, value in read_values(source, encoding):
        frame, rows = _unwrap(value, labels)
        in_array = frame is not LINES
        objects = [row for row in rows if isinstance(row, dict)]
        if len(objects) == len(rows) and any(map(_is_json_min, rows)):
            objects = rows = label_studio.expand(rows)
        if tasks := list(filter(label_studio.is_task, objects)):
            project = Project() if in_array else project
            project.learn(tasks, name)
        for number, row in enumerate(rows, 1):
            is_task = len(tasks) == len(rows) or (bool(tasks) and isinstance(row, dict) and label_studio.is_task(row))
            place = f"task {row.get('id', number)}" if is_task else f"record {number}"
            place = f"{name}, {place}" if in_array else f"{name}, line {line}"
            for record in project.records(row, place) if is_task else [_record(row, place)]:
                record.frame = frame
                yield record


def _unwrap(value: Any, labels: Iterable[str]) -> tuple[Frame, list[Any]]:
    """What stands around the records of a JSON value, and the records."""
    if isinstance(value, list):
        return (LINES, [value]) if pairs.is_pair(value) else (ARRAY, value)
    if pairs.is_wrapper(value):  # it has null for a text that was skipped
        return pairs.wrapper_frame(value, labels), [pair for pair in value["annotations"] if pair is not None]
    return LINES, [value]


def new_records(tool: str, texts: Sequence[str], spans: Sequence[Any]) -> Iterator[str]:
    """Encode each text with its spans as this tool imports them."""
    is_gold = not all(hasattr(span, "probability") for of_text in spans for span in of_text)
    for text, of_text in zip(map(Text, texts), map(written_spans, texts, spans)):
        if tool == "label-studio":
            yield label_studio.new_task(text, of_text, is_gold)
        elif tool == "doccano":
            yield Doccano({"text": text, "label": []}, text, "label").with_spans(of_text)
        elif tool == "spacy":
            yield pairs.Pair([text, {}], "").with_spans(of_text)
        elif tool == "dataturks":
            yield pairs.Dataturks({"content": text}, text).with_spans(of_text)
        else:
            record = Prodigy({"text": text}, text)
            yield record.with_spans(of_text) if is_gold else record.to_correct(of_text)


def _record(fields: Any, place: str) -> Record:
    if not isinstance(fields, dict):
        if pairs.is_pair(fields):
            return pairs.Pair(fields, place)
        raise DataError(f'{place}: expected an object such as {{"text": ...}}, not {fields!r:.40}')
    content = fields.get("text", fields.get("data"))
    if content is None and isinstance(fields.get("content"), str):
        return pairs.Dataturks(fields, Text(fields["content"], place=place))
    if not isinstance(content, str):
        check_shape(fields, place)
        raise DataError(f'{place}: the record needs a string under "text"; it has the keys {list(fields)!r:.80}')
    if group := pairs.grouped_spans(fields, _SPAN_KEYS):
        return pairs.GroupedSpans(fields, Text(content, place=place), group)
    key = _last(fields, _doccano_keys(fields) + _prodigy_keys(fields))
    if key is None:  # no tool shows itself, so a list with spans in it counts first
        key = max(_span_lists(fields), key=lambda key: bool(fields[key]), default="spans")
    text = Text(content, place=place)
    return Doccano(fields, text, key) if key in _SPAN_KEYS and key != "spans" else Prodigy(fields, text)


def _is_json_min(fields: Fields) -> bool:
    if "annotations" in fields and label_studio.is_task(fields):
        return False
    minimal = label_studio.minimal_keys(fields)
    if not minimal and "annotation_id" not in fields:
        return False
    others = [key for key in _doccano_keys(fields) + _prodigy_keys(fields) if key not in minimal]
    return not others or _last(fields, minimal + others) in minimal


def _last(fields: Fields, keys: list[str]) -> str | None:
    """The last of these keys in the record.

    Each tool keeps the fields that it imported and adds its own after them, so that is the annotator's.
    """
    return next((key for key in reversed(fields) if key in keys), None)


def _span_lists(fields: Fields) -> list[str]:
    """The keys that may hold spans. A list of strings classifies the whole text instead."""
    keys = [key for key in _SPAN_KEYS if isinstance(fields.get(key), list)]
    return [key for key in keys if not any(isinstance(item, str) for item in fields[key])]


def _is_doccano_export(fields: Fields) -> bool:
    return "id" in fields or "Comments" in fields


def _doccano_keys(fields: Fields) -> list[str]:
    """The keys that hold spans as a doccano project of some kind exports them, or else as its older versions do."""
    keys = [key for key in _span_lists(fields) if fields[key] or _is_doccano_export(fields)]
    names = ("label", "entities") if "relations" in fields or "cats" in fields else ("label",)
    return [key for key in keys if key in names] or [
        key for key in keys if key in ("labels", "annotations") and all(map(_is_doccano_span, fields[key]))
    ]


def _is_doccano_span(item: object) -> bool:
    return isinstance(item, list) or (isinstance(item, dict) and "start_offset" in item)


def _prodigy_keys(fields: Fields) -> list[str]:
    """The keys that show that Prodigy has saved an answer to this record."""
    if "_view_id" in fields or ("spans" in fields and fields.get("answer") in ("accept", "reject", "ignore")):
        return ["_view_id", "answer"]
    return []


def _refusal(fields: Any) -> str | None:
    has_answer = isinstance(fields, dict) and "answer" in fields
    return _REFUSALS.get(str(fields["answer"]).strip().lower()) if has_answer else None
