"""Where a model's columns are in a later file, which may have another header, other ids, or no gold."""

from dataclasses import replace

from gmcrf.errors import DataError
from gmcrf.io.columns import conllu, header
from gmcrf.io.columns.chunk import Reader, Row
from gmcrf.io.columns.layout import Choice, Layout, chosen_columns, column_named, count_of

Places = tuple[tuple[int, ...], tuple[int, ...]]  # of the inputs and of the label


class LabelledRows:
    """Puts labels into a file's rows, so that they train alone or together with the model's training file.

    Labels replace the file's own. If it has none, they follow its named columns, or else go where the training file
    had them, and `_` stands for that file's other columns.
    """

    def __init__(self, trained: Layout, file: Reader, inputs: tuple[int, ...], label: tuple[int, ...]) -> None:
        self.label_width, self._trained, self._file = len(trained.label), trained, file
        # Each cell of a new row is a place in the old row, which is followed by the label's cells and a blank.
        added = list(range(file.width, file.width + self.label_width))
        has_named_words = header.word_column(file.names) is not None or bool(trained.names and file.names)
        if label:
            self._places = [added[label.index(c)] if c in label else c for c in range(file.width)]
        elif has_named_words or not trained.width or trained.format == "conllu" or file.joiner:
            self._places = [*range(file.width), *added]
        else:
            self._places = self._as_trained(inputs, added)
        self._has_gold = bool(label)

    def _as_trained(self, inputs: tuple[int, ...], added: list[int]) -> list[int]:
        layout, width = self._trained.without_ids(), self._file.width
        knows_ids = layout is not self._trained or layout.at_width(width) is None
        ids = [column for column in self._file.ids if knows_ids and column not in inputs]
        known = dict(zip(layout.inputs + layout.label, [*inputs, *added]))
        others = (column for column in range(width) if column not in (*ids, *inputs))
        blank = width + self.label_width
        places = [known[column] if column in known else next(others, blank) for column in range(layout.width)]
        return [c for c in ids if c < inputs[0]] + places + [c for c in ids if c > inputs[0]]

    def row(self, cells: Row, label: Row) -> Row:
        source = [*cells, *label, conllu.BLANK]
        return [source[place] for place in self._places]

    def names(self) -> Row:
        """The header, if the file has one."""
        if self._has_gold or not self._file.names:
            return self._file.names
        if known := self._trained.column_names():
            return self.row(self._file.names, [known[column] for column in self._trained.label])
        numbers = [""] if self.label_width == 1 else range(1, self.label_width + 1)
        return self.row(self._file.names, [f"label{number}" for number in numbers])


def for_file(layout: Layout, file: Reader, inputs: tuple[int, ...], label: tuple[int, ...]) -> Layout:
    """The layout with this file's columns."""
    names = () if file.names == conllu.NAMES and file.format == "conllu" else file.names
    layout = replace(layout, format=file.format, width=file.width, inputs=inputs, label=label)
    return replace(layout, names=names, ids=file.ids, joiner=file.joiner)


def match_layout(layout: Layout, file: Reader, needs_gold: bool) -> Layout:
    """The layout of a file for a model. Without gold, its `label` is ()."""
    columns = _match(layout, file)
    mismatch = f"{file.place()}: {count_of(file.width, 'column')}, but {layout.expectation()}"
    if columns is None:
        raise DataError(mismatch)
    inputs, label = columns
    if not label and file.format == "conllu":
        wanted = (
            "+".join(layout.column_names()[column] for column in layout.label) if layout.format == "conllu" else "UPOS"
        )
        raise DataError(
            f"{file.name}: the file has no column {wanted}; add one, with {conllu.BLANK} where there is no gold, "
            f"and list it in a first line {conllu.PLUS}..."
        )
    if needs_gold and not label:
        raise DataError(f"{mismatch}; the gold column is missing")
    return for_file(layout, file, inputs, label)


def rearrange(trained: Layout, file: Reader, inputs: Choice, label: Choice) -> Layout:
    """The layout of a file in which the user says where the model's inputs or its label are."""
    read = chosen_columns(inputs, ",", file.width, file.names, f"{file.place()}: --inputs")
    gold = chosen_columns(label, "+", file.width, file.names, f"{file.place()}: --label")
    if not read or not gold:
        usual = _match(trained, file) or (trained.inputs, ())
        read, gold = read or usual[0], gold or usual[1] or (file.width - 1,)
    read = tuple(column for column in read if column < file.width)
    require_disjoint(read, gold, file)
    if (len(read), len(gold)) != (len(trained.inputs), len(trained.label)):
        raise DataError(
            f"{file.name}: --inputs and --label must choose {count_of(len(trained.inputs), 'input')} and "
            f"{count_of(len(trained.label), 'label')}, as the model has"
        )
    return for_file(trained, file, read, gold)


def require_disjoint(inputs: tuple[int, ...], label: tuple[int, ...], file: Reader) -> None:
    if shared := set(inputs) & set(label):
        column = min(shared)
        raise DataError(
            f"{file.place()}: column {file.names[column] if file.names else column} is both an input and the label; "
            "change --inputs or --label"
        )


def _match(layout: Layout, file: Reader) -> Places | None:
    ways = (_by_name, _in_conllu, _by_meaning, _by_last_label, _by_place)
    return next(filter(None, (way(layout, file) for way in ways)), None)


def _named(columns: tuple[int, ...], layout: Layout, file: Reader) -> tuple[int, ...]:
    """The file's columns with the names of these, or () if one is missing."""
    names = layout.column_names()
    places = [column_named(names[column], file.names) for column in columns]
    return () if None in places else tuple(place for place in places if place is not None)


def _gold_by_meaning(layout: Layout, file: Reader, inputs: tuple[int, ...]) -> tuple[int, ...]:
    """The gold of a file whose header calls it otherwise than the training file's did."""
    column = header.label_column(file.names)
    if column is None:
        known = {name.lower() for name in layout.column_names()}
        others = [c for c, name in enumerate(file.names) if c not in inputs + file.ids and name.lower() not in known]
        column = max((c for c in others if header.meaning_of(file.names[c]) in (None, "syntax")), default=None)
    return () if column is None or column in inputs or len(layout.label) > 1 else (column,)


def _by_name(layout: Layout, file: Reader) -> Places | None:
    if not layout.column_names() or not (inputs := _named(layout.inputs, layout, file)):
        return None
    label = _named(layout.label, layout, file)
    return inputs, label if label or file.format == "conllu" else _gold_by_meaning(layout, file, inputs)


def _in_conllu(layout: Layout, file: Reader) -> Places | None:
    """Only a lone word means the same in CoNLL-U and in other files."""
    if file.format != "conllu":
        return None
    if layout.format == "conllu" or "FORM" not in file.names:
        raise DataError(f"{file.name}: the model reads {_input_names(layout)}, which this file lacks")
    if len(layout.inputs) > 1 or len(layout.label) > 1:
        raise DataError(
            f"{file.name}: this is CoNLL-U, but the model is for column files "
            f"with {count_of(len(layout.inputs), 'input')} and {count_of(len(layout.label), 'label')}"
        )
    return (file.names.index("FORM"),), (file.names.index("UPOS"),) if "UPOS" in file.names else ()


def _by_meaning(layout: Layout, file: Reader) -> Places | None:
    """A header tells where the words are, whatever the training file's order was."""
    word = header.word_column(file.names)
    if word is None or len(layout.label) > 1:
        return None
    label = header.label_column(file.names)
    others = [column for column in range(file.width) if column not in (word, label, *file.ids)]
    if len(layout.inputs) == 1:
        return (word,), _gold_by_meaning(layout, file, (word,))
    is_in_order = list(layout.inputs) == sorted(layout.inputs)
    if is_in_order and label is not None and len(others) == len(layout.inputs) - 1:
        return (word, *others), (label,)
    return None


def _by_last_label(layout: Layout, file: Reader) -> Places | None:
    """A file of only the inputs and then the labels, although the training file had its label elsewhere."""
    bare = layout.without_ids()
    content = [column for column in range(file.width) if column not in file.ids]
    if layout.format == "conllu" or not layout.common_values or len(content) != len(layout.inputs) + 1:
        return None
    if len(bare.label) > 1 or bare.label == (bare.width - 1,):
        return None
    labels = set(layout.common_values[-1]).difference(*layout.common_values[:-1])
    values = [row[content[-1]] for row in file.rows if row[content[-1]] != "O"]
    if sum(value in labels for value in values) <= len(values) / 2:
        return None
    return tuple(content[sorted(bare.inputs).index(column)] for column in bare.inputs), (content[-1],)


def _by_place(layout: Layout, file: Reader) -> Places | None:
    """Columns in the training file's order. Either file may have columns of ids that the other lacks."""
    if layout.format == "conllu":
        if _input_names(layout) != "FORM":
            raise DataError(
                f"{file.name}: the model reads {_input_names(layout)} of CoNLL-U, but this is a column file"
            )
        layout = replace(layout, width=0, inputs=(0,), label=tuple(range(-len(layout.label), 0)))
    as_trained = layout.at_width(file.width)
    # A model that knows of no ids may have been told to pass over them.
    if as_trained and not layout.ids and not set(file.ids) & set(layout.inputs):
        return as_trained.inputs, as_trained.label
    content = [column for column in range(file.width) if column not in file.ids]
    if not set(layout.ids) & set(layout.inputs) and (bare := layout.without_ids().at_width(len(content))):
        return tuple(content[column] for column in bare.inputs), tuple(content[column] for column in bare.label)
    return (as_trained.inputs, as_trained.label) if as_trained else None


def _input_names(layout: Layout) -> str:
    names = layout.column_names()
    return ", ".join(names[column] for column in layout.inputs) if names else "FORM"
