"""The JSON of spaCy and of Dataturks, and Hugging Face's dicts of lists of spans."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from gmcrf.data.frames import as_answer
from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.io.annotations.counting import UTF16
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.record import PredictedSpan, Record
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.annotations.tools.label_studio import Fields
from gmcrf.io.json_values import Frame, encode
from gmcrf.labels.marks import marks_of


class Pair(Record):
    """`[text, {"entities": [[start, end, label], ...]}]`, or the same with the list of spans alone."""

    def __init__(self, pair: list[Any], place: str) -> None:
        self.text, self._answer = Text(pair[0], place=place), pair[1]

    def gold(self, notices: Notices) -> GoldSpans | str:
        spans = self._answer.get("entities") if isinstance(self._answer, dict) else self._answer
        return "not annotated" if spans is None else GoldSpans(marks_of(spans, self.text.place))

    def unread(self) -> Iterable[str]:
        return [key for key in self._answer if key != "entities"] if isinstance(self._answer, dict) else ()

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        rows = [[span.start, span.end, span.label] for span in spans]
        return encode([self.text, self._answer | {"entities": rows} if isinstance(self._answer, dict) else rows])


def is_pair(value: Any) -> bool:
    return type(value) is list and len(value) == 2 and type(value[0]) is str and isinstance(value[1], dict | list)


def is_wrapper(value: Any) -> bool:
    """Whether this is the one object in which NER Annotator saves its pairs."""
    return (
        isinstance(value, dict)
        and "text" not in value
        and "classes" in value
        and type(value.get("annotations")) is list
    )


def wrapper_frame(wrapper: Fields, labels: Iterable[str]) -> Frame:
    """What goes around that tool's pairs. Its classes gain these labels, or it could not show their spans."""
    fields = {key: value for key, value in wrapper.items() if key != "annotations"}
    if isinstance(classes := fields["classes"], list) and all(isinstance(name, str) for name in classes):
        fields["classes"] = list(dict.fromkeys([*classes, *labels]))
    return Frame(encode(fields)[:-1] + ', "annotations": [\n', ",\n", "\n]}\n")


class GroupedSpans(Record):
    """Spans in an object: spaCy's named groups of spans, or Hugging Face's list for each field of the spans."""

    def __init__(self, fields: Fields, text: Text, key: str) -> None:
        self._fields, self.text, self._key = fields, text, key
        self._is_by_field = "start" in fields[key]

    def gold(self, notices: Notices) -> GoldSpans:
        groups = self._fields[self._key]
        if self._is_by_field and len(set(map(len, groups.values()))) > 1:
            raise DataError(f'{self.text.place}: the lists under "{self._key}" differ in length')
        spans = as_answer(groups) if self._is_by_field else list(chain.from_iterable(groups.values()))
        return GoldSpans(marks_of(spans, self.text.place))

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        groups: Fields = {name: [getattr(span, name) for span in spans] for name in ("start", "end", "label")}
        if not self._is_by_field:
            first, *others = self._fields[self._key]
            groups = {first: as_answer(groups)} | {name: [] for name in others}
        return encode(self._fields | {self._key: groups})


def grouped_spans(fields: Fields, keys: Sequence[str]) -> str | None:
    """Which of these keys has the record's spans in an object, unless another has a list of them."""
    for key in keys:
        groups = fields.get(key)
        if type(groups) is dict and groups and all(type(group) is list for group in groups.values()):
            has_list = any(type(fields.get(other)) is list and fields[other] for other in keys)
            if (key == "spans" or "start" in groups) and not has_list:
                return key
    return None


class Dataturks(Record):
    """A span is a point of an annotation, and its `end` is its last character. Offsets count UTF-16 units."""

    def __init__(self, fields: Fields, text: Text) -> None:
        self._fields, self.text = fields, text

    def gold(self, notices: Notices) -> GoldSpans | str:
        if self._fields.get("annotation") is None:
            return "not annotated"
        spans = []
        try:
            for annotation in self._fields["annotation"]:
                labels = [annotation["label"]] if isinstance(annotation["label"], str) else annotation["label"]
                if not labels:
                    notices.add("spans without a label were dropped", self.text.place)
                for point in annotation["points"]:
                    spans += [{**point, "end": point["end"] + 1, "label": label} for label in labels]
        except (KeyError, TypeError):
            raise DataError(
                f'{self.text.place}: Dataturks\' "annotation" must list objects with a "label", '
                'and with "points" that have a "start" and an "end"'
            ) from None
        return GoldSpans(marks_of(spans, self.text.place), UTF16)

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        at = UTF16.positions(self.text)
        points = [{"start": int(at[span.start]), "end": int(at[span.end]) - 1, "text": span.text} for span in spans]
        annotations = [{"label": [span.label], "points": [point]} for span, point in zip(spans, points)]
        return encode(self._fields | {"annotation": annotations})
