"""The commands calibrate and select, and the option --threshold."""

import json
from pathlib import Path

import pytest

import gmcrf
from gmcrf.extend import Chunk, Format, read_lines
from gmcrf.improve import select
from gmcrf.io import files, formats
from tests.improve.names import as_columns, examples, overconfident, sentences

POOL = sentences(5, 60)[0]
TEXTS = list(map(" ".join, POOL))


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def records_in(text):
    return list(map(json.loads, text.splitlines()))


def prepare(form):
    """Write m.crf, and return the name of its development file."""
    overconfident(form).save("m.crf")
    X, y = examples(form, 1, 400)
    if form == "texts":
        write_lines("dev.jsonl", ({"text": text, "label": spans} for text, spans in zip(X, y)))
        return "dev.jsonl"
    Path("dev.txt").write_text(as_columns(X, y))
    return "dev.txt"


def chosen(form, pool, n=5, **options):
    prepare(form)
    return sorted(select(gmcrf.load("m.crf"), pool, n, **options))


@pytest.mark.parametrize("form", ["tokens", "texts", "background", "plain"])
def test_calibrate_saves_the_model_and_finds_a_threshold_for_eval(run, form):
    dev, wanted = prepare(form), 0.97 if form == "plain" else 0.93
    before = run.json(f"eval m.crf {dev}")
    report = run.json(f"calibrate m.crf {dev} --precision {wanted}")
    assert report["error"] < report["error_before"]
    assert run.json("inspect m.crf")["temperature"] == report["temperature"] > 1
    assert run.json(f"eval m.crf {dev}") == before
    threshold = report["threshold"]
    after = run.json(f"eval m.crf {dev} --threshold {threshold['value']}")
    assert (after["precision"], after["recall"]) == pytest.approx((threshold["precision"], threshold["recall"]))
    assert after["precision"] > wanted > before["precision"]


def test_calibrate_changes_no_file_unless_all_goes_well(run):
    dev, original = prepare("tokens"), Path("m.crf").read_bytes()
    assert "no threshold is shown" in run.error(f"calibrate m.crf {dev} --precision 0.9999")
    assert "would overwrite an input" in run.error(f"calibrate m.crf {dev} -o {dev}")
    assert "not a model" in run.error(f"calibrate m.crf {dev} -o train.txt")
    assert "use --threshold 0." in run(f"calibrate m.crf {dev} -o new.crf --precision 0.93").stdout
    assert Path("m.crf").read_bytes() == original != Path("new.crf").read_bytes()
    gmcrf.CRF().fit([[{"w": "a"}]], [["A"]]).save("theirs", "crfsuite")
    assert "name a new file with -o" in run(f"calibrate theirs {dev}", status=2).stderr


@pytest.mark.parametrize("form", ["tokens", "plain"])
def test_tag_withholds_below_the_threshold(run, form):
    prepare(form)
    model = gmcrf.load("m.crf")
    rows = [
        line.split() for line in run("tag m.crf --threshold 0.95 --confidence", as_columns(POOL)).stdout.splitlines()
    ]
    tags, best = (sum(model.predict(POOL, threshold=threshold), []) for threshold in (0.95, 0))  # noqa: RUF017
    marginals = [row for rows in model.predict_marginals(POOL) for row in rows]
    assert [row[1] for row in rows if row] == tags != best
    expected = [row.get(tag, row[hidden]) for row, tag, hidden in zip(marginals, tags, best)]
    assert [float(row[2]) for row in rows if row] == pytest.approx(expected, abs=1e-5)
    spans = [
        s for r in records_in(run("tag m.crf --text --threshold 0.95", "\n".join(TEXTS)).stdout) for s in r["spans"]
    ]
    assert len(spans) == sum(map(len, model.spans(TEXTS, threshold=0.95))) < sum(map(len, model.spans(TEXTS)))
    assert "--n-best" in run("tag m.crf --threshold 0.9 --n-best 2", "", status=2).stderr


def test_select_writes_columns_that_train(run, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_SIZE", 200)
    X = [POOL[i] for i in chosen("tokens", POOL, exclude=POOL[:30])]
    Path("done.txt").write_text(as_columns(*sentences(5, 30)))
    result = run("select m.crf -n 5 --exclude done.txt -o batch.txt", as_columns(POOL))
    assert f"Chose 5 of 60 inputs, with {sum(map(len, X))} tokens" in result.stderr
    written, tags = gmcrf.read("batch.txt")
    assert (list(written), tags) == (X, gmcrf.load("m.crf").predict(X))
    assert "would overwrite a file" in run.error("select m.crf test.txt -o batch.txt")
    assert "would overwrite an input" in run.error("select m.crf test.txt -o done.txt --exclude done.txt")


def test_select_keeps_the_comments_and_columns_of_conllu(run):
    rows = [[f"{t}\t{word}\tlemma\t_\t_\t_\t_\t_\t_\t_\n" for t, word in enumerate(words, 1)] for words in POOL]
    Path("pool.conllu").write_text("".join(f"# sent_id = {i}\n{''.join(lines)}\n" for i, lines in enumerate(rows)))
    run(f"train {Path(gmcrf.__file__).parents[1] / 'examples/sample/train.conllu'} -o pos.crf")
    tagged = run("tag pos.crf pool.conllu").stdout.split("\n\n")
    expected = "".join(tagged[i] + "\n\n" for i in sorted(select(gmcrf.load("pos.crf"), POOL, 4)))
    assert run("select pos.crf pool.conllu -n 4").stdout == expected


def test_select_takes_whole_documents_for_a_model_of_documents(run):
    X, y = sentences(0, 60)
    Path("docs.txt").write_text(
        "".join(f"-DOCSTART- O\n\n{as_columns(X[i : i + 3], y[i : i + 3])}" for i in range(0, 60, 3))
    )
    run("train docs.txt --structure skip -o skip.crf")
    run("select skip.crf docs.txt -n 2 -o batch.txt")
    documents = gmcrf.read("docs.txt", documents=True)[0]
    expected = [documents[i] for i in sorted(select(gmcrf.load("skip.crf"), documents, 2))]
    assert list(gmcrf.read("batch.txt", inputs=0, documents=True)[0]) == expected


def test_select_writes_attributes_back(run):
    X, y = sentences(0, 60)
    Path("data").write_text("".join("".join(f"{t}\tw={w}\tbias\n" for w, t in zip(*pair)) + "\n" for pair in zip(X, y)))
    run("train data --format crfsuite -o a.crf")
    tagged, pool = run("tag a.crf data").stdout.split("\n\n"), gmcrf.read_crfsuite("data")[0]
    expected = "".join(tagged[i] + "\n\n" for i in sorted(select(gmcrf.load("a.crf"), pool, 3)))
    assert run("select a.crf data -n 3").stdout == expected


@pytest.mark.parametrize("is_plain", [True, False])
def test_predictions_are_no_gold_until_they_are_accepted(run, is_plain):
    numbers = chosen("texts", TEXTS)
    if is_plain:
        Path("pool").write_text("\n".join(TEXTS))
    else:
        write_lines("pool", ({"text": text, "meta": {"row": i}} for i, text in enumerate(TEXTS)))
    run(f"select m.crf pool -n 5 -o batch.jsonl {'--text' * is_plain}")
    records = records_in(Path("batch.jsonl").read_text())
    assert [record["text"] for record in records] == [TEXTS[i] for i in numbers]
    assert is_plain or [record["meta"]["row"] for record in records] == numbers
    assert "pre-annotated" in run.error("train batch.jsonl -o new.crf")
    write_lines("batch.jsonl", (record | {"answer": "accept"} for record in records))
    texts, spans = gmcrf.read_spans("batch.jsonl")
    assert spans == [[span[:3] for span in of_text] for of_text in gmcrf.load("m.crf").spans(texts)]
    second = records_in(run(f"select m.crf pool -n 99 --exclude batch.jsonl {'--text' * is_plain}").stdout)
    assert {record["text"] for record in second} == set(TEXTS) - set(texts)


TOOLS = {
    "prodigy": lambda text, done: {"text": text} | ({"answer": "ignore"} if done else {}),
    "doccano": lambda text, done: {"id": 1, "text": text, "label": [[0, 2, "PER"]] * done},
    "label-studio": lambda text, done: {"data": {"text": text}, "annotations": [{"result": []}] * done},
}


@pytest.mark.parametrize("tool", TOOLS)
def test_the_annotated_records_of_an_export_are_skipped(run, tool):
    numbers = chosen("texts", TEXTS, exclude=TEXTS[:30])
    records = [TOOLS[tool](text, i < 30) | {"row": i} for i, text in enumerate(TEXTS)]
    Path("pool.json").write_text(json.dumps(records))
    assert [record["row"] for record in json.loads(run("select m.crf pool.json -n 5").stdout)] == numbers
    assert "nothing to select" in run.error("select m.crf pool.json --exclude pool.json")
    assert "more than 1 tokens" in run.error("select m.crf pool.json --tokens 1")


@pytest.mark.parametrize("to", ["label-studio", "prodigy"])
@pytest.mark.parametrize("form", ["tokens", "texts"])
def test_another_tool_gets_predictions_and_not_gold(run, form, to):
    numbers = chosen(form, POOL if form == "tokens" else TEXTS)
    pool, option = (as_columns(POOL), "") if form == "tokens" else ("\n".join(TEXTS), "--text")
    run(f"select m.crf {option} -n 5 --to {to} -o batch.json", pool)
    records = json.loads(Path("batch.json").read_text())
    assert [record.get("data", record)["text"] for record in records] == [TEXTS[i] for i in numbers]
    assert all(record.get("spans") or record["predictions"][0]["result"] for record in records)
    assert "no annotated records" in run.error("train batch.json -o new.crf")


class Lines(Format):
    name = "lines"

    def chunks(self, source, options):
        return (Chunk([line.split() for line in lines], bytes) for lines in read_lines(source))

    def write(self, X, y, output, encoding="utf-8"):
        output.write(json.dumps([X, y]).encode())


def test_a_format_that_cannot_write_a_part_of_a_file_writes_a_new_one(run, monkeypatch):
    monkeypatch.setitem(formats._registered, "lines", Lines())
    X = [POOL[i] for i in chosen("tokens", POOL, exclude=POOL[:9])]
    Path("done").write_text("\n".join(TEXTS[:9]))
    written = run("select m.crf --format lines -n 5 --exclude done", "\n".join(TEXTS)).stdout
    assert json.loads(written) == [X, gmcrf.load("m.crf").predict(X)]


@pytest.mark.parametrize("form", ["tokens", "texts"])
@pytest.mark.parametrize("pool", ["tokens", "texts"])
def test_tokens_and_prose_exclude_each_other(run, form, pool):
    prepare(form)
    Path("pool").write_text(as_columns(POOL) if pool == "tokens" else "\n".join(TEXTS))
    Path("columns").write_text(as_columns(*sentences(5, 20)))
    Path("prose").write_text("\n".join(TEXTS[20:40]))
    command = f"select m.crf pool {'--text' if pool == 'texts' else '--format columns'} --to doccano"
    batch = records_in(run(f"{command} --exclude columns --exclude prose").stdout)
    assert {record["text"] for record in batch} == set(TEXTS) - set(TEXTS[:40])
    Path("broken").write_text(as_columns(*sentences(5, 20)) + "a b c d e\n")
    assert "broken, line" in run.error(f"{command} --exclude broken")


@pytest.mark.parametrize("format", ["brat", "inline", "xml"])
def test_select_from_folders_and_xml_skips_what_is_annotated(run, format):
    numbers = chosen("texts", TEXTS, exclude=TEXTS[:30])
    pool = "pool.xml" if format == "xml" else "pool/"
    gmcrf.write(TEXTS, [[(0, 2, "PER")] * (i < 30) for i in range(60)], pool, format)
    if format == "brat":  # an empty file is one that nobody has opened
        for number in range(31, 61):
            Path(f"pool/{number}.ann").write_text("")
    texts = [TEXTS[i] for i in numbers]
    assert [record["text"] for record in records_in(run(f"select m.crf {pool} -n 5").stdout)] == texts
    if format == "xml":
        assert "--to brat" in run.error(f"select m.crf {pool} -o batch/")
        return
    run(f"select m.crf {pool} -n 5 -o batch/")
    assert sorted(path.name for path in Path("batch").glob("*.txt")) == [f"{i + 1}.txt" for i in numbers]
    predicted = [[span[:3] for span in spans] for spans in gmcrf.load("m.crf").spans(texts)]
    assert gmcrf.read_spans("batch") == (texts, predicted)
    assert "exists already" in run.error(f"select m.crf {pool} -o batch/")


def test_calibrate_takes_the_names_of_numbered_tags(run):
    dev = prepare("tokens")
    expected, names = run.json(f"calibrate m.crf {dev} -o a.crf"), gmcrf.load("m.crf").classes_
    X, y = sentences(1, 400)
    write_lines("dev.jsonl", ({"tokens": x, "tags": list(map(names.index, tags))} for x, tags in zip(X, y)))
    assert run.json(f"calibrate m.crf dev.jsonl --tag-names {','.join(names)}") == expected


def test_a_threshold_is_not_for_folds(run):
    assert "--folds trains new models" in run("eval chunk.crf train.txt --folds 2 --threshold 0.5", status=2).stderr
