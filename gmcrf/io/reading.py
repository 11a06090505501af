"""Reading a labelled file of any format from Python."""

from collections.abc import Iterable, Sequence
from typing import Any

from gmcrf.data.sequences import Columns
from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.io.columns.layout import Choice, Layout
from gmcrf.io.files import Source, name_of
from gmcrf.io.formats import DEFAULT, format_named, format_of
from gmcrf.io.formats.base import ReadOptions
from gmcrf.labels.marks import Triple


def read(
    source: Source,
    *,
    inputs: Choice = None,
    label: Choice = None,
    like: Columns | Layout | None = None,
    documents: bool = False,
    unknown: str | None = None,
    either: str | None = None,
    trust_columns: bool = False,
    tag_names: str | Sequence[str] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
) -> tuple[Columns, list[list[Any]]]:
    """Read a file of tokens with tags, such as columns, CSV, CoNLL-U, word/TAG lines or Hugging Face's JSON Lines.

    Args:
        source: A path or a binary file.
        inputs: The columns or fields that the model reads, such as "0,2" or "FORM,LEMMA". By default those of a
            column file are all but the label and any ids, and other formats give the words.
        label: Such as 1, "Tag", "UPOS+FEATS" or "pos_tags". By default it is the last column, unless the file shows
            another; UPOS; or the usual field.
        like: The X of another file, whose columns this one must have too, unless `inputs` or `label` says where they
            are.
        documents: A sequence is then not a sentence, but all between -DOCSTART- or `# newdoc` lines.
        unknown: The label that becomes None. Among span tags, `?` always does.
        either: The sign that joins a set of labels. Among span tags, `|` always does.
        trust_columns: Take the columns as they are named, or else the last as the label, however odd they seem.
        tag_names: The names of numbered tags in JSON, in order, or a file that has them.
        format: By default it is recognised.

    Returns:
        `X` and `y` for `CRF.fit`.
    """
    chosen, source = format_of(source, format, encoding)
    if not format and chosen.name in ("inline", "crfsuite"):  # columns can look like either
        chosen = format_named(DEFAULT)
    if chosen.holds == "texts":
        raise DataError(f"{name_of(source)}: the format {chosen.name} holds texts with spans; use gmcrf.read_spans")
    layout = like if isinstance(like, Layout | None) else like.layout
    options = ReadOptions(encoding, _joined(inputs, ","), _joined(label, "+"), None, unknown, either, documents)
    options = options._replace(layout=layout, tag_names=tag_names, trust_columns=trust_columns)
    chosen.check_options(source, options)
    return chosen.read(source, options)  # type: ignore[return-value]


def read_spans(
    source: Source,
    *,
    labels: str | Iterable[str] | None = None,
    inputs: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    known: Iterable[str] = (),
) -> tuple[list[Text], list[list[Triple]]]:
    """Read texts with spans: an annotation tool's export, spaCy's pairs, a brat folder, XML or inline tags.

    Args:
        source: A path or a binary file.
        labels: A list, or "a,b". Only these labels are kept, and each must occur or be `known`.
        inputs: In XML, the name of the elements that are the texts. By default it is found.
        format: By default it is recognised.

    Returns:
        `X` and `y` for `CRF.fit`: the texts, and each one's (start, end, label) spans. Prodigy's yes-or-no answers
        about a text become one `PartialSpans`, a list that leaves the rest of it unknown.
    """
    chosen, source = format_of(source, format, encoding)
    if not format and (chosen is format_named(DEFAULT) or chosen.holds == "attributes"):  # doubt went to the table
        chosen = format_named("inline")
    if chosen.holds != "texts":
        raise DataError(f"{name_of(source)}: the format {chosen.name} holds tokens with tags; use gmcrf.read")
    wanted = labels if isinstance(labels, str | None) else list(map(str, labels))
    options = ReadOptions(encoding, inputs, labels=wanted, classes=list(known))
    chosen.check_options(source, options)
    return chosen.read(source, options)  # type: ignore[return-value]


def _joined(choice: Choice, joiner: str) -> str | None:
    """A choice of columns as the command's option spells it."""
    if choice is None or isinstance(choice, str):
        return choice
    return joiner.join(map(str, choice)) if isinstance(choice, Sequence) else str(choice)
