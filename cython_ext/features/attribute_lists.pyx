"""Lists of attributes, one for each clique: clique c has items[starts[c]:starts[c + 1]]."""

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from gmcrf._kernels.arrays cimport int32s, new_array, offsets_of

cnp.import_array()


def interleave(first_starts, first_items, second_starts, second_items):
    """Each clique's items of the first lists and then of the second, end to end. Items are int32."""
    cdef const int64_t* first = offsets_of(first_starts, len(first_items))
    cdef const int64_t* second = offsets_of(second_starts, len(second_items))
    cdef const int32_t* left = int32s(first_items, len(first_items))
    cdef const int32_t* right = int32s(second_items, len(second_items))
    cdef Py_ssize_t c, count = len(first_starts) - 1
    if len(second_starts) != len(first_starts):
        raise ValueError("both need a list for each clique")
    items = new_array(cnp.NPY_INT32, first[count] + second[count])
    cdef int32_t* out = int32s(items, 0)
    with nogil:
        for c in range(count):
            memcpy(out + first[c] + second[c], left + first[c], (first[c + 1] - first[c]) * sizeof(int32_t))
            memcpy(out + first[c + 1] + second[c], right + second[c], (second[c + 1] - second[c]) * sizeof(int32_t))
    return items
