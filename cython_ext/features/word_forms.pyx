"""Functions of word types, which a model meets by the ten thousand in its first second."""

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport indices_of, int32s, new_matrix, offsets_of

import unicodedata

cnp.import_array()

cdef extern from "Python.h":
    enum:
        PyUnicode_4BYTE_KIND
    str PyUnicode_FromKindAndData(int kind, const void* characters, Py_ssize_t size)

SCRIPTS = {"CJK": "c", "HIRAGANA": "h", "KATAKANA": "k", "HANGUL": "g"}

cdef enum:
    UNCLASSIFIED, ITSELF, DROPPED

cdef unsigned char[0x110000] SYMBOLS  # filled as characters are met


cdef int symbol_of(Py_UCS4 character) except -1:
    category = unicodedata.category(character)
    if category[0] not in "LN":
        return DROPPED if category[0] == "M" else ITSELF
    if category in ("Lo", "Lm"):  # no case: the script tells more, as with kanji and kana
        return ord(SCRIPTS.get(unicodedata.name(character, "").replace("-", " ").partition(" ")[0], "l"))
    return ord("d" if category[0] == "N" else "x" if category == "Ll" else "X")


def shape(Py_ssize_t longest, word):
    """Each character's class, with runs cut to `longest`."""
    cdef vector[Py_UCS4] symbols
    cdef Py_UCS4 character
    cdef unsigned code
    cdef Py_ssize_t run = 0
    for character in str(word):
        code = character
        if SYMBOLS[code] == UNCLASSIFIED:
            SYMBOLS[code] = symbol_of(character)
        if SYMBOLS[code] != DROPPED:
            if SYMBOLS[code] != ITSELF:
                character = SYMBOLS[code]
            run = run + 1 if run and symbols.back() == character else 1
            if run <= longest:
                symbols.push_back(character)
    return PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, symbols.data(), symbols.size())


def through(list functions not None, list words not None):
    """The functions in turn, on each word. None stays None."""
    for function in functions:
        words = [None if word is None else function(word) for word in words]
    return words


def mentions(list types not None, codes, offsets):
    """(tokens, 2): the same capitalised word's nearest token before and after, in any case, or -1.

    Both lie within the token's own sequence.
    """
    cdef Py_ssize_t i, t, count = len(codes)
    cdef const int32_t* code = indices_of(codes, count, 0, len(types))
    cdef const int64_t* bounds = offsets_of(offsets, count)
    found = new_matrix(cnp.NPY_INT32, count, 2)
    cdef int32_t* near = int32s(found, 0)
    cdef vector[int32_t] latest  # per key
    cdef dict keys = {}
    cdef int32_t key
    memset(near, 255, 2 * count * sizeof(int32_t))
    for i in range(len(offsets) - 1):
        for t in range(bounds[i], bounds[i + 1]):
            word = types[code[t]]
            if isinstance(word, str) and word and (<Py_UCS4>(<str>word)[0]).isupper():
                key = keys.setdefault((<str>word).lower(), len(keys))
                latest.resize(len(keys), -1)
                if latest[key] >= bounds[i]:
                    near[2 * t], near[2 * latest[key] + 1] = latest[key], t
                latest[key] = t
    return found
