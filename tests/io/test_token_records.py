"""JSON records of tokens and tags, and the names of numbered tags."""

import io
import json

import pytest

import gmcrf
from gmcrf import DataError
from gmcrf.improve import select_file
from gmcrf.io.formats import sniff
from gmcrf.tasks import tagging
from tests import samples
from tests.io.test_annotations import lines, stream

WORDS, TAGS = ["Ann", "left"], ["B-P", "O"]
ROW = {"id": "0", "tokens": WORDS, "pos_tags": ["NAME", "VERB"], "ner_tags": TAGS}


def read(source, **options):
    X, y = gmcrf.read(source, **options)
    return list(X), y


@pytest.mark.parametrize(
    "content",
    [
        lines(ROW),
        json.dumps([ROW], indent=1),
        lines({"text": "Ann left", **ROW}),
        lines({"words": WORDS, "ner": TAGS, "trailing_whitespace": [True, False]}),
        lines({"text": WORDS, "slots": TAGS}),
        lines({"predicted_tags": ["O", "O"], "seq": WORDS, "gold": TAGS}),
    ],
)
def test_fields_are_found(content):
    assert read(stream(content)) == ([WORDS], [TAGS])


@pytest.mark.parametrize(
    "row", [{"text": "Ann", "tokens": ["Ann"]}, {"text": "Ann", "tokens": ["Ann"], "t": ["x"], "label": [[0, 3, "P"]]}]
)
def test_a_text_with_tokens_is_still_an_export(row):
    assert sniff(stream(lines(row)))[0].name == "json"


def test_options_choose_fields():
    assert read(stream(lines(ROW)), label="pos_tags")[1] == [["NAME", "VERB"]]
    assert read(stream(lines(ROW)), inputs=["tokens", "pos_tags"])[0] == [[("Ann", "NAME"), ("left", "VERB")]]


def test_partial_labels():
    row = {"tokens": list("abcd"), "tags": [None, "?", "B-P|O", "O"]}
    assert read(stream(lines(row)))[1] == [[None, None, {"B-P", "O"}, "O"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data/dataset_info.json", samples.DATASET_INFO),
        ("dataset_infos.json", f'{{"plain": {samples.DATASET_INFO}}}'),
        ("README.md", samples.DATASET_CARD),
        ("data/label.json", '{"B-P": 1, "O": 0}'),
        ("data/labels.json", '{"1": "B-P", "0": "O"}'),
        ("data/labels.txt", "O\r\nB-P\r\n"),
    ],
)
def test_numbered_tags_need_names(tmp_path, name, content):
    (tmp_path / "data").mkdir()
    (path := tmp_path / "data/train.jsonl").write_text(lines({"tokens": WORDS, "tags": [1, 0]}))
    with pytest.raises(DataError, match=r"are numbers.*--tag-names"):
        read(path)
    assert read(path, tag_names="O, B-P")[1] == read(path, tag_names=["O", "B-P"])[1] == [TAGS]
    (tmp_path / name).write_text(content)
    assert read(path)[1] == [TAGS]


def test_names_go_to_the_field_that_they_fit():
    content = lines({"tokens": WORDS, "pos_tags": [3, 2], "ner_tags": [1, 0]})
    assert read(stream(content), tag_names="O,B-P")[1] == [TAGS]
    assert read(stream(content), tag_names="A,B,VERB,NAME")[1] == [["NAME", "VERB"]]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([ROW, ROW | {"ner_tags": ["O"]}], {}, 'line 2: there are 2 tokens, but 1 under "ner_tags"'),
        ([ROW, {"tokens": WORDS}], {}, 'line 2: expected a list under "ner_tags"'),
        ([ROW, ROW | {"tokens": ["a", ["b"]]}], {}, "line 2: .* must list strings"),
        ([ROW, ROW | {"tokens": ["a", None]}], {}, "line 2: .* has a null"),
        ([{"tokens": WORDS}], {}, "no field has a tag for each token"),
        ([{"tokens": WORDS, "a": TAGS, "b": TAGS}], {}, "a, b could each be the tags; choose one with --label"),
        ([ROW], {"label": "tags"}, "the fields are id, tokens, pos_tags, ner_tags"),
        ([{"tokens": WORDS, "tags": ["1", "0"]}], {}, "are numbers"),
        ([{"tokens": WORDS, "tags": [-1, -1]}], {"tag_names": "O,B-P"}, "-1, which marks a hidden label"),
        ([{"tokens": ["a"] * 60, "tags": [1] + [0] * 59}], {"tag_names": "B-P,O"}, "98% of the tags are B-P"),
    ],
)
def test_errors(rows, options, message):
    with pytest.raises(DataError, match=message):
        read(stream(lines(*rows)), **options)


@pytest.mark.parametrize("in_array", [False, True])
def test_a_model_finds_its_fields_again(in_array):
    def source():
        return stream(json.dumps([ROW] * 3) if in_array else lines(*[ROW] * 3))

    model = gmcrf.loads(tagging.train(source(), source(), inputs="tokens,ner_tags", label="pos_tags").to_bytes())
    scores = tagging.evaluate(model, source())
    assert scores["accuracy"] == 1 and set(scores["labels"]) == {"NAME", "VERB"}

    def first_record(**options):
        tagging.tag(model, source(), output := io.BytesIO(), **options)
        return json.loads(output.getvalue())[0] if in_array else json.loads(output.getvalue().splitlines()[0])

    record = first_record(confidence=True)
    assert min(record.pop("confidence")) > 0.5 and record == ROW | {"predicted_tags": ["NAME", "VERB"]}
    assert first_record(n_best=2)["n_best"][0]["tags"] == ["NAME", "VERB"]


@pytest.mark.parametrize("gold", [{}, {"ner_tags": ["O", "O"]}, {"ner_tags": [-1, -1]}, {"labels": None}])
@pytest.mark.parametrize("in_array", [False, True])
def test_a_selected_batch_keeps_its_fields_and_reads_back(gold, in_array):
    rows = [{"id": name, "tokens": [name, "left"], "pos_tags": ["NAME", "VERB"]} | gold for name in ("Ann", "Bo", "Cy")]
    model, pool = gmcrf.tagger().fit([WORDS], [TAGS]), stream(json.dumps(rows) if in_array else lines(*rows))
    select_file(model, pool, output := io.BytesIO(), 2)
    batch = output.getvalue().decode()
    records = json.loads(batch) if in_array else list(map(json.loads, batch.splitlines()))
    assert len(records) == 2
    assert all(record in [row | {next(iter(gold), "ner_tags"): TAGS} for row in rows] for record in records)
    assert read(stream(batch.replace("B-P", "B-Q")))[1] == [["B-Q", "O"]] * 2


def test_no_choice_is_made_between_fields_of_syntax():
    with pytest.raises(DataError, match="pos_tags, chunk_tags could each be the tags"):
        read(stream(lines({"tokens": WORDS, "pos_tags": ["N", "V"], "chunk_tags": ["B-NP", "B-VP"]})))
