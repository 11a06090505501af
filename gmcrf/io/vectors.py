"""Word vectors: the text of word2vec, fastText and GloVe, or a folder with words.txt and one .npy file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.io import files
from gmcrf.io.columns.layout import count_of
from gmcrf.io.files import FilePath
from gmcrf.io.npy import read_npy

NOT_FINITE = "the vector holds NaN, infinity or a number too large for float32"


def read_vectors(path: FilePath) -> tuple[list[str], Array]:
    """Read the words and their (words, dimensions) matrix, float16 or float32. A repeated word keeps its first."""
    name = os.fspath(path)
    words, vectors = _read_folder(name) if os.path.isdir(name) else _read_text(name)
    rows: dict[str, int] = {}
    for row, word in enumerate(words):
        rows.setdefault(word, row)
    return list(rows), vectors if len(rows) == len(words) else vectors[list(rows.values())]


def _lines(path: str) -> Iterator[list[tuple[int, bytes]]]:
    """Numbered lines, a block at a time."""
    advice = "vectors must be UTF-8 text, or a folder with words.txt and one .npy file"
    for block in files.blocks(path, "utf-8", lambda text, seen: text.rfind(b"\n", seen) + 1, advice):
        yield list(enumerate(block.text.replace(b"\r\r\n", b"\n").splitlines(), block.line))


def _read_folder(folder: str) -> tuple[list[str], Array]:
    arrays = [name for name in os.listdir(folder) if name.endswith(".npy") and not name.startswith(".")]
    listing = os.path.join(folder, "words.txt")
    if len(arrays) != 1 or not os.path.isfile(listing):
        raise DataError(f"{folder}: a folder of vectors needs words.txt and exactly one .npy file")
    words = [line.decode() for lines in _lines(listing) for _, line in lines]
    path = os.path.join(folder, arrays[0])
    try:
        with open(path, "rb") as file:
            vectors = read_npy(file, os.path.getsize(path))
    except ValueError as error:
        raise DataError(f"{path}: not a readable array: {error}") from None
    if vectors.ndim != 2 or vectors.dtype.kind != "f" or not vectors.size:
        raise DataError(f"{path}: needs a matrix of floats, not {vectors.dtype} of shape {vectors.shape}")
    while len(words) > len(vectors) and not words[-1]:
        words.pop()
    if len(words) != len(vectors):
        raise DataError(f"{path}: {count_of(len(vectors), 'row')}, but {listing} has {len(words)} lines")
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(vectors, np.float16 if vectors.itemsize == 2 else np.float32)
    if len(bad := _bad_rows(vectors)):
        raise DataError(f"{path}, row {bad[0]} ({words[bad[0]]!r}): {NOT_FINITE}")
    return words, vectors


def _read_text(path: str) -> tuple[list[str], Array]:
    words: list[str] = []
    matrices = []
    promised = size = None
    for block in _lines(path):
        lines = [(number, line) for number, line in block if line and not line.isspace()]
        if lines and size is None:
            number, fields = lines[0][0], lines[0][1].split()
            if len(fields) == 2 and all(field.isdigit() and len(field) < 19 for field in fields):  # word2vec's header
                promised, size = map(int, fields)
                del lines[0]
            else:
                size = len(list(takewhile(_is_number, reversed(fields[1:]))))
            if not size:
                raise DataError(f"{path}, line {number}: expected a word and then its numbers")
        if lines and size:
            names, matrix = _parse(lines, size, path)
            if len(bad := _bad_rows(matrix)):
                raise DataError(f"{path}, line {lines[bad[0]][0]}: {NOT_FINITE}")
            words += names
            matrices.append(matrix)
    if not words:
        raise DataError(f"{path}: the file has no vectors")
    counts = (len(words), len(words) - (words[-1] == "<unk>"))  # GloVe adds this word, and does not count it
    if promised not in (None, *counts):
        raise DataError(f"{path}, line 1: the header promises {promised} vectors, but there are {len(words)}")
    return words, np.concatenate(matrices)


def _parse(lines: Sequence[tuple[int, bytes]], size: int, path: str) -> tuple[list[str], Array]:
    """Parse a block of lines at once with numpy. One with a fault, or with a space in a word, goes line by line."""
    with suppress(ValueError):
        words, numbers = zip(*(line.split(None, 1) for _, line in lines), strict=True)
        matrix = np.loadtxt(numbers, np.float32, comments=None, ndmin=2, encoding="utf-8")
        if matrix.shape == (len(lines), size):
            return [word.decode() for word in words], matrix
    names, rows = zip(*(_parse_line(line, size, f"{path}, line {number}") for number, line in lines))
    with np.errstate(over="ignore"):
        return list(names), np.array(rows, np.float32)


def _parse_line(line: bytes, size: int, place: str) -> tuple[str, list[float]]:
    fields = line.split()
    # A number just before the vector is more likely one too many than the end of a word.
    if len(fields) <= size or (len(fields) > size + 1 and _is_number(fields[-size - 1])):
        raise DataError(f"{place}: {count_of(len(fields) - 1, 'value')}, but the vectors have {size}")
    word, *numbers = line.strip().rsplit(None, size)
    try:
        return word.decode(), list(map(float, numbers))
    except ValueError:
        wrong = next(field for field in numbers if not _is_number(field))
        raise DataError(f"{place}: {wrong.decode()!r:.40} is not a number") from None


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _bad_rows(vectors: Array) -> Array:
    return np.flatnonzero(~np.isfinite(vectors).all(axis=1))
