"""Pretrained encoders and vectors by name, for the options --emitter, --fine-tune, --device and --vectors."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gmcrf.checks import require_extra
from gmcrf.errors import OptionError
from gmcrf.features.fields import Feature
from gmcrf.features.vectors import WordVectors
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Cliques, Nodes
from gmcrf.training.trainers import trainer_named

Name = str | os.PathLike[str]

BILSTM = "bilstm"
_FILE_ENDING = r"\.(txt|vec|bin|npy|gz|bz2|xz|zip|emb|w2v)\Z"


def check_options(emitter: Name | None, fine_tune: bool, device: str | None, trainer: object) -> None:
    """Refuse the options that mean nothing without an emitter, or with a frozen one."""
    if fine_tune and emitter in (None, BILSTM):
        raise OptionError("--fine-tune needs a pretrained --emitter, such as distilbert/distilbert-base-cased")
    if device is not None and emitter is None:
        raise OptionError("--device needs an --emitter")
    if trainer == "fine-tuning" and not fine_tune and emitter not in (None, BILSTM):
        raise OptionError("--trainer fine-tuning needs --fine-tune, without which the encoder is frozen")


def encoder_named(name: Name, fine_tune: bool, device: str | None) -> tuple[Any, dict[str, Any]]:
    """Return the feature of this encoder, and the parameters of `CRF` that it needs."""
    require_extra("transformers", "a pretrained encoder", "transformers", "torch")
    from gmcrf.nn.pretrained.fine_tuned import FineTunedEncoder
    from gmcrf.nn.pretrained.frozen import FrozenEncoder
    from gmcrf.nn.trainer import FineTuning

    if fine_tune:
        return FineTunedEncoder(name), {"trainer": FineTuning()}
    return FrozenEncoder(name, device=device or "cpu"), {}


def train_on(model: CRF, device: str | None, default: str) -> CRF:
    """Move the trainer of a model's network to a device, if one is named. `default` names the emitter's trainer."""
    if device is None:
        return model
    trainer: Any = model.trainer or default
    if isinstance(trainer, str):
        trainer = trainer_named(trainer)
    return model.set_params(trainer=replace(trainer, device=device)) if trainer.trains_emitters else model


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
    check_options(emitter, fine_tune, device, params.get("trainer"))
    if emitter is None:
        return model
    if emitter == BILSTM:
        raise OptionError("--emitter bilstm is for tagging; name a pretrained encoder")
    encoder, needed = encoder_named(emitter, fine_tune, device)
    templates = [model.templates, template([encoder] if fine_tune else views(encoder))]
    limits = {"max_iter": None} if fine_tune else {}  # the task's own is for another trainer
    model.set_params(templates=templates, **{k: v for k, v in (needed | limits).items() if k not in params})
    return train_on(model, device, encoder.trainer) if fine_tune else model


def vectors_named(name: Name) -> WordVectors:
    """Read a file or folder of vectors, or make them from an encoder's folder or its name, as in owner/model."""
    path = os.fspath(name)
    is_on_hub = bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path)) and not re.search(_FILE_ENDING, path)
    if os.path.isfile(os.path.join(path, "config.json")) or (is_on_hub and not os.path.exists(os.path.dirname(path))):
        require_extra("transformers", "an encoder's vectors", "transformers", "torch")
        from gmcrf.nn.pretrained.static import piece_vectors

        return piece_vectors(path)
    return WordVectors.read(path)
