"""Damaged files give a result or a clear error. tests/fuzzing.py says how to run many more."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

import gmcrf
from gmcrf.io.npy import read_npy
from tests import samples
from tests.model.corpora import words
from tests.model.test_damaged_files import resealed


@pytest.mark.skipif(sys.platform == "win32", reason="it limits memory through the resource module")
def test_every_reader_survives_damage():
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing", "12"], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert " read" in done.stderr and " refused" in done.stderr


@pytest.mark.parametrize("shape", [b"(2, 99999999999)", b"(2, 4)", b"(2, 3", b"(-2, -3)", b"(0, %d)" % 10**30])
def test_an_arrays_header_is_not_trusted(shape):
    data = samples.npy().replace(b"(2, 3), }" + b" " * (len(shape) - 5), shape + b", } ")
    assert len(data) == len(samples.npy()) and data != samples.npy()
    with pytest.raises(ValueError, match="header"):
        read_npy(io.BytesIO(data), len(data))


@pytest.mark.parametrize("value", ["9" * 5000, "[" * 5000], ids=["long", "deep"])
def test_json_that_python_cannot_hold(value):
    with pytest.raises(gmcrf.DataError, match="line 2: the JSON is nested too deeply, or has too long a number"):
        gmcrf.read_spans(io.BytesIO(f'{{"text": "a"}}\n{{"text": "a", "id": {value}}}'.encode()), format="json")


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("shared_weights", {"shape": {"tuple": [10**11, 3]}}, "wrong shape"),
        ("sparse_weights", {"shape": {"tuple": [10**9]}}, "wrong shape"),
        ("runs", {"arity": 10**9}, "number of members"),
        ("field", {"offset": 2**31}, "an offset is"),
    ],
)
def test_a_models_sizes_are_checked_before_use(tmp_path, kind, settings, cause):
    path = tmp_path / "model.crf"
    gmcrf.CRF([gmcrf.Nodes(gmcrf.templates.word), gmcrf.Chain()]).fit(*words(0)).save(path)
    path.write_bytes(resealed(path.read_bytes(), lambda parts, _: parts[kind]["settings"].update(settings)))
    with pytest.raises(gmcrf.ModelFileError, match=cause):
        gmcrf.load(path)
