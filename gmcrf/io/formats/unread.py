"""Formats that are known and not read. Each is refused by name, with a way in."""

import os
import re

from gmcrf.errors import DataError
from gmcrf.io.json_shapes import FROM_TABLE, refusal
from gmcrf.io.new_files import suffix_of

_FROM_DOC_BIN = (
    "in Python, json.dump([doc.to_json() for doc in "
    "spacy.tokens.DocBin().from_disk(PATH).get_docs(spacy.vocab.Vocab())], "
    'open("data.json", "w"))'
)
_FROM_INCEPTION = "export the project from INCEpTION or WebAnno as CoNLL 2002 or CoNLL-U"
_FROM_PYTHON = "load it in Python, and save its texts and (start, end, label) spans with gmcrf.write"
_ARROW = ("an Arrow file", FROM_TABLE.format("datasets.Dataset.from_file(PATH)"))
_SAVED_DATA_SET = (
    "part of a saved Hugging Face data set",
    FROM_TABLE.format('datasets.load_from_disk(FOLDER)["train"]'),
)

_TREE = r"\( ?(?:TOP|ROOT)?\s*\([A-Z][\w=-]*\s+\("
_HEADER = r'(?=.*[,;\t])(?=.*(?i:token|word|text|sentence|tag|label))[\w ,;\t"#.:-]+\r?\n'
_LIST = r"""\[(?:'[^'\n]+',? ['"]|""[^"\n]+"", ?""|\{['"]+\w|[(\[]\d+, )"""

# Each has its name, and the way in.
_BY_SUFFIX = {
    ".parquet": ("a Parquet file", FROM_TABLE.format("datasets.Dataset.from_parquet(PATH)")),
    ".arrow": _ARROW,
    ".feather": ("a Feather file", FROM_TABLE.format("pandas.read_feather(PATH)")),
    ".spacy": ("a spaCy DocBin", _FROM_DOC_BIN),
    ".xmi": ("UIMA XMI", _FROM_INCEPTION),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), ("an Excel or OpenDocument workbook", "save the sheet as CSV in UTF-8")),
    **dict.fromkeys((".pkl", ".pickle"), ("a pickle", f"if you trust it, {_FROM_PYTHON}")),
    **dict.fromkeys((".pdf", ".docx", ".odt"), ("a PDF or a word processor's file", "save it as plain text in UTF-8")),
}
_BY_START = {
    r"PAR1\x15": _BY_SUFFIX[".parquet"],
    r"ARROW1\0": _BY_SUFFIX[".feather"],
    r"%PDF-\d": _BY_SUFFIX[".pdf"],
    r"SQLite format 3\0": ("an SQLite database", "export the data from its tool, as with prodigy db-out NAME"),
    r"#FORMAT=WebAnno TSV": ("WebAnno TSV", _FROM_INCEPTION),
    r"(?:<\?[^>]*>\s*)?<xmi:XMI\b": _BY_SUFFIX[".xmi"],
    r'\{\s*"(?:%TYPES|%HEADER|_context)"': ("UIMA's JSON", _FROM_INCEPTION),
    r"(?:<[?!][^>]*>\s*)*<GateDocument\b": ("GATE's XML", "in GATE, save the document as Inline XML"),
    r"(?:<[?!][^>]*>\s*)*<collection\b[^>]*>\s*<source\b": ("BioC", _FROM_PYTHON),
    r"(?:<[?!][^>]*>\s*)*<(?:FoLiA|NAF|D-Spin)\b": ("FoLiA, NAF or TCF", _FROM_PYTHON),
    r"\d+\|t\|.*\n\d+\|a\|": ("PubTator", _FROM_PYTHON),
    r'\[\s*\{\s*(?:"id": *\w+,\s*)?"paragraphs"': (
        "the training JSON of spaCy 2",
        f"make a DocBin of it with spacy convert, and then {_FROM_DOC_BIN}",
    ),
    r"""(?:\w+ *= *)?\[\s*\(\s*["'].*\s*\{\s*["']entities["']""": (
        "a Python list of spaCy's pairs",
        'in Python, json.dump(THE_LIST, open("data.json", "w"))',
    ),
    # A header, and then a row in which a cell spells a list of strings, of dicts or of tuples.
    rf'{_HEADER}(?:.*\n){{0,5}}?(?:.*[,;\t])?"?{_LIST}': (
        "a table whose cells spell lists",
        "save the table with to_json instead of to_csv; or in Python, turn those cells into lists, as "
        "ast.literal_eval does if they have commas, and then " + FROM_TABLE.format("table").removeprefix("in Python, "),
    ),
    r"(?:.*\n){0,20}?.*?<START:\w+> [^<\n]* <END>": (
        "OpenNLP's format of names",
        """make inline tags with sed -E 's/<START:([^>]*)> /<ENAMEX TYPE="\\1">/g; s| <END>|</ENAMEX>|g'""",
    ),
}
# Compiling all those patterns would slow down every command, so this one goes first.
_ANY_SIGN = ("PAR1", "ARROW1", "%PDF", "SQLite", "#FORMAT", "<", "{", "[", "(")
_INNER_SIGNS = ("|t|", "entities", "<START:", "['", '[""', "[{", "[(", "[[")


def check_name(name: str) -> None:
    """Refuse a file whose name shows a format that is not read."""
    known = _SAVED_DATA_SET if os.path.basename(name) == "dataset_dict.json" else _BY_SUFFIX.get(suffix_of(name))
    if known and os.path.isfile(name):
        raise refusal(name, *known)


def check_start(head: str, name: str) -> None:
    """Refuse a file whose start shows a format that is not read."""
    head = head[:4096].lstrip()
    if not (head.startswith(_ANY_SIGN) or any(sign in head for sign in _INNER_SIGNS)):
        return
    if re.match(_TREE, head):
        raise DataError(f"{name}: this is a treebank, which only gmcrf train --task parse, nodes or functions reads")
    known = next((known for pattern, known in _BY_START.items() if re.match(pattern, head)), None)
    if known:
        raise refusal(name, *known)
