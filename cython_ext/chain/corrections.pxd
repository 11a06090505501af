# The sparse form of a table of links, as corrections to its shared form. Entries for one cell are merged.

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.vector cimport vector

from gmcrf._kernels.tables cimport Table

cdef struct Pair:
    int32_t previous
    int32_t current

cdef cppclass Corrections:
    vector[int64_t] starts  # per link; empty if the table has no sparse form
    vector[Pair] pairs  # per corrected cell
    void* shared  # per corrected cell: its score in the shared form
    void* whole  # the same with the link's own added
    vector[int64_t] merged  # per entry of the table: its corrected cell
    vector[double] lows, highs  # per link: the extremes of its own scores and 0


# noinline
cdef inline int merge_entries(Corrections* found, Table links, floating* shared, floating* whole) except -1 nogil:
    """The two buffers have room for every entry."""
    cdef const floating* values = <const floating*>links.values_data
    cdef const floating* table = <const floating*>links.shared_data
    cdef Py_ssize_t c, k, first, count = 0, longest = 0, slots = 1, entries = links.starts_data[links.count]
    cdef uint32_t cell, width = links.width
    cdef size_t at
    cdef floating low, high
    cdef Pair pair
    for c in range(links.count):
        longest = max(longest, links.starts_data[c + 1] - links.starts_data[c])
    while slots < min(links.size, 8 * longest + 4096):
        slots *= 2
    cdef vector[int64_t] known = vector[int64_t](slots, -1)  # open-addressed; earlier links' cells count as empty
    found.shared, found.whole = shared, whole
    found.starts.resize(links.count + 1)
    found.pairs.resize(entries)
    found.merged.resize(entries)
    found.lows.resize(links.count)
    found.highs.resize(links.count)
    cdef Pair* pairs = found.pairs.data()
    for c in range(links.count):
        first = count
        for k in range(links.starts_data[c], links.starts_data[c + 1]):
            cell = links.cells_data[k]
            pair = Pair(cell // width, cell % width)
            at = (cell + cell // 4093) & (slots - 1)
            while known[at] >= first and (
                pairs[known[at]].previous != pair.previous or pairs[known[at]].current != pair.current
            ):
                at = (at + 1) & (slots - 1)
            if known[at] < first:
                known[at], pairs[count] = count, pair
                shared[count], whole[count] = table[cell] if table else 0, 0
                if pair.current >= links.states:
                    shared[count] = -INFINITY
                count += 1
            found.merged[k] = known[at]
            whole[known[at]] += values[k]
        low = high = 0
        for k in range(first, count):
            low, high = min(low, whole[k]), max(high, whole[k])
            whole[k] += shared[k]
        found.starts[c + 1], found.lows[c], found.highs[c] = count, low, high
    return 0
