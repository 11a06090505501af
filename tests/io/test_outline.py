from gmcrf.io.markup.outline import Outline, join_texts


def shape(node):
    return [shape(child) for child in node.children] if node.children else f"{node.name} {node.text}"


def test_only_what_a_reader_sees_is_kept_and_single_children_are_merged():
    outline = Outline(
        "<title>T</title><div><div><p><!-- c --><a href=' /x '><b>One</b></a><img src=y><script>s</script>two"
    )
    assert shape(outline.nodes[0]) == [[["@href /x", "#text One"], "#text two"]]
    assert [element.tag for element in outline.nodes[1].elements] == ["html", "body", "div", "div", "p"]
    assert outline.tree.parents.tolist() == [-1, 0, 1, 2, 2, 1]
    assert (outline.nodes[1].size, outline.nodes[1].linked, outline.nodes[1].pictured) == (6, 3, True)


def test_texts_join_as_they_are_shown():
    outline = Outline(
        "<p>un<b>believ</b>able, <i>is</i> <i>it</i><!-- -->?<br>Yes\x01.</p><pre><b>a</b>\n<b>b</b></pre>end"
    )
    assert join_texts(outline.texts(outline.nodes[0])) == "unbelievable, is it? Yes. a b end"


def test_attributes_that_hold_fields_are_leaves():
    page = "<p><a href=1><img alt='A cat'></a><a href=2 title='Long title'>Long…</a><time datetime=2024-03-05></time>"
    leaves = [(node.name, node.text) for node in Outline(page).nodes if node.name[0] == "@"]
    assert leaves == [
        ("@href", "1"),
        ("@title", "A cat"),
        ("@href", "2"),
        ("@title", "Long title"),
        ("@datetime", "2024-03-05"),
    ]


def test_leaves_between_links_get_holders():
    assert shape(Outline("<p>x<a href=1>A</a>y<a href=2>B</a>").nodes[1]) == [
        ["#text x"],
        ["@href 1", "#text A"],
        ["#text y"],
        ["@href 2", "#text B"],
    ]


def test_a_page_needs_no_body_tag():
    outline = Outline("<!doctype html><meta charset=utf-8><title>T</title><nav>One</nav><main>Two</main><p>Three")
    assert join_texts(outline.texts(outline.nodes[0])) == "One Two Three" and outline.root.findtext("head/title") == "T"
