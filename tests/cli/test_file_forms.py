"""Files as people really save them, through the commands."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from pathlib import Path

import pytest

import gmcrf
from tests import samples

KINDS = {
    "columns": (samples.COLUMNS, "train {}"),
    "conllu": (samples.CONLLU, "train {} --label UPOS+FEATS"),
    "crfpp": (samples.CRFPP, "train columns --template {}"),
    "wapiti": (samples.WAPITI, "train columns --template {}"),
    "brackets": (samples.BRACKETS, "train {} --task nodes"),
    "functions": (samples.BRACKETS, "train {} --task functions"),
    "roles": (samples.ROLES["2005"], "train {} --task roles"),
    "xml": (samples.XML, "train {} --task nodes --label slot"),
    "uai": (samples.UAI, "infer {} --task MAR"),
}
FORMS = {
    "CR LF and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final newline": lambda text: text.rstrip("\n"),
    "more empty lines, with spaces": lambda text: text.replace("\n\n", "\n \n\t\n\n") + "\n \n",
    "trailing spaces": lambda text: text.replace("\n", " \n"),
}


def result(run, kind, data, options=""):
    Path("columns").write_bytes(samples.COLUMNS.encode(options.rpartition(" ")[2] or "utf-8"))
    Path("file").write_bytes(data)
    line = f"{KINDS[kind][1].format('file')} {options}"
    if kind == "uai":
        return run(line).stdout
    run(f"{line} --max-iter 2 --threads 1 -o m.crf")
    return gmcrf.load("m.crf").weights()


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_of_saving_gives_the_same_result(run, kind):
    text = KINDS[kind][0]
    clean = result(run, kind, text.encode())
    assert clean
    for name, form in FORMS.items():
        assert result(run, kind, form(text).encode()) == clean, name
    for encoding in ["utf-16", "utf-8"] if "template" in KINDS[kind][1] else ["utf-16"]:
        assert result(run, kind, text.replace("\n", "\r\n").encode(encoding), "--encoding utf-16") == clean


@pytest.mark.parametrize("kind", KINDS)
def test_bad_bytes_and_packed_files_are_told_apart(run, kind):
    text, line = KINDS[kind]
    Path("columns").write_text(samples.COLUMNS, encoding="utf-8")
    line = line.format("file") + " -o m.crf" * (kind != "uai")
    Path("file").write_bytes(text.encode().replace(b"\n", b"\n\xe9", 1))
    assert re.search("file, line 2: .*--encoding", run.error(line))
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as own:
        own.writestr("file", text)
    packed = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lambda data: lzma.compress(data, preset=0)}
    for tool, data in {
        **{tool: pack(text.encode()) for tool, pack in packed.items()},
        "zip": archive.getvalue(),
    }.items():
        Path("file").write_bytes(data)
        assert f"file: the file is compressed with {tool}" in run.error(line)


@pytest.mark.parametrize("separator", ["\t", " ", "   "])
def test_odd_tokens_are_learnt_and_written_back_whole(run, separator):
    words = ["#", "#hashtag", '"', "10\xa0000", "a\x85b", "a\u2028b", "مرحبا", *["New York"] * (separator == "\t")]
    text = "".join(f"{word}{separator}L{n}\n" for n, word in enumerate(words))
    Path("odd.txt").write_text(text, encoding="utf-8")
    run("train odd.txt -o m.crf")
    assert run.json("eval m.crf odd.txt")["tokens"] == len(words)
    rows = [
        re.split("\t" if separator == "\t" else " +", row) for row in run("tag m.crf odd.txt").stdout.split("\n")[:-1]
    ]
    assert rows == [[word, f"L{n}", f"L{n}"] for n, word in enumerate(words)]


@pytest.mark.parametrize(
    "tags",
    [
        "I-a-b I-a-b I-a-b B-a-b O I-c",  # IOB1
        "B-a-b I-a-b I-a-b B-a-b O B-c",  # IOB2
        "I-a-b I-a-b E-a-b I-a-b O I-c",  # IOE1
        "I-a-b I-a-b E-a-b E-a-b O E-c",  # IOE2
        "B-a-b I-a-b E-a-b S-a-b O S-c",
        "B-a-b I-a-b L-a-b U-a-b O U-c",
        "B-a-b M-a-b E-a-b S-a-b O S-c",
    ],
)
def test_spans_are_counted_and_written_in_the_files_scheme(run, tags):
    Path("spans.txt").write_text(("".join(f"w{n} {tag}\n" for n, tag in enumerate(tags.split())) + "\n") * 3)
    run("train spans.txt -o m.crf")
    assert run.json("eval m.crf spans.txt")["confusion"] == {"a-b": {"a-b": 6}, "c": {"c": 3}}
    assert run("tag m.crf", "".join(f"w{n}\n" for n in range(6))).stdout.split()[1::2] == tags.split()


def test_a_stray_inside_tag_opens_a_span(run):
    Path("gold.txt").write_text("a B-X\nb I-X\nc O\nd B-Y\n\n" * 20)
    Path("stray.txt").write_text("a B-X\nb I-X\nc O\nd B-Y\n\n" * 20 + "a I-X\nb I-X\nc O\nd B-Y\n")
    run("train gold.txt -o m.crf")
    assert run.json("eval m.crf stray.txt")["confusion"] == {"X": {"X": 21}, "Y": {"Y": 21}}


def test_eval_prints_the_confusion_table_only_if_asked(run):
    scores, table = run.json("eval chunk.crf test.txt"), run("eval chunk.crf test.txt --confusion").stdout
    assert table.startswith(run("eval chunk.crf test.txt").stdout)
    header, *rows = table.partition("columns are predicted.\n")[2].splitlines()
    [row] = (dict(zip(header.split(), row.split()[1:])) for row in rows if row.startswith("NP "))
    assert int(row["NP"]) == scores["labels"]["NP"]["correct"]
