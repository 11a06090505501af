"""Files of tokens as formats: columns, CSV, CoNLL-U and word/TAG lines."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

from gmcrf.io.columns import corpus
from gmcrf.io.columns.write_back import ColumnChunk
from gmcrf.io.files import Output, Source
from gmcrf.io.formats.base import Chunk, Examples, Format, Prediction, ReadOptions


class TokenRows(Format):
    """Any of the formats below, as the file's opening shows. It is for a file that no other format recognises."""

    name = "columns"
    options = ("inputs", "label", "unknown", "either")
    is_named: ClassVar[bool] = False

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        assert options.layout is not None
        format = self.name if self.is_named else None
        for text in corpus.chunks(source, options.layout, options.encoding, format, options.reads_context):
            yield Chunk(
                text.inputs, partial(_write, text), write_n_best=text.write_ranked, write_chosen=text.write_chosen
            )

    def read(self, source: Source, options: ReadOptions) -> Examples:
        return corpus.read(source, **self.keywords(options))

    def keywords(self, options: ReadOptions) -> dict[str, Any]:
        """The options as keywords of `gmcrf.read`."""
        keywords = {name: getattr(options, name) for name in (*self.options, "documents", "trust_columns", "encoding")}
        return keywords | {"like": options.layout, "format": self.name if self.is_named else None}

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        from gmcrf.io.columns.new_file import write_tokens

        write_tokens(X, y, output, encoding, self.name)


class ColumnFiles(TokenRows):
    """A token on each line, with spaces or tabs between its columns."""

    suffixes = (".txt", ".tsv", ".conll", ".iob", ".iob2", ".bio", ".bmes")
    is_named = True


class Csv(TokenRows):
    """A token in each row, with commas or semicolons between its cells, which may be quoted."""

    name, suffixes, is_named = "csv", (".csv",), True


class Conllu(TokenRows):
    """CoNLL-U and CoNLL-U Plus."""

    name, suffixes, is_named = "conllu", (".conllu", ".conllup", ".cupt"), True


class WordTags(TokenRows):
    """A sentence on each line, of tokens such as word/TAG."""

    name, suffixes, is_named = "word-tag", (".pos", ".tagged"), True


def _write(text: ColumnChunk, prediction: Prediction) -> bytes:
    return text.write_labels(prediction.packed_labels, prediction.packed_confidence)
