"""Label Studio's tasks. Its offsets count characters; older versions counted UTF-16 units."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.record import PredictedSpan, Record
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.json_values import encode
from gmcrf.labels.marks import Mark, marks_of

Fields: TypeAlias = dict[str, Any]

_GOLD = ("annotations", "completions")  # the second is the older name
_ABOUT_ANNOTATION = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "was_cancelled")
_TASKS_TRIED, _QUOTES_TRIED = 2000, 20  # to tell which text the spans come from


class TagNames(NamedTuple):
    """The names of a `<Labels>` tag and of the `<Text>` tag that it labels."""

    from_name: str
    to_name: str


_USUAL_TAGS = TagNames("label", "text")  # those of the tool's template for named entities


class Project:
    """What an export leaves out: which field of a task's `data` each `<Text>` tag shows."""

    def __init__(self) -> None:
        self.key_of: dict[str, str] = {}  # by a result's target
        self.tags: dict[str, TagNames] = {}  # by key
        self._guess: str | None = None  # the key to read until a span shows one

    def learn(self, tasks: Sequence[Fields], place: str) -> None:
        """Find the text of each tag that these tasks are the first to use."""
        spans: dict[str, list[tuple[Fields, list[Fields]]]] = defaultdict(list)  # by target: data and its results
        settled = set(self.key_of)  # the targets that need no more examples
        for task in tasks:
            results = defaultdict(list)
            for annotation in _objects(task, *_GOLD, "predictions"):
                for result in _objects(annotation, "result"):
                    if (target := _target(result)) not in settled and (value := _region(result)) and _is_span(value):
                        results[target].append(result)
            for target in results:
                spans[target].append((task["data"], results[target]))
                if len(spans[target]) == _TASKS_TRIED:
                    settled.add(target)
        for target, examples in spans.items():
            first = examples[0][1][0]
            key = self.key_of[target] = self._text_key(examples, target, place)
            to_name = first.get("to_name", key if len(spans) > 1 else "text")
            self.tags.setdefault(key, TagNames(first.get("from_name", "label"), to_name))
        for target, examples in spans.items():
            self._check_has_text(examples, target, place)
        if not self.tags and self._guess is None:
            self._guess = self._text_key([(task["data"], []) for task in tasks], "text", place)

    def _check_has_text(self, examples: list[tuple[Fields, list[Fields]]], target: str, place: str) -> None:
        """Refuse spans that were given another tag's text for want of their own."""
        key = self.key_of[target]
        if "to_name" not in examples[0][1][0] or list(self.key_of.values()).count(key) == 1:
            return
        quotes = [(quote, str(data.get(key))) for data, results in examples for _, quote in _quotes(results)]
        if quotes and not any(quote in text for quote, text in quotes):
            raise DataError(f"{place}: no field of the data has {quotes[0][0]!r:.40}, which is labelled in {target!r}")

    def _text_key(self, examples: list[tuple[Fields, list[Fields]]], target: str, place: str) -> str:
        """The field that the spans quote, or else the one named like their tag, or else `text`, or the longest."""
        quoted, in_place, words = Counter[str](), Counter[str](), Counter[str]()
        for data, results in examples:
            quotes = _quotes(results)
            for key, text in data.items():
                if isinstance(text, str):
                    words[key] += len(text.split())
                    quoted[key] += sum(quote in text for _, quote in quotes)
                    in_place[key] += sum(isinstance(at, int) and text.startswith(quote, at) for at, quote in quotes)
        if not words:
            raise DataError(f"{place}: the task's data holds no text")
        ranks = {key: (quoted[key], in_place[key], key == target, key == "text") for key in words}
        key, *rivals = sorted(words, key=lambda key: (ranks[key], key not in self.tags, words[key]), reverse=True)
        if rivals and ranks[rivals[0]] == ranks[key]:
            notices = Notices()
            notices.add(
                f'no field is named "{target}", so the longest was read', place, f"{key!r} rather than {rivals[0]!r}"
            )
            notices.warn()
        return key

    def records(self, task: Fields, place: str) -> list["TaskText"]:
        """A record for each of the task's texts that the project labels."""
        tags = self.tags or {str(self._guess): _USUAL_TAGS}
        keys = [key for key, text in task["data"].items() if key in tags and isinstance(text, str)]
        if not keys:
            raise DataError(
                f"{place}: the task's data has no text under {next(iter(tags))!r}, where other tasks have it"
            )
        shared = TaskContext(task, {key: tags[key] for key in keys}, self.key_of, {})
        return [TaskText(shared, key, place) for key in keys]


class TaskContext(NamedTuple):
    """What the texts of one task share."""

    fields: Fields
    tags: dict[str, TagNames]  # by the key of each text
    key_of: dict[str, str]  # by a result's target
    predicted: dict[str, Sequence[PredictedSpan]]  # by key, as the texts are tagged


class TaskText(Record):
    def __init__(self, task: TaskContext, key: str, place: str) -> None:
        self._task, self._key = task, key
        self.text = Text(task.fields["data"][key], place=f"{place}, {key}" if len(task.tags) > 1 else place)
        self.text.document = place

    def gold(self, notices: Notices) -> GoldSpans | str:
        annotations = _objects(self._task.fields, *_GOLD)
        usable = [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]
        if not usable:
            return "cancelled" if annotations else "not annotated"
        if len(usable) == 1:
            return GoldSpans(self._marks(usable[0], notices))
        usable.sort(
            key=lambda annotation: (bool(annotation.get("ground_truth")), str(annotation.get("updated_at") or ""))
        )
        marks = self._marks(usable[-1], notices)
        versions = [marks, *(self._marks(one, Notices()) for one in usable[:-1])]
        if len({frozenset(mark[:3] for mark in version) for version in versions}) > 1:
            notices.add("annotations of one task differ, so the ground truth or the latest was used", self.text.place)
        return GoldSpans(marks)

    def _marks(self, annotation: Fields, notices: Notices) -> list[Mark]:
        marks, key_of = [], self._task.key_of
        for result in _objects(annotation, "result"):
            if not (value := _region(result)) or key_of.get(_target(result), self._key) != self._key:
                continue
            if _is_span(value):
                start, end, quote = value["start"], value.get("end"), value.get("text")
                for label in value["labels"]:
                    if type(start) is type(end) is int and type(label) is type(quote) is str:  # as nearly all are
                        marks.append(Mark(start, end, label, quote))
                    else:
                        marks += marks_of([{**value, "label": label}], self.text.place)
            elif result.get("type") not in ("choices", "textarea", "rating", "number"):  # these describe a span
                detail = f"{result.get('type')} at {value['start'], value.get('end')}"
                notices.add("regions that are not labelled spans of plain text were ignored", self.text.place, detail)
        return marks

    def unread(self) -> Iterable[str]:
        results = (result for one in _objects(self._task.fields, *_GOLD) for result in _objects(one, "result"))
        return {f"results of the type {result.get('type')}" for result in results if result.get("type") != "labels"}

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str | None:
        fields, tags, _, predicted = self._task
        predicted[self._key] = spans
        if len(predicted) < len(tags):
            return None
        results = _results([(tags[key], span) for key in tags for span in predicted[key]])
        kept = {key: value for key, value in fields.items() if key not in _GOLD}
        return encode({**kept, "predictions": [_prediction(results)]})

    def to_correct(self, spans: Sequence[PredictedSpan]) -> str | None:
        if self._task.predicted:  # the task was written for another of its texts
            return None
        self._task.predicted.update(dict.fromkeys(self._task.tags, ()))
        return self.with_spans(spans)

    def is_labelled(self) -> bool:
        return bool(_objects(self._task.fields, *_GOLD))


def new_task(text: str, spans: Sequence[PredictedSpan], is_gold: bool) -> str:
    """A task to import, with these spans as its annotation or as its prediction."""
    results = _results([(_USUAL_TAGS, span) for span in spans])
    answers = {"annotations": [{"result": results}]} if is_gold else {"predictions": [_prediction(results)]}
    return encode({"data": {"text": text}, **answers})


def _results(spans: list[tuple[TagNames, PredictedSpan]]) -> list[Fields]:
    return [
        {
            "id": f"gmcrf-{i}",
            **names._asdict(),
            "type": "labels",
            "value": {"start": span.start, "end": span.end, "text": span.text, "labels": [span.label]},
            **({} if span.probability is None else {"score": span.probability}),
        }
        for i, (names, span) in enumerate(spans)
    ]


def _prediction(results: list[Fields]) -> Fields:
    prediction: Fields = {"model_version": "gmcrf", "result": results}
    if results:  # sorting tasks by score then brings the doubtful ones first
        prediction["score"] = min(result["score"] for result in results)
    return prediction


def is_task(fields: Fields) -> bool:
    return isinstance(fields.get("data"), dict) and not isinstance(fields.get("text"), str)


def minimal_keys(row: Fields) -> list[str]:
    """The keys that show this to be a row of a JSON-MIN export."""
    return _controls(row) + (["annotation_id"] if "annotation_id" in row and "annotator" in row else [])


def expand(rows: Sequence[Fields]) -> list[Fields]:
    """The tasks of a JSON-MIN export, which has a row for each annotation."""
    tasks: dict[tuple[str, str], Fields] = {}
    for number, row in enumerate(rows):
        controls = _controls(row)
        data = {key: value for key, value in row.items() if key not in ("id", *controls, *_ABOUT_ANNOTATION)}
        identity = {"id": row["id"]} if "id" in row else {}
        # Exports that were joined may use an id twice, so the texts must agree too.
        text = max((value for value in data.values() if isinstance(value, str)), key=len, default="")
        task = tasks.setdefault((repr(row.get("id", number)), text), {**identity, "data": data, "annotations": []})
        if controls or row.get("annotation_id") not in (None, ""):
            results = [{"from_name": key, "type": "labels", "value": value} for key in controls for value in row[key]]
            task["annotations"].append({**{key: row.get(key) for key in _ABOUT_ANNOTATION}, "result": results})
    return list(tasks.values())


def _target(result: Fields) -> str:
    """The tag in whose text a result's offsets count. JSON-MIN names only the tag of the labels."""
    return str(result["to_name"] if "to_name" in result else result.get("from_name", "text"))


def _quotes(results: list[Fields]) -> list[tuple[Any, str]]:
    """The start and the recorded text of the first few spans."""
    values = [result["value"] for result in results[:_QUOTES_TRIED]]
    return [(value["start"], value["text"]) for value in values if isinstance(value.get("text"), str)]


def _objects(fields: Fields, *keys: str) -> list[Fields]:
    """The objects listed under these keys. An export may list predictions by number alone."""
    objects = []
    for key in keys:  # for so few items, a loop is quicker than a comprehension
        if type(items := fields.get(key)) is list:
            for item in items:
                if type(item) is dict:
                    objects.append(item)
    return objects


def _region(result: Fields) -> Fields | None:
    """A result's value, if that has a start."""
    value = result.get("value")
    return value if type(value) is dict and "start" in value else None


def _is_span(value: Fields) -> bool:
    """In HTML and in dialogues, `start` names an element, and `startOffset` counts within it."""
    return isinstance(value.get("labels"), list) and bool(value["labels"]) and "startOffset" not in value


def _controls(row: Fields) -> list[str]:
    """The keys under which a JSON-MIN row has spans."""
    return [key for key, items in row.items() if type(items) is list and any(map(_is_minimal_span, items))]


def _is_minimal_span(item: Any) -> bool:
    return type(item) is dict and "labels" in item and "start" in item
