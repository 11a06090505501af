"""Training a tagger from files, as `gmcrf train` does."""

import os
from pathlib import Path
from typing import Any

from gmcrf import templates
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError
from gmcrf.features.fields import given
from gmcrf.io.columns.sense import require_two_labels
from gmcrf.io.files import Source, name_of, read_bytes
from gmcrf.io.formats import DEFAULT, format_named
from gmcrf.io.formats.base import Examples, Format, ReadOptions
from gmcrf.io.formats.columns import TokenRows
from gmcrf.model.crf import CRF
from gmcrf.model.fit.streams import Files
from gmcrf.model.loading import load
from gmcrf.structures.cliques import Chain, Cliques, Nodes
from gmcrf.tasks.tagging.estimator import tagger
from gmcrf.tasks.tagging.reading import choose_format


def load_earlier(path: str, encoding: str, design: dict[str, Any]) -> CRF:
    """Open the tagger that training goes on from. `design` holds the options that only a new one can take."""
    if fixed := [name.replace("_", "-") for name, value in design.items() if value]:
        raise DataError(f"--{fixed[0]} does not go with --from, since the model has its features and structure")
    model = load(path, encoding=encoding)
    if model.task_ is not None:
        raise DataError(f"{path}: --from needs a tagger, but this model is for the task {model.task_.name}")
    return model.set_params(patience=None)


def read_data(
    sources: list[Source], dev: Source | None, name: str | None, options: ReadOptions, on_workers: bool
) -> tuple[bool, tuple[Any, ...]]:
    """Return whether the files hold attributes, and the arguments of `CRF.fit`. `name` is that of their format."""
    if len(sources) > 1 or (on_workers and _may_be_columns(sources[0], name, options)):
        for source in sources:
            if isinstance(source, str) and not _may_be_columns(source, name, options):
                raise DataError(f"{source}: several files make one corpus only as columns, CSV, CoNLL-U or word/TAG")
        rows = format_named(name or DEFAULT)
        paths: list[Any] = sources
        return False, (
            Files(paths, **(rows if isinstance(rows, TokenRows) else TokenRows()).keywords(options)),
            None,
            dev,
        )
    format, source = choose_format(sources[0], name, options)
    format.check_options(source, options)
    X, y = format.read(source, options)
    if isinstance(format, TokenRows) and options.layout is None and not options.trust_columns:
        require_two_labels(y, name_of(source))
    held_out = () if dev is None else _read_dev(dev, name, options, format, X)
    return format.holds == "attributes", (X, y, *held_out)


def _may_be_columns(source: Source, name: str | None, options: ReadOptions) -> bool:
    """Workers may have files that this machine lacks."""
    if not isinstance(source, str) or options.labels is not None:
        return False
    if not os.path.isfile(source):  # a pipe can be read only once
        return isinstance(format_named(name or DEFAULT), TokenRows) and not os.path.isdir(source)
    return isinstance(choose_format(source, name, options)[0], TokenRows)


def _read_dev(source: Source, name: str | None, options: ReadOptions, trained: Format, X: Any) -> Examples:
    """Read development data. Tokens are read as the training file's were, whatever they look like."""
    format, source = choose_format(source, name, options)
    if (format.holds == "texts") != (trained.holds == "texts"):
        raise DataError(f"{name_of(source)}: of the two files, one holds tokens and the other raw text")
    if format.holds == "texts":
        wanted = [] if options.labels is None else options.labels.split(",")
        return format.read(source, options._replace(classes=[label.strip() for label in wanted]))
    if isinstance(X, Sequences) and X.layout is not None:
        options = options._replace(layout=X.layout, inputs=None, label=None)
    return trained.read(source, options)


def new_tagger(
    source: Source, has_attributes: bool, encoding: str, design: dict[str, Any], params: dict[str, Any]
) -> CRF:
    """Make the CRF that the options in `design` describe. Attributes are their own features."""
    design = {
        name: value for name, value in design.items() if value is not None and (name, value) != ("structure", "chain")
    }
    if not has_attributes:
        file = design.pop("template", None)
        return tagger(None if file is None else _read_templates(Path(file), encoding), **design, **params)
    if design:
        raise DataError(
            f"{name_of(source)}: --{next(iter(design)).replace('_', '-')} needs words, but this is read as attributes; "
            "for a column file, give --format columns"
        )
    return tagger([Nodes(given), Chain()], **params)


def _read_templates(file: Path, encoding: str) -> list[Cliques]:
    """They are in the data's encoding. But UTF-16 data often comes with templates in ASCII, without zero bytes."""
    is_narrow = b"\0" in "U".encode(encoding) and not (file.is_file() and b"\0" in read_bytes(file))
    return templates.read(file, "utf-8" if is_narrow else encoding)
