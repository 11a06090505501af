"""Opening a model file as a `CRF`."""

import os

from gmcrf.model.crf import CRF
from gmcrf.model.serialize import storage
from gmcrf.model.serialize.saving import read_state
from gmcrf.model.serialize.state import ModelState


def load(path: str | os.PathLike[str], functions: storage.Functions | None = None, *, encoding: str = "utf-8") -> CRF:
    """Open a saved model, or one of CRFsuite, CRF++ or Wapiti.

    Args:
        path: The model's file.
        functions: Any functions, modules, engines and structures of your own that it uses, by name.
        encoding: For another tool's model, that of the files that it was trained on.

    Returns:
        The fitted model.
    """
    return storage.read(path, lambda data: loads(data, functions, encoding))


def loads(data: bytes, functions: storage.Functions | None = None, encoding: str = "utf-8") -> CRF:
    """`load` for a file's bytes."""
    if not data.startswith(b"PK"):
        from gmcrf.model.serialize import foreign

        if (state := foreign.loads(data, encoding)) is not None:
            return model_from(state)
    return storage.loads(data, functions or {}, lambda saved: model_from(read_state(saved)))


def model_from(state: ModelState) -> CRF:
    """Make the fitted estimator that has this state."""
    structure, function = state.fitted.structure, state.tokenizer.function
    model = CRF(structure.templates if state.has_templates else None, **state.report["params"])
    if isinstance(model.trainer, dict):
        from gmcrf.training.trainers import trainer_named

        model.trainer = trainer_named(**model.trainer)
    model.inference, model.tokenizer = structure.inference, None if function is None else function.call
    model.fitted_, model.report_, model.layout_, model.tokenizer_, model.task_, _ = state
    return model
