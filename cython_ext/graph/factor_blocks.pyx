"""Single passes over what a user gives a factor graph. On an image, each takes numpy several passes and copies.

Scores come as float64 rows: (factors, cells), or (1, cells) for a table that the factors share.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from gmcrf._kernels.arrays cimport PyErr_Format, doubles, indices_of, int32s, int64s, new_matrix
from gmcrf._kernels.tables cimport Table, stored

cnp.import_array()


def copy_scopes(ids, states):
    """Narrow int64 (factors, arity) ids to int32.

    Also returns three factors, each of them -1 if there is none: the first that is out of range, the first that
    repeats a variable, and the first whose variables' `states` differ from those of factor 0.
    """
    cdef Py_ssize_t f, j, k, count = ids.shape[0], arity = ids.shape[1], repeating = -1, misfit = -1
    cdef size_t variables = len(states)
    cdef const int64_t* first = int64s(ids, count * arity)
    cdef const int64_t* scope = first
    cdef const int32_t* sizes = int32s(states, variables)
    scopes = new_matrix(cnp.NPY_INT32, count, arity)
    cdef int32_t* out = int32s(scopes, 0)
    for f in range(count):
        for k in range(arity):
            if <size_t>scope[k] >= variables:
                return scopes, f, repeating, misfit
            if sizes[scope[k]] != sizes[first[k]] and misfit < 0:
                misfit = f
            for j in range(k):
                if scope[j] == scope[k] and repeating < 0:
                    repeating = f
            out[k] = scope[k]
        scope += arity
        out += arity
    return scopes, -1, repeating, misfit


def total_score(scopes, tables, scales, labelling):
    """The sum of the factors' scores. The rows of `tables` have their true shape, and `scales` may be None."""
    cdef Py_ssize_t f, k, cell, count = scopes.shape[0], arity = scopes.shape[1], size = 1
    cdef size_t[64] shape
    if tables.ndim != arity + 1 or arity > 64:
        raise ValueError("the tables do not fit the scopes")
    for k in range(arity):
        shape[k] = tables.shape[k + 1]
        size *= shape[k]
    cdef Py_ssize_t step = 0 if len(tables) == 1 else size
    cdef const double* scores = doubles(tables, max(size, count * step))
    cdef const double* scale = <const double*>NULL if scales is None else doubles(scales, count)
    cdef const int64_t* states = int64s(labelling, len(labelling))
    cdef const int32_t* scope = indices_of(scopes, count * arity, 0, len(labelling))
    cdef double score, total = 0
    for f in range(count):
        cell = 0
        for k in range(arity):
            if <size_t>states[scope[k]] >= shape[k]:
                PyErr_Format(ValueError, "variable %d has no such state", <int>scope[k])
            cell = cell * shape[k] + states[scope[k]]
        score = scores[f * step + cell]
        total += scale[f] * score if scale and score > -INFINITY else score
        scope += arity
    return total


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
    """The (place, entry) of those that are not None."""
    cdef Py_ssize_t place
    return [(place, entries[place]) for place in range(len(entries)) if entries[place] is not None]


def plain_evidence(entries, states):
    """Take those (variable, state) that are an id and a state's number, both in range. No id may come twice.

    Returns a dict of their sets of one state, and a list of the other entries.
    """
    from numpy import integer

    cdef const int32_t* sizes = int32s(states, len(states))
    cdef dict allowed = {}, singles = {}
    cdef list others = []
    for variable, state in entries:
        if (type(variable) is int or isinstance(variable, integer)) and 0 <= variable < len(states):
            if (type(state) is int or isinstance(state, integer)) and 0 <= state < sizes[<Py_ssize_t>variable]:
                state = int(state)
                if state not in singles:
                    singles[state] = frozenset([state])
                allowed[int(variable)] = singles[state]
                continue
        others.append((variable, state))
    return allowed, others
