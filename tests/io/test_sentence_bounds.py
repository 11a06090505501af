"""Where sentences and documents begin: damaged ids, <s> lines, and blank rows that are not wholly blank."""

import io

import numpy as np
import pytest

import gmcrf
from gmcrf.data.sequences import Column
from gmcrf.improve.arguments import read_arguments
from gmcrf.io.columns.corpus import chunks

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.DataWarning")

WORDS, TAGS = ["Ada", "ran", "to", "Oslo", "."], ["B-PER", "O", "O", "B-LOC", "O"]
IDS = {"filled": lambda s, t: str(s), "sparse": lambda s, t: "" if t > 1 else str(s), "tokens": lambda s, t: str(t)}


def parsed(text):
    X, y = gmcrf.read(io.BytesIO(text.encode()))
    return list(map(list, X)), y


def damaged(kind, row, cell):
    ids = [IDS[kind](sentence, token) for sentence in range(1, 9) for token in range(1, 6)]
    ids[row] = cell
    return "".join(f"{id},{word},{tag}\n" for id, word, tag in zip(ids, WORDS * 8, TAGS * 8))


@pytest.mark.parametrize(
    ("kind", "row", "cell"),
    [
        *[("filled", row, cell) for row in (17, 19, 20) for cell in ("x", "#REF!", "77")],
        *[("filled", 0, cell) for cell in ("x", "")],
        ("filled", 17, "1"),
        ("sparse", 17, "x"),
        ("tokens", 17, "1"),
    ],
)
def test_an_id_that_would_cut_a_sentence_is_refused(kind, row, cell):
    with pytest.raises(gmcrf.DataError, match=f"line {row + 1}: .*correct that cell"):
        parsed(damaged(kind, row, cell))


@pytest.mark.parametrize("row", [0, 17])
@pytest.mark.parametrize("cell", ["x", "#REF!", "77", ""])
def test_a_damaged_token_number_loses_nothing(row, cell):
    assert parsed(damaged("tokens", row, cell)) == ([WORDS] * 8, [TAGS] * 8)


@pytest.mark.parametrize("ids", ["1 1 2 1 1 2 2", "1 1 2 2 1 2 2", "4 4 5 5 5a 6 6", "9 9 3 3 7 5 5"])
def test_a_sentence_may_have_one_token(ids):
    X, _ = parsed("sentence,word,tag\n" + "".join(f"{id},a,O\n" for id in ids.split()))
    assert sorted(map(len, X)) == [1, 2, 2, 2]


@pytest.mark.parametrize(
    "text",
    [
        "<s>\nAda B-PER\nran O\n</s>\n<s>\nBo B-PER\n</s>\n",
        "Ada B-PER\nran O\n<s>\nBo B-PER\n",
        '<doc id="a">\n<s id="1">\nAda\tB-PER\n<g/>\nran\tO\n</s>\n<s id="2">\nBo\tB-PER\n</s>\n</doc>\n',
        "word,tag\nAda,B-PER\nran,O\n<S>,\nBo,B-PER\n",
        ",word,tag\n0,Ada,B-PER\n1,ran,O\n2,,\n3,Bo,B-PER\n",
        "doc_id,word,tag\nd1,Ada,B-PER\nd1,ran,O\nd1,,\nd1,Bo,B-PER\n",
    ],
)
def test_rows_that_divide_sentences(text):
    assert parsed(text) == ([["Ada", "ran"], ["Bo"]], [["B-PER", "O"], ["B-PER"]])


@pytest.mark.parametrize(
    ("trained", "tagged"), [("a O\n", "<s>\na O\n</s>\n"), ("<s> O\na O\n", "<s> O\na O\n</s> O\n")]
)
def test_a_tag_is_a_token_only_to_a_model_that_knows_it(trained, tagged):
    layout = gmcrf.read(io.BytesIO(trained.encode()))[0].layout
    [chunk] = chunks(io.BytesIO(b"<s>\na\n</s>\n"), layout)
    assert (
        chunk.write_labels(Column(["O"], np.zeros(chunk.inputs.size, np.int32))).decode().replace("\t", " ") == tagged
    )


def test_documents_of_a_table_are_written(tmp_path):
    table = {
        "doc_id": list("aaaabb"),
        "word": ["Ada", "ran", "", "Bo", "so", "Cy"],
        "tag": ["N", "V", "", "N", "R", "N"],
    }
    gmcrf.write(pytest.importorskip("pandas").DataFrame(table), None, tmp_path / "a.conll")
    X, y = gmcrf.read(tmp_path / "a.conll")
    assert y == [["N", "V"], ["N"], ["R", "N"]]
    gmcrf.write(X, y, tmp_path / "b.csv")
    assert len(X) == 3
    assert gmcrf.read(tmp_path / "b.csv", documents=True)[1] == [["N", "V", "N"], ["R", "N"]]


@pytest.mark.parametrize(
    "authors", [["a", "a", "", "a", "", "b", "", "b"], ["a", None, None, None, None, "b", None, None]]
)
def test_groups_pass_over_blank_rows_and_fill_down(authors):
    columns = {
        "author": authors,
        "word": ["a", "b", "", "c", "", "d", "", "e"],
        "tag": ["N", "V", "", "N", "", "N", "", "V"],
    }
    table = pytest.importorskip("pandas").DataFrame(columns)
    assert read_arguments(None, table, None, retrain=True, groups="author")[1].documents == ["a", "a", "b", "b"]


def test_partial_labels_that_need_care_when_written(tmp_path):
    gmcrf.write([["a", "b"]], [[{"B-X", "O"}, "O"]], tmp_path / "a.pos")
    assert gmcrf.read(tmp_path / "a.pos")[1] == [[{"B-X", "O"}, "O"]]
    with pytest.raises(gmcrf.DataError, match="word-tag cannot hold a set of labels at every token"):
        gmcrf.write([["a"]], [[{"B-X", "O"}]], tmp_path / "a.pos")
    with pytest.warns(gmcrf.DataWarning, match=r"read it with --unknown '\?' --either '\|'"):
        gmcrf.write([["a", "b"]], [[None, {"N", "V"}]], tmp_path / "a.conll")
    assert gmcrf.read(tmp_path / "a.conll", unknown="?", either="|")[1] == [[None, {"N", "V"}]]
