"""Treebanks, role files and vectors in the layouts that their makers publish."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest

import gmcrf
from gmcrf.io.brackets.bracket_file import parse
from gmcrf.io.roles.role_files import read_roles
from gmcrf.io.vectors import read_vectors
from gmcrf.tasks import functions, roles
from gmcrf.tasks import parse as parser
from tests.tasks.role_corpora import conll_2012, first_columns, universal

BRANCHING = "( (S (NP-SBJ (PRP We)) (VP (VBD won))) (. !) )\n( (S (NP-SBJ (PRP It)) (VP (VBD fell))) )\n"


def stream(text):
    return io.BytesIO(text.encode())


def tagged(task, model, text):
    task.tag(model, stream(text), output := io.BytesIO())
    return output.getvalue().decode()


def release(count):
    rows = (line.split("\t") for line in conll_2012(count).split("\n")[1:-2])
    kept = ([*row[:7], "-" if row[7] == "-" else f"{row[6]}.01", row[11]] if row[0] else [] for row in rows)
    return "".join(" ".join(row) + "\n" for row in kept)


def with_flags(count):
    text = re.sub(r"\t_\t_\t(\w+\.01)\tV", r"\tY\t\1\t_", universal(count))
    return re.sub(r"(?m)\t_\t_\t_\t([^\t]+)$", r"\t_\t_\t\1", text)


def test_an_outer_bracket_with_several_children_is_a_top():
    assert gmcrf.read_treebank(stream(BRANCHING)) == gmcrf.read_treebank(stream(BRANCHING.replace("( (", "(TOP (")))
    file = parse(BRANCHING)
    assert file.nodes.parents[:7].tolist() == [-1, 0, 1, 2, 1, 4, 0] and file.wrapper == ""
    assert file.relabelled(np.arange(2), ["A", "B"]) == BRANCHING.replace("(S", "(B", 1)
    assert tagged(functions, functions.train(stream(BRANCHING * 5)), BRANCHING) == BRANCHING
    bare = BRANCHING.replace("-SBJ", "").replace(" )", ")")
    assert tagged(parser, parser.train(stream(BRANCHING * 5)), BRANCHING) == bare


@pytest.mark.parametrize(("layout", "twin", "inputs"), [(release, conll_2012, 8), (with_flags, universal, 10)])
def test_role_layouts_read_as_their_twins_and_are_written_back(layout, twin, inputs):
    text = layout(20).replace(" ", "\t") if layout is release else layout(20)
    file, other = read_roles(stream(text), gold=True), read_roles(stream(twin(20)), gold=True)
    assert list(file.propositions.by_sentence()) == list(other.propositions.by_sentence())
    assert file.labelled(file.propositions) == text
    assert tagged(roles, roles.train(stream(text)), first_columns(text, inputs)) == text


def test_a_release_may_open_without_a_predicate_and_gets_whole_rolesets():
    text = "d 0 0 Hi UH (TOP(INTJ*)) - -\n\n" + release(1)
    gold = read_roles(stream(text), gold=True).propositions
    assert [len(sentence) for sentence in gold.by_sentence()] == [0, 1]
    unmarked = read_roles(stream(re.sub(r"\w+ \w+\.01", "- -", re.sub(r"(?m) \S*\*\)*$", "", text))))
    assert unmarked.labelled(replace(gold, syntax=unmarked.propositions.syntax)) == text.replace(".01", ".XX")


def test_known_layouts_that_are_not_read_are_named():
    with pytest.raises(gmcrf.DataError, match="line 1: this is a skeleton"):
        read_roles(stream("d 0 0 [WORD] UH (TOP(INTJ*)) - -\n"))
    with pytest.raises(gmcrf.DataError, match=r"Universal Propositions 2\.0"):
        read_roles(stream("# global.columns = ID UP:PRED UP:ARGHEADS UP:ARGSPANS\n1\t_\t_\t_\n"))


def test_the_headers_of_glove_and_fasttext(tmp_path):
    path = tmp_path / "vectors"
    for text in ("2 2\na 1 2\nb 3 4\n<unk> 2 3\n", "3 2\na 1 2 \n</s> 3 4 \n\xa0 2 3 \n"):
        path.write_text(text, encoding="utf-8")
        words, vectors = read_vectors(path)
        assert words == [line.split(" ")[0] for line in text.split("\n")[1:-1]]
        assert vectors.tolist() == [[1, 2], [3, 4], [2, 3]]
    path.write_text("2 2\na 1 2\nb 3 4\nc 2 3\n")
    with pytest.raises(gmcrf.DataError, match="promises 2 vectors"):
        read_vectors(path)
