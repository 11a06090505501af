"""Labelled tokens and annotated texts behind one interface, for comparing their gold with predictions.

Positions run end to end through all the inputs. They count tokens, or the characters of raw texts.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.functions import Function
from gmcrf.data.sequences import Column, Columns, Row, Sequences
from gmcrf.data.tokenizers import Text, Tokenizer, place_of
from gmcrf.display.tables import width_of
from gmcrf.errors import OptionError
from gmcrf.io.annotations.alignment import token_labels
from gmcrf.io.annotations.answers import answered_spans
from gmcrf.io.annotations.repairs import checked_spans
from gmcrf.labels.layer import DEFAULT_LAYER, flat_labels, number_labels
from gmcrf.labels.marks import Triple
from gmcrf.metrics import tags
from gmcrf.metrics.scored_spans import scored_spans
from gmcrf.model.crf import CRF
from gmcrf.model.entities import are_texts, score_texts
from gmcrf.model.inputs import as_sequence, pack_inputs
from gmcrf.model.thresholds import best_with_probabilities, has_span_tags, probable_answers, withheld_label
from gmcrf.threads import thread_count

CONTEXT_TOKENS, CONTEXT_CHARACTERS = 14, 80  # on each side
_WORD_FEATURE = re.compile(r"(?:w|word|token|form|text)(?:\[0\]|\.lower(?:\(\))?)?[=:](.+)", re.IGNORECASE)


class Words(NamedTuple):
    """Token t is `words[t]`, from position `starts[t]` up to `ends[t]`. `offsets` divide the tokens among inputs."""

    words: list[str]
    starts: Array
    ends: Array
    offsets: Offsets


def labelled_data(
    model: CRF,
    X: Any,
    y: Iterable[Any],
    *,
    strict: bool = False,
    background: Any = "auto",
    labels: str | Iterable[str] | None = None,
    threshold: float = 0,
) -> "LabelledData":
    """Prepare inputs and their gold for a tagger, or for a recipe that is not fitted. The keywords are `eval`'s."""
    is_fitted = hasattr(model, "fitted_")
    if are_texts(X := as_sequence(X)):
        if background != "auto":
            raise OptionError("--background does not apply to annotated text")
        tokenizer = model.tokenizer_ if is_fitted else Tokenizer(model.tokenizer and Function.of(model.tokenizer))
        return LabelledTexts(X, y, tokenizer, labels or (), threshold)
    if not is_fitted:
        return LabelledTokens(pack_inputs(X), y, DEFAULT_LAYER, strict=strict, background=background)
    [layer] = model.fitted_.structure.layers
    classes = list(layer.classes)
    if threshold and (withheld := withheld_label(model.fitted_)) not in classes:
        classes.append(withheld)
        if background == "auto" and not has_span_tags(model.fitted_):
            background = withheld
    scoring = {"strict": strict, "background": background, "model_scheme": layer.scheme}
    return LabelledTokens(pack_inputs(X), y, layer.name, classes, threshold, **scoring)


class LabelledData(ABC):
    """Inputs with their gold. Wherever a method takes answers, there is one for each input."""

    X: Sequence[Any]
    y: list[Any]
    offsets: Offsets  # each input's first position
    documents: Sequence[Hashable] | None  # each input's document, if the data has several
    source = ""  # the name of the file

    @property
    @abstractmethod
    def contents(self) -> list[tuple[Hashable, ...]]:
        """For each input a key for each of its sentences, which is equal for duplicates."""

    @property
    @abstractmethod
    def tokens(self) -> Words:
        """The tokens that a model labels."""

    @abstractmethod
    def predict(self, model: CRF, inputs: Sequence[Any]) -> list[Any]:
        """Return the model's answers for some of the inputs."""

    @abstractmethod
    def predict_with_probabilities(self, model: CRF) -> tuple[list[Any], Array]:
        """Return the answers for all the inputs, and at each predicted span's first position its probability."""

    @abstractmethod
    def score(self, predicted: list[Any], numbers: list[int] | None = None) -> dict[str, Any]:
        """Score answers as `gmcrf eval` does. With `numbers`, only those inputs count towards the measures."""

    @abstractmethod
    def spans(self, predicted: list[Any]) -> tuple[set[Triple], set[Triple]]:
        """Return the gold and the predicted spans that `score` counts."""

    @abstractmethod
    def token_labels(self, inputs: Sequence[Any], answers: list[Any]) -> list[Any]:
        """Return the labels of some inputs' tokens, end to end. One in doubt is None or a set."""

    @abstractmethod
    def quote(self, start: int, end: int) -> tuple[str, str, str]:
        """Return the text before these positions, between them, and after them."""

    @abstractmethod
    def place(self, position: int) -> str:
        """Say where a position is in the user's file."""

    def locate(self, position: int) -> tuple[int, int]:
        """Return the number of the input that holds a position, and that input's first position."""
        index = int(self.offsets.searchsorted(position, side="right")) - 1
        return index, int(self.offsets[index])


class LabelledTokens(LabelledData):
    """Sequences with a label for each token. `classes` are the model's, and `scoring` has keywords of `tags.score`."""

    X: Sequences

    def __init__(
        self,
        batch: Sequences,
        y: Iterable[Any],
        layer: str,
        classes: Sequence[Any] = (),
        threshold: float = 0,
        **scoring: Any,
    ) -> None:
        self.X, self.offsets = batch, batch.offsets
        self._classes, self._threshold, self.scoring = classes, threshold, scoring
        [labels] = flat_labels(y, [layer], batch.offsets)
        self.y = [labels[begin:end] for begin, end in pairwise(batch.offsets.tolist())]
        self._gold = self._pack(self.y)
        self.documents = None
        if isinstance(batch, Columns) and len(batch.document_lines) > 1:
            self.documents = batch.document_lines.searchsorted(batch.lines[batch.offsets[:-1]], side="right").tolist()

    def _pack(self, answers: list[Any], classes: Sequence[Any] = ()) -> Column:
        """Labels are compared as text, since a file's are that."""
        numbers = {label: number for number, label in enumerate(classes)}
        codes = number_labels(list(chain.from_iterable(answers)), numbers, self.X.place, grow=True).values
        return Column(list(map(str, numbers)), codes)

    @cached_property
    def contents(self) -> list[tuple[Hashable, ...]]:
        keys = [token if isinstance(token, str | Row) else repr(_features(token)) for token in self.X.tokens]
        sentences = [tuple(keys[begin:end]) for begin, end in pairwise(self.X.sentences.tolist())]
        bounds = range(len(sentences) + 1) if self.X.documents is None else self.X.documents.tolist()
        return [tuple(sentences[begin:end]) for begin, end in pairwise(bounds)]

    @cached_property
    def tokens(self) -> Words:
        starts = np.arange(self.X.size)
        within = starts - self.offsets[:-1].repeat(np.diff(self.offsets))
        return Words(list(map(_word, self.X.tokens, within.tolist())), starts, starts + 1, self.offsets)

    def predict(self, model: CRF, inputs: Sequence[Any]) -> list[Any]:
        return probable_answers(model.fitted_, pack_inputs(inputs), self._threshold, thread_count(model.n_jobs))

    def predict_with_probabilities(self, model: CRF) -> tuple[list[Any], Array]:
        fitted = model.fitted_
        blocks = fitted.distribution(self.X, thread_count(model.n_jobs)).map(partial(best_with_probabilities, fitted))
        best, probabilities = map(np.concatenate, zip(*blocks))
        classes = list(fitted.structure.layers[0].classes)
        return packing.take_nested(classes, best.astype(np.int32), self.offsets), probabilities

    def score(self, predicted: list[Any], numbers: list[int] | None = None) -> dict[str, Any]:
        weights = None
        if numbers is not None:  # a subset could be read with another scheme or background than the whole
            weights = np.isin(self.offsets.searchsorted(self.X.sentences[:-1], side="right") - 1, numbers) * 1.0
        return tags.score(
            self._gold, self._pack(predicted, self._classes), self.X.sentences, weights=weights, **self.scoring
        )

    def spans(self, predicted: list[Any]) -> tuple[set[Triple], set[Triple]]:
        return scored_spans(self._gold, self._pack(predicted, self._classes), self.X.sentences, **self.scoring)

    def token_labels(self, inputs: Sequence[Any], answers: list[Any]) -> list[Any]:
        return list(chain.from_iterable(answers))

    def quote(self, start: int, end: int) -> tuple[str, str, str]:
        sentence = int(self.X.sentences.searchsorted(start, side="right"))
        first, last = self.X.sentences[sentence - 1 : sentence + 1].tolist()
        begin, stop, words = max(first, start - CONTEXT_TOKENS), min(last, end + CONTEXT_TOKENS), self.tokens.words
        before, text, after = (_join_words(words[a:b]) for a, b in pairwise((begin, start, end, stop)))
        before, after = before + _space_between(before, text), _space_between(text, after) + after
        return "…" * (begin > first) + before, text, after + "…" * (stop < last)

    def place(self, position: int) -> str:
        return self.X.place(position)


class LabelledTexts(LabelledData):
    """Raw texts with spans. With `labels`, other spans are left out of predictions, as they are of the gold."""

    X: list[str]

    def __init__(
        self, texts: list[str], y: Iterable[Any], tokenizer: Tokenizer, labels: str | Iterable[str], threshold: float
    ) -> None:
        self.X, self.y, self._tokenizer, self._threshold = texts, checked_spans(texts, y), tokenizer, threshold
        self._labels = {label.strip() for label in (labels.split(",") if isinstance(labels, str) else labels)}
        self.offsets = offsets_from(map(len, texts))
        documents = [(isinstance(text, Text) and text.document) or number for number, text in enumerate(texts)]
        self.documents = documents if 1 < len(set(documents)) < len(texts) else None

    @cached_property
    def contents(self) -> list[tuple[Hashable, ...]]:
        return [(" ".join(text.split()),) for text in self.X]

    @cached_property
    def tokens(self) -> Words:
        starts, ends, offsets, _ = self._tokenizer.split(self.X)
        bases, whole = self.offsets[:-1].repeat(np.diff(offsets)), "".join(self.X)
        starts, ends = starts + bases, ends + bases
        return Words([whole[start:end] for start, end in zip(starts.tolist(), ends.tolist())], starts, ends, offsets)

    def predict(self, model: CRF, inputs: Sequence[Any]) -> list[Any]:
        labels, answers = self._labels, model.spans(inputs, threshold=self._threshold)
        return [[span for span in spans if not labels or str(span.label) in labels] for spans in answers]

    def predict_with_probabilities(self, model: CRF) -> tuple[list[Any], Array]:
        answers, probabilities = self.predict(model, self.X), np.zeros(self.offsets[-1])
        for base, spans in zip(self.offsets.tolist(), answers):
            for span in spans:
                probabilities[base + span.start] = span.probability
        return answers, probabilities

    def score(self, predicted: list[Any], numbers: list[int] | None = None) -> dict[str, Any]:
        chosen = range(len(self.X)) if numbers is None else numbers
        texts, gold = [self.X[number] for number in chosen], [self.y[number] for number in chosen]
        return score_texts(self._tokenizer, texts, gold, answered_spans(gold, [predicted[number] for number in chosen]))

    def spans(self, predicted: list[Any]) -> tuple[set[Triple], set[Triple]]:
        return self._end_to_end(self.y), self._end_to_end(answered_spans(self.y, predicted))

    def _end_to_end(self, answers: list[Any]) -> set[Triple]:
        by_text = zip(self.offsets.tolist(), answers)
        return {(base + span[0], base + span[1], str(span[2])) for base, spans in by_text for span in spans}

    def token_labels(self, inputs: Sequence[Any], answers: list[Any]) -> list[Any]:
        return token_labels(inputs, self._tokenizer.split(list(inputs)), answers, for_training=False)

    def quote(self, start: int, end: int) -> tuple[str, str, str]:
        index, base = self.locate(start)
        text, start, end = self.X[index], start - base, end - base
        before, after = text[max(start - CONTEXT_CHARACTERS, 0) : start], text[end : end + CONTEXT_CHARACTERS]
        if len(before) < start:
            before = "…" + re.sub(r"^\S{0,20}\s", "", before)
        if end + len(after) < len(text):
            after = re.sub(r"\s\S{0,20}\Z", "", after) + "…"
        return before, text[start:end], after

    def place(self, position: int) -> str:
        index, base = self.locate(position)
        text, offset = self.X[index], position - base
        place = place_of(text, index)
        if os.path.isfile(place):  # the text is a whole file, so its lines are the file's
            place += f", line {self._line_ends.searchsorted(position) - self._line_ends.searchsorted(base) + 1}"
        return f"{place}, offset {offset}"

    @cached_property
    def _line_ends(self) -> Array:
        return np.array([end.start() for end in re.finditer(r"\r\n?|\n", "".join(self.X))], np.int64)


def _features(token: Any) -> Any:
    return token.as_dict() if hasattr(token, "as_dict") else token


def _word(token: Any, number: int) -> str:
    """The word to show for a token. Features that name none are shown by the token's number."""
    if isinstance(token, str):
        return token
    if isinstance(token, tuple) and token and isinstance(token[0], str):
        return token[0]
    features = _features(token)
    if isinstance(features, Mapping):
        features = [f"{key}={value}" if isinstance(value, str) else key for key, value in features.items()]
    matches = (_WORD_FEATURE.fullmatch(str(name)) for name in (features if isinstance(features, list) else ()))
    return next((match[1] for match in matches if match), f"#{number}")


def _space_between(first: str, second: str) -> str:
    """Chinese and Japanese, whose characters are wide, have no spaces."""
    return " " if first and second and width_of(first[-1] + second[0]) < 4 else ""


def _join_words(words: list[str]) -> str:
    return "".join(_space_between(before, word) + word for before, word in pairwise(["", *words]))
