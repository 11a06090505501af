import pytest

from gmcrf.io.brackets.bracket_file import parse
from gmcrf.io.brackets.heads import head_words


@pytest.mark.parametrize(
    "text",
    [
        "(S (NP (PRP x)) (VP (VBZ HEAD) (NP (NN x))) (. x))",
        "(S-TPC-1 (NP-SBJ (-NONE- *)) (VP (MD HEAD) (VP (VB x))))",
        "(NP (DT x) (NN x) (NNS HEAD) (CD x))",
        "(NP (NP (NN HEAD)) (, x) (NP (NN x)))",
        "(NP (NNP HEAD) (POS x))",
        "(NP (DT x) (DT HEAD) (. x))",
        "(PP (ADVP (RB x)) (IN HEAD) (NP (NN x)))",
        "(SBAR (IN HEAD) (S (VP (VB x))))",
        "(SBAR (-NONE- 0) (S (VP (VB HEAD))))",
        "(ADJP (RB x) (JJ HEAD) (PP (IN x)))",
        "(TOP (NP (NN x)) (S (VP (VB HEAD))))",
        "(UNKNOWN (`` x) (A HEAD) (B x))",
        "(UNKNOWN (, HEAD) (. x))",
        "(NN HEAD)",
    ],
)
def test_the_head_of_a_phrase(text):
    nodes, _ = parse("(NP (NN x))" + text).syntax()
    assert nodes.columns["word"].values()[nodes.heads[2]] == "HEAD"


@pytest.mark.parametrize(
    "text",
    [
        "(PP (IN x) (NP (NP (NN HEAD)) (PP (IN x) (NP (NN x)))))",
        "(PP (NP (NNS x)) (IN x) (NP (NN HEAD)))",
        "(PP (IN x) (PP (IN x) (NP (NN HEAD))))",
        "(PP (ADVP (RB HEAD)))",
        "(PP (IN HEAD) (NP (-NONE- *)))",
        "(SBAR (IN x) (S (NP (NN x)) (VP (MD x) (VP (VB x) (VP (VBN HEAD))))))",
        "(VP (VBZ HEAD) (NP (NN x)))",
    ],
)
def test_the_content_head_of_a_phrase(text):
    nodes, _ = parse(text).syntax()
    content = head_words(nodes.parents, nodes.columns["tag"], content=True)
    assert nodes.columns["word"].values()[content[0]] == "HEAD"
