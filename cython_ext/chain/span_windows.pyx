"""The spans that a labelling spells, and for each the events whose probabilities add up to its own.

Neighbours share a span when their states have one kind, the first does not close a span and the second does
not open one. So each end of a span is either *marked*, by a state that opens or closes, or *implied* by the
state beyond it. Each of the four combinations is a window of masks. Kind k has the masks 6k onwards:

    0-3   of kind k; bit 0: opens, bit 1: closes
    4, 5  cannot run on into a span of kind k, from before it and from after it
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, copied, indices_of, int32s, offsets_of

cnp.import_array()


cdef inline wide(vector[int64_t]& numbers):
    return copied(cnp.NPY_INT64, numbers.data(), numbers.size())


def find(states, offsets, kinds, opens, closes, list variants not None):
    """((start, end, kind) of each span, (start, bounds, mask numbers) of each window).

    `variants` lists the (start is marked, end is marked) to consider; span s has that many windows in turn.
    `kinds` is -1 for a state outside all spans.
    """
    cdef Py_ssize_t i, t, u, end, count = len(kinds)
    cdef const int32_t* state = indices_of(states, len(states), 0, count)
    cdef const int64_t* bound = offsets_of(offsets, len(states))
    cdef const int32_t* kind = int32s(kinds, count)
    cdef const uint8_t* opener = bools(opens, count)
    cdef const uint8_t* closer = bools(closes, count)
    cdef vector[int64_t] starts, ends, found, firsts, masks, bounds = [0]
    cdef bint marked_start, marked_end, before
    cdef int64_t k
    for i in range(len(offsets) - 1):
        t = bound[i]
        while t < bound[i + 1]:
            k, end = kind[state[t]], t + 1
            if k >= 0:
                while end < bound[i + 1] and kind[state[end]] == k and not closer[state[end - 1]] | opener[state[end]]:
                    end += 1
                starts.push_back(t)
                ends.push_back(end)
                found.push_back(k)
                for marked_start, marked_end in variants:
                    before = not marked_start and t > bound[i]
                    firsts.push_back(t - before)
                    if before:
                        masks.push_back(6 * k + 4)
                    for u in range(t, end):
                        masks.push_back(6 * k + (marked_start and u == t) + 2 * (marked_end and u == end - 1))
                    if not marked_end and end < bound[i + 1]:
                        masks.push_back(6 * k + 5)
                    bounds.push_back(masks.size())
            t = end
    return (wide(starts), wide(ends), wide(found)), (wide(firsts), wide(bounds), wide(masks))
