"""Looking at the start of a file, and the table of formats."""

import io
import os

import pytest

from gmcrf.errors import OptionError
from gmcrf.io import formats
from gmcrf.io.streams import peek, stream_of


def test_a_stream_gives_its_pieces_to_any_way_of_reading():
    def stream():
        return stream_of(iter([b"ab", b"", b"c\nd", b"e"]), "pipe")

    assert (stream().name, stream().read(), list(stream())) == ("pipe", b"abc\nde", [b"abc\n", b"de"])
    short = stream()
    assert [short.read1(1), short.read1(9), short.read(2), short.read()] == [b"a", b"b", b"c\n", b"de"]


def test_peek_reads_past_blanks_and_no_further():
    pieces = iter([b"\xef\xbb\xbf\n", b" \n", b"a O\n", b"b O\n"])
    head, source = peek(stream_of(pieces, "pipe"))
    assert (head, next(pieces)) == (b"\xef\xbb\xbf\n \na O\n", b"b O\n")
    assert (source.name, source.read()) == ("pipe", head)


def test_peek_leaves_a_file_or_a_folder_as_a_path(tmp_path):
    (tmp_path / "a").write_bytes(b"a O\n")
    assert peek(tmp_path / "a") == (b"a O\n", tmp_path / "a")
    assert peek(tmp_path) == (b"", tmp_path)


@pytest.mark.parametrize("name", formats.FORMATS)
def test_a_format_has_the_name_of_its_line(name):
    assert formats.format_named(name).name == name


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('{"text": "Ann", "label": []}\n', "json"),
        ("We met <who>Ann</who> in town.\n", "inline"),
        ("A\tw=a\tn:1\nB\tw=b\tn:2\n", "crfsuite"),
        ("a A\nb B\n", "columns"),
        ("", "columns"),
    ],
)
def test_sniff(text, name):
    format, source = formats.sniff(io.BytesIO(text.encode("utf-16")), "utf-16")
    assert (format.name, source.read().decode("utf-16")) == (name, text)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cvs", "no format 'cvs'; choose from .*columns, conllu"),
        ("no_such_module:Format", "cannot be imported: No module named"),
        ("os:Nothing", "cannot be imported"),
        ("os:getcwd", "not a subclass of gmcrf.extend.Format"),
    ],
)
def test_a_name_that_is_no_format(name, cause):
    with pytest.raises(OptionError, match=cause):
        formats.format_named(name)


def test_only_a_new_format_can_be_registered():
    with pytest.raises(TypeError, match="must be an instance"):
        formats.register_format(os.getcwd)
    with pytest.raises(ValueError, match="'json' is the name of a built-in format"):
        formats.register_format(formats.format_named("json"))
