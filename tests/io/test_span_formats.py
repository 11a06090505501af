"""spaCy's pairs, Dataturks, brat, XML and tags with attributes; and the formats that are refused by name."""

import io
import json

import pytest

import gmcrf
from gmcrf import DataError, DataWarning
from gmcrf.io.annotations import repairs
from gmcrf.io.formats import sniff
from gmcrf.tasks import tagging
from tests import samples
from tests.io.test_annotations import stream, tagged

ANN = [(0, 3, "PER"), (9, 13, "LOC")]
PAIR = ["Ann left Oslo", {"entities": ANN, "cats": {"news": 1}}]


def quoted(texts, spans):
    return [[(text[start:end], label) for start, end, label in of_text] for text, of_text in zip(texts, spans)]


def xml(body):
    return stream(f'<?xml version="1.0"?>\n{body}')


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([PAIR]),
        json.dumps([PAIR], indent=2),
        json.dumps(PAIR) + "\n",
        json.dumps({"classes": ["PER"], "annotations": [None, PAIR]}),
        json.dumps({"text": PAIR[0], "ents": [dict(zip(("start", "end", "label"), span)) for span in ANN]}),
        json.dumps(
            {
                "content": PAIR[0],
                "annotation": [{"label": [x], "points": [{"start": a, "end": b - 1}]} for a, b, x in ANN],
            }
        ),
    ],
)
def test_json_is_read_and_written_back_in_its_own_shape(content):
    assert gmcrf.read_spans(stream(content)) == ([PAIR[0]], [ANN])
    output = tagged(content, [(4, 8, "V")])
    assert gmcrf.read_spans(stream(output)) == ([PAIR[0]], [[(4, 8, "V")]])
    assert type(json.loads(output)) is type(json.loads(content)) and ("news" in output) == ("news" in content)


def test_dataturks_counts_utf16_up_to_the_last_character():
    gmcrf.write(["😀 Ann"], [[(2, 5, "P")]], output := io.BytesIO(), "dataturks")
    assert json.loads(output.getvalue())["annotation"][0]["points"] == [{"start": 3, "end": 5, "text": "Ann"}]


def brat(folder, text, annotations, stem="a"):
    (folder / f"{stem}.txt").write_bytes(text.encode())
    (folder / f"{stem}.ann").write_bytes(annotations.encode())
    return folder


def test_brat_joins_a_span_that_a_line_break_divides(tmp_path):
    brat(tmp_path, samples.BRAT_TEXT, samples.BRAT.replace("\n", "\r\n"))
    for source in (tmp_path, tmp_path / "a.ann"):
        assert quoted(*gmcrf.read_spans(source)) == [[("Ann Lee", "PER"), ("New\r\nYork", "LOC")]]
    with pytest.warns(DataWarning) as warnings:
        gmcrf.convert(tmp_path, io.BytesIO(), "doccano")
    assert ["notes" in str(warnings[0].message), "relations" in str(warnings[1].message)] == [True, True]


def test_brat_divides_a_discontinuous_span(tmp_path):
    with pytest.warns(DataWarning, match="discontinuous"):
        texts, spans = gmcrf.read_spans(brat(tmp_path, "left and right arms", "T1\tX 0 4;15 19\tleft arms\n"))
    assert quoted(texts, spans) == [[("left", "X"), ("arms", "X")]]


@pytest.mark.parametrize(
    ("text", "offsets", "counted"),
    [("a\r\na\r\na a", "4 5", "CR LF as one"), ("😀 😀 a b", "6 7", "UTF-16"), ("\ufeffa a a", "3 4", "byte-order")],
)
def test_brats_quotes_tell_how_it_counted(tmp_path, text, offsets, counted):
    with pytest.warns(DataWarning, match=counted):
        [read], [[span]] = gmcrf.read_spans(brat(tmp_path, text, f"T1\tX {offsets}\ta\n"))
    assert span == (len(read) - 3, len(read) - 2, "X")


def test_brat_skips_texts_that_nobody_annotated(tmp_path):
    for number in range(40):
        brat(tmp_path, "Ann", "T1\tP 0 3\tAnn\n" * (number < 15), f"{number:02}")
    (tmp_path / "README.txt").write_text("About")
    with pytest.warns(DataWarning, match=r"without an \.ann file|never opened; add a line '# no spans: NAME.*\(25\)"):
        assert len(gmcrf.read_spans(tmp_path)[0]) == 15


def test_brats_errors(tmp_path):
    with pytest.raises(DataError, match=r"a\.ann, line 2: expected an id"):
        gmcrf.read_spans(brat(tmp_path, "Ann", "T1\tP 0 3\tAnn\nT2\tP 0\tAnn\n"))
    (tmp_path / "a.txt").unlink()
    with pytest.raises(DataError, match="its text is missing"):
        gmcrf.read_spans(tmp_path)
    with pytest.raises(DataError, match="'Job title' has a space"):
        gmcrf.write(["a"], [[(0, 1, "Job title")]], tmp_path / "new", "brat")
    assert [path.name for path in tmp_path.iterdir()] == ["a.ann"]


def test_tags_with_attributes():
    with pytest.warns(DataWarning, match="layout.*<DOC>.*<DOCNO>.*<s>"):
        texts, spans = gmcrf.read_spans(stream(samples.ENAMEX))
    assert quoted(texts, spans) == [[("Ann", "PER"), ("Bo & Co", "ORG"), ("Monday", "DATE")]]
    assert sniff(stream(samples.ENAMEX))[0].name == "inline"
    assert tagged(samples.ENAMEX, [(3, 6, "DATE"), (12, 19, 'a"b')], "inline").strip() == (
        '7\n<TIMEX TYPE="DATE">Ann</TIMEX> left <ENAMEX TYPE="a&quot;b">Bo &amp; Co</ENAMEX> on Monday.'
    )


def test_plain_and_typed_tags_mix():
    with pytest.warns(DataWarning, match="layout.*<line>"):
        texts, spans = gmcrf.read_spans(stream('<line><who id="3">Ann</who> <when type="DAY">today</when></line>'))
    assert quoted(texts, spans) == [[("Ann", "who"), ("today", "DAY")]]


@pytest.mark.parametrize(
    "body",
    [
        "<all>\n <ref>\n  <who>Ann</who>\n  <when>\n 1999\n </when>\n </ref>\n <ref><who>Bo</who></ref>\n</all>",
        "<all><ref><who>Ann</who><when>1999</when></ref><ref><who>Bo</who></ref></all>",
        '<a xmlns="u"><b><c><who>A<!-- x -->nn</who> <lb/><when>1999</when></c></b><b><c><who>Bo</who></c></b></a>',
        '<a><sentence><n type="who">Ann</n> <n TYPE="when">1999</n></sentence>'
        '<sentence><n type="who">Bo</n></sentence></a>',
    ],
)
def test_xml_records_are_found(body):
    expected = (["Ann 1999", "Bo"], [[(0, 3, "who"), (4, 8, "when")], [(0, 2, "who")]])
    assert gmcrf.read_spans(xml(body)) == expected
    output = tagged(xml(body).getvalue().decode(), [(0, 1, "when"), (1, 2, "who")], "xml")
    assert gmcrf.read_spans(stream(output)) == (expected[0], [[(0, 1, "when"), (1, 2, "who")]] * 2)


def test_xml_records_in_running_text_and_text_outside_them():
    body = "<a><title>News</title><p><l>Hi <P>Ann</P></l><l>Nobody</l><l><P>Bo</P></l></p></a>"
    with pytest.warns(DataWarning, match="text outside <l> was not read.*line 2: <title>"):
        assert gmcrf.read_spans(xml(body)) == (["Hi Ann", "Nobody", "Bo"], [[(3, 6, "P")], [], [(0, 2, "P")]])
    assert gmcrf.read_spans(xml(body), inputs="title,l")[0][0] == "News"
    with pytest.raises(DataError, match="the elements are P, a, l, p, title"):
        gmcrf.read_spans(xml(body), inputs="line")


def test_bare_xml_is_tagged_and_its_text_stays_text():
    output = tagged('<a><t id="1">&lt;b&gt; &amp; c</t><t>x y z</t></a>', [(0, 3, "<P>")], "xml")
    assert '<t id="1"><ENAMEX TYPE="&lt;P&gt;">&lt;b&gt;</ENAMEX> &amp; c</t>' in output


def test_xml_reads_no_external_entity(tmp_path):
    (tmp_path / "other").write_text("private")
    doctype = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "other").as_uri()}">]>'
    with pytest.raises(DataError, match=r"malformed XML.*--format inline") as error:
        gmcrf.read_spans(xml(f"{doctype}<a><s>x <P>&e;</P></s></a>"))
    assert "private" not in str(error.value)
    (tmp_path / "a.dtd").write_text('<!ENTITY eacute "private">')
    doctype = f'<!DOCTYPE a SYSTEM "{(tmp_path / "a.dtd").as_uri()}">'
    assert gmcrf.read_spans(xml(f"{doctype}<a><s>x <P>&eacute;</P></s></a>"))[0] == ["x é"]


def test_references(data):
    texts, spans = gmcrf.read_spans(data / "sequences/references/core.xml")
    assert len(texts) == 1514 and texts[0].startswith("Heidegger M., 1927, Être")
    assert quoted(texts, spans)[1][0] == ("Romero, C., Paunesku, D., & Dweck, C.", "author")


@pytest.mark.filterwarnings("ignore::gmcrf.errors.DataWarning")
@pytest.mark.parametrize("edge", ["a", " ", "\n", "\xa0", "\u200b", "\ufeff", "\0", "\u0301", "\u3000", "😀"])
def test_sound_spans_are_those_that_repair_would_leave(monkeypatch, edge):
    arguments = [f"{edge}x{edge} y"], [[[0, 3, "P"], {"start": 1, "end": 2, "label": "Q", "text": "x"}]]
    quick = repairs.checked_spans(*arguments)
    monkeypatch.setattr(repairs, "_sound_spans", lambda text, marks: None)
    monkeypatch.setattr("gmcrf.labels.marks._mark", gmcrf.labels.marks._mark_of_any_form)
    assert quick == repairs.checked_spans(*arguments)


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.spacy", b"x\x9c", "spaCy DocBin.*to_json"),
        ("a.xlsx", b"PK\x03\x04", "Excel.*CSV"),
        ("a.arrow", b"\xff\xff\xff\xff", "Arrow.*read_frame"),
        ("data", b"PAR1\x15\x04\xff", "Parquet.*read_frame"),
        ("a.xml", b'<?xml version="1.0"?><xmi:XMI xmi:version="2.0">', "UIMA XMI.*CoNLL"),
        ("a.tsv", b"#FORMAT=WebAnno TSV 3.3\n#T_SP=x\n", "WebAnno TSV.*CoNLL"),
        ("a.json", b'[{"id": 0, "paragraphs": []}]', "spaCy 2"),
        ("a.py", b'DATA = [\n ("Ann", {"entities": [(0, 3, "P")]})]', "Python list"),
        ("a.train", b"Hi .\n<START:person> Ann <END> left .\n", "OpenNLP"),
        ("a.csv", b",tokens,tags\n0,\"['Ann', 'left']\",\"['B-P', 'O']\"\n", "cells spell lists"),
        ("a.csv", b"id,tokens,ner_tags\n0,['Ann' 'left'],[1 0]\n", "cells spell lists"),
        ("a.csv", b"text,spans\nAnn left,\"[(0, 3, 'P')]\"\n", "cells spell lists"),
        ("a.mrg", b"( (S (NP (PRP He)) (VP (VBD ran))) )\n", "treebank.*--task parse"),
    ],
)
def test_a_known_format_is_refused_by_name(tmp_path, name, content, format):
    (tmp_path / name).write_bytes(content)
    for read in (gmcrf.read, gmcrf.read_spans):
        with pytest.raises(DataError, match=f"this is .*{format}"):
            read(tmp_path / name)


@pytest.mark.parametrize(
    "spans",
    [{"spans": {"sc": [{"start": 0, "end": 3, "label": "P"}]}}, {"ents": {"start": [0], "end": [3], "label": ["P"]}}],
)
def test_spans_in_an_object_are_read_and_written_back(spans):
    content = json.dumps({"text": "Ann left", "id": 4} | spans) + "\n"
    texts, gold = gmcrf.read_spans(stream(content))
    assert (texts, gold) == (["Ann left"], [[(0, 3, "P")]])
    tagging.tag(gmcrf.tagger().fit(texts, gold), stream(content), output := io.BytesIO())
    assert output.getvalue().decode() == content


def test_offsets_that_count_tokens_are_refused():
    row = {"text": "Oskar Venn left Port Ellery", "spans": [[0, 2, "P"], [3, 5, "L"]]}
    with pytest.raises(DataError, match="offsets count tokens"):
        gmcrf.read_spans(stream((json.dumps(row) + "\n") * 5))
    assert gmcrf.tagger().fit(["Bo left the town"] * 10, [[(0, 2, "P")]] * 10).spans("Bo left")[0].text == "Bo"


def test_a_repair_is_reported_at_the_callers_line():
    with pytest.warns(DataWarning) as caught:
        gmcrf.read_spans(stream('{"text": "Ann left", "label": [[0, 4, "P"]]}'))
    assert caught[0].filename == __file__


def test_columns_may_hold_what_looks_like_a_list():
    assert gmcrf.read(stream("Ann\tx\tB-P\nran\t['a', 'b']\tO\n"))[1] == [["B-P", "O"]]
