"""Pictures show the model's numbers, and users' text stays text in them and in notebooks."""

import io
import subprocess
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from lxml import html
from matplotlib import pyplot

import gmcrf
from gmcrf import plot
from gmcrf import templates as t
from tests.model import corpora
from tests.model.explained import BUILDERS, model_of, parser

matplotlib.use("agg")

WORDS = ["<script>alert(1)</script>", '"><img src=x>', "$\\nope{$", "a&amp;b", "\x1b[2J", "\ud800"]
LABELS = ["<i>", '"x', "$^$", "_", "\n", "<i>"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def awkward():
    return gmcrf.CRF([t.Nodes(t.word, layer="<u>"), t.Chain(layer="<u>")], c2=0.01).fit([WORDS], [LABELS])


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def numbers(ax):
    """By (row name, column name)."""
    rows, columns = ticks(ax.yaxis), ticks(ax.xaxis)
    return {
        (rows[text.get_position()[1]], columns[text.get_position()[0]]): float(text.get_text()) for text in ax.texts
    }


def assert_boxes_stand_clear(ax):
    ax.figure.draw_without_rendering()
    frames = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(frames, 2))
    assert all(ax.figure.bbox.contains(*corner) for frame in frames for corner in frame.corners())


def test_users_text_stays_text_in_a_notebook(awkward):
    texts = gmcrf.CRF(c2=0.01).fit([WORDS[0]], [[(1, 7, "<i>")]])
    confusion = gmcrf.evaluate([LABELS], [LABELS[::-1]])["confusion"]
    shown = [
        awkward,
        awkward.explain(WORDS, 0),
        awkward.strongest(),
        awkward.show(WORDS),
        confusion,
        texts.show(WORDS[0]),
    ]
    for one in shown:
        page = html.fromstring(one._repr_html_().encode())
        assert {node.tag for node in page.iter()} <= {
            "div",
            "p",
            "b",
            "span",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }
        assert {name for node in page.iter() for name in node.attrib} <= {"class", "style", "title"}
        assert "<i>" in page.text_content()
        assert "tex2jax_ignore" in page.get("class")
        assert "\x1b" not in str(one).encode().decode()
    assert WORDS[0] in html.fromstring(shown[3]._repr_html_()).text_content()


def test_users_text_stays_text_in_a_picture(awkward):
    tree = gmcrf.Tree([-1, 0, 0, 1, 1, 2], {"word": WORDS})
    for ax in [
        plot.transitions(awkward),
        plot.marginals(awkward, WORDS),
        plot.graph(awkward, WORDS),
        plot.tree(tree, LABELS),
        plot.explanation(awkward.explain(WORDS, 2)),
        plot.confusion(awkward.evaluate([WORDS], [LABELS[::-1]])),
    ]:
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(picture := io.BytesIO(), format="svg")
        assert b"$^$" in picture.getvalue()


def test_transitions_show_the_weights_and_what_is_forbidden():
    model, _ = model_of("forbidden")
    ax = plot.transitions(model)
    expected = {pair: value for pair, value in model.transition_features_.items() if abs(value) >= 0.05}
    assert numbers(ax) == pytest.approx(expected, abs=0.051)
    assert np.argwhere(ax.images[0].get_array().mask).tolist() == [[ticks(ax.yaxis).index("D")] * 2]
    assert ticks(plot.transitions(model, labels=["V", "N"]).yaxis) == ["N", "V"]


def test_of_many_labels_the_strongest_are_shown():
    labels = [f"L{n}" for n in range(80)]
    model = gmcrf.CRF([t.Nodes(t.word), t.Chain()]).fit([labels], [labels]).set_weights({("bias", "L70", "L3"): 9})
    assert numbers(plot.transitions(model, most=2)) == {("L70", "L3"): 9}
    scores = gmcrf.evaluate([[*labels, "L5"]], [[*labels, "L60"]])
    assert numbers(plot.confusion(scores, most=2)) == {("L5", "L5"): 1, ("L5", "L60"): 1, ("L60", "L60"): 1}


def test_marginals_are_those_of_the_model():
    model, _ = model_of("spans")
    x = ["that", "run", "zork"]
    rows = zip(x, model.predict_marginals_single(x))
    expected = {(word, label): 100 * p for word, row in rows for label, p in row.items() if p >= 0.005}
    assert numbers(plot.marginals(model, x)) == pytest.approx(expected, abs=0.51)
    assert ticks(plot.marginals(model, x * 30, start=88).yaxis) == x[1:]


def test_a_models_picture_needs_an_input():
    with pytest.raises(TypeError, match="give one input"):
        plot.graph(model_of("spans")[0])


def test_history_has_both_curves():
    model = gmcrf.CRF(patience=3).fit(*corpora.dicts(0), *corpora.dicts(1))
    for ax, key in zip(plot.history(model).figure.axes, ("objective", "dev"), strict=True):
        assert list(ax.lines[0].get_ydata()) == [entry[key] for entry in model.history_]
    with pytest.raises(ValueError, match="no history"):
        plot.history(model_of("hmm")[0])


def test_an_explanations_bars_sum_to_its_difference():
    model, x = model_of("spans")
    why = model.explain(x, 1)
    bars = [bar.get_width() for bar in plot.explanation(why, top=3).patches]
    assert (len(bars), sum(bars)) == (4, pytest.approx(why.difference))


@pytest.mark.parametrize("name", ["spans", "second order", "layers", "triangles", "graph", "grid"])
def test_a_graph_has_a_box_for_each_variable_and_a_square_for_each_factor(name):
    model, x = model_of(name)
    ax = plot.graph(model, x)
    best = model.predict_single(x)
    labels = [*best["tag"], *best["long"]] if name == "layers" else best
    assert [text.get_text().split("\n")[-1] for text in ax.texts] == list(map(str, labels))
    squares = sum(len(own.get_offsets()) for own in ax.collections if hasattr(own, "get_sizes"))
    assert (
        squares
        == {"spans": 4, "second order": 4 + 3, "layers": 2 + 2 + 3, "triangles": 4 + 2, "graph": 10, "grid": 4}[name]
    )
    assert_boxes_stand_clear(ax)


@pytest.mark.parametrize("name", BUILDERS)
def test_every_structure_is_shown(name):
    model, x = model_of(name)
    assert len(str(model.show(x)).splitlines()) == len(x) + 1
    assert f"{len(model.weights()):,} weights" in model._repr_html_()
    assert plot.transitions(model).images[0].get_array().ndim == 2


def test_a_parsers_tree_and_spans_are_drawn():
    model, x = parser()
    ax = plot.graph(model, x)
    leaves = sorted((text for text in ax.texts if text.get_text() in x), key=lambda text: text.get_position())
    assert [text.get_text() for text in leaves] == x and len(ax.texts) == len(x) + len(model.predict_single(x))
    likely = model.predict_marginals_single(x)[2, 5, "NP"]
    assert numbers(plot.marginals(model, x))["rice with forks [2:5]", "NP"] == round(100 * likely)
    assert html.fromstring(model.show([*x, "<i>"])._repr_html_()).text_content().count("<i>") == 1


def test_a_factor_graph_is_drawn_with_its_names():
    graph = gmcrf.FactorGraph()
    graph.add_variables(["rain", "wet", "alone"], [["no", "yes"], ["no", "yes"], ["a", "b"]])
    graph.add_factor(["rain", "wet"], np.log([[9, 1], [1, 3]]))
    graph.add_factor("alone", [0, 0])
    ax = plot.graph(graph)
    assert [text.get_text() for text in ax.texts] == ["rain", "wet", "alone"]
    assert_boxes_stand_clear(ax)
    expected = {("rain", "no"): 25, ("rain", "yes"): 75, ("wet", "yes"): 100, ("alone", "a"): 50, ("alone", "b"): 50}
    assert numbers(plot.marginals(graph, {"wet": "yes"})) == expected


@pytest.mark.parametrize("size", [1, 25])
def test_a_trees_boxes_stand_clear(size):
    rng = np.random.default_rng(size)
    tree = gmcrf.Tree(
        [-1, *(rng.integers(n) for n in range(1, size))], {"word": ["w" * rng.integers(1, 9) for _ in range(size)]}
    )
    assert_boxes_stand_clear(plot.tree(tree, ["X"] * size))


def test_of_a_large_tree_the_labelled_nodes_are_kept():
    tree = gmcrf.Tree([-1, *[0] * 2999, 2999], {"word": [f"node{n}" for n in range(3001)]})
    ax = plot.tree(tree, ["-"] * 3000 + ["TITLE"])
    assert [text.get_text() for text in ax.texts][-2:] == ["node2999", "node3000 → TITLE"]
    assert ax.get_title("left") == "200 of 3,001 nodes"


def test_without_matplotlib_the_error_names_the_extra():
    code = "import sys, gmcrf; gmcrf.CRF; sys.modules.setdefault('matplotlib', None); gmcrf.plot"
    assert b'pip install "gmcrf[plot]"' in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


def test_a_narrow_graph_has_room_for_its_legend():
    ax = plot.graph(*model_of("tree"))
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1


def test_an_explanation_without_a_rival_is_its_heading():
    ax = plot.explanation(gmcrf.CRF().fit([["a"]], [["D"]]).explain(["a"], 0))
    ax.figure.draw_without_rendering()
    assert ax.get_title("left").endswith("forbid every other label") and not ax.patches
