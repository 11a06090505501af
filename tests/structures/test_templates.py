"""Where the ready-made templates put their cliques, and what is refused."""

import runpy
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import gmcrf
from gmcrf import Between, Chain, Cliques, DataError, Document, Edges, End, Nodes, Skip, Start
from gmcrf.data.sequences import TokenLists
from gmcrf.templates import column, edge_attributes, equal, factorial, given, grid, word

STORY = Document([["Ada", "met", "Bo"], [], ["Bo", "Bo", "left"], ["ADA", "met", "ada", "Ada"]])


def scopes(template, *X):
    """Each input's cliques, by its own positions."""
    batch = TokenLists(X)
    rows, offsets = template.scopes.of(batch)
    assert (rows.dtype, rows.shape[1], offsets[-1]) == (np.int32, len(template.layers), len(rows))
    return [
        sorted(map(tuple, (rows[begin:end] - first).tolist()))
        for (begin, end), first in zip(pairwise(offsets), batch.offsets)
    ]


def test_chains_stop_at_the_end_of_a_sentence():
    X = STORY, Document(), list("abc")
    assert scopes(Chain(order=2), *X) == [[(0, 1, 2), (3, 4, 5), (6, 7, 8), (7, 8, 9)], [], [(0, 1, 2)]]
    assert scopes(Chain(order=3), *X) == [[(6, 7, 8, 9)], [], []]
    assert scopes(Start(), *X) == [[(0,), (3,), (6,)], [], [(0,)]]
    assert scopes(End(), *X) == [[(2,), (5,), (9,)], [], [(2,)]]


def test_skip_joins_repeats_that_the_chain_does_not():
    assert scopes(Skip(), STORY, [], ["Ada"], ["Ada", "and", "Ada"]) == [[(0, 6), (2, 3), (6, 9)], [], [], [(0, 2)]]
    assert scopes(Skip(reach=2), STORY) == [[(0, 6), (0, 9), (2, 3), (2, 4), (6, 9)]]
    assert scopes(Skip(), [], []) == [[], []]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (word, [(0, 9), (1, 7), (2, 3)]),
        (str.islower, [(1, 7)]),
        (lambda text: text.lower() if len(text) == 3 else None, [(0, 6), (1, 7), (6, 8)]),
        (lambda text: len(text) % 2, [(1, 6), (2, 3)]),
    ],
)
def test_skip_keys(key, expected):
    assert scopes(Skip(key=key), STORY) == [expected]


@pytest.mark.parametrize("reach", [1, 3])
def test_a_word_that_repeats_1000_times(reach):
    x, y = ["Ada", "ran"] * 1000, ["NAME", "O"] * 1000
    [pairs] = scopes(Skip(reach=reach), x)
    assert len(pairs) == sum(1000 - back for back in range(1, reach + 1))
    assert np.bincount(np.ravel(pairs)).max() == 2 * reach
    model = gmcrf.CRF([Nodes(word), Chain(), Skip(reach=reach)], tol=1e-2).fit([x], [y])
    assert model.predict([x]) == [y]


def test_layers_are_joined_at_each_token():
    assert scopes(Between(["a", "b", "c"]), list("xy"), []) == [[(0, 0, 0), (1, 1, 1)], []]
    found = [(template.name, "".join(template.layers)) for template in factorial(["a", "b", "c"], word)]
    assert found[:2] == [("nodes", "a"), ("chain", "aa")]
    assert found[6:] == [("between", "ab"), ("between", "ac"), ("between", "bc")]


def test_grids():
    across, down = grid(width=3)
    X = list("abcdef"), [], list("abc")
    assert scopes(across, *X) == [[(0, 1), (1, 2), (3, 4), (4, 5)], [], [(0, 1), (1, 2)]]
    assert scopes(down, *X) == [[(0, 3), (1, 4), (2, 5)], [], []]
    across, down = grid()
    X = Document([list("ab"), list("cde"), list("f")]), Document(), Document([list("a"), list("b")])
    assert scopes(across, *X) == [[(0, 1), (2, 3), (3, 4)], [], []]
    assert scopes(down, *X) == [[(0, 2), (1, 3), (2, 5)], [], [(0, 1)]]


def test_edges_follow_the_order_of_nodes():
    graph = nx.DiGraph([("c", "a"), ("a", "a"), ("b", "c"), ("a", "c")])
    assert scopes(Edges(directed=True), graph, nx.Graph(), nx.path_graph(2)) == [[(0, 1), (1, 0), (2, 0)], [], [(0, 1)]]


@pytest.mark.parametrize("flip", [False, True])
def test_symmetric_and_directed_edges_keep_their_own_rules(flip):
    templates = [Edges(forbid=[("A", "C")]), Edges(directed=True, forbid=[("B", "A")])]
    model = gmcrf.CRF(templates[:: -1 if flip else 1]).fit([nx.path_graph(3)], [list("ABC")])
    possible = {"".join(labels) for labels, _ in model.infer(nx.path_graph(2)).n_best(9)}
    assert possible == {"AA", "AB", "BB", "BC", "CB", "CC"}


def test_a_chain_over_documents_is_the_chain_over_their_sentences():
    sentences = [["Ada", "Lee"], ["Lee", "ran", "1"], ["ask", "Ada"], ["Bo"]]
    tags = [["B-P", "I-P"], ["B-P", "O", "O"], ["O", "B-P"], ["B-P"]]
    documents = [Document(sentences[:3]), Document(), Document(sentences[3:])]
    labels = [[*tags[0], *tags[1], *tags[2]], [], tags[3]]
    apart = gmcrf.CRF().fit(sentences, tags)  # its features do not read documents, since it has seen none
    whole = gmcrf.CRF(apart.fitted_.structure.templates, scheme="auto").fit(documents, labels)
    assert whole.report_["engine"] in ("chain", "forest")
    assert whole.state_features_ == pytest.approx(apart.state_features_, abs=1e-3)
    np.testing.assert_allclose(
        np.concatenate(whole.predict_marginals(documents, as_arrays=True)),
        np.concatenate(whole.predict_marginals(sentences, as_arrays=True)),
        atol=1e-5,
    )
    assert whole.evaluate(documents, labels) == apart.evaluate(sentences, tags)


def test_numbers_stop_at_the_end_of_a_sentence():
    model = gmcrf.CRF([Nodes(word[-1].number())]).fit([Document([["1", "2"], ["3", "-4"]])], [list("ABAB")])
    marginals = model.predict_marginals_single(Document([["5", "5"], ["5"]]))
    assert marginals[0] == marginals[2] == {"A": 0.5, "B": 0.5} != marginals[1]


def fit(template, X=(["a", "b", "c"],), y=(["X", "Y", "X"],), **params):
    return gmcrf.CRF([Nodes(word), template], **params).fit(X, y)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (Cliques("far", lambda x: [(0, 1, 3)], arity=3), r"sequence 0: .* \[0, 1, 3\], but positions run from 0 to 2"),
        (Cliques("back", lambda x: [(-1, 1)]), r"the scope \[-1, 1\]"),
        (Cliques("twice", lambda x: [(2, 0, 2)], arity=3), "token 2: a clique of twice has this variable twice"),
        (Cliques("wide", lambda x: [(0, 1, 2)]), "rows of 2 integer positions"),
        (Cliques("real", lambda x: [(0.0, 1.0)]), "rows of 2 integer positions"),
        (Chain(order=2, forbid=[("X", "Y", "X")]), r"token 2: chain forbids the gold labels \['X', 'Y', 'X'\]"),
        (Cliques("huge", lambda x: [], arity=30), "huge: a table of 1,073,741,824 tuples"),
        (grid(width=2), "sequence 0: its tokens do not fill rows of 2"),
        (grid(), "a grid needs a width"),
        (Edges(), "sequence 0: Edges needs a networkx graph"),
    ],
)
def test_bad_scopes_and_gold_are_named(template, message):
    with pytest.raises(DataError, match=message):
        fit(template)


@pytest.mark.parametrize("engine", ["auto", "loopy"])
def test_partial_gold_that_breaks_a_constraint(engine):
    ends = Cliques("ends", lambda x: [(0, 2)], forbid=[("X", "X"), ("X", "Y")])
    with pytest.raises(DataError, match="sequence 1: no labelling fits"):
        fit([Chain(), ends], [list("abc")] * 2, [["Y", "X", "Y"], ["X", "Y", None]], inference=engine)


def test_engines_and_objectives_that_do_not_suit():
    ring = [Chain(), Cliques("ends", lambda x: [(0, 2)])]
    for params, message in [
        ({"inference": "chain"}, "the chain engine needs"),
        ({"inference": "forest"}, "3 variables that has a cycle"),
        ({"inference": gmcrf.Inference("junction_tree", memory="8B")}, "cells .* memory budget is 8 bytes"),
        ({"objective": "piecewise", "y": [["X", "Y", None]]}, "needs every label"),
    ]:
        with pytest.raises(DataError, match=message):
            fit(ring, **params)
    for params in [{"inference": "magic"}, {"inference": 3}, {"objective": "margin"}]:
        with pytest.raises(ValueError, match="must be"):
            fit(ring, **params)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Chain(order=0), "order must be a positive integer"),
        (lambda: Skip(reach=0), "reach must be a positive integer"),
        (lambda: grid(width=1.5), "width must be a positive integer"),
        (lambda: Between("ab"), "two or more different layers"),
        (lambda: Between(["a", "a"]), "two or more different layers"),
        (lambda: factorial("ab", word), "two or more different layers"),
        (lambda: Chain(order=2, forbid=[("A", "B")]), "tuples of 3 labels"),
        (lambda: Chain(equal(edge_attributes)), "a feature of Edges"),
        (lambda: Skip(equal(column(0).of(2))), "reads member 2 of cliques of 2"),
        (lambda: Cliques("c", list, given, arity=3, symmetric=True), "only pairs"),
    ],
)
def test_bad_templates(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_changed_document_is_refused():
    document = Document([["a"], ["b"]])
    document.append("c")
    with pytest.raises(DataError, match="have been changed"):
        fit(Chain(), [document])


def test_coupling_helps_the_alignment_example(capsys):
    scores = runpy.run_path(str(Path(__file__).parents[2] / "examples/alignment.py"))["scores"]
    assert scores["coupled"] > scores["uncoupled"] + 0.02
    assert "coupled" in capsys.readouterr().out


def test_a_skip_can_join_all_pairs_with_one_set_of_weights_for_both_ends():
    x = ["p", "Lee", "q", "Lee", "r", "Lee"]
    skip = gmcrf.Skip(gmcrf.templates.both_ends(word[-1]), reach=None, bias=False)
    model = gmcrf.CRF([skip]).fit([x], [list("ONONON")])
    weights = {weight.feature: weight.value for weight in model.weights()}
    assert sorted(weights) == [f"both_ends(word[-1])={before}" for before in "pqr"]
    all_names, none = model.log_likelihood([x, x], [list("ONONON"), list("OOOOOO")])
    assert all_names - none == pytest.approx(2 * sum(weights.values()), abs=1e-5)  # each mention is in two pairs
