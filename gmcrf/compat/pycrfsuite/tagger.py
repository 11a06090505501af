"""Applies a model to one sequence at a time."""

import math
import sys
import threading
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from gmcrf._kernels import packing
from gmcrf.compat.pycrfsuite.files import model_bytes
from gmcrf.data.sequences import TokenLists
from gmcrf.errors import DataError
from gmcrf.features.fields import readable
from gmcrf.io.files import FilePath
from gmcrf.io.overwriting import head_of
from gmcrf.io.writing import write_atomically
from gmcrf.model.crf import CRF
from gmcrf.model.serialize import storage
from gmcrf.model.serialize.foreign import crfsuite
from gmcrf.model.serialize.saving import loads


class UnknownLabelError(DataError, RuntimeError):
    """python-crfsuite raises a RuntimeError."""


@dataclass
class ParsedDump:
    """As in python-crfsuite, the numbers of the first three are text, and the weights have six decimals."""

    header: dict[str, str]
    labels: dict[Any, str]
    attributes: dict[str, str]
    transitions: dict[tuple[Any, Any], float]
    state_features: dict[tuple[str, Any], float]


class Opened:
    """A model, and what is asked about it more than once."""

    def __init__(self, model: CRF, data: bytes | None = None) -> None:
        layer, *others = model.fitted_.structure.layers
        if others or model.task_ is not None:
            raise DataError("a Tagger needs a model of sequences, with one layer of labels")
        self.model, self.layer = model, layer
        self.numbers = {label: number for number, label in enumerate(layer.classes)}
        self._file = data

    def __reduce__(self) -> tuple[Any, ...]:
        return (Opened.from_bytes, (self._file,)) if self._file else (Opened, (self.model,))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(loads(data), data)

    @cached_property
    def data(self) -> bytes:
        return self._file or model_bytes(self.model)

    def info(self) -> ParsedDump:
        states, transitions = (
            {key: round(weight, 6) for key, weight in weights.items()}
            for weights in (self.model.state_features_, self.model.transition_features_)
        )
        if self.data.startswith(crfsuite.MAGIC):
            names = [readable(name, ()) for name in crfsuite.contents_in(self.data).attributes]
            header = crfsuite.header_in(self.data)._asdict()
        else:
            names = list(dict.fromkeys(name for name, _ in states))
            header = {"size": len(self.data), "num_labels": len(self.numbers), "num_attrs": len(names)}
        for key, value in header.items():
            header[key] = value.decode() if type(value) is bytes else f"0x{value:X}" if "off_" in key else str(value)
        labels, attributes = ({name: str(n) for n, name in enumerate(own)} for own in (self.numbers, names))
        return ParsedDump(header, labels, attributes, transitions, states)


class Scored:
    """One sequence's scores. Each answer is worked out when it is first asked for."""

    best: list[Any] | None = None
    _rows: list[list[float]] | None = None

    def __init__(self, opened: Opened, xseq: Any) -> None:
        self._layer = opened.layer
        self._distribution = opened.model.fitted_.score(TokenLists([xseq]))

    def decode(self) -> list[Any]:
        [states], self._best_score = self._distribution.best_and_score()
        self.best = labels = packing.take(self._layer.by_state, states)
        return labels.copy()

    def marginals(self) -> list[list[float]]:
        if self._rows is None:
            states = self._distribution.marginals()
            self._rows = (self._layer.merged(states) if self._layer.scheme else states).tolist()
        return self._rows

    def log_probability(self, labels: list[Any]) -> float:
        if labels == self.best:  # the usual question
            return min(self._best_score.item() - self._distribution.log_partition().item(), 0.0)
        return self._distribution.log_probability(self._distribution.masks([labels])).item()


class Current(threading.local):
    """Each thread's last sequence: its scores, or else its tokens."""

    tokens: Any = ()
    scored: Scored | None = None


class Tagger:
    """Opens the models of CRFsuite and of gmcrf. Threads may share it: each has its own current sequence."""

    _model: Opened | None = None

    def __init__(self) -> None:
        self._current = Current()

    def hold(self, opened: Opened | None) -> "closing[Self]":
        self._model, self._current = opened, Current()
        return closing(self)

    def open(self, name: FilePath) -> "closing[Self]":
        return self.hold(storage.read(name, Opened.from_bytes))

    def open_inmemory(self, value: bytes) -> "closing[Self]":
        return self.hold(Opened.from_bytes(bytes(memoryview(value))))

    def close(self) -> None:
        self.hold(None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_current"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _current=Current())

    def _opened(self) -> Opened:
        if self._model is None:
            raise ValueError("The tagger is not opened")
        return self._model

    def labels(self) -> list[Any]:
        return list(self._opened().numbers)

    def set(self, xseq: Any) -> None:
        """Make this the current sequence."""
        self._current.scored = Scored(self._opened(), xseq)

    def set_later(self, tokens: list[Any]) -> None:
        """`set`, with the work left until someone asks about the sequence."""
        self._current.tokens, self._current.scored = tokens, None

    def _scored(self) -> Scored:
        current = self._current
        if current.scored is None:
            current.scored = Scored(self._opened(), current.tokens)
        return current.scored

    def tag(self, xseq: Any = None) -> list[Any]:
        """The best labels of this sequence, which becomes the current one, or else of the current one."""
        if xseq is not None:
            self.set(xseq)
        return self._scored().decode()

    def _number(self, label: Any) -> int:
        try:
            return self._opened().numbers[label]
        except KeyError:
            raise UnknownLabelError(f"the model has no label {label!r}") from None

    def log_probability(self, yseq: Iterable[Any]) -> float:
        """Of these labels for the current sequence. It stays finite where `probability` is too small to hold."""
        labels, scored = list(yseq), self._scored()
        if labels != scored.best:
            for label in labels:
                self._number(label)
        return scored.log_probability(labels)

    def probability(self, yseq: Iterable[Any]) -> float:
        return math.exp(self.log_probability(yseq))

    def marginal(self, y: Any, pos: int) -> float:
        """The probability of the label `y` at this position of the current sequence."""
        marginals = self._scored().marginals()
        if not 0 <= pos < len(marginals):
            raise ValueError(f"the position {pos} is out of the range of {len(marginals)} tokens")
        return marginals[pos][self._number(y)]

    def info(self) -> ParsedDump:
        return self._opened().info()

    def dump(self, filename: FilePath | None = None) -> None:
        """Write the model as CRFsuite's text, to a file or else to standard output."""
        info = self.info()
        sections = {
            "FILEHEADER": [f"{key}: {value}" for key, value in info.header.items()],
            "LABELS": [f"{number:>5}: {name}" for name, number in info.labels.items()],
            "ATTRIBUTES": [f"{number:>5}: {name}" for name, number in info.attributes.items()],
            "TRANSITIONS": [f"(1) {a} --> {b}: {weight:f}" for (a, b), weight in info.transitions.items()],
            "STATE_FEATURES": [f"(0) {a} --> {b}: {weight:f}" for (a, b), weight in info.state_features.items()],
        }
        text = "".join("\n  ".join([f"{name} = {{", *lines]) + "\n}\n\n" for name, lines in sections.items())
        if filename is None:
            sys.stdout.write(text)
        elif (head := head_of(filename)) and not head.startswith(b"FILEHEADER"):
            raise DataError(f"{filename}: this file is not a dump, so it will not be replaced; give another name")
        else:
            write_atomically(filename, text.encode())
