import os
from pathlib import Path

import numpy as np
import pytest

from gmcrf.errors import DataError
from gmcrf.io import files
from gmcrf.io.vectors import read_vectors

GLOVE = 'the 0.5 -1\n# 2e-1 3\n" 4 5\n7 6 7\n'


def from_text(folder, text):
    (folder / "v.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_vectors(folder / "v.txt")


def from_folder(folder, words, array):
    (folder / "words.txt").write_bytes(words.encode())
    np.save(folder / "v.npy", array)
    return read_vectors(folder)


@pytest.mark.parametrize("size", [5, 1 << 19])
@pytest.mark.parametrize(
    "text",
    [
        GLOVE,
        "4 2\n" + GLOVE.replace("\n", " \n"),
        "\ufeff4 2\r\n" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t").rstrip(),
        GLOVE.replace("\n", "\r"),
        GLOVE + "the 9 9\n",
    ],
)
def test_text(monkeypatch, tmp_path, text, size):
    monkeypatch.setattr(files, "BLOCK_SIZE", size)
    words, vectors = from_text(tmp_path, text)
    assert words == ["the", "#", '"', "7"]
    assert vectors.dtype == np.float32
    assert np.array_equal(vectors, np.float32([[0.5, -1], [0.2, 3], [4, 5], [6, 7]]))


def test_words_may_hold_spaces(tmp_path):
    words, vectors = from_text(tmp_path, ". . . 1 2\nat a@b.c 3 4\n\xa0 5 6\nnan 7 8\n")
    assert words == [". . .", "at a@b.c", "\xa0", "nan"]
    assert vectors.ravel().tolist() == [1, 2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 1\n", "line 2: 1 value, but the vectors have 2"),
        ("a 1 2\nb\n", "line 2: 0 values"),
        ("a 1 2\nb 1 2 3\n", "line 2: 3 values"),
        ("a 1 2\n\nb 1 x\n", "line 3: 'x' is not a number"),
        ("a 1 nan\n", "line 1: .*NaN"),
        ("a 1 2\nb 1 1e60\n", "line 2: .*float32"),
        ("a 1 2\nb c -inf 1e60\n", "line 2: .*infinity"),
        ("3 2\na 1 2\n", "line 1: the header promises 3 vectors, but there are 1"),
        ("just words\n", "line 1: expected a word and then its numbers"),
        (b"1 2\na \x00\x00\x80\x3f\n", "line 2: .*be UTF-8 text"),
        ("", "no vectors"),
    ],
)
def test_text_errors(tmp_path, text, message):
    with pytest.raises(DataError, match=rf"v\.txt.*{message}"):
        from_text(tmp_path, text)


@pytest.mark.parametrize(("saved", "kept"), [("f2", "f2"), (">f4", "f4"), ("f8", "f4")])
def test_folder(tmp_path, saved, kept):
    words, vectors = from_folder(tmp_path, "a b\r\n\x85\r\na b\r\n\r\n", np.eye(3, dtype=saved))
    assert words == ["a b", "\x85"]
    assert vectors.dtype == kept
    assert np.array_equal(vectors, np.eye(3)[:2])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((3, 2)), "3 rows, but .* has 2 lines"),
        (np.ones(2), "a matrix of floats"),
        (np.array([[1.0], [np.inf]]), r"row 1 \('b'\)"),
        (np.array([[None], [None]]), "not a readable array"),
    ],
)
def test_folder_errors(tmp_path, array, message):
    with pytest.raises(DataError, match=message):
        from_folder(tmp_path, "a\nb\n", array)


def test_folder_without_its_files(tmp_path):
    with pytest.raises(DataError, match="needs words"):
        read_vectors(tmp_path)


@pytest.mark.skipif("GMCRF_DATA" not in os.environ, reason="GMCRF_DATA is not set")
def test_real_folder():
    words, vectors = read_vectors(Path(os.environ["GMCRF_DATA"], "vectors"))
    assert vectors.shape == (len(words), 300) == (41315, 300)
