"""Which format a file of semantic roles is in."""

from gmcrf.errors import DataError
from gmcrf.io.columns import conllu
from gmcrf.io.files import Source, name_of, read_text
from gmcrf.io.roles.propbank import COMMENTS, Penn, PropBank, places_of
from gmcrf.io.roles.propositions import RoleFile
from gmcrf.io.roles.ragged import Sheet
from gmcrf.io.roles.universal import Universal


def read_roles(source: Source, encoding: str = "utf-8", gold: bool = False) -> RoleFile:
    """Read a file of semantic roles. With `gold`, it must mark predicates and have a role column for each."""
    text, name = read_text(source, encoding), name_of(source)
    file = _detect_format(text, Sheet(text, name), gold)
    if gold and not len(file.propositions.predicates):
        raise DataError(f"{name}: the file marks no predicates, so it has no roles to learn from or to score")
    return file


def _detect_format(text: str, sheet: Sheet, gold: bool) -> RoleFile:
    first = next(sheet.paragraphs(COMMENTS), None)
    if first is None or not any(sheet.paragraphs("#")):
        raise DataError(f"{sheet.name}: the file has no sentences")
    if places := places_of(first.rows[0]):
        if first.rows[0][places.word] == "[WORD]":
            cause = "this is a skeleton, without words; fill them in with the corpus's own script first"
            raise sheet.fault(first.lines[0], cause)
        return PropBank(sheet, places, gold)
    if sheet.lines[0].startswith("# global.columns") and "UP:PRED" in sheet.lines[0]:
        raise sheet.fault(
            1, "Universal Propositions 2.0 is not read; give version 1.0, with a column for each predicate"
        )
    if first.rows[0][0].startswith("("):
        return Penn(text, sheet.name)
    if first.rows[0][0].startswith("#") or (first.rows[0][0][0].isdecimal() and len(first.rows[0]) >= conllu.WIDTH):
        return Universal(sheet, gold)
    raise sheet.fault(first.lines[0], "this is not CoNLL-2005, CoNLL-2012, PropBank, CoNLL-U or Penn brackets")
