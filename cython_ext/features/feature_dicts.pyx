"""Feature dicts and lists, as CRFsuite reads them, to attribute numbers and values."""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy
from libcpp.algorithm cimport copy
from libcpp.string cimport string
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, floats, int64s, new_array
from gmcrf._kernels.strings cimport Keys, Strings, add_joined, end_key, key_count, write, write_text

from collections.abc import Mapping
from copy import copy as duplicate
from numbers import Number

import numpy as np

from gmcrf._kernels.packing import ONE_SEQUENCE
from gmcrf.errors import DataError

cnp.import_array()

cdef extern from "Python.h":
    bint PyUnicode_CheckExact(PyObject* value)
    bint PyFloat_CheckExact(PyObject* value)
    double PyFloat_AS_DOUBLE(PyObject* value)
    PyObject* Py_True
    PyObject* Py_False
    bint PyUnicode_IS_COMPACT_ASCII(PyObject* text)
    const char* characters "(const char*)PyUnicode_DATA"(PyObject* text)
    Py_ssize_t length "PyUnicode_GET_LENGTH"(PyObject* text)

LARGEST_VALUE = 1e30  # leaves float32 room for weights and sums
cdef double LARGEST = LARGEST_VALUE

cdef enum:
    KEYS_AT_ONCE = 4096
    DEEPEST = 100


class Unusable(Exception):
    """What is wrong with a token. The caller adds where it is."""


cdef inline bint is_ascii(PyObject* value) noexcept:
    return PyUnicode_CheckExact(value) and PyUnicode_IS_COMPACT_ASCII(value)


cdef bytes name_of(key):
    if isinstance(key, bytes):
        return bytes(key)
    if isinstance(key, (str, int, np.integer)):
        return str(key).encode("utf-8", "surrogatepass")
    raise Unusable(f"the key {key!r} is not a string")


cdef bint is_vector(items) except -1:
    if isinstance(items, cnp.ndarray) and items.dtype.kind in "biuf":
        return True
    return len(items) > 0 and not isinstance(items[0], str) and isinstance(items[0], (Number, np.bool_))


cdef inline const char* read_record(const char* at, const char* end, double* value, uint32_t* size) except NULL:
    """Where the name is."""
    if end - at >= RECORD_HEAD:
        memcpy(value, at, 8)
        memcpy(size, at + 8, 4)
        if end - at - RECORD_HEAD >= size[0]:
            return at + RECORD_HEAD
    raise ValueError("an item is damaged")


@cython.final
@cython.no_gc
cdef class Item:
    """One token's attributes, checked and flattened. It is smaller than a dict, quicker to read, and never changes."""

    def __init__(self, bytes records not None, dict vectors):
        self.records, self.vectors = records, vectors

    def __reduce__(self):
        return Item, (self.records, self.vectors)

    def as_dict(self):
        """Values by name. Those of a repeated name add up."""
        cdef const char* at = self.records
        cdef const char* end = at + len(self.records)
        cdef double value
        cdef uint32_t size
        cdef dict found = {}
        while at < end:
            at = read_record(at, end, &value, &size)
            name = at[:size].decode("utf-8", "backslashreplace")
            found[name] = found.get(name, 0.0) + value
            at += size
        return found | (self.vectors or {})

    def __repr__(self):
        return f"Item({self.as_dict()})"


@cython.final
cdef class Reader:
    cdef Keys keys
    cdef string path  # the keys that lead to the value being read, with a colon after each but the last
    cdef vector[int32_t] ids
    cdef vector[double] values  # empty while every value is 1
    cdef dict vectors  # name -> (tokens, their vectors)
    cdef Py_ssize_t token
    cdef bint zeros  # whether attributes of value 0 count: they score nothing, but training gives them weights

    cdef str key(self):
        return (<bytes>self.path).decode("utf-8", "backslashreplace")

    cdef inline int add(self, const char* name, Py_ssize_t size, double value) except -1:
        if value != 1:
            if value == 0 and not self.zeros:
                return 0
            self.values.resize(self.ids.size() + key_count(self.keys), 1)
            self.values.push_back(value)
        write(self.keys, self.path.data(), self.path.size())
        write(self.keys, name, size)
        return end_key(self.keys)

    cdef int joined(self, text) except -1:
        write(self.keys, self.path.data(), self.path.size())
        write(self.keys, b":", 1)
        write_text(self.keys, text)
        return end_key(self.keys)

    cdef int entries(self, dict features, int depth) except -1:
        cdef Keys keys = self.keys
        cdef Py_ssize_t position = 0
        cdef size_t prefix = self.path.size()
        cdef PyObject* name
        cdef PyObject* value
        while PyDict_Next(features, &position, &name, &value):
            if is_ascii(name):  # as most are; in these cases no reference counts change
                if is_ascii(value):
                    if prefix:
                        write(keys, self.path.data(), prefix)
                    add_joined(keys, characters(name), length(name), b":", characters(value), length(value))
                    continue
                if value == Py_True or value == Py_False:
                    self.add(characters(name), length(name), value == Py_True)
                    continue
                if PyFloat_CheckExact(value) and fabs(PyFloat_AS_DOUBLE(value)) <= LARGEST:
                    self.add(characters(name), length(name), PyFloat_AS_DOUBLE(value))
                    continue
            held = <object>value
            if is_ascii(name):
                self.path.append(characters(name), length(name))
            else:
                self.path.append(<string>name_of(<object>name))
            self.entry(held, depth)
            self.path.resize(prefix)
        return 0

    cdef int entry(self, value, int depth) except -1:
        cdef double number
        if value is None:
            return 0
        if isinstance(value, (str, bytes)):
            return self.joined(value)
        if type(value) is not int:
            if isinstance(value, dict) or isinstance(value, Mapping):
                if depth == DEEPEST:
                    raise Unusable(f"dicts are nested more than {DEEPEST} deep")
                self.path.push_back(b":")
                return self.entries(value if type(value) is dict else dict(value), depth + 1)
            if isinstance(value, (list, tuple, set, frozenset)) or hasattr(value, "__len__") and np.ndim(value):
                return self.collection(value, True)
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            raise Unusable(f"key {self.key()!r} has the value {value!r:.40}, which is not text or a number") from None
        if not fabs(number) <= LARGEST:
            raise Unusable(f"key {self.key()!r} has the value {number}; values must be finite and at most {LARGEST}")
        return self.add(b"", 0, number)

    cdef int add_vector(self, str key, numbers) except -1:
        tokens, vectors = self.vectors.setdefault(key, ([], []))
        tokens.append(self.token)
        vectors.append(numbers)
        return 0

    cdef int collection(self, items, bint has_key) except -1:
        """Names of attributes, or a vector. A token that is such a collection has no key."""
        if isinstance(items, (set, frozenset)):
            items = sorted(items, key=repr)  # a set's order changes from run to run
        else:
            if not isinstance(items, (list, tuple)):
                items = np.asarray(items)
            if is_vector(items):
                return self.add_vector(self.key(), items)
        for item in items:
            if isinstance(item, (str, bytes)):
                if has_key:
                    self.joined(item)
                else:
                    write_text(self.keys, item)
                    end_key(self.keys)
            elif item is not None:
                owner = f"key {self.key()!r}" if has_key else "the token"
                raise Unusable(f"{owner} lists {item!r:.40}; a list holds either strings or numbers")
        return 0

    cdef int item(self, Item item) except -1:
        cdef const char* at = item.records
        cdef const char* end = at + len(item.records)
        cdef double value
        cdef uint32_t size
        while at < end:
            at = read_record(at, end, &value, &size)
            self.add(at, size, value)
            at += size
        if item.vectors is not None:
            for key, numbers in item.vectors.items():
                self.add_vector(key, numbers)
        return 0

    cdef int read(self, token) except -1:
        if type(token) is dict:
            return self.entries(token, 0)
        if type(token) is Item:
            return self.item(token)
        if isinstance(token, (list, tuple, set, frozenset)):
            return self.collection(token, False)
        if isinstance(token, (str, bytes)):
            raise Unusable(f"the token is the text {token!r:.40}, not a dict or list of features; {ONE_SEQUENCE}")
        if hasattr(token, "keys"):
            return self.entries(dict(token), 0)
        if np.ndim(token):
            return self.collection(token, False)
        raise Unusable(f"the token is {token!r:.40}, not a dict, list or vector of features; {ONE_SEQUENCE}")

    cdef inline int read_at(self, Py_ssize_t number, token, place) except -1:
        self.token = number
        try:
            return self.read(token)
        except Unusable as cause:
            raise DataError(f"{place(number)}: {cause}") from None

    cdef int look_up(self, Strings vocabulary, bint grow) except -1:
        cdef size_t done = self.ids.size()
        self.ids.resize(done + key_count(self.keys))
        with nogil:
            vocabulary.number(self.keys, self.ids.data() + done, grow)
        self.keys.clear()
        return 0


def read(list tokens not None, Strings vocabulary not None, bint grow, place):
    """(starts, ids, values, vectors): token t has the attributes ids[starts[t]:starts[t + 1]].

    An unknown attribute is -1, `values` is None if all are 1, and `vectors` maps each key that held vectors
    to (token numbers, vectors). `place(t)` says where token t is.
    """
    cdef Reader reader = Reader.__new__(Reader)
    cdef Py_ssize_t t, count = len(tokens)
    starts = new_array(cnp.NPY_INT64, count + 1)
    cdef int64_t* start = int64s(starts, 0)
    reader.keys, reader.vectors, reader.zeros, start[0] = Keys.__new__(Keys), {}, grow, 0
    for t in range(count):
        reader.read_at(t, tokens[t], place)
        start[t + 1] = reader.ids.size() + key_count(reader.keys)
        if key_count(reader.keys) >= KEYS_AT_ONCE or t + 1 == count:
            reader.look_up(vocabulary, grow)
    values = None
    if not reader.values.empty():
        reader.values.resize(reader.ids.size(), 1)
        values = new_array(cnp.NPY_FLOAT32, reader.values.size())
        copy(reader.values.begin(), reader.values.end(), floats(values, 0))
    return starts, copied(cnp.NPY_INT32, reader.ids.data(), reader.ids.size()), values, reader.vectors


def items(list tokens not None, place, bint zeros=True):
    """Each token as an `Item`, which later changes to the token do not reach."""
    cdef Reader reader = Reader.__new__(Reader)
    cdef Keys keys = Keys.__new__(Keys)
    cdef string records
    cdef Py_ssize_t t, k
    cdef list found = []
    reader.keys, reader.vectors, reader.zeros = keys, {}, zeros
    for t, token in enumerate(tokens):
        reader.read_at(t, token, place)
        reader.values.resize(key_count(keys), 1)
        for k in range(key_count(keys)):
            add_record(records, keys.text + keys.bounds[k], keys.bounds[k + 1] - keys.bounds[k], reader.values[k])
        found.append(item_from(records))
        if reader.vectors:
            (<Item>found[t]).vectors = {key: duplicate(rows[0]) for key, (_, rows) in reader.vectors.items()}
            reader.vectors.clear()
        records.clear()
        keys.clear()
        reader.values.clear()
    return found
