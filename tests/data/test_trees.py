"""Trees and their cliques, against plain loops."""

import random
from itertools import pairwise

import networkx
import numpy as np
import pytest

from gmcrf import CRF, DataError, Nodes, ParentChild, Siblings, Tree, Triangles
from gmcrf.data.trees import Trees
from gmcrf.templates import word


def random_tree(rng, largest=12, prune=True):
    """Its nodes are numbered in no particular order."""
    size = rng.randint(1, largest)
    order, parents = rng.sample(range(size), size), [-1] * size
    for i in range(1, size):
        parents[order[i]] = order[rng.randrange(i)]
    return Tree(
        parents,
        {"word": rng.choices(["Ab", "cd", "Ef", None], k=size), "tag": rng.choices("NVP", k=size)},
        heads=rng.choice([None, rng.choices(range(size), k=size)]),
        focus=rng.choice([None, rng.randrange(size)]),
        kept=rng.choice([None, [rng.random() < 0.6 for _ in range(size)]]) if prune else None,
    )


def forest(seed, count=30, **options):
    rng = random.Random(seed)
    return [random_tree(rng, **options) for _ in range(count)]


def kept(tree):
    return [v for v in range(len(tree.parents)) if tree.kept is None or tree.kept[v]]


def above(tree, v):
    return [] if tree.parents[v] < 0 else [int(tree.parents[v]), *above(tree, tree.parents[v])]


def families(tree):
    """(parent, children) among the kept nodes, which are numbered from 0."""
    nodes = kept(tree)
    parents = [next((nodes.index(u) for u in above(tree, v) if u in nodes), None) for v in nodes]
    return [(p, [c for c, own in enumerate(parents) if own == p]) for p in range(len(nodes))]


CLIQUES = {
    ParentChild: lambda p, children: [(p, c) for c in children],
    Siblings: lambda p, children: list(pairwise(children)),
    Triangles: lambda p, children: [(p, *pair) for pair in pairwise(children)],
}


@pytest.mark.parametrize("template", CLIQUES)
def test_cliques_join_kept_nodes_to_their_nearest_kept_ancestor(template):
    trees = forest(0)
    batch = Trees.of(trees)
    scopes, offsets = template().scopes.of(batch)
    for i, tree in enumerate(trees):
        found = scopes[offsets[i] : offsets[i + 1]] - batch.offsets[i]
        expected = [clique for family in families(tree) for clique in CLIQUES[template](*family)]
        assert sorted(map(tuple, found.tolist())) == sorted(expected)


def test_a_tree_is_the_sequence_of_its_kept_nodes():
    tree = Tree([None, 0, 0], {"word": ["a", "b", "c"]}, kept=[True, False, True])
    assert (len(tree), list(tree), tree[-1:]) == (2, [{"word": "a"}, {"word": "c"}], [{"word": "c"}])


def test_packing_and_slicing_keep_each_tree():
    trees = forest(1)
    batch = Trees.of(trees)
    assert batch.tokens == [node for tree in trees for node in tree]
    for tree, again in zip(trees[5:20], batch[5:20], strict=True):
        assert (list(again), again.parents.tolist(), again.focus) == (list(tree), tree.parents.tolist(), tree.focus)
        assert again.heads == (tree.heads or list(range(len(tree.parents))))


def test_from_words():
    tree = Tree.from_words(["Ada", "ran"], ["PROPN", "VERB"], [2, 0], ["nsubj", "root"], lemma=["Ada", "run"])
    assert tree.parents.tolist() == [1, -1]
    assert tree[1] == {"word": "ran", "tag": "VERB", "relation": "root", "lemma": "run"}


def test_from_networkx():
    graph = networkx.DiGraph([("b", "c"), ("a", "b")])
    graph.nodes["c"]["word"] = "leaf"
    tree = Tree.from_networkx(graph)
    assert (tree.parents.tolist(), tree.columns) == ([2, 0, -1], {"word": [None, "leaf", None]})
    assert Tree.from_networkx(graph.to_undirected(), root="c").parents.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("graph", "root", "message"),
    [
        (networkx.cycle_graph(3), 0, "must be a tree"),
        (networkx.path_graph(3), None, "needs its root"),
        (networkx.path_graph(3), 7, "7 is not a node"),
        (networkx.DiGraph([(0, 1), (2, 1)]), None, "several roots"),
        (networkx.DiGraph(), None, "must be a tree"),
    ],
)
def test_other_graphs_are_refused(graph, root, message):
    with pytest.raises(DataError, match=message):
        Tree.from_networkx(graph, root)


@pytest.mark.parametrize(
    ("parents", "options", "message"),
    [
        ([-1, 2, 1], {}, "node 1 is on or below a cycle"),
        ([0, 0, 0], {}, "node 0 is on or below a cycle"),
        ([-1, -1, 0], {}, "2 roots"),
        ([-1, 0, 3], {}, "the parent 3 is not"),
        ([-1, 0, -2], {}, "the parent -2 is not"),
        ([-1, 0, 0.5], {}, "integers"),
        ([-1, 0], {}, "2 nodes, but word has 3"),
        ([-1, 0, 0], {"heads": [0, 1, 5]}, "the head 5 is not"),
        ([-1, 0, 0], {"focus": 3}, "the focus 3 is not"),
    ],
)
def test_a_bad_tree_is_named(parents, options, message):
    with pytest.raises(DataError, match=f"^here: .*{message}"):
        Trees.of([*forest(2, 2), Tree(parents, {"word": list("abc")}, place="here", **options)])


def test_trees_and_sequences_do_not_mix():
    with pytest.raises(DataError, match="input 1"):
        Trees.of([*forest(3, 1), ["a"]])
    with pytest.raises(DataError, match="needs inputs that are trees"):
        CRF([Nodes(word), ParentChild()]).fit([["a", "b"]], [["x", "y"]])


@pytest.mark.parametrize("parents", [np.arange(10_000) - 1, np.minimum(np.arange(10_000) - 1, 0)], ids=["deep", "wide"])
def test_large_and_empty_trees(parents):
    trees = forest(4)
    model = CRF(n_jobs=1).fit(trees, [[node["tag"] for node in tree] for tree in trees])
    tags = random.Random(0).choices("NVP", k=len(parents))
    empty = Tree([], {"word": [], "tag": []})
    before, found, after = model.predict([empty, Tree(parents, {"word": tags, "tag": tags}), empty])
    assert (before, found[1:], after) == ([], tags[1:], [])  # so many children outweigh the root's own features


@pytest.mark.parametrize(("head", "message"), [("1", "'1', .*integers"), (4, "4, .*1 to 3"), (-1, "-1, ")])
def test_a_bad_head_is_reported_as_given(head, message):
    with pytest.raises(DataError, match=f"word 3 has the head {message}"):
        Tree.from_words("abc", "abc", [0, 1, head], "abc")


def test_unsigned_heads_and_a_missing_column():
    assert Tree.from_words("abc", "abc", np.array([0, 1, 1], np.uint32), "abc").parents.tolist() == [-1, 0, 0]
    with pytest.raises(DataError, match="the column 'tag' must be a list"):
        Tree([None], {"word": ["a"], "tag": None})


def test_a_column_of_lists_is_read_whole_by_given_and_by_nothing_else():
    from gmcrf import CRF
    from gmcrf.templates import Nodes, column, given

    tree = Tree([None, 0], {"f": [["a", "b"], {"c": 1}]})
    assert {weight.feature for weight in CRF([Nodes(given)]).fit([tree], [["X", "Y"]]).weights()} == {
        "f:a",
        "f:b",
        "f:c",
    }
    with pytest.raises(DataError, match="only `given` reads"):
        CRF([Nodes(column("f"))]).fit([tree], [["X", "Y"]])
