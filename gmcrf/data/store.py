"""Room for the long arrays of a big corpus."""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable

import numpy as np

from gmcrf.data.arrays import Array

SEGMENT = 1 << 28  # bytes of one temporary file, which goes when its last array does
SHORTEST = 1 << 12  # bytes; less is not worth mapping
LINE = 64


class Store:
    """Leaves arrays in memory up to a budget of bytes, and maps the rest from temporary files."""

    def __init__(self, budget: float) -> None:
        self._room, self._used = budget, 0
        self._lock = threading.Lock()
        self._map: mmap.mmap | None = None  # the one being filled
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._close_file: Callable[[], object] = lambda: None

    def keep(self, array: Array) -> Array:
        """The array, or a read-only twin."""
        with self._lock:
            self._room -= array.nbytes
            if self._room >= 0 or array.nbytes < SHORTEST:
                return array
            try:
                return self._write(np.ascontiguousarray(array))
            except OSError as error:
                cause = f"cannot hold the corpus in temporary files: {error.strerror}; set TMPDIR, or raise `memory`"
                raise OSError(error.errno, cause, tempfile.gettempdir()) from None

    def _write(self, array: Array) -> Array:
        if self._map is None or self._used + array.nbytes > len(self._map):
            self._close_file()  # its map holds it open
            self._file, self._used = tempfile.TemporaryFile(prefix="gmcrf-"), 0  # noqa: SIM115
            self._close_file = weakref.finalize(self, self._file.close)
            self._file.truncate(size := max(SEGMENT, array.nbytes))
            self._map = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
            self._maps.add(self._map)
        # Through the file, since a full disk is an error there, but a crash in a map.
        self._file.seek(start := self._used)
        self._file.write(array.data)
        self._file.flush()
        self._used += array.nbytes + -array.nbytes % LINE
        return np.frombuffer(self._map, array.dtype, array.size, start).reshape(array.shape)

    def release(self) -> None:
        """Hand the pages that have been read back to the system, which keeps them cached if it has room."""
        if hasattr(mmap, "MADV_DONTNEED"):
            with self._lock:
                maps = list(self._maps)
            for pages in maps:
                pages.madvise(mmap.MADV_DONTNEED)
