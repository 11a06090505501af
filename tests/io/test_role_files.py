import io
import re

import pytest

import gmcrf
from gmcrf.io.roles.role_files import read_roles
from gmcrf.templates import Nodes, column
from tests.tasks.role_corpora import FORMATS, conll_2005, conll_2012, first_columns, universal

SPANS = [(0, 1, "ARG0"), (2, 4, "ARG1"), (4, 6, "ARGM-TMP")]


def stream(text):
    return io.BytesIO(text.encode())


def listed(text, gold=True):
    return list(read_roles(stream(text), gold=gold).propositions.by_sentence())


@pytest.mark.parametrize("name", FORMATS)
def test_the_gold_is_read_and_written_back(name):
    text = FORMATS[name](3)
    heads = [(0, 1, "ARG0"), (3, 4, "ARG1"), (5, 6, "ARGM-TMP")]
    assert [(one.word, one.arguments) for [one] in listed(text)] == [(1, heads if name == "universal" else SPANS)] * 3
    file = read_roles(stream(text))
    assert file.labelled(file.propositions) == text


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
        lambda text: "\n" + text.replace("\n\n", "\n \t\n\n"),
        lambda text: text.replace("\t", "   "),
        lambda text: text.replace("\n", "\t\n"),
        lambda text: text.replace("the", "t\u00a0h\u0085e"),
    ],
)
def test_an_untidy_file_reads_as_the_clean_one(name, change):
    assert listed(change(FORMATS[name](3))) == listed(FORMATS[name](3))


@pytest.mark.parametrize("word", ["#", "#tag", "(", ":)", "*"])
def test_any_word_may_open_a_file(word):
    text = re.sub(r"^\w+", word, conll_2005(2))
    assert listed(text) == listed(conll_2005(2))


def test_conll_2005_may_lack_senses():
    assert listed(re.sub(r" \* (-|01) ", " * ", conll_2005(2))) == listed(conll_2005(2))


def test_the_quirks_of_universal_propositions():
    text = (
        "# propbank = no-up\n1\tHi\thi\tINTJ\tUH\t_\t0\troot\t_\t_=\t\t\n\n"
        "1\tNew York\t_\tPROPN\tNNP\t_\t0\troot\t_\t_\t_\t\n\n"
    ) + universal(1).replace("3\tthe", "2.1\tx\t_\t_\t_\t_\t_\t_\t_\t_\t\t\n3-4\txy\t_\t_\t_\t_\t_\t_\t_\t_\n3\tthe")
    assert listed(text) == [[], [], *listed(universal(1))]
    file = read_roles(stream(text))
    assert list(file.propositions.unlabelled) == [0]
    assert file.labelled(file.propositions).endswith(text[text.index("1\tNew") :])


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (conll_2005(2), ". . *))", ". . *)", "line 7: unbalanced brackets"),
        (conll_2005(2), ". . *))", ". . *)))", "line 7: unbalanced brackets"),
        (conll_2005(2), "(TOP(S(NP*)", "(NP*)", "line 1: .*several roots"),
        (conll_2005(2), "(VP*", "(VP", "line 2: '.VP' is not a piece of a tree"),
        (conll_2005(2), "NNS *) * - - *)", "NNS *) * - - *", "line 3: .*ARG1 is never closed"),
        (conll_2005(2), "(ARG1*", "*", "line 4: .*no argument is open"),
        (conll_2005(2), "(ARG1*", "B-ARG1", "line 3: 'B-ARG1' is not a role"),
        (conll_2005(2), " (ARG1*", "", "line 3: the row has 6 columns, but its sentence needs 7"),
        (conll_2005(2), "the DT", "the -NONE-", "line 1: .*empty element"),
        (conll_2012(2), "(NP*\t-\t-", "(NP*\tbe\t01", "line 2: a role column is missing"),
        (universal(2), "\t2\tobj", "\t3\tobj", "line 4: .*cycle"),
        (universal(2), "\t2\tobj", "\t0\tobj", "line 5: .*several roots"),
        (universal(2), "\t2\tobj", "\t9\tobj", "line 5: the head '9'"),
        (universal(2), "\t2\tobj", "\t_\tobj", "line 5: the head '_'"),
        (universal(2), "3\tthe", "4\tthe", "line 4: the ID is '4'"),
        (universal(2), "_\tARG1", "note.01\tARG1", "line 2: a role column is missing"),
        (first_columns(universal(2), 11), "", "", "line 2: a role column is missing"),
        (first_columns(universal(2), 10), "", "", "marks no predicates"),
        ("He PRP B-NP\n", "", "", "line 1: this is not CoNLL-2005"),
        ("\n", "", "", "no sentences"),
        ("# text = Hi\n", "", "", "no sentences"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_names_its_file_line_and_cause(text, old, new, message, tmp_path):
    path = tmp_path / "bad.txt"
    path.write_text(text.replace(old, new, 1))
    with pytest.raises(gmcrf.DataError, match=f"bad.txt.*{message}"):
        read_roles(path, gold=True)


def test_conllu_is_read_as_trees_and_written_back():
    text = first_columns(universal(3), 10)
    file = gmcrf.read_dependencies(stream(text))
    assert file.trees[0].parents.tolist() == [1, -1, 3, 1, 5, 1, 1]
    model = gmcrf.CRF([Nodes(column("xpos"))], c2=0.01).fit(file.trees, file.labels("UPOS"))
    assert file.labelled("UPOS", model.predict(file.trees)) == text
    assert file.labelled("MISC", file.labels("UPOS")).splitlines()[1].endswith("\t_\tPROPN")
    with pytest.raises(gmcrf.DataError, match="a label for each"):
        file.labelled("MISC", [["a"]])
    with pytest.raises(ValueError, match="one of ID, FORM"):
        file.labels("POS")


@pytest.mark.parametrize(
    ("name", "counts"),
    [("ewt-propbank/dev.gold_conll", (1974, 4977)), ("up-english-ewt/en_ewt-up-dev.conllu", (2002, 4977))],
)
def test_real_files(data, name, counts):
    file = read_roles(data / "trees" / name, gold=True)
    gold = list(file.propositions.by_sentence())
    assert (len(gold), sum(map(len, gold))) == counts
    assert listed(file.labelled(file.propositions)) == gold
