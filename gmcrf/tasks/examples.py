"""Labelled files of any format as X and y."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gmcrf.errors import DataError
from gmcrf.features.fields import given
from gmcrf.io.columns.corpus import read
from gmcrf.io.columns.layout import Layout
from gmcrf.io.crfsuite import Items, read_crfsuite
from gmcrf.io.files import Source, name_of
from gmcrf.io.sniffing import sniff
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Chain, Cliques, Nodes


@dataclass(frozen=True)
class Reading:
    """The options of the commands that say how files are read."""

    format: str | None
    encoding: str
    inputs: str | None = None
    label: str | None = None
    labels: str | None = None
    documents: bool = False
    layout: Layout | None = None  # of the model that training goes on from

    def recognised(self, source: Source) -> tuple[str, Source]:
        """The format, "columns" (CoNLL-U too), "crfsuite", "json" or "inline", and the source to read from now."""
        format = self.format
        if format == "plain":
            raise DataError("--format plain is for gmcrf tag --text")
        if format is None:
            format, source = sniff(source, self.encoding)
            if format == "crfsuite" and (self.inputs is not None or self.label is not None):
                format = None
        if format == "crfsuite":
            if (self.inputs, self.label, self.labels) != (None, None, None):
                raise DataError(f"{name_of(source)}: --inputs, --label and --labels do not apply to CRFsuite's format")
        elif format in (None, "columns"):
            if self.labels is not None:
                raise DataError(f"{name_of(source)}: --labels is for annotated text, but this is read as columns")
        elif self.inputs is not None or self.label is not None:
            raise DataError(f"{name_of(source)}: --inputs and --label choose columns, but this is annotated text")
        return format or "columns", source

    def recognised_for(self, model: CRF, source: Source) -> tuple[str, Source]:
        """Lines of prose can pass for columns, so a model of raw text is not given those by a guess."""
        structure = model.fitted_.structure
        if len(structure.layers) == 1 and structure.templates[0].features == (given,) and model.tokenizer_.for_corpus:
            return replace(self, format=self.format or "crfsuite").recognised(source)
        if self.format == "crfsuite":
            raise DataError("--format crfsuite needs a model of attributes, but this one computes its own features")
        format, source = self.recognised(source)
        format = "columns" if format == "crfsuite" else format
        if format == "columns" and self.format is None and not model.tokenizer_.for_corpus:
            raise DataError(
                f"{name_of(source)}: the model was trained on raw text, but this is not annotated text; "
                "tag plain text with --text, or give --format columns for a file of tokens"
            )
        return format, source

    def examples(self, source: Source, like: Any = None) -> tuple[Any, Any]:
        """`like` is the X of the training file, when this one holds development data."""
        format, source = self.recognised(source)
        if like is not None and format in ("columns", "crfsuite"):
            format = "crfsuite" if isinstance(like, Items) else "columns"
        if format == "crfsuite":
            return read_crfsuite(source, self.encoding)
        if like is not None and isinstance(like, list) == (format == "columns"):
            raise DataError(f"{name_of(source)}: of the two files, one holds tokens and the other raw text")
        if format != "columns":
            from gmcrf.io.annotations.documents import read_spans

            known = [] if like is None or self.labels is None else map(str.strip, self.labels.split(","))
            return read_spans(source, labels=self.labels, format=format, encoding=self.encoding, known=known)
        if like is not None:
            return read(source, like=like, encoding=self.encoding)
        columns: dict[str, Any] = {"inputs": self.inputs, "label": self.label, "like": self.layout}
        return read(source, documents=self.documents, encoding=self.encoding, **columns)

    def templates(self, file: str | None, X: Any, **others: Any) -> list[Cliques] | None:
        """Those of a template file, or CRFsuite's for its data, which has no words for `others` to work on."""
        from gmcrf import templates

        if not isinstance(X, Items):
            return None if file is None else templates.read(file, self._template_encoding(Path(file)))
        for name in (name for name, value in ({"template": file} | others).items() if value):
            raise DataError(
                f"{X.source}: --{name} needs words, but this is read as CRFsuite's attributes; "
                "for a column file, give --format columns"
            )
        return [Nodes(given), Chain()]

    def _template_encoding(self, file: Path) -> str:
        """The data's. But UTF-16 data often comes with others' templates in ASCII, which lack its zero bytes."""
        is_narrow = b"\0" in "U".encode(self.encoding) and not (file.is_file() and b"\0" in file.read_bytes())
        return "utf-8" if is_narrow else self.encoding
