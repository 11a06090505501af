"""A file that lets a killed run go on from its last saved iteration."""

import hashlib
import io
import json
import os
import time
import zipfile
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.io.files import BLOCK_SIZE, FilePath
from gmcrf.io.writing import check_writable, replacing_as_is
from gmcrf.training.loop import Journal, RunState
from gmcrf.training.trainers import History, Optimiser

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# Raise it when an optimiser's state changes, or what identifies a run. Only this version is resumed.
VERSION = 3
CHECKSUM_SIZE = 32
WORK_PER_SAVE = 20  # training runs this many times as long as a save takes, before the next


class _Notes(NamedTuple):
    version: int
    run: str
    history: History
    kept: int | None


class Checkpoint(Journal):
    """An npz file, followed by its SHA-256.

    `run` is the strings and arrays that tell this run's data and settings from any other's.
    A checkpoint of the run `finished` has served its purpose, and is replaced.
    """

    def __init__(self, path: FilePath, run: Iterable[str | Array], finished: str | None) -> None:
        check_writable(path)
        self._path, self._finished, self._due = path, finished, 0.0
        self._saved: dict[str, Any] = {}  # the history's entry for the iterate that was resumed
        digest = hashlib.sha256(b"version %d" % VERSION)
        for item in run:
            digest.update(item.encode(errors="surrogatepass") if isinstance(item, str) else item.tobytes())
        self.run = digest.hexdigest()

    def record(self, optimiser: Optimiser, progress: RunState, is_last: bool) -> None:
        """Save the last iterate, and any other if enough work has been done since the save before."""
        if not is_last and time.perf_counter() < self._due:
            return
        began = time.perf_counter()
        kept, weights = progress.best or (None, np.empty(0))
        notes = json.dumps(_Notes(VERSION, self.run, progress.history, kept)._asdict())
        members: dict[str, Any] = {f"state.{name}": value for name, value in optimiser.state().items()}
        try:
            with replacing_as_is(self._path, sole_writer=True) as file:
                stream = _HashingWriter(file)
                np.savez(stream, gmcrf_checkpoint=notes.encode(), best=weights, **members)
                file.write(stream.checksum.digest())
        except OSError as error:
            cause = f"cannot write the checkpoint: {error.strerror or error}; any earlier one is unharmed"
            raise OSError(error.errno, cause, os.fspath(self._path)) from None
        self._due = began + (1 + WORK_PER_SAVE) * (time.perf_counter() - began)

    def check_dev(self, score: float) -> None:
        if abs(self._saved.pop("dev", score) - score) > 1e-4:
            raise self._refusal("is from other development data")

    def seconds(self) -> float:
        return self._saved.get("seconds", 0.0)

    def _refusal(self, cause: str) -> DataError:
        advice = "remove it to start afresh, or name another file"
        return DataError(f"{os.fspath(self._path)}: the checkpoint {cause}; {advice}")

    def _unreadable(self) -> DataError:
        return DataError(f"{os.fspath(self._path)}: this is not a checkpoint, or it is damaged; name another file")

    def resume(self, optimiser: Optimiser) -> RunState:
        """Restore the optimiser, if the file is there. A file that may not be replaced is a DataError."""
        if not os.path.exists(self._path) or not os.path.getsize(self._path):
            return RunState([], None)
        with open(self._path, "rb") as file:
            notes = self._read_notes(file)
            if notes.run != self.run:
                if notes.run == self._finished:
                    return RunState([], None)
                if notes.version != VERSION:
                    raise self._refusal(f"is from {'a newer' if notes.version > VERSION else 'an older'} gmcrf")
                raise self._refusal("is from other data or settings")
            if not _checksum_holds(file):
                raise self._unreadable()
            with np.lib.npyio.NpzFile(file) as members:
                saved = dict(members)
        state = {key.removeprefix("state."): value for key, value in saved.items() if key.startswith("state.")}
        try:
            optimiser.restore({key: value if value.ndim else value.item() for key, value in state.items()})
        except DataError as error:
            raise DataError(f"{os.fspath(self._path)}: {error}") from None
        *history, self._saved = notes.history
        return RunState(history, None if notes.kept is None else (notes.kept, saved["best"]))

    def _read_notes(self, file: IO[bytes]) -> _Notes:
        """Read the member that every version has. Version 1 has no checksum, so this relies on the zip's own."""
        try:
            with zipfile.ZipFile(file) as archive:
                notes = json.loads(np.load(io.BytesIO(archive.read("gmcrf_checkpoint.npy"))).item())
            return _Notes(int(notes.get("version", 1)), notes["run"], notes.get("history"), notes.get("kept"))
        except Exception:  # a damaged zip fails in many ways
            raise self._unreadable() from None


class _HashingWriter(io.RawIOBase):
    """Passes bytes on to a file, and keeps their checksum. It cannot seek, so a zip is written in one pass."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.checksum = file, hashlib.sha256()

    def write(self, data: "ReadableBuffer") -> int:
        self.checksum.update(data)
        return self._file.write(data)


def _checksum_holds(file: IO[bytes]) -> bool:
    """Whether the file ends with the checksum of the rest. It is read in blocks, since it may be large."""
    checksum, size = hashlib.sha256(), file.seek(-CHECKSUM_SIZE, os.SEEK_END)
    file.seek(0)
    for start in range(0, size, BLOCK_SIZE):
        checksum.update(file.read(min(BLOCK_SIZE, size - start)))
    return file.read() == checksum.digest()
