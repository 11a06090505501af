"""A fitted model as a component of a spaCy pipeline."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from spacy.pipeline import Pipe
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch

from gmcrf.checks import check_value, one_of
from gmcrf.compat.spacy import targets
from gmcrf.compat.spacy.targets import OF_SPANS, OF_TOKENS, Prediction
from gmcrf.compat.spacy.tokens import Batch, attribute_named, check_columns, read_docs
from gmcrf.errors import DataError, ModelFileError
from gmcrf.labels.layer import layer_number, require_input_tokens
from gmcrf.labels.spelling import background_of
from gmcrf.model.crf import CRF
from gmcrf.model.entities import find_token_spans
from gmcrf.model.loading import load, loads
from gmcrf.threads import thread_count

MODEL_FILE = "model.crf"  # in the component's folder of a saved pipeline


@dataclass
class Settings:
    """The component's config, which `make_component` describes."""

    model: str | None
    target: str
    spans_key: str
    overwrite: bool
    columns: list[str]
    layer: str | None
    functions: dict[str, Any] | None
    attributes: list[str] = field(init=False)

    def __post_init__(self) -> None:
        check_value("target", self.target, one_of(("auto", *OF_SPANS, *OF_TOKENS)))
        self.attributes = list(map(attribute_named, self.columns))


class Component(Pipe):
    """Labels docs with a gmcrf model. It is not trained by spaCy."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        self._model: CRF | None = None
        self._layer, self._target = 0, settings.target

    @property
    def crf(self) -> CRF:
        """The model. It is not called `model`, under which name spaCy looks for a network of its own."""
        return self.open_model() if self._model is None else self._model

    @property
    def labels(self) -> tuple[str, ...]:
        """The types of the spans, or the tags. spaCy asks before a saved model is read, and then gets none."""
        return () if self._model is None else _labels(self._model, self._layer, self._target)

    def open_model(self) -> CRF:
        """Read the model from the path in the config."""
        if self.settings.model is None:
            raise ValueError(f'the component {self.name!r} has no model; add it with config={{"model": "model.crf"}}')
        return self._read(load, self.settings.model)

    def _read(self, reader: Callable[..., CRF], source: Any) -> CRF:
        try:
            return self._use(reader(source, self.settings.functions))
        except ModelFileError as error:
            cause, advice, functions = str(error).partition("open it with gmcrf.load(path, functions=")
            if not advice:
                raise
            raise ModelFileError(
                f"{cause}register a function that returns {functions[:-1]} with spacy.registry.misc(NAME), "
                'and set "functions" to {"@misc": NAME}'
            ) from None

    def _use(self, model: CRF) -> CRF:
        fitted = model.fitted_
        layer = layer_number(fitted.structure.layers, self.settings.layer)
        labels = fitted.structure.layers[layer]
        if model.task_ is not None or fitted.arrays or not labels.on_tokens:
            raise DataError("a spaCy component needs a tagger: a model that labels the tokens of a sequence")
        require_input_tokens([labels], "a spaCy component")
        check_columns(model, self.settings.columns)
        target = self.settings.target
        if target == "auto":
            is_plain = fitted.span_readers[layer].kinds == labels.classes and not _backgrounds(labels.classes)
            target = "tag" if is_plain else "ents"
        if target == "pos":
            targets.check_universal(_labels(model, layer, target))
        self._model, self._layer, self._target = model, layer, target
        return model

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        """Label the docs, a batch at a time."""
        for docs in minibatch(stream, batch_size):  # type: ignore[no-untyped-call]
            try:
                self._annotate(docs)
            except Exception as error:
                self.get_error_handler()(self.name, self, docs, error)
            else:
                yield from docs

    def _annotate(self, docs: list[Doc]) -> None:
        settings = self.settings
        batch = read_docs(self.crf, docs, settings.attributes)
        if self._target in OF_TOKENS:
            for doc, tags in zip(docs, self._predict_tags(batch)):
                targets.set_tags(doc, tags, self._target, settings.overwrite)
            return
        for doc, spans in zip(docs, self._predict_spans(batch)):
            if self._target == "ents":
                targets.set_entities(doc, spans, settings.overwrite)
            else:
                targets.set_group(doc, spans, settings.spans_key)

    def _predict_tags(self, batch: Batch) -> list[list[str]]:
        fitted = self.crf.fitted_
        distribution = fitted.distribution(batch.texts, thread_count(self.crf.n_jobs))
        states = np.concatenate(distribution.map(lambda block: block.best()[self._layer]))
        names = list(map(str, fitted.structure.layers[self._layer].by_state))
        return [[names[state] for state in of_doc.tolist()] for of_doc in np.split(states, batch.offsets[1:-1])]

    def _predict_spans(self, batch: Batch) -> list[list[Prediction]]:
        fitted = self.crf.fitted_
        blocks = find_token_spans(fitted, batch.texts, self._layer, thread_count(self.crf.n_jobs))
        start, end, kind, probability = map(np.concatenate, zip(*blocks))
        names = np.array(list(map(str, fitted.span_readers[self._layer].kinds)), object)
        columns = batch.positions[start], batch.positions[end - 1] + 1, names[kind], probability
        spans = list(map(Prediction, *(column.tolist() for column in columns)))
        return [spans[first:last] for first, last in pairwise(start.searchsorted(batch.offsets).tolist())]

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """spaCy's usual scores of the target, for `nlp.evaluate`."""
        return targets.score(examples, self._target, self.settings.spans_key)

    def to_bytes(self, *, exclude: Sequence[str] = ()) -> bytes:
        return self.crf.to_bytes()

    def from_bytes(self, data: bytes, *, exclude: Sequence[str] = ()) -> Self:
        self._read(loads, data)
        return self

    def to_disk(self, path: str | os.PathLike[str], *, exclude: Sequence[str] = ()) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)
        self.crf.save(Path(path, MODEL_FILE))

    def from_disk(self, path: str | os.PathLike[str], *, exclude: Sequence[str] = ()) -> Self:
        self._read(load, Path(path, MODEL_FILE))
        return self


def _backgrounds(classes: list[Any]) -> list[Any]:
    return [label for label in ("O", *background_of(classes)) if label in classes]


def _labels(model: CRF, layer: int, target: str) -> tuple[str, ...]:
    classes, kinds = model.fitted_.structure.layers[layer].classes, model.fitted_.span_readers[layer].kinds
    if target in OF_TOKENS:
        return tuple(map(str, classes))
    backgrounds = _backgrounds(kinds) if kinds == classes else []
    return tuple(str(kind) for kind in kinds if kind not in backgrounds)
