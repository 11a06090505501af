"""A file that lets a killed run go on from its last saved iteration."""

import hashlib
import json
import os
import time
import zipfile
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gmcrf.errors import DataError
from gmcrf.formats.files import FilePath
from gmcrf.formats.writing import check_writable, replacing
from gmcrf.graph.arrays import Array
from gmcrf.training.trainers import History, Optimiser

WORK_PER_SAVE = 20  # training runs this many times as long as a save takes, before the next


class Progress(NamedTuple):
    history: History
    best: tuple[int, Array] | None  # the iteration with the best dev score, and its weights


class Checkpoint:
    """An npz file. `run` is the strings and arrays that tell this run's data and settings from any other's.

    A checkpoint of the run `finished` has served its purpose, and is replaced.
    """

    def __init__(self, path: FilePath, run: Iterable[str | Array], finished: str | None) -> None:
        check_writable(path)
        self._path, self._finished, self._due = path, finished, 0.0
        digest = hashlib.sha256()
        for item in run:
            digest.update(item.encode(errors="surrogatepass") if isinstance(item, str) else item.tobytes())
        self.run = digest.hexdigest()

    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    def save(self, optimiser: Optimiser, progress: Progress) -> None:
        began = time.perf_counter()
        kept, weights = progress.best or (None, np.empty(0))
        notes = json.dumps({"run": self.run, "history": progress.history, "kept": kept})
        members: dict[str, Any] = {f"state.{name}": value for name, value in optimiser.state().items()}
        try:
            with replacing(self._path, sole_writer=True) as file:
                np.savez(file, gmcrf_checkpoint=notes.encode(), best=weights, **members)
        except OSError as error:
            cause = f"cannot write the checkpoint: {error.strerror or error}; any earlier one is unharmed"
            raise OSError(error.errno, cause, os.fspath(self._path)) from None
        self._due = began + (1 + WORK_PER_SAVE) * (time.perf_counter() - began)

    def misfit(self, what: str) -> DataError:
        advice = "remove it to start afresh, or name another file"
        return DataError(f"{os.fspath(self._path)}: the checkpoint is from other {what}; {advice}")

    def resume(self, optimiser: Optimiser) -> Progress:
        """Restores the optimiser, if the file is there."""
        if not os.path.exists(self._path) or not os.path.getsize(self._path):
            return Progress([], None)
        name = os.fspath(self._path)
        try:
            with open(self._path, "rb") as file, np.lib.npyio.NpzFile(file) as members:
                notes = json.loads(members["gmcrf_checkpoint"].item())
                saved = dict(members) if notes["run"] == self.run else None
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, NotImplementedError, RuntimeError):
            raise DataError(f"{name}: this is not a checkpoint, or it is damaged; name another file") from None
        if saved is None:
            if notes["run"] == self._finished:
                return Progress([], None)
            raise self.misfit("data or settings")
        state = {key.removeprefix("state."): value for key, value in saved.items() if key.startswith("state.")}
        optimiser.restore({key: value if value.ndim else value.item() for key, value in state.items()})
        return Progress(notes["history"], None if notes["kept"] is None else (notes["kept"], saved["best"]))
