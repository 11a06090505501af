import io
import json
import os
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from gmcrf.data.tokenizers import Tokenizer
from gmcrf.errors import DataError, DataWarning
from gmcrf.io.annotations.alignment import token_labels
from gmcrf.io.annotations.repairs import checked_spans
from gmcrf.io.columns.corpus import read
from gmcrf.io.formats import format_named, sniff
from gmcrf.io.formats.base import ReadOptions
from gmcrf.io.reading import read_spans
from gmcrf.labels.marks import PartialSpans

TEXT, ANN = "Hi Ann", (3, 6, "P")
SPAN = {"start": 3, "end": 6, "label": "P"}
VALUE = {"start": 3, "end": 6, "text": "Ann", "labels": ["P"]}
RESULT = {"from_name": "who", "to_name": "doc", "type": "labels", "value": VALUE}
CHOICE = {"type": "choices", "value": {"choices": ["polite"]}}


def stream(text):
    return io.BytesIO(text.encode())


def records(source, format, tag_names=()):
    return format_named(format).records(source, ReadOptions(classes=tag_names))


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def task(number, *annotations, **fields):
    return {
        "id": number,
        "data": {"source": "a long name of a site", "body": TEXT},
        "annotations": annotations,
    } | fields


def tagged(content, spans, format="json"):
    def predictions(text):
        return [SimpleNamespace(start=a, end=b, label=x, text=text[a:b], probability=0.5) for a, b, x in spans]

    chunks = format_named(format).chunks(stream(content), ReadOptions())
    return b"".join(chunk.write(list(map(predictions, chunk.inputs))) for chunk in chunks).decode()


EXPORTS = [
    lines({"id": 1, "text": TEXT, "label": [ANN], "Comments": []}),
    lines({"data": TEXT, "labels": [ANN]}),
    lines({"text": TEXT, "entities": [ANN], "cats": ["greeting"], "label": ["polite"]}),
    lines({"text": TEXT, "entities": [{"id": 7, "start_offset": 3, "end_offset": 6, "label": "P"}], "relations": []}),
    lines({"text": TEXT, "annotations": [{"start_offset": 3, "end_offset": 6, "label": 2, "label_name": "P"}]}),
    lines({"text": TEXT, "spans": [SPAN], "answer": "accept"}),
    json.dumps([task(1, {"result": [CHOICE, RESULT]}, predictions=[4])]),
    json.dumps(task(1, {"result": [RESULT]}), indent=2),
    json.dumps([{"id": 1, "body": TEXT, "who": [VALUE], "annotation_id": 1, "created_at": "2024-01-01"}], indent=2),
    "Hi <P>Ann</P>",
]


@pytest.mark.parametrize("content", EXPORTS)
def test_formats(content):
    assert read_spans(stream(content)) == ([TEXT], [[ANN]])
    windows = "\ufeff" + content.replace("\n", "\r\n\r\n")
    assert read_spans(io.BytesIO(windows.encode("utf-16-le")), encoding="utf-16-le") == ([TEXT], [[ANN]])
    format = sniff(stream(content))[0].name
    output = tagged(content, [(0, 2, "G")], format).replace('"predictions"', '"annotations"')
    assert read_spans(stream(output)) == ([TEXT], [[(0, 2, "G")]])


def test_prodigy_answers():
    content = lines(
        {"text": TEXT, "spans": [SPAN], "answer": "reject"},
        {"text": TEXT, "answer": "ignore"},
        {"text": TEXT},
        {"text": TEXT, "answer": "accept"},
        {"text": TEXT, "spans": [SPAN, {"start": 0, "end": 2, "label": "P", "answer": "reject"}]},
    )
    with pytest.warns(DataWarning) as caught:
        texts, spans = read_spans(stream(content))
    assert spans == [[], [ANN]] and texts[0].place == "<stream>, line 4"
    dropped, skipped = (str(warning.message) for warning in caught)
    assert "line 5: (0, 2, 'P')" in dropped and "1 rejected, 1 ignored, 1 not annotated (3)" in skipped
    assert len(list(records(stream(content), "json"))) == 5


def test_prodigy_tokens_settle_the_counting():
    tokens = [{"text": "北京", "start": 3, "end": 5, "id": 0}]
    content = lines({"text": "😀去北京了", "tokens": tokens, "spans": [{"start": 3, "end": 5, "label": "L"}]})
    with pytest.warns(DataWarning, match="UTF-16 units were converted"):
        assert read_spans(stream(content))[1] == [[(2, 4, "L")]]
    assert json.loads(tagged(content, [(3, 5, "L")]))["spans"][0]["token_end"] == 0


def test_doccano_counts_utf16_both_ways():
    row = {"id": 4, "text": "😀去北京了\ud83d", "label": [[3, 5, "L"]], "meta": {"a": 1}}
    with pytest.warns(DataWarning) as caught:
        texts, spans = read_spans(stream(lines(row)))
    assert spans == checked_spans(texts, spans) == [[(2, 4, "L")]] and "two ways" in str(caught.pop().message)
    assert not caught.list and json.loads(tagged(lines(row), spans[0])) == row


def test_a_tools_own_counting_is_no_repair():
    rows = [{"text": "😀 Hi Ann 😀 and Bob", "label": [[6, 9, "P"], [17, 20, "P"]]}]
    assert read_spans(stream(lines(*rows)))[1] == [[(5, 8, "P"), (15, 18, "P")]]


def test_label_studio_annotations():
    old, new = {"result": [], "updated_at": "2023"}, {"result": [RESULT], "updated_at": "2024"}
    html = {"type": "hypertextlabels", "value": {"start": "/p[1]", "end": "/p[1]", "hypertextlabels": ["P"]}}
    tasks = [
        task(11, predictions=[new]),
        task(12, new | {"was_cancelled": True}),
        task(13, new, old),
        task(14, old | {"ground_truth": True}, new),
        task(15, {"result": [CHOICE, html]}),
    ]
    with pytest.warns(DataWarning) as caught:
        texts, spans = read_spans(stream(json.dumps(tasks)))
    assert spans == [[ANN], [], []] and texts[0].place == "<stream>, task 13"
    assert [len(warning.message.cases) for warning in caught] == [2, 1, 2]

    output = json.loads(tagged(json.dumps(tasks), [ANN]))
    prediction = {"model_version": "gmcrf", "result": [RESULT | {"id": "gmcrf-0", "score": 0.5}], "score": 0.5}
    assert output == [{"id": own["id"], "data": own["data"], "predictions": [prediction]} for own in tasks]


def test_json_min_has_a_row_per_annotation():
    rows = [
        {"id": 1, "body": "new"},
        {"id": 2, "body": TEXT, "who": [VALUE], "annotation_id": 1},
        {"id": 2, "body": TEXT, "who": [VALUE], "annotation_id": 2},
        {"id": 3, "body": "nobody", "annotation_id": 3},
    ]
    with pytest.warns(DataWarning, match="1 not annotated"):
        assert read_spans(stream(json.dumps(rows))) == ([TEXT, "nobody"], [[ANN], []])


OLD = {"start": 0, "end": 2, "label": "OLD"}
OLD_VALUE = {"start": 0, "end": 2, "labels": ["OLD"]}
IMPORTED = [
    {"spans": [OLD]},
    {"entities": [[0, 2, "OLD"]]},
    {"labels": [[0, 2, "OLD"]]},
    {"entities": [{"start_offset": 0, "end_offset": 2, "label": "OLD"}], "relations": []},
    {"annotation_id": 5},
    {"who": [OLD_VALUE], "annotator": 1, "annotation_id": 5},
    {"spans": [OLD], "_view_id": "ner", "answer": "reject"},
    {"label": [[0, 2, "OLD"]], "Comments": []},
]


@pytest.mark.parametrize("imported", IMPORTED)
@pytest.mark.parametrize("spans", [[ANN], []])
def test_the_annotators_spans_beat_imported_ones(imported, spans):
    objects = [{"id": 1, "start_offset": 3, "end_offset": 6, "label": "P"}] * len(spans)
    for exported in (
        {"label": spans, "Comments": []},
        {"label": spans},
        {"entities": objects, "relations": [], "Comments": []},
        {"_view_id": "ner_manual", "spans": [SPAN] * len(spans), "answer": "accept"},
        {"who": [VALUE] * len(spans), "annotator": 1, "annotation_id": 9},
    ):
        kept = {key: value for key, value in imported.items() if key not in exported}
        content = lines({"id": 1, "text": TEXT, **kept, **exported})
        assert read_spans(stream(content))[1] == [spans], content


@pytest.mark.parametrize("spans", [[ANN], []])
def test_the_spans_of_an_older_doccano_beat_imported_ones(spans):
    objects = [{"label": "P", "start_offset": 3, "end_offset": 6}] * len(spans)
    for exported in ({"labels": spans}, {"annotations": objects}):
        assert read_spans(stream(lines({"id": 1, "text": TEXT, "spans": [OLD], **exported})))[1] == [spans]


def test_only_an_export_has_unopened_texts():
    rows = [{"text": TEXT, "label": [ANN] * (i < 10)} for i in range(50)]
    assert len(read_spans(stream(lines(*rows)))[0]) == 50


def test_tag_correct_and_read_again():
    row = json.loads(tagged(lines({"text": TEXT}), [(0, 2, "OLD")]))
    corrected = json.dumps({"id": 1, **row, "label": [ANN], "Comments": []}, sort_keys=True)
    assert read_spans(stream(corrected))[1] == [[ANN]]
    assert json.loads(tagged(corrected, [(0, 2, "G")]))["label"] == [[0, 2, "G"]]


def doccano(pattern, **fields):
    rows = ({"id": i, "text": TEXT, "label": [ANN] * (mark == "x"), **fields} for i, mark in enumerate(pattern))
    return stream(lines(*rows))


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [
        ("x" * 10 + "." * 40, 10),
        ("." * 40 + "x.xx" * 5, 20),
        (("xx.x" * 3 + "." * 50) * 6, 72),
        ("x" + "." * 500, 1),
        ("x..." * 30 + "x" + "." * 200, 121),
    ],
)
def test_unopened_doccano_texts_are_skipped(pattern, kept):
    with pytest.warns(DataWarning, match=rf"never opened.*\({len(pattern) - kept}\)"):
        texts, spans = read_spans(doccano(pattern))
    assert len(texts) == kept and sum(map(len, spans)) == pattern.count("x")
    assert len(read_spans(doccano(pattern, answer="accept"))[0]) == len(pattern)


@pytest.mark.parametrize("rate", [0.9, 0.5, 0.1, 0.02])
def test_doccano_texts_that_have_no_span_are_kept(rate):
    scattered = "".join(random.Random(0).choices("x.", [rate, 1 - rate], k=2000))
    for pattern in (scattered, "x" * 50 + "." * 9, ("x" + "." * 30) * 20):
        assert len(read_spans(doccano(pattern))[0]) == len(pattern)


def test_yes_or_no_answers_about_a_text_are_merged():
    def answer(verdict, *spans, text=TEXT):
        return {"text": text, "spans": spans, "_view_id": "ner", "answer": verdict}

    content = lines(
        answer("accept", OLD),
        answer("accept", text="nobody"),
        answer("accept", SPAN),
        answer("reject", OLD),
        answer("reject", SPAN, text="Hi all"),
    )
    texts, spans = read_spans(stream(content))
    assert texts == [TEXT, "nobody", "Hi all"] and spans == [[ANN], [], []]
    assert not isinstance(spans[1], PartialSpans)
    assert (spans[0].rejected, spans[2].rejected) == ([(0, 2, "OLD")], [ANN])
    assert read_spans(stream(content), labels="P")[1][0].rejected == []


def test_a_region_without_a_label_loses_no_other():
    row = {"id": 1, "text": TEXT, "label": [{"start": 0, "end": 2}, VALUE], "annotator": 1, "annotation_id": 3}
    with pytest.warns(DataWarning, match="not labelled spans"):
        assert read_spans(stream(json.dumps([row])))[1] == [[ANN]]


@pytest.mark.parametrize("form", ["array", "lines", "min"])
@pytest.mark.parametrize("names", [("title", "body"), ("t1", "t2"), ("body", "title")])
def test_each_label_studio_text_has_its_own_spans(form, names):
    data = {"title": "Ann wins", "body": TEXT, "site": "not labelled"}
    values = [VALUE | {"start": 0, "end": 3}, VALUE]
    results = [RESULT | {"from_name": f"in_{name}", "to_name": name, "value": v} for name, v in zip(names, values)]
    tasks = [task(1, {"result": results}, data=data), task(2, {"result": results[1:]}, data=data)]
    rows = [
        {"id": own["id"], **data} | {r["from_name"]: [r["value"]] for r in own["annotations"][0]["result"]}
        for own in tasks
    ]
    content = {"array": json.dumps(tasks), "lines": lines(*tasks), "min": json.dumps(rows)}[form]
    texts, spans = read_spans(stream(content))
    assert texts == ["Ann wins", TEXT] * 2 and spans == [[(0, 3, "P")], [ANN], [], [ANN]]
    assert texts[1].place.endswith(" 1, body")

    output = tagged(content, [(0, 2, "G")])
    first, _ = map(json.loads, output.splitlines()) if form == "lines" else json.loads(output)
    written_names = [(r["to_name"], r["value"]["text"]) for r in first["predictions"][0]["result"]]
    assert written_names == list(zip(("title", "body") if form == "min" else names, ("An", "Hi")))


def test_spans_of_a_missing_text_are_not_given_to_another():
    title = RESULT | {"to_name": "head", "value": {"start": 0, "end": 2, "text": "Bo", "labels": ["P"]}}
    with pytest.raises(DataError, match="no field of the data has 'Bo', which is labelled in 'head'"):
        read_spans(stream(lines(task(1, {"result": [title, RESULT]}, data={"body": TEXT}))))


def test_a_text_tag_may_first_occur_on_a_later_line():
    data = {"title": "Bo wins", "body": TEXT}
    title = RESULT | {"to_name": "head", "value": {"start": 0, "end": 2, "text": "Bo", "labels": ["P"]}}
    content = lines(task(1, {"result": [RESULT]}, data=data), task(2, {"result": [title]}, data=data))
    assert read_spans(stream(content)) == ([TEXT, "Bo wins", TEXT], [[ANN], [(0, 2, "P")], []])


def test_a_guessed_text_field_is_reported():
    with pytest.warns(DataWarning, match="'source' rather than 'body'"):
        list(records(stream(json.dumps([task(1)])), "json"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EXPORTS[0] + '\n{"text": "a",}\n', "line 3, column 14: this is not JSON"),
        ('[\n{"text": "a"},\n{"text" "b"}]', "line 3, column 9"),
        (EXPORTS[0] + "3\n", "line 2: expected an object"),
        (lines({"body": "a"}), "line 1: .*under \"text\".*'body'"),
        (lines({"text": "a", "spans": "none"}), "expected a list of spans"),
        (lines({"text": "a", "label": [[0, 2, "P"]]}), r"line 1: \(0, 2, 'P'\) runs past"),
        (lines({"text": "a", "label": ["polite"]}), "no annotated records, only 1 not annotated"),
        ("", "no annotated records"),
        ("a O\nb O\n", "neither JSON records nor tags"),
    ],
)
def test_errors(content, message):
    with pytest.raises(DataError, match=message):
        read_spans(stream(content))


def test_labels():
    content = "<sentence><a>x</a> <b>y</sentence> z</b>"
    assert read_spans(stream(content), labels="sentence, b")[1] == [[(0, 3, "sentence"), (2, 5, "b")]]
    with pytest.warns(DataWarning, match="layout.*<sentence>"):
        assert read_spans(stream(content)) == (["x y z"], [[(0, 1, "a"), (2, 5, "b")]])
    with pytest.raises(DataError, match="label 'c'; the labels are a, b, sentence"):
        read_spans(stream(content), labels=["c"])


def test_folders(tmp_path):
    contents = {"b/1": "<0.1.9> <me@host> <i> <P>x", "a": "<P>y</P>\r\n", "c": "", ".d": "z", ".e/1": "z"}
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())
    with pytest.warns(DataWarning, match="without a partner.*1: <P> at 22"):
        texts, spans = read_spans(tmp_path)
    assert (texts, spans) == (["y\r\n", "<0.1.9> <me@host> <i> x"], [[(0, 1, "P")], []])
    assert texts[0].place == str(tmp_path / "a")
    assert next(records(tmp_path / "b/1", "inline", tag_names=["P"])).text == texts[1]


def test_inline_round_trip():
    rng = random.Random(0)
    for _ in range(100):
        text = "".join(rng.choices(["a", "e\u0301", "北", "😀", "a\r\nb", "<", ">", "<c@d>"], k=12))
        cuts = sorted(rng.choices([i for i in range(len(text)) if text[i] not in "\r\nb"], k=4))
        spans = [(a, b, rng.choice(["P", "Job title"])) for a, b in zip(cuts, [*cuts[1:], len(text)]) if a < b]
        assert read_spans(stream(tagged(text, spans, "inline")), format="inline") == ([text], [spans])


@pytest.mark.parametrize(
    "content",
    [
        "",
        "Plain text, with <me@host> and <b> in it.\n",
        '{ O\n"a" O\n: O\n',
        '[\n{\n"a"\n:\n1\n',
        '{"a":1} O\nb O\n',
        "<b> O\nx O\n</b> O\n",
        "<s>\nx NN O\n</s>\n",
        "<b>\nx\n</b>\n",
        "<b>x</b>,\ny\n",
        "<b>x</b> NN O\n\n",
        "-DOCSTART-\n\nx <b> O\ny </b> O\n",
        "<b>New York</b>\tL\nis\tO\n",
        "# text = a <b>x</b> c\n1\t<b>x</b>" + "\t_" * 8 + "\n",
    ],
)
def test_sniff_leaves_other_files(content):
    format, source = sniff(stream(content))
    assert format.name == "columns" and source.read() == content.encode()


@pytest.mark.parametrize(
    "content", ["<P>张三</P>去了北京。\n他走了。\n", "<P>Ann</P> went to town.\n", "Title\nWe met <P>Ann</P> there"]
)
def test_sniff_finds_tags(content):
    assert sniff(stream(content))[0].name == "inline"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_pipes_lose_nothing_and_never_wait():
    ends = os.pipe()
    with open(ends[0], "rb") as reader, open(ends[1], "wb", buffering=0) as writer:
        writer.write(EXPORTS[0].encode())
        format, source = sniff(reader)
        found = records(source, format.name)
        assert next(found).text == TEXT
        writer.write(b'{"text": "more"}\n')
        assert next(found).text == "more"
        writer.write(b"a O\nb O\n")
        format, source = sniff(f"/dev/fd/{ends[0]}")
        writer.close()
        assert format.name == "columns" and read(source)[1] == [["O", "O"]]


@pytest.mark.filterwarnings("ignore::gmcrf.errors.DataWarning")
def test_seminars(data):
    folder = data / "sequences/seminars"
    texts, spans = read_spans(folder)
    assert len(texts) == 485 and not any("<sentence>" in text for text in texts)
    counts = Counter(label for own in spans for _, _, label in own)
    assert counts == {"stime": 982, "speaker": 756, "location": 642, "etime": 431}
    assert all(sniff(text.place)[0].name == "inline" for text in texts)
    texts, spans = read_spans(folder, labels="sentence,paragraph")
    with pytest.raises(DataError, match="--labels"):
        token_labels(texts, Tokenizer().split(texts), spans)
