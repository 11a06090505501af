"""Model files that must be refused."""

import hashlib
import io
import json
import pickle
import random
import zipfile

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, ModelFileError
from tests.model.corpora import dicts


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "model.crf"
    X, y = dicts(0)
    CRF().fit([[token | {"e": [token["length"], 1.0]} for token in x] for x in X], y).save(path)
    return path.read_bytes()


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "bad.crf").write_bytes(data)
        return gmcrf.load(tmp_path / "bad.crf")

    return load


def resealed(saved, edit=lambda parts, arrays: None, format=1):
    """The file as a faulty or later writer might leave it: changed, under a checksum that holds."""
    with np.load(io.BytesIO(saved)) as members:
        description = json.loads(members["model.json"])
        arrays = {name: members[name] for name in members if name != "model.json"}
    edit({part["kind"]: part for part in description["parts"]}, arrays)
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr("model.json", json.dumps(description))
    body = buffer.getvalue() + b"\ngmcrf format %04d sha256 " % format
    return body + hashlib.sha256(body).hexdigest().encode() + b"\n"


def test_every_truncation_is_detected(saved, load):
    size = len(saved)
    for length in [*range(2, 50), size // 2, *range(size - 100, size), *random.Random(0).sample(range(2, size), 50)]:
        with pytest.raises(ModelFileError, match=r"bad\.crf: .*truncated"):
            load(saved[:length])


def test_every_flipped_bit_is_detected(saved, load):
    bits = 8 * len(saved)
    for bit in [*random.Random(0).sample(range(bits), 200), *range(bits - 800, bits, 3)]:
        damaged = bytearray(saved)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ModelFileError, match=r"bad\.crf: .*damaged"):
            load(damaged)


def test_added_bytes_and_changed_line_ends_are_detected(saved, load):
    for damaged in (saved + b"\n", b"\n" + saved, saved * 2, saved.replace(b"\n", b"\r\n")):
        with pytest.raises(ModelFileError):
            load(damaged)


@pytest.mark.parametrize("data", [b"", b"the DT B-NP\n" * 20, pickle.dumps({"a": 1})], ids=["empty", "text", "pickle"])
def test_other_files(load, data):
    with pytest.raises(ModelFileError, match=r"bad\.crf: not a gmcrf model"):
        load(data)


def test_resealing_alone_does_no_harm(saved, load):
    assert load(resealed(saved)).weights() == load(saved).weights()


def test_a_newer_format(saved, load):
    with pytest.raises(ModelFileError, match=r"format 99.*newer gmcrf"):
        load(resealed(saved, format=99))


@pytest.mark.parametrize("change", [{"version": 99}, {"kind": "hologram"}, {"kind": "collections.Counter"}], ids=repr)
def test_a_newer_part(saved, load, change):
    with pytest.raises(ModelFileError, match="newer gmcrf"):
        load(resealed(saved, lambda parts, _: parts["sparse_weights"].update(change)))


def test_a_format_that_never_was_is_not_called_newer(saved, load):
    with pytest.raises(ModelFileError, match=r"not valid: there is no format 0$"):
        load(resealed(saved, format=0))


@pytest.mark.parametrize(
    "change", [*({"version": version} for version in (0, -1, "2", 1.5, True, None)), {"kind": 7}], ids=repr
)
def test_a_version_or_kind_that_never_was_is_not_called_newer(saved, load, change):
    with pytest.raises(ModelFileError, match="not valid") as refusal:
        load(resealed(saved, lambda parts, _: parts["sparse_weights"].update(change)))
    assert "newer gmcrf" not in str(refusal.value)


@pytest.mark.parametrize("change", [lambda keys: keys.pop("classes"), lambda keys: keys.update(label_of=None)])
def test_a_part_with_a_key_too_few_or_too_many(saved, load, change):
    with pytest.raises(ModelFileError, match=r"not valid.*the part 'labels' has"):
        load(resealed(saved, lambda parts, _: change(parts["labels"]["settings"])))


@pytest.mark.parametrize(
    ("kind", "setting", "change"),
    [
        ("network", "weights", lambda array: array[:-1]),
        ("network", "weights", lambda array: array.astype(object)),
        ("sparse_weights", "cells", lambda array: array + 100),
        ("sparse_weights", "lengths", lambda array: array + 1),
        ("dense_weights", "owners", lambda array: array + 100),
        ("shared_weights", "cells", lambda array: array + 100),
    ],
)
def test_parts_that_do_not_fit_together(saved, load, kind, setting, change):
    def edit(parts, arrays):
        name = parts[kind]["settings"][setting]["array"]
        arrays[name] = change(arrays[name])

    with pytest.raises(ModelFileError, match="not valid"):
        load(resealed(saved, edit))
