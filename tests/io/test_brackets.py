import io
import random
import re

import numpy as np
import pytest

from gmcrf import DataError
from gmcrf.io.brackets.bracket_file import category, parse, read_brackets

CATEGORY = {"S": "S", "NP-SBJ-1": "NP", "PP-LOC=2": "PP", "VP=1": "VP", "句": "句", "NN": "NN", "-LRB-": "-LRB-"}
CATEGORY |= {"PRP$": "PRP$", "-NONE-": "-NONE-"}
PHRASES, TAGS = list(CATEGORY)[:5], list(CATEGORY)[5:]
WORDS = ["a", "dog", "1\xa01/2", "x\x85y", "#", '"', "naïve", "*T*-1", "nul\0"]
TREE = "( (S (NP-SBJ (PRP It))\n     (VP (VBZ works))) )\n(NP (NN x))\n"


def random_text(rng):
    def gap():
        return rng.choice(["", "", " ", "\t", "\n  ", "\r\n"])

    def node(depth):
        if not depth or rng.random() < 0.3:
            return f"({gap()}{rng.choice(TAGS)} {gap()}{rng.choice(WORDS)}{gap()})"
        below = "".join(node(depth - 1) + gap() for _ in range(rng.randint(1, 3)))
        return f"({gap()}{rng.choice(PHRASES)}{gap()}{below})"

    return gap() + "".join(rng.choice(["{}", "({})", "( {} )"]).format(node(4)) + gap() for _ in range(5))


def nested(text):
    """The slow twin: each tree as (label, word or list of children), with its line."""
    tokens = [(m[0], m.start()) for m in re.finditer(r"[()]|[^() \t\r\n]+", text)][::-1]

    def node():
        tokens.pop()
        label = None if tokens[-1][0] == "(" else tokens.pop()[0]
        below = [] if tokens[-1][0] == "(" else tokens.pop()[0]
        while tokens[-1][0] == "(":
            below.append(node())
        tokens.pop()
        return below[0] if label is None else (label, below)

    while tokens:
        yield 1 + text.count("\n", 0, tokens[-1][1]), node()


def rows_of(trees):
    """[parent, label, word, first word, end] in preorder."""
    rows = []

    def visit(node, parent, first):
        label, below = node
        number, end = len(rows), first
        rows.append([parent, label, below if isinstance(below, str) else None, first])
        if isinstance(below, str):
            end += 1
        else:
            for child in below:
                end = visit(child, number, end)
        rows[number].append(end)
        return end

    for tree in filter(None, trees):
        visit(tree, -1, 0)
    return rows


def without_traces(node):
    label, below = node
    if not isinstance(below, str):
        below = list(filter(None, map(without_traces, below)))
    return (CATEGORY[label], below) if below and label != "-NONE-" else None


def table(nodes, label="label"):
    columns = (nodes.columns[name].values() for name in (label, "word"))
    return [list(row) for row in zip(nodes.parents.tolist(), *columns)]


@pytest.mark.parametrize("seed", range(30))
def test_the_reader_agrees_with_its_twin(seed):
    text = random_text(random.Random(seed))
    lines, trees = zip(*nested(text))
    found, rows = parse(text, "f"), rows_of(trees)
    assert table(found.nodes) == [row[:3] for row in rows]
    assert found.spans.tolist() == [row[3:] for row in rows]
    assert found.is_word.tolist() == [row[2] is not None for row in rows]
    assert [found.nodes.places(i) for i in range(5)] == [f"f, line {line}" for line in lines]

    syntax, old = found.syntax()
    bare = list(map(without_traces, trees))
    assert table(syntax, "tag") == [row[:3] for row in rows_of(bare)]
    assert np.diff(syntax.offsets).tolist() == [len(rows_of([tree])) for tree in bare]
    assert [[CATEGORY[rows[v][1]], rows[v][2]] for v in old] == [row[1:] for row in table(syntax, "tag")]
    heads = old[syntax.heads]
    assert found.is_word[heads].all()
    assert ((found.spans[old, 0] <= found.spans[heads, 0]) & (found.spans[heads, 1] <= found.spans[old, 1])).all()


@pytest.mark.parametrize("seed", range(5))
def test_relabelling_changes_nothing_else(seed):
    rng = random.Random(seed)
    text = random_text(rng)
    found = read_brackets(io.BytesIO(text.encode()))
    nodes = [v for v, label in enumerate(found.nodes.columns["label"].values()) if label == "句"]
    rng.shuffle(nodes)
    numbers = iter(sorted(nodes))
    assert found.relabelled(np.array(nodes), [f"é{v}" for v in nodes]) == re.sub(
        "句", lambda _: f"é{next(numbers)}", text
    )
    assert found.relabelled(np.array([]), []) == text


@pytest.mark.parametrize("label", ["", "two words", "a)", 3])
def test_a_label_that_would_break_the_text_is_refused(label):
    with pytest.raises(DataError, match="cannot be written"):
        parse(TREE).relabelled(np.array([0]), [label])


def test_categories():
    assert {label: category(label) for label in CATEGORY} == CATEGORY


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("(TOP (S (NN a))) (ROOT (NN b))", ["S", "NN", "NN"]),
        ("(TOP (NN a) (NN b))", ["TOP", "NN", "NN"]),
        ("(S (TOP (NN a))) (TOP a)", ["S", "TOP", "NN", "TOP"]),
    ],
)
def test_a_wrapper_can_be_dropped(text, tags):
    syntax, _ = parse(text).syntax(unwrap=True)
    assert syntax.check().columns["tag"].values() == tags
    assert np.flatnonzero(syntax.parents < 0).tolist() == syntax.offsets[:-1].tolist()


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (TREE.replace("\n", "\r\n").encode(), "utf-8"),
        (TREE.replace("\n", "\r").encode(), "utf-8"),
        (TREE.strip().encode("utf-8-sig"), "utf-8"),
        (TREE.replace("\n(NP", "\n\ufeff(NP").encode(), "utf-8"),
        (TREE.encode("utf-16"), "utf-16"),
    ],
)
def test_other_ways_of_saving(data, encoding):
    nodes = read_brackets(io.BytesIO(data), encoding).nodes
    assert table(nodes) == table(parse(TREE).nodes)
    assert nodes.places(1) == "<stream>, line 3"


def test_no_trees():
    found = parse(" \n")
    assert found.nodes.size == found.syntax(unwrap=True)[0].size == len(found.spans) == 0


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("(S (NN a)\n(S (NN b))", 2, "lacks a ')'"),
        ("( (S (NN a)\n( (S (NN b)) )", 2, "lacks a ')'"),
        ("( (S (NN a))\n( (S (NN b)) )", 2, "lacks a ')'"),
        ("(S\n(NN a", 2, "lacks a ')'"),
        ("(", 2, "lacks a ')'"),
        ("(S\n(NN a)))", 3, "closes nothing"),
        ("( (NN a) (NN b)\n( (NN c) )", 2, "lacks a ')'"),
        ("(S\n(NN a (NN b))", 3, "a ')' is missing"),
        ("(S\n(NN a b))", 3, "'b' is a second word"),
        ("(S (NN a)\nb)", 3, "the word 'b' needs a bracket"),
        ("(S (NP))", 2, "needs a label and then"),
        ("(())", 2, "needs a label and then"),
        ("He PRP", 2, "'He' is outside any bracket"),
        ("\0", 2, "outside any bracket"),
    ],
)
def test_faults_have_a_place_and_a_cause(text, line, cause):
    with pytest.raises(DataError, match=f"^f, line {line}: .*{re.escape(cause)}"):
        parse("(NN fine)\n" + text, "f")


def test_bad_bytes_name_the_option():
    with pytest.raises(DataError, match=r"line 2: .*--encoding"):
        read_brackets(io.BytesIO(b"(NN a)\n(NN caf\xe9)"))


def test_deep_and_wide_trees():
    size = 100_000
    deep = parse("(NP " * size + "(NN a)" + ")" * size)
    assert (deep.syntax()[0].heads == size).all()
    assert (deep.spans == [0, 1]).all()
    wide = parse("(NP " + "(NN a)" * size + ")")
    assert wide.syntax()[0].heads[0] == wide.spans[0, 1] == size


@pytest.mark.parametrize("name", ["craft/dev.mrg", "ewt-trees/dev.mrg", "sst/dev.txt"])
def test_real_trees(data, name):
    text = "\n".join((data / "trees" / name).read_text(encoding="utf-8").split("\n")[:300])
    assert table(parse(text).nodes) == [row[:3] for row in rows_of(tree for _, tree in nested(text))]
