"""Choosing the format of a tagger's file, and telling that format what it must know of the model."""

from dataclasses import replace
from functools import partial
from typing import Any

from gmcrf._kernels import feature_dicts
from gmcrf.errors import DataError, OptionError
from gmcrf.features.fields import Field, Given, given
from gmcrf.io.columns.layout import Layout, layout_for_inputs
from gmcrf.io.files import Source, name_of
from gmcrf.io.formats import DEFAULT, format_named, format_of
from gmcrf.io.formats.base import Examples, Format, ReadOptions
from gmcrf.labels.layer import require_input_tokens
from gmcrf.model.crf import CRF
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.structures.components import components_of


def open_for(
    model: CRF, source: Source, name: str | None, options: ReadOptions, text: bool = False
) -> tuple[Format, Source, ReadOptions]:
    """Return the format in which a fitted tagger reads a file, and the arguments of its `chunks` and `read`.

    `name` is that of the format, if the user gave one. With `text`, the file is raw text.
    """
    if options.whole and not text:
        raise OptionError("--whole needs --text")
    options = options._replace(is_guess=name is None)
    if text:
        format, source = _choose_for_text(source, name, options)
    else:
        format, source = _choose_for_model(model, source, name, options)
    format.check_options(source, options)
    return format, source, options_for(model, format, options)


def read_for(model: CRF, source: Source, name: str | None, options: ReadOptions) -> Examples:
    """Read the inputs and the gold of a file for a fitted tagger."""
    format, source, options = open_for(model, source, name, options)
    return format.read(source, options)


def choose_format(source: Source, name: str | None, options: ReadOptions) -> tuple[Format, Source]:
    """Return the format that is named or else recognised, and the source to read from now."""
    format, source = format_of(source, name, options.encoding)
    if not name and format.holds == "attributes" and (options.inputs, options.label) != (None, None):
        format = format_named(DEFAULT)  # the user has chosen columns
    return format, source


def _choose_for_model(model: CRF, source: Source, name: str | None, options: ReadOptions) -> tuple[Format, Source]:
    """`choose_format`, where a guess must suit the model. Prose and attributes can both pass for columns."""
    format, source = choose_format(source, name, options)
    structure, is_of_tokens = model.fitted_.structure, model.tokenizer_.for_corpus
    if len(structure.layers) == 1 and structure.templates[0].features == (given,) and is_of_tokens:
        return format if name or format.holds == "attributes" else format_named("crfsuite"), source
    if format.holds == "attributes":
        if name:
            raise DataError(f"--format {name} needs a model of attributes, but this one computes its own features")
        format = format_named(DEFAULT)
    if not name and format is format_named(DEFAULT) and not is_of_tokens:
        raise DataError(
            f"{name_of(source)}: the model was trained on raw text, but this is not annotated text; "
            "tag plain text with --text, or give --format columns for a file of tokens (or csv, conllu or word-tag)"
        )
    return format, source


def _choose_for_text(source: Source, name: str | None, options: ReadOptions) -> tuple[Format, Source]:
    """`choose_format` for raw text. Lines are plain unless they are an export, whatever tags they seem to have."""
    format, source = choose_format(source, name or ("plain" if options.whole else None), options)
    if format.name == "huggingface":  # its records may have a text too
        format = format_named("json")
    is_plain = format.holds != "texts" or (not name and format.name == "inline")
    return format_named("plain") if is_plain else format, source


def options_for(model: CRF, format: Format, options: ReadOptions) -> ReadOptions:
    """Add what a format needs to know of the model that it reads a file for."""
    layers = model.fitted_.structure.layers
    if format.holds == "texts":
        return options._replace(classes=list(map(str, model.fitted_.span_readers[0].kinds)))
    if len(layers) > 1:
        raise DataError("the model has several layers of labels; use it from Python")
    require_input_tokens(layers, "a command")
    layout = layout_of(model) if "inputs" in format.options else None
    parts = components_of(tuple(model.fitted_.structure.templates))
    options = options._replace(reads_context=any(getattr(part, "reads_context", False) for part in parts))
    return options._replace(classes=list(map(str, layers[0].classes)), layout=layout, knows_any=partial(_knows, model))


def layout_of(model: CRF) -> Layout:
    """Return the columns of a file that the model reads."""
    if model.layout_ is not None:
        return model.layout_
    structure = model.fitted_.structure
    parts = components_of(tuple(structure.templates))
    sources = [part.source for part in parts if isinstance(part, Field) and isinstance(part.source, int | str)]
    numbers = [source for source in sources if isinstance(source, int) and source >= 0]
    if len(numbers) < len(sources) or any(isinstance(part, Given) for part in parts):
        raise DataError("the model reads features that were built in Python, not columns; use it from Python")
    return replace(layout_for_inputs(max(numbers, default=0) + 1), documents=structure.on_documents)


def _knows(model: CRF, tokens: list[Any]) -> bool:
    """Whether the model has weights for any attribute of these tokens."""
    tables = (p.vocabulary for group in model.fitted_.potentials for p in group if isinstance(p, SparseWeights))
    return any((feature_dicts.read(tokens, table, False, str)[1] >= 0).any() for table in tables)
