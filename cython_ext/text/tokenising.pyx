"""Text to the offsets of its tokens, in one pass. gmcrf/data/tokenizers.py states the rules."""

cimport gmcrf._kernels.numpy_api as cnp
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ, PyUnicode_Substring
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, int32s, int64s, new_array, offsets_of

import unicodedata

cnp.import_array()

cdef enum:
    UNCLASSIFIED, SPACE, LETTER, DIGIT, MARK, FLAG, SYMBOL, ALONE
    JOINER = 0x200D

cdef enum:
    NONE, BLANK, LINE, PARAGRAPH

GAPS = ["none", "space", "line", "paragraph"]

# Scripts that put no space between words: Thai and Lao, Tibetan and Myanmar, Khmer, kana and ideographs.
UNSPACED = (
    (0x0E00, 0x109F), (0x1780, 0x17FF), (0x2E80, 0x312F), (0x3190, 0x9FFF), (0xF900, 0xFAFF), (0xFF66, 0xFF9D),
    (0x1AFF0, 0x1B2FF), (0x20000, 0x3FFFF),
)

cdef uint8_t[0x110000] CLASSES  # filled as characters are met


cdef int classify(Py_UCS4 character) except -1:
    cdef long code = character
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc" or code in (0x200B, 0xFEFF):
        return SPACE
    if category[0] == "M" or code in (0xAD, 0x200C, JOINER, 0xFF9E, 0xFF9F):
        return MARK
    if 0x1F3FB <= code <= 0x1F3FF or 0xE0020 <= code <= 0xE007F:  # skin tones, and the tags within flags
        return MARK
    if 0x1F1E6 <= code <= 0x1F1FF:
        return FLAG
    if category == "Nd":
        return DIGIT
    if category[0] == "L" and not any([low <= code <= high for low, high in UNSPACED]):
        return LETTER
    return SYMBOL if category[0] == "S" or category == "Cn" else ALONE


cdef struct Characters:
    const void* data
    int kind
    Py_ssize_t size


cdef inline Characters characters_of(str text) except *:
    cdef Characters found
    found.size, found.data, found.kind = len(text), PyUnicode_DATA(text), PyUnicode_KIND(text)
    return found


cdef inline Py_UCS4 at(const Characters* text, Py_ssize_t i) noexcept:
    """Past either end there are spaces."""
    return PyUnicode_READ(text.kind, <void*>text.data, i) if 0 <= i < text.size else 32


cdef inline int class_at(const Characters* text, Py_ssize_t i) except -1:
    cdef unsigned code = at(text, i)
    if CLASSES[code] == UNCLASSIFIED:
        CLASSES[code] = classify(code)
    return CLASSES[code]


cdef inline bint is_word(int kind) noexcept:
    return kind == LETTER or kind == DIGIT


cdef inline Py_ssize_t token_end(const Characters* text, Py_ssize_t start, bint for_corpus) except -1:
    cdef int kind = class_at(text, start), following
    cdef Py_ssize_t end = start
    while class_at(text, end) == LETTER and at(text, end + 1) == "." and class_at(text, end + 2) != MARK:
        end += 2
    if end > start and class_at(text, end) == LETTER and class_at(text, end + 1) not in (LETTER, MARK):
        return end + 1  # the last stop was left out
    if end >= start + 4:
        return end if for_corpus else end - 1
    if for_corpus and at(text, start) in "'’" and class_at(text, start - 1) == class_at(text, start + 1) == LETTER:
        kind = LETTER  # a clitic, such as 's
    end = start + 1 + (kind == FLAG and class_at(text, start + 1) == FLAG)
    while True:
        following = class_at(text, end)
        if not (
            following == MARK
            or following == kind and is_word(kind)
            or following == kind == SYMBOL and at(text, end - 1) == JOINER
            or kind == DIGIT and at(text, end) in ".," and class_at(text, end + 1) == DIGIT
            or for_corpus and is_word(kind) and is_word(class_at(text, end + (at(text, end) in "-/:")))
            or for_corpus and kind == LETTER and at(text, end) in "'’" and at(text, end + 1).isupper()  # O'Brien
        ):
            return end
        end += 1


def split(list texts not None, bint for_corpus):
    """(starts, ends, offsets): text i has the tokens from offsets[i] up to offsets[i + 1]."""
    cdef vector[int64_t] starts, ends, offsets = [0]
    cdef Characters text
    cdef Py_ssize_t i
    for item in texts:
        if not isinstance(item, str):
            raise TypeError(f"expected text, not {type(item).__name__}")
        text, i = characters_of(<str>item), 0
        while i < text.size:
            if class_at(&text, i) == SPACE:
                i += 1
            else:
                starts.push_back(i)
                i = token_end(&text, i, for_corpus)
                ends.push_back(i)
        offsets.push_back(starts.size())
    return (
        copied(cnp.NPY_INT64, starts.data(), starts.size()),
        copied(cnp.NPY_INT64, ends.data(), ends.size()),
        copied(cnp.NPY_INT64, offsets.data(), offsets.size()),
    )


cdef inline int gap_between(const Characters* text, Py_ssize_t end, Py_ssize_t start) noexcept:
    cdef Py_ssize_t i, breaks = 0
    cdef Py_UCS4 character
    for i in range(end, start):
        character = at(text, i)
        breaks += character in "\n\x85\u2028" or character == "\r" and at(text, i + 1) not in "\r\n"
        breaks += 2 * (character in "\f\u2029")
    return BLANK + min(breaks, 2) if start > end else NONE


def words(list texts not None, starts, ends, offsets):
    """(types, codes, gaps) of the tokens. gaps[t] says, as an index of GAPS, what stands before token t."""
    cdef Py_ssize_t i, t, count = len(starts)
    cdef const int64_t* start = int64s(starts, count)
    cdef const int64_t* end = int64s(ends, count)
    cdef const int64_t* bounds = offsets_of(offsets, count)
    if len(offsets) != len(texts) + 1 or bounds[len(texts)] != count:
        raise ValueError("each token must belong to a text")
    codes, gaps = new_array(cnp.NPY_INT32, count), new_array(cnp.NPY_INT32, count)
    cdef int32_t* code = int32s(codes, count)
    cdef int32_t* gap = int32s(gaps, count)
    cdef dict numbers = {}
    cdef Characters text
    for i, item in enumerate(texts):
        if not isinstance(item, str):
            raise TypeError(f"expected text, not {type(item).__name__}")
        text = characters_of(<str>item)
        for t in range(bounds[i], bounds[i + 1]):
            word = PyUnicode_Substring(item, start[t], end[t])
            number = numbers.get(word)
            if number is None:
                number = numbers[word] = len(numbers)
            code[t] = number
            gap[t] = gap_between(&text, end[t - 1], start[t]) if t > bounds[i] else PARAGRAPH
    return list(numbers), codes, gaps
