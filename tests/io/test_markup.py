import pickle
import random

import pytest
from lxml import etree

from gmcrf import DataError
from gmcrf.io.markup.attributes import MANY_ATTRIBUTES
from gmcrf.io.markup.pages import NO_LABEL, Page, read_pages
from gmcrf.io.markup.parsing import DEEPEST

XHTML = """<?xml version="1.0" encoding="iso-8859-1"?>\r
<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN" "xhtml1-strict.dtd" [<!ENTITY me "a > b"><!-- <i>'s -->]>
<html xmlns="http://www.w3.org/1999/xhtml" xml:lang='fr'><?skip <i>?>
  <a  slot = 'link' href="x?a=1&amp;b=>" slot_href="url" slotL="one two" tuple="1"
  >caf\xe9&nbsp;&me;<!-- <b> --><![CDATA[<i>]]></a><br />
</html>""".encode("latin-1")
HTML = b"""<!doctype html><TITLE>a <b> c</TITLE><script>if (a<b) x = "<p>"</script>
<UL Class=menu hidden><li><a href='/a b/\xc3\xa9' @click="go()">one<li>two &copy; 1 < 2</b></ul><img src=a/>"""


def words(page):
    return [word for word in page.tree.columns["word"] if word is not None]


def test_elements_attributes_and_texts_are_nodes():
    page = Page(XHTML, "slot", ["tuple"])
    assert list(page.tree.columns["name"]) == ["html", "@xml:lang", "a", "@href", "#text", "#text", "br"]
    assert page.tree.parents.tolist() == [-1, 0, 0, 2, 2, 2, 0]
    assert words(page) == ["fr", "x?a=1&b=>", "café\xa0a > b", "<i>"]
    assert page.labels == [NO_LABEL, NO_LABEL, "link", "url", "one", "two", NO_LABEL]
    assert b"slot" not in etree.tostring(page.root) and b"tuple" not in etree.tostring(page.root)


def test_only_the_changed_labels_are_written():
    page = Page(XHTML, "slot", ["tuple"])
    assert page.relabelled(page.labels) == XHTML
    expected = XHTML.replace(b" = 'link'", b'="new"').replace(b' slot_href="url"', b"")
    expected = expected.replace(b'"one two"', b'"NOANN two"').replace(b"<br />", b'<br slot="7" />')
    assert page.relabelled([None, None, "new", None, None, "two", 7]) == expected


def test_broken_html_stays_as_it_was():
    page = Page(HTML)
    labels = [None if name in ("html", "head", "body") else "x" for name in page.tree.columns["name"]]
    assert Page(page.relabelled(labels)).relabelled([None] * len(labels)) == HTML


@pytest.mark.parametrize(
    "data",
    [
        XHTML,
        HTML,
        b'<!DOCTYPE a [<!ENTITY e "x<i/>">]><a>&e;</a>',
        b"<html><p>in</p></html><p>after",
        b"<html><p a=1 b= >x<p c>y",
        "<a>é</a>".encode("utf-16"),
    ],
)
def test_any_label_is_read_back(data):
    page, rng = Page(data), random.Random(0)
    odd = ['"><script>', "a b\tc\n", "100%20", "é中&amp;'", NO_LABEL]
    for _ in range(10):
        labels = rng.choices(odd, k=len(page.tree))
        again = Page(page.relabelled(labels, [0.5] * len(labels)))
        assert again.labels == labels
        assert again.tree.columns["name"] == page.tree.columns["name"]


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        ("<html><p>é“".encode(), "utf-8"),
        ("<html><p>é“".encode("utf-8-sig"), "latin-1"),
        ("<html><p>é“".encode("utf-16"), "utf-8"),
        ("<html><p>é“".encode("cp1252"), "cp1252"),
        ("<html><!-- <meta charset=koi8-r> --><meta charset=ISO-8859-1><p>é“".encode("cp1252"), None),
        ('<html><meta http-equiv=content-type content="text/html; charset=gbk"><p>é“'.encode("gbk"), None),
        ("<html><meta charset=utf-16><p>é“".encode(), None),
        ("<html><meta charset=latin-1><p>é“".encode("cp1252"), None),
        (f"<html><body>{'far ' * 999}<meta charset=cp1252><p>é“".encode("cp1252"), None),
        ("<html><meta charset=latin-1><p>é“".encode(), "utf-8"),
    ],
)
def test_charsets(data, encoding):
    page = Page(data, encoding=encoding)
    assert words(page)[-1] == "é“"
    assert page.relabelled(page.labels) == data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"<a>\n<b>\n</a>", "line 3: malformed XML: .*mismatch"),
        (b"<a>\n&nothing;</a>", "line 2: malformed XML: .*nothing"),
        (b"<a/>\n<a/>", "line 2: malformed XML: Extra content"),
        (b"<a>\n\xe9</a>", "line 2: the text is not utf-8; .*--encoding"),
        (b" \n", "the document is empty"),
    ],
)
def test_faults_have_a_place_and_a_cause(data, message):
    with pytest.raises(DataError, match=rf"^a\.xml(, |: ){message}"):
        Page(data, name="a.xml")


def test_no_other_file_is_read(tmp_path):
    (tmp_path / "text").write_text("private")
    (tmp_path / "dtd").write_text('<!ENTITY e "private">')
    text, dtd = (tmp_path / "text").as_uri(), (tmp_path / "dtd").as_uri()
    assert words(Page(f'<!DOCTYPE a SYSTEM "{dtd}"><a>&eacute;</a>'.encode())) == ["é"]
    for doctype in (f'SYSTEM "{dtd}"', f'[<!ENTITY e SYSTEM "{text}">]', f'[<!ENTITY % p SYSTEM "{dtd}"> %p;]'):
        with pytest.raises(DataError, match=r"line 1: .*Entity '[ep]' not defined"):
            Page(f"<!DOCTYPE a {doctype}><a>&e;</a>".encode())


@pytest.mark.parametrize("html", [False, True])
def test_deep_nesting_is_whole_or_refused(html):
    def nested(depth):
        return Page(b"<div>" * depth + b"end" + b"</div>" * depth, html=html)

    page = nested(DEEPEST - 2)
    assert words(page) == ["end"]
    assert Page(page.relabelled(["x"] * len(page.tree)), html=html).labels == ["x"] * len(page.tree)
    for depth in (DEEPEST + 1, 5000):
        with pytest.raises(DataError, match="line 1: elements are nested more than 2,000 deep"):
            nested(depth)


def test_huge_scripts_and_many_siblings():
    page = Page(b"<html><script>" + b"x<y;" * 3_000_000 + b"</script><body>" + b"a<br>" * 5000)
    assert len(words(page)) == 5001
    labels = [str(n) for n in range(len(page.tree))]
    assert Page(page.relabelled(labels)).labels == labels


def test_a_folder(tmp_path):
    (tmp_path / "more").mkdir()
    with pytest.raises(DataError, match="has no files"):
        list(read_pages(tmp_path))
    files = {"a.html": XHTML, "more/b.html": b'<?xml version="1.0"?><p>x<br>', "c.txt": b"", ".d.xml": b""}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert [words(page)[0] for page in read_pages(tmp_path)] == ["fr", "x"]


def test_real_pages_are_written_back_exactly(data):
    for page in read_pages(data / "trees/xml/soccer", "slot"):
        with open(page.tree.place, "rb") as file:
            assert page.relabelled(page.labels) == file.read()


@pytest.mark.parametrize("html", [False, True])
def test_a_hidden_name_hides_its_family(html):
    data = b'<a rows="1" row="1" rowL="2" row_rows="3" row-confidence="1" row-confidenceL="1">x</a>'
    page = Page(data, "slot", ["row"], html=html)
    assert [name for name in page.tree.columns["name"] if name[0] == "@"] == ["@rows"]
    assert page.relabelled(page.labels) == data


@pytest.mark.parametrize("html", [False, True])
@pytest.mark.parametrize("name", ["option", "optgroup", "track"])
def test_the_label_of_html_is_neither_read_nor_written(name, html):
    text = f'<html xmlns="http://www.w3.org/1999/xhtml"><body><{name} label="Real"/></body></html>'
    with pytest.raises(DataError, match=f"<{name}> .*--label"):
        Page(text, html=html)
    page = Page(text.replace(' label="Real"', ""), html=html)
    with pytest.raises(DataError, match="--label"):
        page.relabelled(["x"] * len(page.tree))
    assert b'label="Real"' in Page(text, "slot", html=html).relabelled(["x"] * (len(page.tree) + 1))
    assert Page(f'<menu><{name} label="x"/></menu>').labels == [NO_LABEL, "x"]


def test_each_attribute_has_its_own_label():
    page = Page('<a xmlns:x="u" x.y="1" x:y="2" x.3a.y="3" é="4" è="5"/>')
    assert Page(page.relabelled("ABCDEF")).labels == list("ABCDEF")


def test_old_confidences_are_dropped():
    page = Page(Page('<a b="1">x</a>').relabelled("ABC", [0.5] * 3))
    assert page.relabelled([None] * 3) == b'<a b="1">x</a>'


def test_a_string_is_written_in_its_declared_encoding():
    page = Page(XHTML.decode("latin-1"), "slot")
    assert words(page) == words(Page(XHTML, "slot"))
    assert page.relabelled(page.labels) == XHTML


@pytest.mark.parametrize("data", [XHTML, HTML])
def test_a_tree_is_pickled(data):
    tree = Page(data, "slot", ["tuple"]).tree
    again = pickle.loads(pickle.dumps(tree))
    assert list(again) == list(tree)
    assert etree.tostring(again.objects[0]) == etree.tostring(tree.objects[0])


@pytest.mark.parametrize("body", ["", "<body>"])
def test_the_body_begins_where_a_browser_begins_it(body):
    text = f"<!doctype html><title>T</title><main label=a>one</main>{body}<p label=b>two"
    root = Page(text).root
    assert [[child.tag for child in part] for part in root] == [["title"], ["main", "p"]]


@pytest.mark.parametrize(
    "declared, codec, text",
    [
        ("gb2312", "gbk", "镕"),
        ("shift_jis", "cp932", "①"),
        ("euc-kr", "cp949", "똠"),
        ("big5", "cp950", "碁"),
        ("big5", "cp950", "€"),
        ("gb2312", "gb18030", "€"),
        ("cp949", "cp949", "똠"),
    ],
)
def test_a_declared_charset_stands_for_its_superset(declared, codec, text):
    page = Page(f"<html><meta charset={declared}><p>{text}".encode(codec))
    assert page.root.findtext("body/p") == text


@pytest.mark.parametrize("html", [False, True])
def test_an_element_with_many_attributes_is_labelled_like_any_other(html):
    count = 2 * MANY_ATTRIBUTES
    data = ("<div " + " ".join(f'a{n}="{n} &amp;"' for n in range(count)) + ">t<b>u</b></div>").encode()
    page = Page(data, html=html)
    assert words(page) == [*(f"{n} &" for n in range(count)), "t", "u"]
    labels = [NO_LABEL if name in ("html", "body") else f"L{n}" for n, name in enumerate(page.tree.columns["name"])]
    labelled = Page(page.relabelled(labels), html=html)
    assert labelled.labels == labels
    assert words(labelled) == words(page) and b"label" not in etree.tostring(labelled.root)
    assert labelled.relabelled([None] * len(labels)) == data
