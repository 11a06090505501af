"""The joints of the labelling loop: a batch is written, corrected, and trained on beside the first texts."""

import gzip
import json
from pathlib import Path

import pytest

import gmcrf

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.DataWarning")

TRAIN = "train -q -o m.crf --max-iter 3"


def objective(run, files):
    return run.json(f"{TRAIN} {files}")["objective"]


def save_parts(first, second, format=None):
    """Save the words of train.txt in two files, and whole in the format of the first. Return the whole's name."""
    X, y = (list(side) for side in gmcrf.read("train.txt", inputs=0))
    gmcrf.write(X[:5], y[:5], first)
    gmcrf.write(X[5:], y[5:], second, format)
    gmcrf.write(X, y, f"whole-{first}")
    return f"whole-{first}"


@pytest.mark.parametrize(
    ("first", "second", "format"),
    [
        ("a.jsonl", "b.jsonl", None),
        ("a.jsonl", "b.csv.gz", None),
        ("a.conll", "b.jsonl", None),
        ("a.xml", "b.jsonl", "doccano"),
        ("a.xml", "b", "brat"),
    ],
)
def test_files_of_one_kind_are_one_corpus(run, first, second, format):
    whole = save_parts(first, second, format)
    assert objective(run, f"{first} {second}") == pytest.approx(objective(run, whole), rel=1e-5)
    report = run.json(f"{TRAIN} {second} {first} --dev {first}")
    assert report["dev"] == run.json(f"eval m.crf {first}")["f1"]


def test_development_data_may_have_another_format(run):
    save_parts("a.jsonl", "b.csv")
    for training, dev in ("a.jsonl", "b.csv"), ("b.csv", "a.jsonl"), ("b.csv b.csv", "a.jsonl"):
        assert run.json(f"{TRAIN} {training} --dev {dev}")["dev"] == run.json(f"eval m.crf {dev}")["f1"]


def test_a_chosen_label_need_be_in_one_file_only(run):
    gmcrf.write(["Ada ran"], [[(0, 3, "PER"), (4, 7, "ACT")]], "a.jsonl")
    gmcrf.write(["to Oslo"], [[(3, 7, "LOC")]], "b.jsonl")
    run(f"{TRAIN} a.jsonl b.jsonl --labels PER,LOC")
    assert {tag[2:] for tag in gmcrf.load("m.crf").classes_} == {"", "PER", "LOC"}
    assert "no span has the label 'ORG'" in run.error(f"{TRAIN} a.jsonl b.jsonl --labels PER,ORG")
    assert "--label does not apply" in run.error(f"{TRAIN} a.jsonl b.jsonl --label 1")


def test_a_batch_of_names_joins_a_file_of_numbers(run):
    numbered = json.dumps({"tokens": ["Ada", "ran"], "ner_tags": [1, 0]}) + "\n"
    named = json.dumps({"tokens": ["so", "Bo"], "ner_tags": ["O", "B-PER"]}) + "\n"
    for name, text in {"a.jsonl": numbered, "b.jsonl": named, "both.jsonl": numbered + named}.items():
        Path(name).write_text(text)
    assert gmcrf.read("both.jsonl", tag_names="O,B-PER")[1] == [["B-PER", "O"], ["O", "B-PER"]]
    assert "some tags" in run.error(f"{TRAIN} both.jsonl")
    apart, joined = (objective(run, f"{files} --tag-names O,B-PER") for files in ("a.jsonl b.jsonl", "both.jsonl"))
    assert apart == pytest.approx(joined)


@pytest.mark.parametrize(
    ("pool", "batch"),
    [("pool.conll", "b.jsonl"), ("pool.conll", "b.csv"), ("pool.csv", "b.conllu"), ("pool.jsonl", "b.conll.gz")],
)
def test_a_batch_has_the_format_that_its_name_tells(run, pool, batch):
    gmcrf.write(*gmcrf.read("test.txt", inputs=0), pool)
    run(f"{TRAIN} train.txt --inputs 0")
    run(f"select m.crf {pool} -n 3 -o {batch}")
    format = {"b.jsonl": "huggingface", "b.csv": "csv", "b.conllu": "conllu"}.get(batch, "columns")
    assert len(gmcrf.read(batch, format=format)[0]) == 3


def test_a_checked_brat_text_is_not_selected(run):
    gmcrf.write(["Ada ran", "so it goes"], [[(0, 3, "PER")], []], "pool", "brat")
    Path("pool/3.txt").write_text("Bo sat")
    Path("pool/3.ann").touch()
    run(f"{TRAIN} pool")
    run("select m.crf pool -o batch/")
    assert [path.name for path in Path("batch").glob("*.txt")] == ["3.txt"]


def test_errors_may_be_compressed(run):
    for _ in range(2):
        run("errors chunk.crf test.txt -o errors.csv.gz")
    assert b'"place","kind"' in gzip.decompress(Path("errors.csv.gz").read_bytes())


def test_words_in_a_column_of_ids_are_not_passed_over(run):
    gmcrf.write(*gmcrf.read("train.txt", inputs=0), "words.csv")  # sentence, word, label
    run(f"{TRAIN} words.csv")
    assert "they are in column 0" in run.error("eval m.crf test.txt")  # word, part of speech, label
    Path("named.txt").write_text("word pos label\n" + Path("test.txt").read_text())
    gmcrf.write(*gmcrf.read("test.txt", inputs=0), "bare.txt")
    assert run.json("eval m.crf named.txt") == run.json("eval m.crf bare.txt")


@pytest.mark.parametrize(("format", "reader"), [("huggingface", "read"), ("doccano", "read_spans")])
def test_fit_says_how_to_read_json(run, format, reader):
    gmcrf.write([["Ada", "ran"]], [["B-PER", "O"]], "a.jsonl", format)
    with pytest.raises(gmcrf.DataError, match=rf"gmcrf\.{reader}\(path\)"):
        gmcrf.tagger().fit("a.jsonl")
