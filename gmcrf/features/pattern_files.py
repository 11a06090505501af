"""Template files of CRF++ and Wapiti."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property

from gmcrf.errors import DataError, DataWarning
from gmcrf.features.fields import FURTHEST_OFFSET, Field, Pattern
from gmcrf.io.files import Source, name_of, read_text

MOST_COLUMNS = 100_000

_MACRO = re.compile(
    r"""%([xtm])\[ \s*(@?)\s*([-+]?[0-9]{1,9})\s*, \s*([0-9]{1,9})\s* (?:,\s*"((?:[^"\\]|\\.)*)"\s*)? \]""",
    re.IGNORECASE | re.VERBOSE,
)
_ONLY_WAPITI = re.compile(r"^\*|^[ub](\s*$|.*%)|%[XtTmM]\[|%x\[\s*@")
_CLASSES = {"d": "0-9", "a": "A-Za-z", "w": "A-Za-z0-9", "l": "a-z", "u": "A-Z", "p": r"!-/:-@\[-`{-~", "s": r" \t-\r"}


def read_patterns(source: Source, encoding: str) -> tuple[list[Pattern], list[Pattern]]:
    """Read a template file, as the patterns that score a label and those that score a pair of labels.

    A file is read as Wapiti's if it uses anything that CRF++ lacks.
    """
    lines = [line.strip() for line in re.split(r"\r\n?|\n", read_text(source, encoding))]
    wapiti = any(_ONLY_WAPITI.search(line.partition("#")[0]) for line in lines)
    unigrams, bigrams = [], []
    for number, line in enumerate(lines, 1):
        origin = f"{name_of(source)}, line {number}"
        if wapiti:
            if re.match(r"[^#\s]+#\S*%", line):
                raise DataError(f"{origin}: the file uses Wapiti's syntax, in which # would cut this template short")
            line = line.partition("#")[0].rstrip()
            line = line[:1].lower() + line[1:]
        if not line or line.startswith("#"):
            continue
        if line[0] not in ("ub*" if wapiti else "UB"):
            message = f"{origin}: a template starts with U, B or *, not {lines[number - 1][0]!r}"
            if wapiti or "%" in line:
                raise DataError(message)
            warnings.warn(f"{message}; the line is skipped, as in CRF++", DataWarning, stacklevel=3)
            continue
        pattern = parse_pattern(line, "wapiti" if wapiti else "crfpp", origin)
        if line[0] in "Uu*":
            unigrams.append(pattern)
        if line[0] in "Bb*":
            bigrams.append(pattern)
    if not unigrams and not bigrams:
        raise DataError(f"{name_of(source)}: the file holds no template")
    return unigrams, bigrams


def parse_pattern(line: str, dialect: str, origin: str) -> Pattern:
    """Parse one line, in the dialect "crfpp" or "wapiti". `origin` says where it is from."""
    literals, fields, done = [], [], 0
    while (start := line.find("%", done)) >= 0:
        macro = _MACRO.match(line, start)
        if macro is None or (macro[5] is None) != (macro[1] in "xX"):
            raise DataError(
                f"{origin}: cannot read {line[start : start + 24]!r}; "
                'a macro is %x[row,column], %t[row,column,"regex"] or %m[row,column,"regex"]'
            )
        command, at, row, column, regex = macro.groups()
        if abs(int(row)) > FURTHEST_OFFSET or (at and not int(row)):
            raise DataError(f"{origin}: the row {at}{row} is out of range")
        if int(column) >= MOST_COLUMNS:
            raise DataError(f"{origin}: the column {column} is past the limit of {MOST_COLUMNS:,} columns")
        transforms = () if command == "x" else (WapitiMacro(command, regex or ""),)
        offset = int(row) - (bool(at) and int(row) > 0)  # @1 is the first token
        fields.append(Field(int(column), transforms, offset, absolute=bool(at), dialect=dialect))
        literals.append(line[done:start])
        done = macro.end()
    return Pattern((*literals, line[done:]), tuple(fields), origin)


@dataclass(frozen=True)
class WapitiMacro:
    """Wapiti's %t, which tests, or %m, which matches, on UTF-8 bytes. A capital lowers the result's ASCII letters."""

    command: str
    regex: str

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        """The regex in Python's syntax. Wapiti's have no groups, brackets or +, and their * is not greedy."""
        source = self.regex.encode().decode("latin-1")
        pieces = [r"\A"] if source.startswith("^") else []
        for item in re.finditer(r"(\\.|.)([*?]?)", source.removeprefix("^"), re.DOTALL):
            atom, repeat = item.groups()
            if item[0] == "$" and item.end() == item.endpos:
                piece = r"\Z"
            elif len(atom) == 2 and atom[1].lower() in _CLASSES:
                piece = f"[{'^' * atom[1].isupper()}{_CLASSES[atom[1].lower()]}]"
            else:
                piece = "." if atom == "." else re.escape(atom[-1])
            pieces.append(piece + repeat.replace("*", "*?"))
        return re.compile("".join(pieces).encode("latin-1"), re.DOTALL)

    def apply(self, word: str) -> bytes:
        text = word.encode("utf-8", "surrogatepass")
        if self.command in "tT":
            return b"true" if self._pattern.search(text) else b"false"
        if self.command in "mM":
            text = match[0] if (match := self._pattern.search(text)) else b""
        return text.lower() if self.command.isupper() else text

    def __str__(self) -> str:
        return f'%{self.command}"{self.regex}"' if self.regex else f"%{self.command}"
