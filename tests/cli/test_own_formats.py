"""Formats from outside the package, through the commands."""

import json
import re
import sys
from pathlib import Path

import pytest

import gmcrf
from gmcrf.extend import Chunk, Format, read_lines, register_format
from gmcrf.io import files, formats

PAGE = Path(__file__).parents[2] / "docs/extending.md"
SLASHES = "--format slashes:Slashes"


@pytest.fixture(autouse=True)
def folder(run, monkeypatch):
    """It holds the manual's format as slashes.py, and the sample's words and tags in that format and as columns."""
    code = re.search(r"```python\n([^`]*class Slashes[^`]*)register_format\(Slashes", PAGE.read_text(encoding="utf-8"))
    assert len(code[1].splitlines()) < 80
    Path("slashes.py").write_text(code[1])
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(formats, "_registered", {})
    for name in ("train", "test"):
        sentences = [[(row[0].replace("/", "-"), row[1]) for row in x] for x in gmcrf.read(f"{name}.txt")[0]]
        Path(f"{name}.pos").write_text("".join(" ".join(map("/".join, x)) + "\n" for x in sentences))
        Path(f"{name}.col").write_text("".join("\n".join(map(" ".join, x)) + "\n\n" for x in sentences))
    yield
    sys.modules.pop("slashes", None)


def test_the_manuals_format_does_as_columns_do(run, monkeypatch):
    ours = run.json(f"train train.pos --dev test.pos {SLASHES} -o m.crf --threads 1")
    theirs = run.json("train train.col --dev test.col -o c.crf --threads 1")
    assert (ours["objective"], ours["dev"]) == pytest.approx((theirs["objective"], theirs["dev"]), rel=1e-3)
    assert run.json(f"eval m.crf test.pos {SLASHES}") == run.json("eval m.crf test.col")

    rows = [line.split() for line in run("tag m.crf test.col --confidence").stdout.splitlines() if line]
    monkeypatch.setattr(files, "BLOCK_SIZE", 100)
    bare = re.sub(r"/\S+", "", Path("test.pos").read_text())
    assert run(f"tag m.crf {SLASHES} --threads 3", bare).stdout.split() == [f"{row[0]}/{row[2]}" for row in rows]
    confidences = [token[-4:] for token in run(f"tag m.crf test.pos {SLASHES} --confidence").stdout.split()]
    assert list(map(float, confidences)) == pytest.approx([float(row[3]) for row in rows], abs=0.0051)
    assert [run(f"tag m.crf {SLASHES}", text).stdout for text in ("", "\n")] == ["", "\n"]


def test_several_files_of_a_format_are_one_corpus(run):
    Path("both.pos").write_text(Path("train.pos").read_text() + Path("test.pos").read_text())
    apart, joined = (run.json(f"train {files} {SLASHES} -o m.crf") for files in ("train.pos test.pos", "both.pos"))
    assert apart["objective"] == pytest.approx(joined["objective"])


def test_what_a_format_lacks_is_refused(run):
    run(f"train train.pos {SLASHES} -o m.crf")
    assert "read as slashes" in run(f"tag m.crf test.pos {SLASHES} --n-best 2", status=2).stderr
    assert "--label does not apply" in run.error(f"train train.pos {SLASHES} --label 1 -o n.crf")
    assert "has no tokens" in run.error(f"train - {SLASHES} -o n.crf", "")
    assert "lacks gold answers" in run.error(f"eval m.crf test.pos --format {__name__}:WithoutGold")
    assert "cannot be imported" in run("tag m.crf test.pos --format slashes:Dashes", status=2).stderr


class WithoutGold(Format):
    name = "without-gold"

    def chunks(self, source, options):
        yield Chunk([["a"]], bytes)


class Dicts(Format):
    """A line is [X, y] of one input."""

    name, holds = "dicts", "attributes"

    def recognises(self, head, filename):
        return head.startswith("[[{")

    def chunks(self, source, options):
        for lines in read_lines(source, options.encoding):
            X, y = map(list, zip(*map(json.loads, lines)))
            yield Chunk(X, self.write, y, lambda rankings: json.dumps(rankings).encode())

    def write(self, prediction):
        return json.dumps(prediction.labels).encode()


class Spans(Dicts):
    name, holds = "spans", "texts"

    def recognises(self, head, filename):
        return head.startswith('["')

    def write(self, spans):
        return json.dumps([[span[:3] for span in text] for text in spans]).encode()


@pytest.mark.parametrize(
    ("format", "x", "y"),
    [(Dicts, [{"w": "a"}, {"w": "b"}], ["A", "B"]), (Spans, "We met Ann in town", [[7, 10, "who"]])],
)
def test_a_registered_format_of_attributes_or_texts_is_recognised(run, format, x, y):
    register_format(format())
    Path("data").write_text(f"{json.dumps([x, y])}\n" * 5)
    assert run.json("train data --dev data -o m.crf")["dev"] == run.json("eval m.crf data")["f1"] == 1
    assert json.loads(run("tag m.crf data").stdout) == [y] * 5
    if format is Dicts:
        assert json.loads(run("tag m.crf data --n-best 2").stdout)[0][0][0] == y
    else:
        assert json.loads(run("tag m.crf data --text").stdout.splitlines()[0])["spans"][0]["text"] == "Ann"


def test_a_faulty_format_is_named():
    with pytest.raises(ValueError, match=r"Typo\.holds must be"):
        type("Typo", (Dicts,), {"holds": "text"})
    with pytest.raises(ValueError, match="register_format"):
        formats.format_named(Dicts())
    with pytest.raises(ValueError, match="needs a `name` and a method `chunks`"):
        formats.format_named("gmcrf.extend:Format")
