"""Between nested Python lists and packed arrays."""

cimport gmcrf._kernels.numpy_api as cnp
from cpython.dict cimport PyDict_Copy
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, doubles, indices_of, int32s, new_array, offsets_of

from collections.abc import Mapping
from numbers import Number

import numpy as np

from gmcrf.errors import DataError

cnp.import_array()

ONE_SEQUENCE = "give a list of sequences of tokens; use predict_single for one sequence, and spans for raw text"


def flatten(sequences, Py_ssize_t first):
    """(tokens, offsets) of an iterable of sequences."""
    cdef list tokens = []
    cdef vector[int64_t] offsets
    offsets.push_back(0)
    for sequence in sequences:
        if not isinstance(sequence, list):
            if hasattr(sequence, "columns") and hasattr(sequence, "to_dict"):
                sequence = sequence.to_dict("records")  # a data frame iterates over its column names
            elif isinstance(sequence, (str, bytes, Mapping, set)) or not hasattr(sequence, "__iter__"):
                raise DataError(
                    f"sequence {first + offsets.size() - 1} is of type {type(sequence).__name__}, "
                    f"not a list: {ONE_SEQUENCE}"
                )
        tokens.extend(sequence)
        offsets.push_back(len(tokens))
    return tokens, copied(cnp.NPY_INT64, offsets.data(), offsets.size())


cdef int check_category(value, key, place, Py_ssize_t token) except -1:
    """Refuse a value whose string would be a useless feature."""
    cdef bint is_collection = isinstance(value, (list, tuple, dict, set))
    if isinstance(value, (int, float)) or not (is_collection or getattr(value, "ndim", 0)):
        return 0
    if not is_collection or (len(value) and all([isinstance(item, Number) for item in value])):
        raise DataError(
            f"{place(token)}: column {key!r} holds a vector, but is read as a word or a tag; give each token as a dict "
            "of features, such as {'word': word, 'vector': vector}, or give WordVectors to the model"
        )
    raise DataError(f"{place(token)}: column {key!r} holds {value!r:.40}; are the lists nested too deep?")


def field(list tokens, key, place):
    """(types, codes) of one field of each token. A word is its own field 0. Numbers become strings."""
    cdef Py_ssize_t t, count = len(tokens)
    cdef list types = []
    cdef dict numbers = {}
    cdef bint is_first = key == 0
    codes = new_array(cnp.NPY_INT32, count)
    cdef int32_t* code = int32s(codes, count)
    for t in range(count):
        value = tokens[t]
        if not isinstance(value, str) and not (is_first and value is None):
            try:
                # The test for a tuple is far quicker than that for a Number.
                if isinstance(value, tuple) or not (is_first and isinstance(value, (Number, np.generic))):
                    value = value[key]
            except (LookupError, TypeError):
                raise DataError(f"{place(t)}: a feature reads column {key!r}, which this token lacks") from None
            if isinstance(value, bytes) or isinstance(tokens[t], bytes):
                raise DataError(f"{place(t)}: column {key!r} holds bytes; decode them first")
            if type(value) is not str and value is not None:
                check_category(value, key, place, t)
                value = str(value)
        elif not is_first:
            raise DataError(f"{place(t)}: a feature reads column {key!r} of a plain word; {ONE_SEQUENCE}")
        number = numbers.get(value)
        if number is None:
            number = numbers[value] = len(types)
            types.append(value)
        code[t] = number
    return types, codes


cdef list taken(list items, const int32_t* codes, Py_ssize_t count):
    cdef list chosen = PyList_New(count)
    cdef Py_ssize_t i
    for i in range(count):
        item = items[codes[i]]
        Py_INCREF(item)
        PyList_SET_ITEM(chosen, i, item)
    return chosen


def take(list items not None, codes):
    """[items[code] for code in codes]"""
    return taken(items, indices_of(codes, len(codes), 0, len(items)), len(codes))


def take_nested(list items not None, codes, offsets):
    """The same, cut into one list per sequence."""
    cdef const int32_t* code = indices_of(codes, len(codes), 0, len(items))
    cdef const int64_t* bounds = offsets_of(offsets, len(codes))
    cdef Py_ssize_t i
    return [taken(items, code + bounds[i], bounds[i + 1] - bounds[i]) for i in range(len(offsets) - 1)]


def dicts_nested(list keys not None, rows, offsets):
    """Each float64 row as a dict over `keys`, in one list per sequence."""
    cdef Py_ssize_t i, t, k, size = len(keys)
    cdef const double* values = doubles(rows, len(rows) * size)
    cdef const int64_t* bounds = offsets_of(offsets, len(rows))
    cdef dict row, blank = dict.fromkeys(keys)  # copying it is cheaper than growing a new dict
    cdef list sequence, sequences = []
    for i in range(len(offsets) - 1):
        sequence = []
        for t in range(bounds[i], bounds[i + 1]):
            row = PyDict_Copy(blank)
            for k in range(size):
                row[keys[k]] = values[t * size + k]
            sequence.append(row)
        sequences.append(sequence)
    return sequences


def look_up(list items not None, dict numbers not None, codes, size_t start):
    """Fill `codes` from `start` on. Returns the index of the first item that `numbers` lacks, or the length."""
    cdef Py_ssize_t i, count = len(items)
    cdef int32_t* code = int32s(codes, count)
    for i in range(start, count):
        try:
            number = numbers.get(items[i])
        except TypeError:  # not hashable
            return i
        if number is None:
            return i
        code[i] = number
    return count


def first_not_finite(scores):
    """The index of the first float64 that is infinite or NaN, or -1. Far quicker than numpy on a few."""
    cdef const double* score = doubles(scores, 0)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(scores)):
        if not isfinite(score[i]):
            return i
    return -1
