"""The model files of the stand-ins: CRFsuite's, unless the model holds something that those cannot."""

import os
import warnings
from pathlib import Path

from gmcrf.errors import DataError, DataWarning
from gmcrf.io.files import FilePath
from gmcrf.io.overwriting import MODEL, has_content, head_of
from gmcrf.io.writing import check_writable, unused_name, write_atomically
from gmcrf.model.crf import CRF
from gmcrf.model.serialize import foreign
from gmcrf.model.serialize.foreign import crfsuite


def model_bytes(model: CRF) -> bytes:
    return model.to_bytes() if crfsuite.obstacle(model) else crfsuite.dumps(model)


def check_output(path: FilePath) -> None:
    """Fail before training if a model cannot be written here, or would replace something that is no model."""
    check_writable(path)
    if has_content(path) and not MODEL.recognises(path) and not foreign.recognises(head_of(path)):
        raise DataError(
            f"{os.fspath(path)}: this file is not a model, so training will not replace it; give another name"
        )


def is_finished(model: CRF) -> bool:
    """Whether training was neither interrupted nor stuck where it began."""
    return model.report_["stop"] != "interrupted" and not (model.report_["stop"] == "stalled" and model.n_iter_ == 0)


def write_model(path: FilePath, data: bytes, finished: bool) -> FilePath:
    """Write a model, and return where. An unfinished one goes beside any model that is already there."""
    if not finished and has_content(path):
        beside = unused_name(path, "unfinished")
        write_atomically(beside, data)
        message = f"training has not finished, so {os.fspath(path)} stays as it is; the new weights are in {beside}"
        warnings.warn(message, DataWarning, stacklevel=2)
        return beside
    if os.path.isfile(path) and not has_content(path):  # a temporary file, whose owner may hold it open
        Path(path).write_bytes(data)
    else:
        write_atomically(path, data)
    return path
