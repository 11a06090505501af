"""Writes a text again with some of its spans replaced."""

cimport gmcrf._kernels.numpy_api as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, indices_of, int64s, offsets_of

cnp.import_array()

cdef enum:
    DIGITS = 8  # the size of "0.123456"

DECIMAL_SIZE = DIGITS

cdef struct Edit:
    const int64_t* span  # the next span to replace, as (begin, end)
    const int64_t* stop
    const int32_t* code  # the piece that replaces it
    const char* pieces
    const int64_t* bounds


cdef inline char* append(char* out, const char* piece, Py_ssize_t size) noexcept nogil:
    memcpy(out, piece, size)
    return out + size


def splice(bytes text not None, list edits not None):
    """Apply edits (spans, codes, pieces, bounds): span t becomes piece `codes[t]` of the bytes `pieces`.

    The spans of each edit rise, and no two overlap. At one position, the earlier edit is written first.
    """
    cdef const char* data = text
    cdef Py_ssize_t size = len(text), total = size, done = 0, count, t
    cdef vector[Edit] queue
    cdef Edit edit
    cdef Edit* first
    cdef bytes pieces
    for spans, codes, pieces, bounds in edits:
        count = len(spans)
        edit.span = int64s(spans, 2 * count)
        edit.stop = edit.span + 2 * count
        edit.pieces = pieces
        edit.bounds = offsets_of(bounds, len(pieces))
        edit.code = indices_of(codes, count, 0, len(bounds) - 1)
        for t in range(count):
            total += edit.bounds[edit.code[t] + 1] - edit.bounds[edit.code[t]]
        queue.push_back(edit)
    # `total` ignores what is removed, so it is enough even if a later span turns out to be wrong.
    result = PyBytes_FromStringAndSize(NULL, total)
    cdef char* start = PyBytes_AS_STRING(result)
    cdef char* out = start
    with nogil:
        while True:
            first = NULL
            for t in range(<Py_ssize_t>queue.size()):
                if queue[t].span < queue[t].stop and (first == NULL or queue[t].span[0] < first.span[0]):
                    first = &queue[t]
            if first == NULL:
                break
            if not done <= first.span[0] <= first.span[1] <= size:
                raise ValueError("spans must rise and lie within the text")
            out = append(out, data + done, first.span[0] - done)
            t = first.code[0]
            out = append(out, first.pieces + first.bounds[t], first.bounds[t + 1] - first.bounds[t])
            done = first.span[1]
            first.span += 2
            first.code += 1
        out = append(out, data + done, size - done)
    return result[:out - start]


def decimals(probabilities):
    """Each float64 with six decimals, end to end."""
    cdef Py_ssize_t t, place, count = len(probabilities)
    cdef const double* value = doubles(probabilities, count)
    cdef unsigned int millionths
    result = PyBytes_FromStringAndSize(NULL, DIGITS * count)
    cdef char* out = PyBytes_AS_STRING(result)
    with nogil:
        for t in range(count):
            if not 0 <= value[t] < 1.01:  # rounding errors may carry a probability just past 1
                raise ValueError("a confidence must lie between 0 and 1")
            millionths = <unsigned int>(min(value[t], 1.0) * 1e6 + 0.5)
            for place in range(DIGITS - 1, 1, -1):
                out[place] = c"0" + millionths % 10
                millionths //= 10
            out[0], out[1] = c"0" + millionths, c"."
            out += DIGITS
    return result
