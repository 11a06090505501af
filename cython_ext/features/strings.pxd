cimport cython
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef enum:
    SLACK = 16  # readable bytes after the last key, so that hashing takes whole words

cdef struct Slot:
    uint32_t hash
    int32_t number  # -1: empty


@cython.final
cdef class Keys:
    cdef char* text  # `used` bytes of `room`
    cdef Py_ssize_t used, room
    cdef vector[int64_t] bounds  # key i is text[bounds[i]:bounds[i + 1]]

    cdef int make_room(self, Py_ssize_t size) except -1 nogil
    cdef void clear(self) noexcept nogil


@cython.final
cdef class Strings:
    cdef Keys keys
    cdef object memory  # of the slots: numpy asks for huge pages, which random reads need
    cdef Slot* slots
    cdef size_t mask  # slots, less one

    cdef int reserve(self, Py_ssize_t count) except -1 with gil
    cdef int number(self, Keys keys, int32_t* numbers, bint grow) except -1 nogil


cdef inline Py_ssize_t key_count(Keys keys) noexcept nogil:
    return keys.bounds.size() - 1


cdef inline int write(Keys keys, const char* piece, Py_ssize_t size) except -1 nogil:
    """Extend the key that is being written."""
    if keys.used + size + SLACK > keys.room:
        keys.make_room(size)
    memcpy(keys.text + keys.used, piece, size)
    keys.used += size
    return 0


cdef inline int write_key(Keys keys, Keys source, Py_ssize_t i) except -1 nogil:
    """Extend it by key i of another list."""
    cdef Py_ssize_t size = source.bounds[i + 1] - source.bounds[i]
    if size > SLACK or keys.used + 2 * SLACK > keys.room:
        return write(keys, source.text + source.bounds[i], size)
    memcpy(keys.text + keys.used, source.text + source.bounds[i], SLACK)  # a fixed size needs no call and no branch
    keys.used += size
    return 0


cdef inline int write_text(Keys keys, object text) except -1:
    """Extend it by a str, as UTF-8, or by bytes."""
    if isinstance(text, str):
        if PyUnicode_IS_ASCII(text):
            return write(keys, <const char*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
        text = (<str>text).encode("utf-8", "surrogatepass")
    elif not isinstance(text, bytes):
        raise TypeError(f"expected text, not {type(text).__name__}")
    return write(keys, <const char*><bytes>text, len(<bytes>text))


cdef inline int add_joined(
    Keys keys, const char* head, Py_ssize_t head_size, char joint, const char* tail, Py_ssize_t tail_size
) except -1 nogil:
    """A whole key at once."""
    cdef Py_ssize_t begin = keys.used, end = begin + head_size + 1 + tail_size
    if end + SLACK > keys.room:
        keys.make_room(end - begin)
    cdef char* out = keys.text + begin
    keys.used = end
    keys.bounds.push_back(end)
    memcpy(out, head, head_size)
    out[head_size] = joint
    memcpy(out + head_size + 1, tail, tail_size)
    return 0


cdef inline int end_key(Keys keys) except -1 nogil:
    keys.bounds.push_back(keys.used)
    return 0
