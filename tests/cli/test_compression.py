"""Compressed files, read and written by the endings of their names."""

import bz2
import gzip
import lzma
import tarfile
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf.errors import DataError
from gmcrf.features.gazetteers import gazetteer
from gmcrf.io import files
from gmcrf.io.markup.outline import Outline
from gmcrf.io.markup.pages import read_pages
from gmcrf.io.vectors import read_vectors
from gmcrf.io.writing import unused_name, write_atomically
from gmcrf.tasks.feeds.supervision.pairs import read_pairs
from tests import samples

CODECS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
KINDS = {
    "a.txt": (samples.COLUMNS, ""),
    "a.conllu": ("1\tdu\t_\tADP\t_\t_\t\u2013\t_\t_\t_\n2\tthé\t_\tNOUN\t_\t_\t\u2013\t_\t_\t_\n", ""),  # by name alone
    "a.crfsuite": ("A\tw=a\tbias:2\nB\tw=b\tbias:2\n\n", "--format crfsuite"),
    "a.jsonl": (samples.PRODIGY, ""),
    "mail.txt": (samples.INLINE, ""),
    "a.mrg": (samples.BRACKETS, "--task parse"),
    "b.mrg": (samples.BRACKETS, "--task functions"),
    "a.props": (samples.ROLES["2005"], "--task roles"),
    "a.html": (samples.HTML.removeprefix("<!DOCTYPE html><html>"), "--task nodes --label slot"),
}
FEED = "<rss><channel><link>https://example.org/</link><item><title>Café open</title></item></channel></rss>"


def pack(path, text):
    Path(path).write_bytes(CODECS[Path(path).suffix.lower()].compress(text.encode()))
    return path


@pytest.mark.parametrize(("name", "ending"), list(zip(KINDS, [*CODECS] * 3)))
def test_commands_give_the_same_for_a_compressed_file(run, name, ending):
    text, options = KINDS[name]
    Path(name).write_text(text, encoding="utf-8")
    pack(name + ending, text)
    run(f"train {name} -o plain.crf {options}")
    run(f"train {name}{ending} -o packed.crf {options}")
    assert gmcrf.load("packed.crf").weights() == gmcrf.load("plain.crf").weights()
    assert run.json(f"eval plain.crf {name}{ending}") == run.json(f"eval plain.crf {name}")
    assert run(f"tag plain.crf {name}{ending}").stdout == run(f"tag plain.crf {name}").stdout


def test_other_readers_unpack_too(tmp_path):
    words, vectors = read_vectors(pack(tmp_path / "wiki.vec.GZ", samples.VECTORS))
    assert words == ["Zoë", "New York", "saw"] and vectors[0].tolist() == [0.5, -1]
    assert gazetteer(pack(tmp_path / "places.xz", samples.GAZETTEER)).source.entries == ["New York", "東京"]
    page = pack(tmp_path / "news.html.bz2", samples.HTML)
    assert len(Outline(page).nodes) == len(Outline(samples.HTML).nodes)
    assert len(list(read_pages(tmp_path, "slot"))) == 1
    pack(tmp_path / "news.xml.gz", FEED)
    [pair] = read_pairs(tmp_path)
    assert pair.feed.items[0].title == "Café open"


@pytest.mark.parametrize("ending", CODECS)
def test_long_and_joined_files_are_read_whole_in_blocks(tmp_path, ending):
    text = b"word O\n" * 100_000
    (path := tmp_path / f"a{ending}").write_bytes(CODECS[ending].compress(text) * 2)
    pieces = list(files.arrivals(path))
    assert b"".join(pieces) == text * 2 and max(map(len, pieces)) <= files.BLOCK_SIZE


@pytest.mark.parametrize("ending", CODECS)
def test_damaged_files_are_refused(run, ending):
    text = Path("test.txt").read_bytes()
    whole, path = CODECS[ending].compress(text), Path("a" + ending)
    for data, cause in [
        (whole[: len(whole) // 2], "cut short"),
        (whole[:-2], "cut short"),
        (text, f"no {ending} file"),
    ]:
        path.write_bytes(data)
        message = run.error(f"tag chunk.crf {path} -o out.txt")
        assert f"{path}: cannot unpack it" in message and cause in message
    assert not Path("out.txt").exists()
    for place in np.random.default_rng(0).integers(12, len(whole) - 1, 20):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        with pytest.raises(DataError):
            files.read_text(path)


def test_archives_are_refused_by_name(run):
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        archive.add("train.txt")
    assert "a.tar.gz: .tar.gz files are not read; unpack it first" in run.error("train a.tar.gz -o m.crf")
    for name in ("a.zip", "a.zst", "a.7z", "a.tgz", "a.tar"):
        assert "files are not written" in run.error(f"tag chunk.crf test.txt -o {name}")
        assert not Path(name).exists()
        Path(name).write_bytes(b"?")
        assert "files are not read" in run.error(f"eval chunk.crf {name}")
    with pytest.raises(DataError, match="not written"):
        write_atomically("b.zip", b"text")
    run("train test.txt -o model.zip")  # a model is one
    assert gmcrf.load("model.zip").classes_


@pytest.mark.parametrize("ending", CODECS)
def test_outputs_are_compressed_and_guarded(run, ending):
    for _ in range(2):  # earlier output is replaced
        run(f"tag chunk.crf test.txt --confidence -o out{ending}")
    plain = run("tag chunk.crf test.txt --confidence").stdout_bytes
    assert CODECS[ending].decompress(Path("out" + ending).read_bytes()) == plain
    pack("gold" + ending, Path("test.txt").read_text())
    Path("notes" + ending).write_text("not compressed")
    for name in ("gold", "notes"):
        assert "would overwrite" in run.error(f"tag chunk.crf test.txt -o {name}{ending}")
    assert unused_name("m.crf" + ending, "new") == "m.new.crf" + ending


def test_models_are_compressed_by_name(run):
    model = gmcrf.load("chunk.crf")
    model.save("m.crf.gz")
    assert gzip.decompress(Path("m.crf.gz").read_bytes()) == model.to_bytes()
    Path("old.gz").write_bytes(model.to_bytes())
    assert gmcrf.load("m.crf.gz").weights() == gmcrf.load("old.gz").weights() == model.weights()
    run("train test.txt -o m.crf.gz")
    assert gmcrf.load("m.crf.gz").weights() != model.weights()
