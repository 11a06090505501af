"""Tree features, against plain loops."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, DataError, Nodes, ParentChild, Tree, templates
from gmcrf.data.trees import STEPS, Trees
from gmcrf.templates import ancestors, children, column, descendants, forbid_if, left, parent, path, word
from tests.data.test_trees import above, families, forest, kept

tag = column("tag")
TREES = forest(0)


def below(tree, v):
    return [c for c, p in enumerate(tree.parents) if p == v]


def row(tree, v):
    return below(tree, tree.parents[v])


def stepped(tree, v, step):
    if v is None:
        return None
    found = {
        "parent": above(tree, v),
        "left": [u for u in row(tree, v) if u < v][::-1],
        "right": [u for u in row(tree, v) if u > v],
        "first_child": below(tree, v),
        "last_child": below(tree, v)[::-1],
        "head": [tree.heads[v] if tree.heads else v],
        "focus": below(tree, -1) if tree.focus is None else [tree.focus],
    }[step]
    return found[0] if found else None


def check(field, twin):
    batch = Trees.of(TREES)
    assert field.distinct(batch).values() == [twin(tree, v) for tree in TREES for v in kept(tree)]
    assert field.distinct(batch[7:9]).values() == [twin(tree, v) for tree in TREES[7:9] for v in kept(tree)]


@pytest.mark.parametrize("first", STEPS)
@pytest.mark.parametrize("second", STEPS)
def test_steps_go_from_the_outside_in(first, second):
    def twin(tree, v):
        u = stepped(tree, stepped(tree, v, first), second)
        return "<none>" if u is None else tree.columns["word"][u] and tree.columns["word"][u][:1]

    check(getattr(templates, first)(getattr(templates, second)(word.prefix(1))), twin)


def test_transforms_never_see_the_outside_of_the_tree():
    batch = Trees.of([Tree([-1, 0], {"word": ["7", "8"]})])
    assert parent(word.map(int)).distinct(batch).values() == ["<none>", "7"]
    rows, codes = parent(word).number().rows(batch)
    assert rows[codes, 0].tolist() == [0, 7]


def test_counts():
    check(templates.depth, lambda tree, v: str(len(above(tree, v))))
    check(templates.child_count, lambda tree, v: str(len(below(tree, v))))
    check(templates.position, lambda tree, v: str(row(tree, v).index(v)))
    assert templates.depth.read(Trees.of([Tree(range(-1, 30), {})])).values()[-1] == "20"


@pytest.mark.parametrize("longest", [1, 3, 12])
def test_paths(longest):
    def twin(tree, v):
        target, tags = stepped(tree, v, "focus"), tree.columns["tag"]
        up, down = [v, *above(tree, v)], [target, *above(tree, target)]
        common = next(u for u in up if u in down)
        up, down = up[: up.index(common) + 1], down[: down.index(common)][::-1]
        text = "^".join(tags[u] for u in up) + "".join(f"_{tags[u]}" for u in down)
        return text if len(up) + len(down) - 1 <= longest else "far"

    check(path(tag, longest), twin)


@pytest.mark.parametrize(
    ("feature", "twin"),
    [
        (children(word), below),
        (ancestors(word, 2), lambda tree, v: above(tree, v)[:2]),
        (descendants(word, 2), lambda tree, v: [u for u in range(len(tree.parents)) if v in above(tree, u)[:2]]),
    ],
    ids=["children", "ancestors", "descendants"],
)
def test_features_of_several_nodes(feature, twin):
    batch = Trees.of(TREES)
    starts, values = feature.attributes(batch, np.arange(batch.size))
    found = [Counter(values.values()[begin:end]) for begin, end in pairwise(starts)]
    assert found == [Counter(tree.columns["word"][u] for u in twin(tree, v)) for tree in TREES for v in kept(tree)]


def test_misuse_is_explained():
    for function in (parent, path, children, ancestors, descendants):
        for wrong in (word[-1], word & tag, "word"):
            with pytest.raises(TypeError, match="one field without an offset"):
                function(wrong)
    with pytest.raises(DataError, match="reads 'lemma', but the columns are word, tag"):
        parent(column("lemma")).read(Trees.of(TREES))


@pytest.fixture(scope="module")
def model():
    features = [parent(tag) & left(word), path(tag), templates.depth, children(word), descendants(tag), ancestors(tag)]
    edges = ParentChild(forbid_if(tag, [("x", "y"), ("y", "y")], values=["V"]))
    y = [["x" if node["tag"] != "P" else "y" for node in tree] for tree in TREES]
    y = [[None if node["tag"] == "V" else label for node, label in zip(*pair)] for pair in zip(TREES, y)]
    return CRF([Nodes(features, forbid_if(tag.matches("N"), ["y"])), edges], n_jobs=1).fit(TREES, y)


def test_constraints_remove_exactly_the_forbidden_labellings(model):
    for tree in filter(len, forest(1, largest=6)):
        tags = [node["tag"] for node in tree]
        attached = {child for _, own in families(tree) for child in own}
        barred = [v for v, own in enumerate(tags) if own == "N" or (own == "V" and v in attached)]
        every = list(map(list, product("xy", repeat=len(tree))))
        probabilities = np.exp(model.log_likelihood([tree] * len(every), every))
        assert (probabilities > 0).tolist() == [all(labels[v] == "x" for v in barred) for labels in every]
        assert probabilities.sum() == pytest.approx(1, abs=1e-4)


def test_a_saved_model_predicts_alike(model, tmp_path):
    model.save(tmp_path / "model.crf")
    loaded, trees = gmcrf.load(tmp_path / "model.crf"), forest(2)
    assert loaded.predict_marginals(trees) == model.predict_marginals(trees)
    assert loaded.weights() == model.weights()


def test_paths_of_different_lengths_have_different_names():
    assert [repr(path(word, longest)) for longest in (1, 12)] == [f"path({word!r}, 1)", f"path({word!r})"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (Nodes(forbid_if(word, ["y"])), "never has a value in .'True'"),
        (Nodes(forbid_if(word, ["y", "z"], values="a")), "names .'z'"),
        (Nodes(forbid_if(word, lambda label: False, values="a")), "forbids no labels"),
        (ParentChild(forbid_if(word, ["y"], values="b")), "names .'y'"),
    ],
)
def test_a_constraint_that_does_nothing_is_reported(template, message):
    with pytest.warns(gmcrf.DataWarning, match=message):
        CRF([Nodes(word), template], n_jobs=1).fit([Tree([None, 0], {"word": ["a", "b"]})], [["x", "y"]])
