"""The lines of CRFsuite's data files: a label, then attributes, divided by tabs."""

cimport gmcrf._kernels.numpy_api as cnp
from cpython.ref cimport PyObject
from libc.math cimport fabs
from libc.stdint cimport int64_t
from libcpp.string cimport string
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied
from gmcrf._kernels.feature_dicts cimport add_record, item_from

from gmcrf._kernels.feature_dicts import LARGEST_VALUE

cnp.import_array()

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** after, PyObject* overflow) except? -1  # in any locale

cdef double LARGEST = LARGEST_VALUE

cdef enum Value:
    ABSENT
    NUMBER
    TEXT  # its value is that of any number that it starts with, and otherwise 0


class Unusable(Exception):
    """The line's number, and what is wrong there."""


cdef inline bint ends_field(char c) noexcept:
    return c == c"\t" or c == c"\n"


cdef inline const char* field_end(const char* at) noexcept:
    while not ends_field(at[0]):
        at += 1
    return at


cdef const char* read_name(const char* at, string& name, bint to_colon) except NULL:
    """Append the name without its escapes, and return where it ends."""
    cdef const char* run = at
    while not ends_field(at[0]) and not (to_colon and at[0] == c":"):
        if at[0] == c"\\" and (at[1] == c":" or at[1] == c"\\"):
            name.append(run, at - run)
            at += 1
            run = at
        at += 1
    name.append(run, at - run)
    return at


cdef Value read_value(const char* at, const char* end, double* value) noexcept:
    """Of what follows a name, up to the end of its field."""
    cdef char* after
    value[0] = 1
    if end - at < 2:
        return ABSENT
    at += 1
    while at[0] == c" ":
        at += 1
    try:
        value[0] = PyOS_string_to_double(at, &after, NULL)
    except ValueError:
        value[0] = 0
        return TEXT
    while after[0] == c" ":
        after += 1
    if after == end:
        return NUMBER
    if not fabs(value[0]) <= LARGEST:  # such as the "inf" of "info"
        value[0] = 0
    return TEXT


cdef class Rows:
    """The tokens of a text whose lines all end in LF. Without `labelled`, first fields are attributes too.

    tokens, labels  an Item and a string for each token
    lines           each token's line number
    spans           (tokens, 2): where in the text each token's label lies
    offsets         each sequence's share of the tokens
    weights         of each sequence
    doubt           the first (line, field) with a value that is no number, or None
    """

    cdef readonly list tokens, labels, weights
    cdef readonly object lines, spans, offsets, doubt

    def __init__(self, bytes text not None, int64_t line, bint labelled):
        cdef const char* start = text
        cdef const char* at = start
        cdef const char* after
        cdef const char* end
        cdef vector[int64_t] lines, spans, offsets = [0]
        cdef string name, records
        cdef double value, weight = 1
        cdef Value kind
        cdef dict known = {}
        if not text.endswith(b"\n\n"):
            raise ValueError("the text must end in an empty line")
        self.tokens, self.labels, self.weights = [], [], []
        while at < start + len(text):
            after = at
            while after[0] == c" " or after[0] == c"\t":
                after += 1
            if after[0] == c"\n":
                if <int64_t>lines.size() > offsets.back():
                    offsets.push_back(lines.size())
                    self.weights.append(weight)
                    weight = 1
                at, line = after + 1, line + 1
                continue
            name.clear()
            after, end = read_name(at, name, True), field_end(at)
            kind = read_value(after, end, &value)
            if name == b"@weight" or (at[0] == c"@" and end[0] == c"\n" and name.size() > 1):
                if name != b"@weight" or kind != NUMBER or not 0 <= value <= 1e12 or end[0] != c"\n":
                    raise Unusable(line, "a declaration is @weight:x, with x from 0 to 1e12, alone on its line")
                at, line, weight = end + 1, line + 1, value
                continue
            spans.push_back(at - start)
            if labelled:
                if kind != NUMBER:  # the colon belongs to the label, as in nmod:poss
                    read_name(after, name, False)
                label = (<bytes>name).strip(b" ").decode()
                self.labels.append(known.setdefault(label, label))
                at = end
            spans.push_back(at - start)
            records.clear()
            while at[0] != c"\n":
                if at[0] == c"\t":
                    at += 1
                    continue
                name.clear()
                after = read_name(at, name, True)
                end = field_end(after)
                if read_value(after, end, &value) == TEXT and self.doubt is None:
                    self.doubt = line, at[:end - at].decode()
                if not fabs(value) <= LARGEST:
                    raise Unusable(line, f"{at[:end - at].decode()!r:.60}: values must be finite and at most {LARGEST}")
                add_record(records, name.data(), name.size(), value)
                at = end
            self.tokens.append(item_from(records))
            lines.push_back(line)
            at, line = at + 1, line + 1
        self.lines = copied(cnp.NPY_INT64, lines.data(), lines.size())
        self.spans = copied(cnp.NPY_INT64, spans.data(), spans.size()).reshape(-1, 2)
        self.offsets = copied(cnp.NPY_INT64, offsets.data(), offsets.size())
