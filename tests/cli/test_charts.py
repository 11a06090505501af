"""--task parse and --structure segments."""

import io
import re
import runpy
import sys
from itertools import repeat
from pathlib import Path

import pytest

import gmcrf
from gmcrf.io.brackets.bracket_file import parse as brackets_of
from gmcrf.io.brackets.constituents import parsed
from gmcrf.io.streams import stream_of
from gmcrf.tasks import parse
from tests.structures.treebanks import treebank

EXAMPLES = Path(__file__).parents[2] / "examples"
TREE = "(TOP (S (NP (PRP it)) (VP (VBD saw) (NP (DT the) (NN café))) (. .)))\n"
PAIRS = re.findall(r"\((\S+) ([^\s()]+)\)", TREE)


@pytest.fixture(scope="module")
def trained():
    return parse.train(io.BytesIO(treebank(0, 60).encode()))


@pytest.fixture
def parser(run, trained):
    trained.save("p.crf")
    return run


def test_train_tag_and_eval(run):
    Path("train.mrg").write_text(treebank(0, 150), encoding="utf-8")
    Path("test.mrg").write_text(test := treebank(1, 20), encoding="utf-8")
    report = run.json("train --task parse train.mrg --dev test.mrg -o p.crf")
    assert (report["engine"], report["dev"]) == ("cky", 1)
    assert run("tag p.crf test.mrg").stdout == test
    scores = run.json("eval p.crf test.mrg")
    assert scores["f1"] == scores["short"]["f1"] == scores["labels"]["PP"]["f1"] == 1
    assert "NP -> " in run("inspect p.crf").stdout
    assert run.json("train --task parse test.mrg --trainer lbfgs -o p.crf")["converged"]


FORMS = pytest.mark.parametrize(
    "text",
    [
        "(TOP (X " + " ".join(f"({tag} {word})" for tag, word in PAIRS) + "))\n",
        TREE.replace("(NP (PRP", "(NP-SBJ-1 (-NONE- *) (PRP").replace(" (VP", "\r\n  (VP"),
        " ".join(f"({tag} {word})" for tag, word in PAIRS) + "\n",
        " ".join(f"{word}/{tag}" for tag, word in PAIRS) + "\n",
        " ".join(f"{word}_{tag}" for tag, word in PAIRS) + "\n",
        "".join(f"{word} {tag}\n" for tag, word in PAIRS) + "\n",
        "".join(f"{word}\tO\t{tag}\r\n" for tag, word in PAIRS) + "\r\n",
        "# text\n" + "".join(f"{n}\t{w}\t_\tX\t{t}\t_\t_\t_\t_\t_\n" for n, (t, w) in enumerate(PAIRS, 1)) + "\n",
        " ".join(f"{word}|{tag}" for tag, word in PAIRS) + "\n",
        "".join(f"{n} {word} {tag}\n" for n, (tag, word) in enumerate(PAIRS, 1)) + "\n",
        "".join(f"story 0 {n} {word} {tag} *\n" for n, (tag, word) in enumerate(PAIRS)) + "\n",
    ],
    ids=["flat", "treebank", "pairs", "/", "_", "columns", "last column", "conllu", "|", "numbered", "ontonotes"],
)


@FORMS
def test_tag_reads_each_form_of_tagged_sentence(parser, text):
    assert parser("tag p.crf", "\ufeff" + text * 2).stdout == TREE * 2


@FORMS
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_tag_writes_each_tree_before_it_reads_the_next_sentence(trained, text, size):
    data, written = text.encode(), io.BytesIO()

    def pieces():
        for count in range(1, 4):
            yield from (data[at : at + size] for at in range(0, len(data), size))
            assert written.getvalue().decode() == TREE * count

    parse.tag(trained, stream_of(pieces(), "pipe"), written)
    assert written.getvalue().decode() == TREE * 3


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_are_counted_across_pieces(trained, newline):
    for text, fault in [(TREE * 2 + "(S\n(a b c))", "line 4: 'c'"), ("it/PRP\n\nit/PRP saw", "line 3: 'saw'")]:
        data = text.replace("\n", newline).encode()
        with pytest.raises(gmcrf.DataError, match=f"pipe, {fault}"):
            parse.tag(trained, stream_of((bytes([byte]) for byte in data), "pipe"), io.BytesIO())


def test_an_odd_first_sentence_waits_but_a_stream_of_foreign_tags_is_refused(trained):
    written = io.BytesIO()
    with pytest.raises(gmcrf.DataError, match="such as 'PRON'"):
        parse.tag(trained, stream_of(repeat(b"it/PRON " * 50 + b"\n"), "pipe"), written)
    parse.tag(trained, stream_of(iter([b"oh/UH\n", b"it/PRP saw/VBD\n"]), "pipe"), written)
    first, _ = written.getvalue().splitlines()
    assert b"(UH oh)" in first


def test_a_line_may_end_in_a_tagged_bracket(parser):
    [sentence], _ = parsed(brackets_of(parser("tag p.crf", "it/PRP saw/VBD (/( the/DT )/)\n").stdout))
    assert sentence[2:] == [("-LRB-", "-LRB-"), ("the", "DT"), ("-RRB-", "-RRB-")]


@pytest.mark.parametrize("text", ["( DT\n1/2 NN\n) .\n", "(\tDT\n1/2\tNN\n)\t.\n", "(/DT 1/2/NN )/.\n"])
def test_brackets_among_the_words_are_escaped(parser, text):
    [sentence], _ = parsed(brackets_of(parser("tag p.crf", text).stdout))
    assert sentence == [("-LRB-", "DT"), ("1/2", "NN"), ("-RRB-", ".")]


def test_the_inputs_wrapper_is_kept(parser):
    for text in (TREE.replace("TOP", "ROOT"), TREE.replace("TOP", ""), TREE[5:-2] + "\n"):
        assert parser("tag p.crf", text).stdout == text


def test_confidences_can_be_read_back(parser):
    tagged = parser("tag p.crf --confidence", TREE).stdout
    assert len(re.findall(r"\((?:S|NP|VP):(?:0\.[5-9]\d{3}|1\.0000) ", tagged)) == 4
    assert parser.json("eval p.crf -", tagged)["f1"] == 1


def test_a_long_sentence_is_refused_and_the_rest_is_parsed(parser):
    long = "(TOP (X " + " ".join(["(NN box)"] * 5000) + "))\n"
    Path("long.mrg").write_text(TREE + long + TREE, encoding="utf-8")
    warning = "long.mrg, line 2: the sentence has 5,000 words, past the limit of 500"
    result = parser("tag p.crf long.mrg")
    assert result.stdout == TREE + long + TREE and warning in result.stderr
    scores = parser.json("eval p.crf long.mrg")
    assert (scores["gold"], scores["correct"], scores["short"]["f1"]) == (9, 8, 1)
    assert warning in parser("train --task parse long.mrg -o m.crf").stderr


def test_bad_input(parser):
    assert "the parser needs tagged words" in parser.error("tag p.crf", "it saw the box\n")
    assert "the parser needs tagged words" in parser.error("tag p.crf", "it\nsaw\n")
    assert "such as 'PRON'" in parser.error("tag p.crf", "it/PRON saw/VERB\n")
    assert "line 2: 'saw' has no tag" in parser.error("tag p.crf", "it/PRP\nit/PRP saw\n")
    assert "line 1: 'saw' has no tag" in parser.error("tag p.crf", "it/PRP saw ./.\n")
    assert "the parser needs tagged words" in parser.error("tag p.crf", "it saw\nit saw the box\n")
    for text in ("it PRP saw VBD\n", "it / PRP saw / VBD\n"):
        assert "several tagged words are in one row" in parser.error("tag p.crf", text)
    result = parser("tag p.crf", TREE + TREE[:-3], status=1)
    assert result.stdout == TREE and "line 2: unbalanced" in result.stderr
    assert "no trees with phrases" in parser.error("train --task parse - -o m.crf", "(NN box)\n")
    assert "--structure does not apply" in parser("train --task parse - --structure chain -o m.crf", TREE, 2).stderr


def test_a_label_of_no_whole_tree_is_explained():
    [sentence], [tree] = gmcrf.read_treebank(io.BytesIO(TREE.encode()))
    with pytest.raises(gmcrf.DataError, match="sequence 1: no whole tree has the label 'PP'"):
        parse.estimator().fit([sentence] * 2, [tree, {(2, 4, "PP")}])


def test_scores_follow_evalb():
    gold = "(TOP (S (NP-SBJ (-NONE- *)) (VP (VB go) (PRT (RP on)) (, ,)) (NP (NP (NN x))) (PRN (: -)) (. .)))"
    found = "(TOP (S (VP (VB go) (ADVP (RP on))) (, ,) (NP (NN x) (: -) (. .))))"
    (sentences, true), (_, predicted) = (parsed(brackets_of(text)) for text in (gold, found))
    scores = parse.compare(sentences, true, predicted)
    assert (scores["gold"], scores["predicted"], scores["correct"]) == (5, 4, 4)
    assert {label: row["gold"] for label, row in scores["labels"].items()} == {"S": 1, "VP": 1, "ADVP": 1, "NP": 2}


def test_segments(run):
    assert run.json("train train.txt --structure segments -o s.crf")["engine"] == "semi_markov"
    assert run.json("eval s.crf test.txt")["f1"] > 0.8
    rows = [line.split() for line in run("tag s.crf test.txt --confidence").stdout.splitlines() if line]
    assert sum(row[2] == row[3] for row in rows) > 0.8 * len(rows) and all(0 < float(row[4]) <= 1 for row in rows)
    assert run("tag s.crf test.txt --n-best 2").stdout
    message = run.error("train train.txt --structure segments --max-length 2 -o s.crf")
    assert "train.txt, line 1: the NP segment 'The night train' has 3 tokens" in message
    assert "only for the structure segments" in run.error("train train.txt --max-length 2 -o s.crf")


def test_the_examples_learn(run, monkeypatch, capsys):
    Path("train.mrg").write_text(treebank(0, 60), encoding="utf-8")
    for example, files in {"parsing": ["train.mrg"] * 2, "segments": ["train.txt", "test.txt"]}.items():
        monkeypatch.setattr(sys, "argv", [example, *files])
        runpy.run_path(str(EXAMPLES / f"{example}.py"))
        assert float(capsys.readouterr().out.split()[1]) > 0.8


def test_real_trees_survive_binarisation(data):
    from gmcrf.data.arrays import offsets_from
    from gmcrf.structures.constituency.treebank import Treebank

    path = data / "trees/ewt-trees/dev.mrg"
    sentences, trees = gmcrf.read_treebank(path)
    words = offsets_from(map(len, sentences))
    layer, known = Treebank.read(trees, words, None)
    lines = [gmcrf.bracketed(*pair, "TOP") for pair in zip(sentences, layer.decode(known.values, words))]
    assert lines == path.read_text(encoding="utf-8").splitlines()
