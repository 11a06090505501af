"""Training a tagger from files, as `gmcrf train` does."""

from pathlib import Path
from typing import Any

from gmcrf import templates
from gmcrf.errors import DataError
from gmcrf.features.emitters import Emitting
from gmcrf.features.fields import given
from gmcrf.io.files import Source, name_of, read_bytes
from gmcrf.model.crf import CRF
from gmcrf.model.loading import load
from gmcrf.structures.cliques import Chain, Cliques, Nodes
from gmcrf.tasks.encoders import train_on
from gmcrf.tasks.tagging.estimator import tagger


def load_earlier(path: str, encoding: str, design: dict[str, Any], params: dict[str, Any]) -> CRF:
    """Open the tagger that training goes on from. Of the options in `design`, it can take only the device."""
    if fixed := [name.replace("_", "-") for name, value in design.items() if value and name != "device"]:
        raise DataError(f"--{fixed[0]} does not go with --from, since the model has its features and structure")
    model = load(path, encoding=encoding)
    if model.task_ is not None:
        raise DataError(f"{path}: --from needs a tagger, but this model is for the task {model.task_.name}")
    model.set_params(**{"patience": None} | params)
    if design["device"] is None:
        return model
    features = (feature for template in model.fitted_.structure.templates for feature in template.features)
    emitter = next((feature for feature in features if isinstance(feature, Emitting)), None)
    if emitter is None:
        raise DataError(f"{path}: with --from, --device needs a model with a fine-tuned encoder or a BiLSTM")
    return train_on(model, design["device"], emitter.trainer)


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
