"""Pretrained encoders and vectors by name, for the options --emitter, --fine-tune, --device and --vectors."""

import os
import re
from collections.abc import Callable
from typing import Any

from gmcrf.checks import require_extra
from gmcrf.errors import OptionError
from gmcrf.features.fields import Feature
from gmcrf.features.vectors import WordVectors
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Cliques, Nodes

Name = str | os.PathLike[str]

BILSTM = "bilstm"
_FILE_ENDING = r"\.(txt|vec|bin|npy|gz|bz2|xz|zip|emb|w2v)\Z"


def check_options(emitter: Name | None, fine_tune: bool, device: str | None) -> None:
    """Refuse the options that mean nothing without an emitter."""
    if fine_tune and emitter in (None, BILSTM):
        raise OptionError("--fine-tune needs a pretrained --emitter, such as distilbert/distilbert-base-cased")
    if device is not None and emitter is None:
        raise OptionError("--device needs an --emitter")


def encoder_named(name: Name, fine_tune: bool, device: str | None) -> tuple[Any, dict[str, Any]]:
    """Return the feature of this encoder, and the parameters of `CRF` that it needs."""
    require_extra("transformers", "a pretrained encoder", "transformers", "torch")
    from gmcrf.nn.pretrained.fine_tuned import FineTunedEncoder
    from gmcrf.nn.pretrained.frozen import FrozenEncoder
    from gmcrf.nn.trainer import FineTuning

    if fine_tune:
        return FineTunedEncoder(name), {"trainer": FineTuning(device=device or "cpu")}
    return FrozenEncoder(name, device=device or "cpu"), {}


def with_encoder(
    model: CRF,
    emitter: Name | None,
    fine_tune: bool,
    device: str | None,
    params: dict[str, Any],
    views: Callable[[Any], list[Feature]] = lambda encoder: [encoder],
    template: Callable[[list[Feature]], Cliques] = Nodes,
) -> CRF:
    """Add an encoder, if one is named, to the model of a task on trees.

    Args:
        params: The parameters that the user has set, which stay.
        views: From a frozen encoder to the features that the task reads.
        template: Makes the template that scores those.
    """
    check_options(emitter, fine_tune, device)
    if emitter is None:
        return model
    if emitter == BILSTM:
        raise OptionError("--emitter bilstm is for tagging; name a pretrained encoder")
    encoder, needed = encoder_named(emitter, fine_tune, device)
    templates = [model.templates, template([encoder] if fine_tune else views(encoder))]
    limits = {"max_iter": None} if fine_tune else {}  # the task's own is for another trainer
    return model.set_params(templates=templates, **{k: v for k, v in (needed | limits).items() if k not in params})


def vectors_named(name: Name) -> WordVectors:
    """Read a file or folder of vectors, or make them from an encoder's folder or its name, as in owner/model."""
    path = os.fspath(name)
    is_on_hub = bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path)) and not re.search(_FILE_ENDING, path)
    if os.path.isfile(os.path.join(path, "config.json")) or (is_on_hub and not os.path.exists(os.path.dirname(path))):
        require_extra("transformers", "an encoder's vectors", "transformers", "torch")
        from gmcrf.nn.pretrained.static import piece_vectors

        return piece_vectors(path)
    return WordVectors.read(path)
