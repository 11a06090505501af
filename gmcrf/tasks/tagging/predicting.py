"""Writing a file back with a tagger's predictions, as `gmcrf tag` does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gmcrf.errors import DataError, OptionError
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.formats.base import Chunk, Format, Prediction, ReadOptions
from gmcrf.io.formats.plain import json_lines_chunk
from gmcrf.io.new_files import names_folder, new_folder
from gmcrf.io.writing import writer
from gmcrf.model.crf import CRF
from gmcrf.model.entities import find_spans
from gmcrf.model.inputs import pack_inputs
from gmcrf.model.thresholds import probable_labels
from gmcrf.tasks.tagging.reading import open_for
from gmcrf.threads import stream, thread_count


def tag(
    model: CRF,
    source: Source,
    output: Output,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    confidence: bool = False,
    n_best: int | None = None,
    threshold: float = 0,
    text: bool = False,
    whole: bool = False,
) -> None:
    """Write a file back with predictions as it is read, as `gmcrf tag` does. The keywords are that command's options.

    Args:
        model: A tagger.
        source: A path or a binary file.
        output: A path, which is replaced in one step at the end, or a binary file. For brat, XML and inline tags
            it may be a new folder, whose name ends in a slash.
    """
    if confidence and n_best:
        raise OptionError("--n-best gives each labelling's probability; leave out --confidence")
    if threshold and n_best:
        raise OptionError("--threshold does not apply to --n-best")
    in_folder = names_folder(output) and not text
    with _folder_writer(output) if in_folder else writer(output, source) as write:
        chosen, source, options = open_for(model, source, format, ReadOptions(encoding, whole=whole), text)
        chunks = chosen.chunks(source, options)
        if text:
            chunks = (json_lines_chunk(chunk.inputs) for chunk in chunks)
        if in_folder:
            chunks = (_in_files(chunk, chosen, output) for chunk in chunks)
        predict = partial(_predict, model, chosen, confidence, n_best, threshold)
        stream(predict, chunks, lambda render: write(render()), thread_count(model.n_jobs))


@contextmanager
def _folder_writer(output: Output) -> Iterator[Callable[[Any], None]]:
    with new_folder(output) as add:

        def write(files: dict[str, bytes]) -> None:
            for name, data in files.items():
                add(name, data)

        yield write


def _in_files(chunk: Chunk, format: Format, output: Output) -> Chunk:
    """Make a chunk write files of its own."""
    if chunk.write_files is None:
        raise DataError(f"{name_of(output)}: this is a folder, but {format.name} is written as one file; name a file")
    return chunk._replace(write=chunk.write_files)  # type: ignore[arg-type]


def _predict(
    model: CRF, format: Format, confidence: bool, n_best: int | None, threshold: float, chunk: Chunk
) -> Callable[[], bytes]:
    """Predict a chunk, and return the function that writes it when its turn has come."""
    if n_best is not None:
        if chunk.write_n_best is None:
            raise OptionError(f"--n-best does not apply to this file, which is read as {format.name}")
        return partial(chunk.write_n_best, model.predict_n_best(chunk.inputs, n_best))
    if format.holds == "texts":
        threads = thread_count(model.n_jobs) if len(chunk.inputs) == 1 else 1
        return partial(
            chunk.write, find_spans(model.fitted_, model.tokenizer_, list(chunk.inputs), None, threads, threshold)
        )
    batch = pack_inputs(chunk.inputs)
    labels = probable_labels(model.fitted_, model.fitted_.distribution(batch), threshold, confidence)
    return partial(chunk.write, Prediction(*labels, batch.offsets))
