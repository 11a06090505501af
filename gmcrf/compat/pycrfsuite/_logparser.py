"""The record of one training. The module has python-crfsuite's name, which its pickles refer to."""

from typing import Any, NamedTuple, Self


class LabelScore(NamedTuple):
    """Tokens that got the label rightly, got it, and should have."""

    match: int
    model: int
    ref: int
    precision: float | None
    recall: float | None
    f1: float | None


class Message(str):
    """A line of the log that completes an event. It carries what the event tells, so nothing is parsed."""

    event: str
    facts: dict[str, Any]

    @classmethod
    def of(cls, line: str, event: str, facts: dict[str, Any]) -> Self:
        message = cls(line)
        message.event, message.facts = event, facts
        return message


class TrainLogParser:
    def __init__(self) -> None:
        self.featgen_percent = 0
        self.featgen_num_features: int | None = None
        self.featgen_seconds: float | None = None
        self.training_seconds: float | None = None
        self.storing_seconds: float | None = None
        self.iterations: list[dict[str, Any]] = []
        self.last_iteration: Any = None
        self.log: list[str] = []
        self.events: list[tuple[str, int, int]] = []  # with their share of the log

    def feed(self, line: str) -> str | None:
        """The event that this line completes, if any."""
        self.log.append(line[:])
        if not isinstance(line, Message):
            return None
        if line.event == "iteration":
            self.iterations.append(line.facts)
            self.last_iteration = line.facts
        else:
            vars(self).update(line.facts)
        self.events.append((line.event, self.events[-1][2] if self.events else 0, len(self.log)))
        return line.event

    @property
    def last_log(self) -> str:
        _, begin, end = self.events[-1]
        return "".join(self.log[begin:end])
