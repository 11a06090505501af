import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import gmcrf
from gmcrf import CRF, DataError, Nodes, ParentChild, Tree
from gmcrf.data.trees import Trees
from gmcrf.io.markup.pages import Page
from gmcrf.templates import XPath, forbid_if, parent

DOCUMENT = b"""<list xmlns="urn:a" xmlns:s="urn:s" label="L">
  <item class="odd" s:n="3" label="I" label_class="C" labelL="T U" key="1">one<!-- -->two</item> <s:item label="I"/>
</list>"""  # its nodes: list, item, @class, @s:n, one, two, s:item


def page():
    return Page(DOCUMENT, hidden=["key"])


def values(field):
    return field.distinct(Trees.of([page().tree])).values()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("name()", ["list", "item", "class", "s:n", "", "", "s:item"]),
        ("@class", [None, "odd", None, None, None, None, None]),
        ("self::text()", [None, None, None, None, "one", "two", None]),
        ("count(ancestor::item)", ["0", "0", "1", "1", "1", "1", "0"]),
        ("/list/item/@s:n div 2", ["1.5"] * 7),
        ("boolean(child::s:*) or . = 'odd'", ["True", "False", "True", "False", "False", "False", "False"]),
        ("concat('a:b $c(', last())", ["a:b $c(1"] * 7),
        ("count(//@*)", ["2"] * 7),
        ("//@label | //@labelL | //@label_class | //@key", [None] * 7),
    ],
)
def test_the_value_at_each_node(expression, expected):
    assert values(XPath(expression)) == expected


def test_it_is_a_field_like_any_other():
    assert values(parent(XPath("@class").prefix(1))) == ["<none>", None, "o", "o", "o", "o", None]
    assert XPath("name()", "@class") == [XPath("name()"), XPath("@class")]


@pytest.mark.parametrize("expression", ["", "a[", "a[nothing()]", "a[$x]", "1) or (2", "count()", "a\0", "re:test(.)"])
def test_a_bad_expression_is_refused_at_once(expression):
    with pytest.raises(ValueError, match=r"the XPath .* is not valid"):
        XPath(expression)


def test_other_trees_are_refused():
    with pytest.raises(DataError, match=r"tree 0, node 0: .* needs trees that were read from XML or HTML"):
        XPath("name()").read(Trees.of([Tree([-1], {})]))


def test_a_model_is_saved_and_shared_between_threads(tmp_path):
    name, known = XPath("name()"), page()
    features = [name & parent(name), XPath("self::text()"), forbid_if(XPath("boolean(parent::*)"), ["L"])]
    model = CRF([Nodes(features), ParentChild()], c2=0.01, n_jobs=1).fit([known.tree], [known.labels])
    assert model.predict_single(known.tree) == known.labels
    expected = model.predict_marginals_single(known.tree)
    assert [row["L"] > 0 for row in expected] == [True, *[False] * 6]
    model.save(tmp_path / "model.crf")
    for copy in (gmcrf.load(tmp_path / "model.crf"), pickle.loads(pickle.dumps(model))):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(copy.predict_marginals_single, [known.tree, page().tree] * 50)) == [expected] * 100
