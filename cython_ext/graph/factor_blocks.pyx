"""Single passes over what a user gives a factor graph. On an image, each takes numpy several passes and copies.

Scores come as float64 rows: (factors, cells), or (1, cells) for a table that the factors share.
Loops over scopes are compiled apart for one and for two members, which makes them three times as fast.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, doubles, indices_of, int32s, int64s, new_matrix
from gmcrf._kernels.interrupts cimport unlikely
from gmcrf._kernels.tables cimport Table, stored

from numpy import integer

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object number, void* overflow_exception) except? -1

cnp.import_array()


cdef struct Faults:  # the first factor of each kind, or -1
    Py_ssize_t outside, repeating, misfit


cdef inline Faults narrow(
    const int64_t* scope, int32_t* out, Py_ssize_t count, Py_ssize_t arity, const int32_t* states, size_t variables
) noexcept nogil:
    cdef const int64_t* first = scope
    cdef Py_ssize_t f, j, k, repeating = -1, misfit = -1
    for f in range(count):
        for k in range(arity):
            if <size_t>scope[k] >= variables:
                return Faults(f, repeating, misfit)
            if unlikely(states[scope[k]] != states[first[k]]) and misfit < 0:
                misfit = f
            for j in range(k):
                if unlikely(scope[j] == scope[k]) and repeating < 0:
                    repeating = f
            out[k] = scope[k]
        scope += arity
        out += arity
    return Faults(-1, repeating, misfit)


def copy_scopes(ids, states):
    """Narrow int64 (factors, arity) ids to int32.

    Also returns three factors, each of them -1 if there is none: the first that is out of range, the first that
    repeats a variable, and the first whose variables' `states` differ from those of factor 0.
    """
    cdef Py_ssize_t count = ids.shape[0], arity = ids.shape[1], variables = len(states)
    cdef const int64_t* given = int64s(ids, count * arity)
    cdef const int32_t* sizes = int32s(states, variables)
    scopes = new_matrix(cnp.NPY_INT32, count, arity)
    cdef int32_t* out = int32s(scopes, 0)
    cdef Faults faults
    if arity == 1:
        faults = narrow(given, out, count, 1, sizes, variables)
    elif arity == 2:
        faults = narrow(given, out, count, 2, sizes, variables)
    else:
        faults = narrow(given, out, count, arity, sizes, variables)
    return scopes, faults.outside, faults.repeating, faults.misfit


cdef struct Block:
    const int32_t* scopes
    const double* scores
    const double* scales  # or NULL
    Py_ssize_t count, step  # the step from one factor's scores to the next's
    size_t[64] shape


cdef inline double sum_cells(const Block* block, Py_ssize_t arity, const int64_t* states) except? -1 nogil:
    cdef Py_ssize_t f, k
    cdef size_t state, cell
    cdef double score, total = 0
    for f in range(block.count):
        cell = 0
        for k in range(arity):
            state = states[block.scopes[f * arity + k]]
            if state >= block.shape[k]:
                with gil:
                    raise ValueError("a state is out of range")
            cell = cell * block.shape[k] + state
        score = block.scores[f * block.step + cell]
        total += block.scales[f] * score if block.scales and score > -INFINITY else score
    return total


def total_score(scopes, tables, scales, labelling):
    """The sum of the factors' scores. The rows of `tables` have their true shape, and `scales` may be None."""
    cdef Py_ssize_t k, count = scopes.shape[0], arity = scopes.shape[1], size = 1
    cdef Block block
    if tables.ndim != arity + 1 or arity > 64:
        raise ValueError("the tables do not fit the scopes")
    for k in range(arity):
        block.shape[k] = tables.shape[k + 1]
        size *= block.shape[k]
    block.count, block.step = count, 0 if len(tables) == 1 else size
    block.scores = doubles(tables, max(size, count * block.step))
    block.scales = <const double*>NULL if scales is None else doubles(scales, count)
    block.scopes = indices_of(scopes, count * arity, 0, len(labelling))
    cdef const int64_t* states = int64s(labelling, len(labelling))
    if arity == 1:
        return sum_cells(&block, 1, states)
    return sum_cells(&block, 2, states) if arity == 2 else sum_cells(&block, arity, states)


cdef bint add_to(
    Table table, stored* dense, const int32_t* cliques, Py_ssize_t count, const double* scores, Py_ssize_t step,
    double limit,
) noexcept nogil:
    cdef Py_ssize_t f, i, j, rows = table.rows, states = table.states, width = table.width
    cdef const double* row
    cdef stored* out
    cdef double score
    cdef bint is_too_large = False
    for f in range(count):
        row, out = scores + f * step, dense + cliques[f] * rows * width
        for i in range(rows):
            for j in range(states):
                score = row[i * states + j]
                if not -limit <= score <= limit:
                    is_too_large |= score > 0
                    score = -limit if score > -INFINITY else score
                out[i * width + j] += <stored>score
    return is_too_large


def add_scores(Table table not None, cliques, scores, double limit):
    """Add the scores to the dense form of these cliques. A finite score below -limit counts as -limit.

    Returns whether any is above `limit`, in which case the table is of no use.
    """
    cdef Py_ssize_t count = len(cliques), size = table.rows * table.states, step = 0 if len(scores) == 1 else size
    cdef const int32_t* places = indices_of(cliques, count, 0, table.count)
    cdef const double* rows = doubles(scores, max(size, count * step))
    cdef bint is_too_large
    table.own()
    with nogil:
        if table.is_double:
            is_too_large = add_to(table, <double*>table.dense_data, places, count, rows, step, limit)
        else:
            is_too_large = add_to(table, <float*>table.dense_data, places, count, rows, step, limit)
    return is_too_large


def are_multiples(tables, pattern, scales):
    """Whether each table is exactly its scale times the pattern, and -inf where that is -inf."""
    cdef Py_ssize_t f, j, count = len(scales), size = pattern.size
    cdef const double* scores = doubles(tables, count * size)
    cdef const double* cells = doubles(pattern, size)
    cdef const double* scale = doubles(scales, count)
    for f in range(count):
        for j in range(size):
            if scores[f * size + j] != (scale[f] * cells[j] if cells[j] > -INFINITY else cells[j]):
                return False
    return True


def given_entries(list entries not None):
    """Yield the (place, entry) of those that are not None."""
    cdef Py_ssize_t place = 0
    for entry in entries:
        if entry is not None:
            yield place, entry
        place += 1


cdef Py_ssize_t number_of(value) except? -1:
    """An integer's value, clipped to fit; -1 for anything else."""
    return PyNumber_AsSsize_t(value, NULL) if type(value) is int or isinstance(value, integer) else -1


def plain_evidence(entries, states):
    """Take those (variable, state) that are an id and a state's number, both in range. No id may come twice.

    Returns a dict of their sets of one state, and a list of the other entries.
    """
    cdef Py_ssize_t variable, state, count = len(states)
    cdef const int32_t* sizes = int32s(states, count)
    cdef dict allowed = {}, singles = {}
    cdef list others = []
    for key, given in entries:
        variable, state = number_of(key), number_of(given)
        if 0 <= variable < count and 0 <= state < sizes[variable]:
            allowed[variable] = singles.get(state) or singles.setdefault(state, frozenset([state]))
        else:
            others.append((key, given))
    return allowed, others


def restrict_masks(list masks not None, dict allowed not None, layer_of, row_of):
    """Leave each variable in `allowed` just its states, in the (variables, states) mask of its layer."""
    cdef size_t variable, layer, row, state, count = len(row_of)
    cdef const int32_t* layers = int32s(layer_of, count)
    cdef const int32_t* rows = int32s(row_of, count)
    cdef vector[size_t] heights = [mask.shape[0] for mask in masks], widths = [mask.shape[1] for mask in masks]
    cdef vector[uint8_t*] cells
    for mask in masks:
        cells.push_back(bools(mask, 0))
    for variable, states in allowed.items():
        if variable >= count or <size_t>layers[variable] >= cells.size():
            raise ValueError("a variable has no mask")
        layer, row = layers[variable], rows[variable]
        if row >= heights[layer]:
            raise ValueError("a variable has no row")
        memset(cells[layer] + row * widths[layer], 0, widths[layer])
        for state in states:
            if state >= widths[layer]:
                raise ValueError("a state is out of range")
            cells[layer][row * widths[layer] + state] = True
