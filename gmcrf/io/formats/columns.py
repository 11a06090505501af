"""Column files and CoNLL-U as a format."""

from collections.abc import Iterator
from functools import partial

from gmcrf.io.columns import chunk, corpus
from gmcrf.io.files import Source
from gmcrf.io.formats.base import Chunk, Examples, Format, Prediction, ReadOptions


class ColumnFiles(Format):
    """A token on each line, and a blank line after each sequence."""

    name = "columns"
    options = ("inputs", "label", "unknown", "either")

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        assert options.layout is not None
        for text in corpus.chunks(source, options.layout, options.encoding):
            yield Chunk(
                text.inputs, partial(_write, text), write_n_best=text.write_ranked, write_chosen=text.write_chosen
            )

    def read(self, source: Source, options: ReadOptions) -> Examples:
        chosen = {name: getattr(options, name) for name in self.options}
        return corpus.read(
            source, like=options.layout, documents=options.documents, encoding=options.encoding, **chosen
        )


def _write(text: chunk.ColumnChunk, prediction: Prediction) -> bytes:
    return text.write_labels(prediction.packed_labels, prediction.packed_confidence)
