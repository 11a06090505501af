"""The tagging task: labels for tokens, or spans of raw text, in files of any format."""

from dataclasses import dataclass
from typing import Any

from gmcrf.io.files import Source
from gmcrf.io.formats.base import ReadOptions
from gmcrf.model.crf import CRF
from gmcrf.tasks.base import FIT, Fit, Fitter, Task
from gmcrf.tasks.tagging.predicting import tag
from gmcrf.tasks.tagging.scoring import evaluate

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
    fine_tune: bool = False,
    device: str | None = None,
    vectors: str | None = None,
    max_length: int | None = None,
    candidates: int | None = None,
    earlier: str | None = None,
    fit: Fit = FIT,
    **params: Any,
) -> CRF:
    """Train a tagger, as `gmcrf train` does. The keywords are that command's options, and `earlier` is its `--from`.

    Args:
        source: A path or a binary file, or a list of those that make one corpus.
        dev: Development data, scored at each iteration.
        params: Parameters of `gmcrf.CRF`.

    Returns:
        The fitted model.
    """
    from gmcrf.tasks.tagging import training
    from gmcrf.tasks.tagging.corpus import read_data

    sources = source if isinstance(source, list) else [source]
    design: dict[str, Any] = {"template": template, "vectors": vectors, "structure": structure, "emitter": emitter}
    design |= {"max_length": max_length, "candidates": candidates, "fine_tune": fine_tune or None, "device": device}
    options = ReadOptions(encoding, inputs, label, labels, unknown, either, documents=structure == "skip")
    options = options._replace(tag_names=tag_names, trust_columns=trust_columns)
    client = fit.client if isinstance(fit, Fitter) else None
    if earlier is None:
        has_attributes, data = read_data(sources, dev, format, options, on_workers=client is not None)
        return fit(training.new_tagger(sources[0], has_attributes, encoding, design, params), *data)
    model = training.load_earlier(earlier, encoding, design, params)
    options = options._replace(documents=model.fitted_.structure.on_documents, layout=model.layout_)
    _, data = read_data(sources, dev, format, options, on_workers=client is not None)
    return Fitter("partial_fit", client)(model, *data)


@dataclass(frozen=True)
class Tagging(Task):
    """The task of any model without another. It keeps nothing: the CRF's own predictions and score are its."""

    name = "tag"
    train, tag, evaluate = staticmethod(train), staticmethod(tag), staticmethod(evaluate)
    reads_several_files = True
