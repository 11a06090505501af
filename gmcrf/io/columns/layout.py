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

    format: str  # "conllu", or "columns" for any other
    width: int  # columns, the label included; 0 for any number, with `label` counted from the end
    inputs: tuple[int, ...]
    label: tuple[int, ...]
    spaces: bool = False  # whether any input held a space, which settles rows that can be split two ways
    documents: bool = False  # whether a sequence is a whole document
    common_values: tuple[tuple[str, ...], ...] = ()  # of each input and then of the label, to know them again by
    names: tuple[str, ...] = ()  # of the columns, if the file gave any
    ids: tuple[int, ...] = ()  # the columns that number tokens, sentences or documents, which another file may lack
    joiner: str = ""  # between a word and its tag, if the file had word/TAG lines
    prefix: str = ""  # that every word had, and that is no part of it

    def check(self) -> None:
        """For a layout that comes from a model file."""
        labels = range(self.width) if self.width else range(-len(self.label), 0)
        inputs = range(self.width or len(self.inputs))
        if not (
            self.format in ("columns", "conllu")
            and len(self.column_names()) in (self.width, 0)
            and all(type(text) is str for text in (*self.names, self.joiner, self.prefix))
            and all(type(column) is int and column in range(self.width) for column in self.ids)
            and self.inputs
            and self.label
            and all(type(column) is int and column in inputs for column in self.inputs)
            and all(type(column) is int and column in labels for column in self.label)
            and len(self.common_values) in (0, len(self.inputs) + 1)
            and all(type(value) is str for values in self.common_values for value in values)
        ):
            raise ValueError(f"not a possible layout: {self}")

    def column_names(self) -> tuple[str, ...]:
        return self.names or (conllu.NAMES if self.format == "conllu" else ())

    def reads_numbers(self) -> bool:
        """Whether the words were mostly numbers or codes, so that a column of such is no column of ids."""
        words = self.common_values[0] if self.common_values else ()
        return 2 * sum(any(map(str.isdecimal, word)) for word in words) > len(words)

    def without_ids(self) -> "Layout":
        """The layout of the same file without its columns of ids, unless one of them is read."""
        if not self.ids or set(self.ids) & {*self.inputs, *self.label}:
            return self
        kept = [column for column in range(self.width) if column not in self.ids]
        inputs, label = tuple(map(kept.index, self.inputs)), tuple(map(kept.index, self.label))
        return replace(self, width=len(kept), inputs=inputs, label=label, names=(), ids=())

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
        if width == len(self.inputs):
            return replace(self, width=width, inputs=tuple(map(sorted(self.inputs).index, self.inputs)), label=())
        return None

    def expectation(self) -> str:
        """The width of a labelled file, in words for an error message."""
        if self.width:
            return f"the training file had {self.width}, the label included"
        return f"the model reads {count_of(len(self.inputs), 'input')}, and the label comes last"


def layout_for_inputs(count: int) -> Layout:
    """For a model that was trained without a file: the first `count` columns, and the last as gold."""
    return Layout("columns", 0, tuple(range(max(count, 1))), (-1,))


def choice_items(choice: Choice, joiner: str) -> list[str]:
    """The columns of `--inputs` or `--label`, as the user wrote them."""
    if choice is None:
        return []
    items = choice if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
    return [item.strip() for item in joiner.join(map(str, items)).split(joiner)]


def chosen_columns(choice: Choice, joiner: str, width: int, names: Sequence[str], option: str) -> tuple[int, ...]:
    """The numbers of the columns that an option gives by name or by number."""
    columns = []
    for word in choice_items(choice, joiner):
        column = column_named(word, names) if word else None
        if re.fullmatch(r"-?[0-9]{1,9}", word) and -width <= int(word) < width:
            column = int(word) % width
        if column is None:
            known = ", ".join(names)[:300] or f"0 to {width - 1}"
            raise DataError(f"{option} names column {word!r}, but the columns are {known}")
        if column in columns:
            raise DataError(f"{option} names column {word!r} twice")
        columns.append(column)
    return tuple(columns)


def column_named(name: str, names: Sequence[str]) -> int | None:
    """The column of this name, in whatever case if none has exactly that."""
    if name in names:
        return names.index(name)
    return next((column for column, other in enumerate(names) if other.lower() == name.lower()), None)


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
