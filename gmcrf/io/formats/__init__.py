"""The table of the file formats that taggers read and write. A format is imported only when it is used."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from gmcrf.errors import OptionError

if TYPE_CHECKING:
    from gmcrf.io.files import Source
    from gmcrf.io.formats.base import Format

# In the order in which they are asked whether a file is theirs.
FORMATS = {
    "huggingface": "gmcrf.io.formats.huggingface:TokenRecords",
    "json": "gmcrf.io.formats.annotated:Exports",
    "prodigy": "gmcrf.io.formats.annotated:Prodigy",
    "doccano": "gmcrf.io.formats.annotated:Doccano",
    "label-studio": "gmcrf.io.formats.annotated:LabelStudio",
    "spacy": "gmcrf.io.formats.annotated:SpacyPairs",
    "dataturks": "gmcrf.io.formats.annotated:Dataturks",
    "brat": "gmcrf.io.formats.annotated:Brat",
    "xml": "gmcrf.io.formats.annotated:XmlRecords",
    "crfsuite": "gmcrf.io.formats.crfsuite:AttributeLines",
    "inline": "gmcrf.io.formats.annotated:InlineTags",
    "plain": "gmcrf.io.formats.plain:PlainText",
    "columns": "gmcrf.io.formats.columns:ColumnFiles",
    "conllu": "gmcrf.io.formats.columns:Conllu",
    "csv": "gmcrf.io.formats.columns:Csv",
    "word-tag": "gmcrf.io.formats.columns:WordTags",
}
DEFAULT = "gmcrf.io.formats.columns:TokenRows"  # for a file that no format recognises

_registered: dict[str, "Format"] = {}


def register_format(format: "Format") -> None:
    """Add a file format to this process. It is then known by its name, and asked about a file before the others.

    Args:
        format: An instance of your subclass of `Format`. It replaces an earlier one of the same name.
    """
    from gmcrf.io.formats.base import Format

    if not isinstance(format, Format):
        raise TypeError(f"a format must be an instance of a subclass of gmcrf.extend.Format, not {format!r:.60}")
    if format.name in FORMATS:
        raise ValueError(f"{format.name!r} is the name of a built-in format")
    _registered[format.name] = format


def format_named(name: str) -> "Format":
    """Return the format of this name, or the one that is defined at `module:Class`."""
    if not isinstance(name, str):
        raise OptionError(f"format must be a name, not {name!r:.60}; give your format to register_format first")
    if name in _registered:
        return _registered[name]
    if name not in FORMATS and ":" not in name:
        known = ", ".join(sorted([*FORMATS, *_registered]))
        raise OptionError(f"there is no format {name!r}; choose from {known}, or give module:Class")
    return _import_format(FORMATS.get(name, name))


@cache
def _import_format(path: str) -> "Format":
    from gmcrf.io.formats.base import Format

    try:
        cls = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise OptionError(f"the format {path} cannot be imported: {error}") from error
    if not (isinstance(cls, type) and issubclass(cls, Format)):
        raise OptionError(f"{path} is not a subclass of gmcrf.extend.Format")
    if cls.__abstractmethods__ or not hasattr(cls, "name"):
        raise OptionError(f"the format {path} needs a `name` and a method `chunks`")
    return cls()


def format_for_output(name: str, holds: str) -> "Format":
    """Return the format that a file's name asks for. Of several, one that `holds` the same kind of input goes first."""
    from gmcrf.io.new_files import suffix_of

    formats = list(map(format_named, [*_registered, *FORMATS]))
    claims = [format for format in formats if suffix_of(name) in format.suffixes]
    if not claims:
        known = ", ".join(sorted(format.name for format in formats if format.writes()))
        raise OptionError(f"{name}: the name tells no format; give one of {known} with --to, or format= in Python")
    return next((format for format in claims if format.holds == holds), claims[0])


def format_of(source: "Source", name: str | None, encoding: str = "utf-8") -> tuple["Format", "Source"]:
    """Return the format that is named or else recognised, and the source to read from now."""
    return (format_named(name), source) if name else sniff(source, encoding)


def sniff(source: "Source", encoding: str = "utf-8") -> tuple["Format", "Source"]:
    """Recognise a file's format by its name and start. Return it, and the source to read from now."""
    from gmcrf.io.compression import plain_name
    from gmcrf.io.files import name_of
    from gmcrf.io.formats import unread
    from gmcrf.io.streams import is_folder, peek_text

    name = name_of(source)
    if is_folder(source):
        return format_named(_format_of_folder(name)), source
    unread.check_name(name)
    head, source = peek_text(source, encoding)
    for registered in _registered.values():
        if registered.recognises(head, plain_name(name)):
            return registered, source
    unread.check_start(head, name)
    format = next((format for format in map(format_named, FORMATS) if format.recognises(head, plain_name(name))), None)
    return format or format_named(DEFAULT), source


def _format_of_folder(folder: str) -> str:
    from gmcrf.io.annotations.plain import paths
    from gmcrf.io.formats import unread
    from gmcrf.io.new_files import suffix_of

    names = list(paths(folder))
    suffixes = list(map(suffix_of, names))
    if ".ann" in suffixes:
        return "brat"
    for name in names:
        unread.check_name(name)
    return "xml" if 2 * suffixes.count(".xml") >= max(len(names), 1) else "inline"
