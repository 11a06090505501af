"""The tagging task: labels for tokens, or spans of raw text, in files of any format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from gmcrf.data.sequences import Column
from gmcrf.errors import DataError, OptionError
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.formats.base import Chunk, Format, Prediction, ReadOptions
from gmcrf.io.formats.plain import json_lines_chunk
from gmcrf.io.new_files import names_folder, new_folder
from gmcrf.io.writing import writer
from gmcrf.labels.layer import flat_labels, number_labels
from gmcrf.model.crf import CRF
from gmcrf.model.entities import find_spans, score_texts
from gmcrf.model.inputs import pack_inputs
from gmcrf.model.thresholds import has_span_tags, probable_labels
from gmcrf.tasks.base import FIT, Fit, Fitter, Task
from gmcrf.tasks.tagging.reading import check_options, choose_format_for, choose_text_format, options_for
from gmcrf.threads import stream, thread_count

__all__ = ["evaluate", "tag", "train"]


def train(
    source: Source | list[Source],
    dev: Source | None = None,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    inputs: str | None = None,
    label: str | None = None,
    labels: str | None = None,
    unknown: str | None = None,
    either: str | None = None,
    tag_names: str | None = None,
    trust_columns: bool = False,
    structure: str | None = None,
    template: str | None = None,
    emitter: str | None = None,
    vectors: str | None = None,
    max_length: int | None = None,
    candidates: int | None = None,
    earlier: str | None = None,
    fit: Fit = FIT,
    **params: Any,
) -> CRF:
    """Train a tagger, as `gmcrf train` does. The keywords are that command's options, and `earlier` is its `--from`.

    Args:
        source: A path or a binary file, or a list of the paths of column files.
        dev: Development data, scored at each iteration.
        params: Parameters of `gmcrf.CRF`.

    Returns:
        The fitted model.
    """
    from gmcrf.tasks.tagging import training

    sources = source if isinstance(source, list) else [source]
    design: dict[str, Any] = {"template": template, "vectors": vectors, "structure": structure, "emitter": emitter}
    design |= {"max_length": max_length, "candidates": candidates}
    options = ReadOptions(encoding, inputs, label, labels, unknown, either, documents=structure == "skip")
    options = options._replace(tag_names=tag_names, trust_columns=trust_columns)
    client = fit.client if isinstance(fit, Fitter) else None
    if earlier is None:
        has_attributes, data = training.read_data(sources, dev, format, options, on_workers=client is not None)
        return fit(training.new_tagger(sources[0], has_attributes, encoding, design, params), *data)
    model = training.load_earlier(earlier, encoding, design).set_params(**params)
    options = options._replace(documents=model.fitted_.structure.on_documents, layout=model.layout_)
    _, data = training.read_data(sources, dev, format, options, on_workers=client is not None)
    return Fitter("partial_fit", client)(model, *data)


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
    if whole and not text:
        raise OptionError("--whole needs --text")
    options = ReadOptions(encoding, whole=whole, is_guess=format is None)
    in_folder = names_folder(output) and not text
    with _folder_writer(output) if in_folder else writer(output, source) as write:
        choose = choose_text_format if text else partial(choose_format_for, model)
        chosen, source = choose(source, format, options)
        chunks = chosen.chunks(source, options_for(model, chosen, options))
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


def evaluate(
    model: CRF,
    source: Source,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    strict: bool = False,
    threshold: float = 0,
    background: Any = "auto",
    labels: str | None = None,
    unknown: str | None = None,
    either: str | None = None,
    tag_names: str | None = None,
) -> dict[str, Any]:
    """Score a tagger against a file's gold, as `gmcrf eval` does. The keywords are that command's options.

    Args:
        model: A tagger.
        source: A path or a binary file.

    Returns:
        The table that `gmcrf.evaluate` describes.
    """
    options = ReadOptions(encoding, labels=labels, unknown=unknown, either=either, tag_names=tag_names)
    options = options._replace(is_guess=format is None)
    chosen, source = choose_format_for(model, source, format, options)
    check_options(chosen, source, options)
    if chosen.holds == "texts" and background != "auto":
        raise OptionError("--background does not apply to annotated text")
    X, y = chosen.read(source, options_for(model, chosen, options))
    if chosen.holds == "texts":
        return _score_spans(model, X, y, labels, threshold)
    return _score_tokens(model, X, y, strict, background, threshold)


def _score_tokens(model: CRF, X: Any, y: Any, strict: bool, background: Any, threshold: float) -> dict[str, Any]:
    """Labels are compared as text, since a file's are that. Those in doubt are not scored."""
    from gmcrf.metrics.tags import score

    batch, [layer], numbers = pack_inputs(X), model.fitted_.structure.layers, dict[Any, int]()
    [labels] = flat_labels(y, [layer.name], batch.offsets)
    codes = number_labels(labels, numbers, batch.place, grow=True).values
    best, _ = probable_labels(model.fitted_, model.fitted_.distribution(batch, thread_count(model.n_jobs)), threshold)
    if background == "auto" and len(best.types) > len(layer.classes) and not has_span_tags(model.fitted_):
        background = best.types[-1]  # the question mark of withheld tags
    gold, predicted = Column(list(map(str, numbers)), codes), Column(list(map(str, best.types)), best.codes)
    return score(gold, predicted, batch.sentences, strict=strict, background=background, model_scheme=layer.scheme)


def _score_spans(model: CRF, texts: Any, gold: Any, labels: str | None, threshold: float) -> dict[str, Any]:
    """With `labels`, other spans are left out of the predictions, as they are of the gold."""
    from gmcrf.io.annotations.answers import answered_spans

    predicted = model.spans(texts, threshold=threshold)
    if labels is not None:
        wanted = {label.strip() for label in labels.split(",")}
        predicted = [[span for span in spans if str(span.label) in wanted] for spans in predicted]
    return score_texts(model.tokenizer_, texts, gold, answered_spans(gold, predicted))


@dataclass(frozen=True)
class Tagging(Task):
    """The task of any model without another. It keeps nothing: the CRF's own predictions and score are its."""

    name = "tag"
    train, tag, evaluate = staticmethod(train), staticmethod(tag), staticmethod(evaluate)
    reads_several_files = True
