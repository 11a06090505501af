"""An estimator's `modelfile`. The module has sklearn-crfsuite's name, which its pickles refer to."""

import os
import tempfile
import weakref
from contextlib import suppress
from typing import Any


class FileResource:
    """`name` is a model's path, or None. Given `data`, it is a temporary file that goes with this object."""

    def __init__(self, name: Any = None, data: bytes | None = None, keep: bool = False) -> None:
        self.name = name
        if data is not None:
            with tempfile.NamedTemporaryFile(prefix="model", suffix=".crfsuite", delete=False) as file:
                self.name = file.name
                if not keep:
                    weakref.finalize(self, _remove, file.name, os.getpid())
                file.write(data)


def _remove(name: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker
        with suppress(OSError):
            os.unlink(name)
