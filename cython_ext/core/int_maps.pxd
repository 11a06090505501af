# Numbers for pairs of non-negative int32s, in order of arrival: an open-addressed table with exact keys.

from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

cdef struct Entry:
    int32_t first  # -1: empty
    int32_t second
    int32_t number

cdef cppclass PairMap:
    vector[Entry] entries
    Py_ssize_t count
    int shift


cdef inline size_t home_of(const PairMap* table, int32_t first, int32_t second) noexcept nogil:
    return (<uint64_t>first * 0xD6E8FEB86659FD93ULL ^ <uint64_t>second * 0x9E3779B97F4A7C15ULL) >> table.shift


cdef inline Entry* entry_of(PairMap* table, int32_t first, int32_t second) noexcept nogil:
    """The pair's entry, or the empty one where it belongs."""
    cdef Entry* entry = &table.entries[home_of(table, first, second)]
    while (entry.first != first) | (entry.second != second) and entry.first >= 0:
        entry = table.entries.data() if entry == &table.entries.back() else entry + 1
    return entry


cdef inline int reserve_pairs(PairMap* table, int64_t more) except -1 nogil:
    """Make room for `more` new pairs. Call it before number_of."""
    cdef vector[Entry] old
    cdef Entry entry
    cdef int bits = 4
    if table.entries.empty():
        table.count = 0
    elif 3 * (table.count + more) <= 2 * <int64_t>table.entries.size():
        return 0
    if table.count + more > 1 << 30:
        raise MemoryError("more than 2^30 distinct pairs")
    while (<int64_t>2 << bits) < 3 * (table.count + more):
        bits += 1
    old.resize(<size_t>1 << bits, Entry(-1, -1, -1))
    old.swap(table.entries)
    table.shift = 64 - bits
    for entry in old:
        if entry.first >= 0:
            entry_of(table, entry.first, entry.second)[0] = entry
    return 0


cdef inline int32_t number_of(PairMap* table, int32_t first, int32_t second) noexcept nogil:
    cdef Entry* entry = entry_of(table, first, second)
    if entry.first < 0:
        entry.first, entry.second, entry.number = first, second, table.count
        table.count += 1
    return entry.number
