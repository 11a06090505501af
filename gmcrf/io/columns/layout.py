"""Which columns of a file are the inputs, and which the label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from gmcrf.errors import DataError
from gmcrf.io.columns import conllu

Choice: TypeAlias = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Layout:
    """How the training file was read. A model keeps it, so that later files need no options."""

    format: str  # "columns" or "conllu"
    width: int  # columns, the label included; 0 for any number, with `label` counted from the end
    inputs: tuple[int, ...]
    label: tuple[int, ...]
    spaces: bool = False  # whether any input held a space, which settles rows that can be split two ways
    documents: bool = False  # whether a sequence is a whole document
    common_values: tuple[tuple[str, ...], ...] = ()  # of each input and then of the label, to know them again by

    def check(self) -> None:
        """For a layout that comes from a model file."""
        labels = range(self.width) if self.width else range(-len(self.label), 0)
        inputs = range(self.width or len(self.inputs))
        if not (
            (self.format == "columns" or (self.format, self.width) == ("conllu", conllu.WIDTH))
            and self.inputs
            and self.label
            and all(type(column) is int and column in inputs for column in self.inputs)
            and all(type(column) is int and column in labels for column in self.label)
            and len(self.common_values) in (0, len(self.inputs) + 1)
            and all(type(value) is str for values in self.common_values for value in values)
        ):
            raise ValueError(f"not a possible layout: {self}")

    def in_format(self, format: str, source: str) -> "Layout":
        """The layout for a file of this format. Only a lone word means the same in both."""
        if format == self.format:
            return self
        if format == "columns":
            if self.inputs != (conllu.FORM,):
                names = ", ".join(conllu.NAMES[column] for column in self.inputs)
                raise DataError(f"{source}: the model reads {names} of CoNLL-U, but this is a column file")
            return replace(self, format=format, width=0, inputs=(0,), label=tuple(range(-len(self.label), 0)))
        if len(self.inputs) > 1 or len(self.label) > 1:
            raise DataError(
                f"{source}: this is CoNLL-U, but the model is for column files "
                f"with {count_of(len(self.inputs), 'input')} and {count_of(len(self.label), 'label')}"
            )
        return replace(self, format=format, width=conllu.WIDTH, inputs=(conllu.FORM,), label=(conllu.UPOS,))

    def at_width(self, width: int) -> "Layout | None":
        """Where the columns are in a file of this width, if it can be read. Without gold, `label` is ()."""
        if width == self.width:
            return self
        if not self.width and width >= len(self.inputs) + len(self.label):
            return replace(self, width=width, label=tuple(width + column for column in self.label))
        if not self.width:
            return replace(self, width=width, label=()) if width >= len(self.inputs) else None
        if width == self.width - len(self.label):
            inputs = tuple(column - sum(gold < column for gold in self.label) for column in self.inputs)
            return replace(self, width=width, inputs=inputs, label=())
        if max(self.inputs) < width <= min(self.label):  # only columns that are never read are missing
            return replace(self, width=width, label=())
        return None

    def expectation(self) -> str:
        """The width of a labelled file, in words for an error message."""
        if self.width:
            return f"the training file had {self.width}, the label included"
        return f"the model reads {count_of(len(self.inputs), 'input')}, and the label comes last"


def layout_for_inputs(count: int) -> Layout:
    """For a model that was trained without a file: the first `count` columns, and the last as gold."""
    return Layout("columns", 0, tuple(range(max(count, 1))), (-1,))


def choose_layout(format: str, width: int, inputs: Choice, label: Choice, source: str) -> Layout:
    """The layout of a training file, from the user's options."""
    names = conllu.NAMES if format == "conllu" else ()
    if label is None:
        label = conllu.UPOS if names else -1
    gold = _columns(label, "+", width, names, f"{source}: --label")
    if inputs is None:
        inputs = conllu.FORM if names else [column for column in range(width) if column not in gold]
        if not inputs:
            raise DataError(
                f"{source}: with {count_of(width, 'column')}, no input is left beside the label "
                "(columns are divided by spaces or tabs)"
            )
    read = _columns(inputs, ",", width, names, f"{source}: --inputs")
    if shared := set(read) & set(gold):
        column = min(shared)
        raise DataError(
            f"{source}: column {names[column] if names else column} is both an input and the label; "
            "change --inputs or --label"
        )
    return Layout(format, width, read, gold)


def _columns(choice: Choice, joiner: str, width: int, names: Sequence[str], option: str) -> tuple[int, ...]:
    items = choice if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
    columns = []
    for word in joiner.join(map(str, items)).split(joiner):
        word = word.strip()
        if word.upper() in names:
            column = names.index(word.upper())
        elif re.fullmatch(r"-?[0-9]{1,9}", word) and -width <= int(word) < width:
            column = int(word) % width
        else:
            known = ", ".join(names) or f"0 to {width - 1}"
            raise DataError(f"{option} names column {word!r}, but the columns are {known}")
        if column in columns:
            raise DataError(f"{option} names column {word!r} twice")
        columns.append(column)
    return tuple(columns)


def join_label(parts: Sequence[str]) -> str:
    """The label made of several columns. A backslash protects a part's own `+` and backslash."""
    return "+".join(part.replace("\\", "\\\\").replace("+", "\\+") for part in parts)


def split_label(label: str, count: int) -> list[str]:
    """The `count` columns of a label."""
    if count == 1 or label == "?":
        return [label] * count
    parts = [re.sub(r"\\(.)", r"\1", part) for part in re.findall(r"(?:\\.|[^+\\])+", label)]
    if len(parts) != count:
        raise DataError(f"the label {label!r} does not split into {count} columns")
    return parts


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
