"""The model files of the stand-ins: CRFsuite's, unless the model holds something that those cannot."""

import os
from pathlib import Path

from gmcrf.formats.files import FilePath
from gmcrf.formats.writing import write_atomically
from gmcrf.model.crf import CRF
from gmcrf.model.foreign import crfsuite


def model_bytes(model: CRF) -> bytes:
    return model.to_bytes() if crfsuite.obstacle(model) else crfsuite.dumps(model)


def has_content(path: FilePath) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def write_model(path: FilePath, data: bytes) -> None:
    if os.path.isfile(path) and not has_content(path):  # a temporary file, whose owner may hold it open
        Path(path).write_bytes(data)
    else:
        write_atomically(path, data)
