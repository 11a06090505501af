"""The best labellings of chains, as in viterbi.pyx, at a cost that follows the listed transitions.

If i* leads at a token, a state i with best[i] + max_j link[i, j] < best[i*] + min_j link[i*, j] is on no best path to
the next token. In a trained model that leaves few live states, and most steps need only their rows of the table.
"""

cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from gmcrf._kernels.arrays cimport doubles, int32s, new_array
from gmcrf._kernels.chains cimport Chain, first_of, list_chains, room_for
from gmcrf._kernels.corrections cimport merge_entries
from gmcrf._kernels.products cimport MAX
from gmcrf._kernels.simd cimport lanes_of, largest, load, splat, store
from gmcrf._kernels.sweeps cimport (
    Sweep, advance, begin, check_transitions, link_line, list_live, room_for_sweep, set_up,
)
from gmcrf._kernels.tables cimport Table
from gmcrf._kernels.transitions cimport Transitions

import numpy as np

cnp.import_array()


cdef inline void add(floating* out, const floating* a, const floating* b, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(out)
    for v in range(width // lanes):
        store(out + v * lanes, load(a + v * lanes) + load(b + v * lanes))


cdef int decode(
    Sweep* sweep, Transitions transitions, Table nodes, Table links, floating* best, floating* room,
    Py_ssize_t entries, int32_t* path, double* scores,
) except -1 nogil:
    cdef Py_ssize_t t, v, link, width = nodes.width, lanes = lanes_of(room)
    cdef floating* highs = room + room_for_sweep(width)
    cdef floating* line = room
    cdef floating* row
    cdef floating top
    cdef double least
    cdef Chain chain
    set_up(sweep, transitions, nodes, room, 2 * width // lanes + 16)
    if links.values_data:
        merge_entries(&sweep.corrections, links, highs + width, highs + width + entries)
    for v in range(width):
        highs[v] = transitions.highs[v]
    begin(sweep, False, best, best)
    while advance(MAX, sweep, best):
        t, chain = sweep.step.token, sweep.step.chain[0]
        row = best + t * width
        add(row, row, <const floating*>nodes.dense_data + t * width, width)
        top = largest(row, width)
        scores[chain.number] += top
        if top > -INFINITY:
            for v in range(width // lanes):
                store(row + v * lanes, load(row + v * lanes) - splat(top))
        least = transitions.lows[first_of(row, <floating>0, nodes.states)]
        if t + 1 < chain.node + chain.length and least > -INFINITY:
            if links.values_data:
                link = chain.link + t - chain.node
                least += sweep.corrections.lows[link] - sweep.corrections.highs[link]
            if least > -INFINITY:
                add(line, row, highs, width)
                list_live(sweep, t, line, <floating>least)
    for chain in sweep.chains:
        for t in range(chain.node + chain.length - 1, chain.node - 1, -1):
            row = best + t * width
            if t + 1 < chain.node + chain.length:
                add(line, link_line(MAX, sweep, chain.link + t - chain.node, False, path[t + 1], line), row, width)
                row = line
            path[t] = first_of(row, largest(row, width), nodes.states)
    return 0


def best(Table nodes not None, Table links not None, offsets, Transitions transitions not None):
    """(the state of each token, the score of each chain, the rows of `best` as a flat array)."""
    cdef Sweep sweep
    list_chains(sweep.chains, nodes, links, offsets)
    check_transitions(transitions, links, True)
    paths, scores = new_array(cnp.NPY_INT32, nodes.count), np.zeros(len(offsets) - 1)
    cdef int32_t* path = int32s(paths, 0)
    cdef double* score = doubles(scores, 0)
    cdef Py_ssize_t entries = 0 if links.values is None else len(links.cells), cells = nodes.count * nodes.width
    memory = room_for(cells + room_for_sweep(nodes.width) + nodes.width + 2 * entries, nodes.is_double)
    cdef void* rows = cnp.PyArray_DATA(memory)
    if not sweep.chains.empty():
        with nogil:
            if nodes.is_double:
                decode(&sweep, transitions, nodes, links, <double*>rows, <double*>rows + cells, entries, path, score)
            else:
                decode(&sweep, transitions, nodes, links, <float*>rows, <float*>rows + cells, entries, path, score)
    return paths, scores, memory[:cells]
