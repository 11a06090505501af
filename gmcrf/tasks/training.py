"""Training a tagger from files, as `gmcrf train` does."""

from dataclasses import replace
from typing import Any

from gmcrf.errors import DataError
from gmcrf.io.files import Source, name_of
from gmcrf.model.crf import CRF
from gmcrf.model.fit.streams import Files
from gmcrf.model.serialize.saving import load
from gmcrf.tasks.examples import Reading
from gmcrf.tasks.recipes import Fit
from gmcrf.tasks.tagging import tagger


def train_tagger(
    sources: list[Source],
    dev: Source | None,
    fit: Fit,
    params: dict[str, Any],
    *,
    on_workers: bool,
    earlier: str | None,
    structure: str | None,
    template: str | None,
    emitter: str | None,
    vectors: str | None,
    max_length: int | None,
    candidates: int | None,
    unknown: str | None,
    either: str | None,
    **how: Any,
) -> CRF:
    """`params` are the model's, and `how` is the fields of a Reading. With `on_workers`, they read the files."""
    reading = Reading(**how, documents=structure == "skip")
    model = None
    if earlier is not None:
        fixed = {"structure": structure, "template": template, "emitter": emitter, "vectors": vectors}
        model = _continued(earlier, reading, **fixed, candidates=candidates, **{"max-length": max_length})
        reading = replace(reading, documents=model.fitted_.structure.on_documents, layout=model.layout_)

    # Workers may have files that this machine lacks.
    is_remote = on_workers and reading.format in (None, "columns") and reading.labels is None
    if len(sources) > 1 or unknown or either or (is_remote and _may_be_columns(reading, sources[0])):
        data = _as_files(reading, sources, dev, unknown=unknown, either=either)
    else:
        data = reading.examples(sources[0])
        data += () if dev is None else reading.examples(dev, like=data[0])
    if model is not None:
        return fit(model.set_params(**params), *data)
    beyond_chain = structure in ("skip", "segments")
    of_words = {"vectors": vectors, "structure": beyond_chain, "emitter": emitter, "candidates": candidates}
    own = reading.templates(template, data[0], **of_words)
    return fit(tagger(own, vectors, structure or "chain", emitter, max_length, candidates, **params), *data)


def _continued(path: str, reading: Reading, **fixed: Any) -> CRF:
    for name in (name for name, value in fixed.items() if value):
        raise DataError(f"--{name} does not go with --from, since the model has its features and structure")
    model = load(path, encoding=reading.encoding)
    if model.task_ is not None:
        raise DataError(f"{path}: --from needs a tagger, but this model is for the task {model.task_['name']}")
    return model.set_params(patience=None)


def _may_be_columns(reading: Reading, source: Source) -> bool:
    if not isinstance(source, str):
        return False
    try:
        return reading.recognised(source)[0] == "columns"
    except FileNotFoundError:
        return True


def _as_files(reading: Reading, sources: list[Any], dev: Any, **marks: Any) -> tuple[Any, ...]:
    for source in sources:
        if isinstance(source, str) and not _may_be_columns(reading, source):
            raise DataError(f"{name_of(source)}: several files, --unknown and --either are for column or CoNLL-U files")
    options = {name: getattr(reading, name) for name in ("inputs", "label", "documents", "encoding")} | marks
    return Files(sources, like=reading.layout, **options), None, dev
