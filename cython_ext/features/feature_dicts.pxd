cimport cython
from libc.stdint cimport int64_t, uint32_t
from libcpp.string cimport string


@cython.final
@cython.no_gc
cdef class Item:
    cdef bytes records  # per attribute: its value (double), the size of its name (uint32), and the name
    cdef dict vectors  # by key; None without any


cdef enum:
    RECORD_HEAD = 12


cdef inline int add_record(string& records, const char* name, int64_t size, double value) except -1:
    cdef uint32_t short_size = size
    if short_size != size:
        raise OverflowError("an attribute's name is longer than 4 GB")
    records.append(<const char*>&value, 8).append(<const char*>&short_size, 4).append(name, size)
    return 0


cdef inline Item item_from(const string& records):
    cdef Item item = Item.__new__(Item)
    item.records = records
    return item
