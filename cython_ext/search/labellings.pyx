"""Whole labellings of a graph's parts: their scores, and the moves that need no tables of their own.

A labelling is one int32 state for each variable of the Topology. Only the listed parts are read or written, and
results have an entry for each of them. The tables do not change.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libcpp.algorithm cimport fill
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, indices_of, int32s, new_array
from gmcrf._kernels.conditionals cimport read_slice, run_of, slice_of
from gmcrf._kernels.crossover cimport Crossover, Tally, count_change, cross_region, factor_score, node_score
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.tables cimport Table, gather, is_scaled, is_shared, number_at
from gmcrf._kernels.topology cimport Topology

import numpy as np

cnp.import_array()

cdef double ROUNDING = 1e-14  # a gain that is a smaller share of its terms may be no gain
cdef Py_ssize_t EVIDENCE = 1 << 31  # a node's own table holds the evidence, so its ban outweighs all the factors'


cdef int32_t* labelling_of(Topology graph, states) except NULL:
    cdef int32_t* labelling = int32s(states, graph.variable_count)
    cdef Py_ssize_t v
    cdef bint is_wrong = False
    for v in range(graph.variable_count):
        is_wrong |= (labelling[v] < 0) | (labelling[v] >= graph.states[v])
    if is_wrong:
        raise ValueError("a labelling has a state that is out of range")
    return labelling


def part_scores(Topology graph not None, parts, list tables not None, states):
    """Each part's score under a labelling."""
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef Py_ssize_t p, i, v, count = len(parts)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef const int32_t* labelling = labelling_of(graph, states)
    cdef bint is_whole
    cdef double score
    scores = new_array(cnp.NPY_FLOAT64, count)
    cdef double* out = doubles(scores, count)
    with nogil:
        for p in range(count):
            score, is_whole = 0, graph.part_count == 1  # then the order in memory is quicker than that of the part
            for i in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                v = i if is_whole else graph.variables[i]
                score += node_score(pointers.data(), graph, v, labelling)
            for i in range(graph.first_factor[chosen[p]], graph.first_factor[chosen[p] + 1]):
                score += factor_score(pointers.data(), graph, i if is_whole else graph.factors[i], labelling)
            out[p] = score
    return scores


cdef inline Py_ssize_t widest_of(Topology graph) except -1:
    return max([shape[0] for shape in graph.shapes], default=1)


cdef inline void read_node(Topology graph, void** tables, Py_ssize_t v, double* row) noexcept nogil:
    """Add a variable's own scores to a row."""
    read_slice(<Table>tables[graph.layer[v]], run_of(graph.row[v], 0, graph.states[v]), <double>1, row)


cdef inline Py_ssize_t argmax_of(const double* scores, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j, best = 0
    cdef double top = scores[0]
    for j in range(1, size):
        if scores[j] > top:
            best, top = j, scores[j]
    return best


cdef inline double common_scale(Table table, Py_ssize_t clique) noexcept nogil:
    """What a clique multiplies its group's one table by; 0 if the group has no such table."""
    return number_at(table, table.scales_data, clique) if is_scaled(table) else is_shared(table)


def best_alone(Topology graph not None, parts, list tables not None, states):
    """Give each variable the state that its own table likes best."""
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef vector[uint8_t] is_listed = flags_of(graph, parts)
    cdef int32_t* labelling = int32s(states, graph.variable_count)
    cdef vector[double] row
    cdef Py_ssize_t v
    with nogil:
        for v in range(graph.variable_count):
            if is_listed[graph.part_of[v]]:
                row.assign(graph.states[v], 0)
                read_node(graph, pointers.data(), v, row.data())
                labelling[v] = argmax_of(row.data(), row.size())


cdef vector[uint8_t] flags_of(Topology graph, parts) except *:
    cdef const int32_t* chosen = indices_of(parts, len(parts), 0, graph.part_count)
    cdef vector[uint8_t] is_listed = vector[uint8_t](graph.part_count)
    cdef Py_ssize_t p
    for p in range(len(parts)):
        is_listed[chosen[p]] = True
    return is_listed


def ceilings(Topology graph not None, parts, list tables not None):
    """For each part, the sum of every table's largest score. A labelling's energy is how far it falls short of that."""
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef vector[uint8_t] is_listed = flags_of(graph, parts)
    cdef Py_ssize_t v, f, g, part, largest = max([one.size for one in tables if one.count], default=1)
    cdef vector[double] cells = vector[double](largest)
    cdef vector[double] tops = vector[double](len(tables), INFINITY)  # per group with one table, once that is known
    cdef double scale, top
    cdef void* table
    totals = np.zeros(graph.part_count)
    cdef double* out = doubles(totals, graph.part_count)
    with nogil:
        for v in range(graph.variable_count):
            if is_listed[graph.part_of[v]]:
                fill(cells.begin(), cells.begin() + graph.states[v], 0)
                read_node(graph, pointers.data(), v, cells.data())
                out[graph.part_of[v]] += cells[argmax_of(cells.data(), graph.states[v])]
        for f in range(graph.factor_count):
            g, part = graph.group[f], graph.part_of[graph.variable[graph.first_edge[f]]]
            table, scale = pointers[g], common_scale(<Table>pointers[g], graph.clique[f])
            if scale > 0 and tops[g] < INFINITY:
                out[part] += scale * tops[g]
            elif is_listed[part]:
                poll((<Table>table).size)
                gather(<Table>table, graph.clique[f], cells.data())
                top = cells[argmax_of(cells.data(), (<Table>table).size)]
                out[part] += top
                if scale > 0:
                    tops[g] = top / scale
    return totals[parts]


cdef Tally tally_at(Topology graph, void** tables, Py_ssize_t v, int32_t* states, int32_t state) noexcept nogil:
    """The tables of v, if it had this state."""
    cdef Tally tally = Tally(0, 0, 0)
    cdef int32_t former = states[v]
    cdef Py_ssize_t i
    states[v] = state
    count_change(&tally, 0, node_score(tables, graph, v, states))
    tally.violations *= EVIDENCE
    for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
        count_change(&tally, 0, factor_score(tables, graph, graph.factor[graph.incident[i]], states))
    states[v] = former
    return tally


cdef inline bint is_better(Tally a, Tally b) noexcept nogil:
    """Whether `a` breaks fewer constraints or, failing that, scores more beyond doubt."""
    if a.violations != b.violations:
        return a.violations < b.violations
    return a.total > b.total + ROUNDING * (a.magnitude + b.magnitude)


cdef int32_t best_state(Topology graph, void** tables, Py_ssize_t v, int32_t* states, double* row) noexcept nogil:
    """The best state of v with the others held. It stays as it is unless another is clearly better."""
    cdef Py_ssize_t i, f, x, count = graph.states[v], best = states[v]
    cdef void* table
    fill(row, row + count, 0)
    read_node(graph, tables, v, row)
    for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
        f = graph.factor[graph.incident[i]]
        table = tables[graph.group[f]]
        read_slice(<Table>table, slice_of(graph, <Table>table, f, graph.incident[i], states), <double>1, row)
    cdef Py_ssize_t top = argmax_of(row, count)
    cdef bint is_blocked = not row[top] > -INFINITY  # then any state may break fewer constraints
    if not is_blocked and not row[top] > row[best]:
        return best
    for x in range(0 if is_blocked else top, count if is_blocked else top + 1):
        if is_better(tally_at(graph, tables, v, states, x), tally_at(graph, tables, v, states, best)):
            best = x
    return best


cdef inline int wake_around(Topology graph, int32_t v, vector[int32_t]& waiting, uint8_t* is_waiting) except -1 nogil:
    cdef Py_ssize_t i, e, f
    for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
        f = graph.factor[graph.incident[i]]
        for e in range(graph.first_edge[f], graph.first_edge[f + 1]):
            if not is_waiting[graph.variable[e]]:
                waiting.push_back(graph.variable[e])
                is_waiting[graph.variable[e]] = True
    return 0


def climb(Topology graph not None, parts, list tables not None, states, optimum=None):
    """Change one variable at a time until no change breaks fewer constraints or, failing that, scores more.

    If `optimum` is such a labelling already, only the variables near those that differ from it need a look.
    """
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef vector[uint8_t] is_listed = flags_of(graph, parts), is_waiting = vector[uint8_t](graph.variable_count)
    cdef int32_t* labelling = labelling_of(graph, states)
    cdef const int32_t* settled = <int32_t*>NULL if optimum is None else int32s(optimum, graph.variable_count)
    cdef vector[double] row = vector[double](widest_of(graph))
    cdef vector[int32_t] turn, waiting
    cdef int32_t v, best
    with nogil:
        for v in range(graph.variable_count):
            if not is_listed[graph.part_of[v]] or settled and settled[v] == labelling[v]:
                continue
            if not is_waiting[v]:
                waiting.push_back(v)
                is_waiting[v] = True
            if settled:
                wake_around(graph, v, waiting, is_waiting.data())
        while not waiting.empty():
            turn.swap(waiting)
            waiting.clear()
            for v in turn:
                poll(graph.states[v] * (1 + graph.first_incident[v + 1] - graph.first_incident[v]))
                best = best_state(graph, pointers.data(), v, labelling, row.data())
                if best != labelling[v]:
                    labelling[v] = best
                    wake_around(graph, v, waiting, is_waiting.data())
                is_waiting[v] = False


def cross(Topology graph not None, parts, list tables not None, states, rival):
    """Take from `rival` each region in which it differs and is no worse. The result is at least as good as either."""
    cdef Crossover pair
    graph.check(tables, pair.tables, False)
    cdef vector[uint8_t] is_listed = flags_of(graph, parts)
    cdef int32_t* ours = labelling_of(graph, states)
    cdef int32_t* theirs = labelling_of(graph, rival)
    cdef Py_ssize_t v, count = graph.variable_count
    cdef Tally change = Tally(0, 0, 0)
    pair.best.assign(ours, ours + count)
    pair.proposal.assign(theirs, theirs + count)
    pair.is_in_region.resize(count)
    with nogil:
        for v in range(count):
            if is_listed[graph.part_of[v]] and pair.best[v] != pair.proposal[v]:
                cross_region(&pair, graph, v, &change)
            ours[v] = pair.best[v]


def best_constant(Topology graph not None, parts, list tables not None, states):
    """Give all the variables of each part the one state that scores most. A variable with too few takes its last."""
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef Py_ssize_t p, i, f, g, v, x, best, count = len(parts), widest = widest_of(graph)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef int32_t* labelling = int32s(states, graph.variable_count)
    cdef vector[double] scores, weights = vector[double](len(tables))  # weights: of a group's one table, in this part
    cdef vector[int32_t] examples  # a factor of each such group
    cdef double scale
    with nogil:
        for p in range(count):
            scores.assign(widest, 0)
            for i in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                v = graph.variables[i]
                read_node(graph, pointers.data(), v, scores.data())
                labelling[v] = graph.states[v] - 1
                for x in range(graph.states[v], widest):
                    scores[x] += node_score(pointers.data(), graph, v, labelling)
            for i in range(graph.first_factor[chosen[p]], graph.first_factor[chosen[p] + 1]):
                f = graph.factors[i]
                g, scale = graph.group[f], common_scale(<Table>pointers[graph.group[f]], graph.clique[f])
                if scale <= 0:
                    add_diagonal(graph, pointers.data(), f, 1, scores, labelling)
                    continue
                if not weights[g]:
                    examples.push_back(f)
                weights[g] += scale
            for f in examples:
                g = graph.group[f]
                scale = weights[g] / common_scale(<Table>pointers[g], graph.clique[f])
                add_diagonal(graph, pointers.data(), f, scale, scores, labelling)
                weights[g] = 0
            examples.clear()
            best = argmax_of(scores.data(), widest)
            for i in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                labelling[graph.variables[i]] = min(best, graph.states[graph.variables[i]] - 1)


cdef int add_diagonal(
    Topology graph, void** tables, Py_ssize_t f, double weight, vector[double]& scores, int32_t* scratch
) except -1 nogil:
    """Add weight times the factor's score under each constant labelling."""
    cdef Py_ssize_t e, x
    poll(scores.size())
    for x in range(<Py_ssize_t>scores.size()):
        for e in range(graph.first_edge[f], graph.first_edge[f + 1]):
            scratch[graph.variable[e]] = min(x, graph.states[graph.variable[e]] - 1)
        scores[x] += weight * factor_score(tables, graph, f, scratch)
    return 0
