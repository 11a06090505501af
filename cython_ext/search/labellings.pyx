"""Whole labellings of a graph's parts: their scores, and the moves that need no tables of their own.

A labelling is one int32 state for each variable of the Topology. Only the listed parts are read or written, and
results have an entry for each of them. The tables do not change.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, indices_of, int32s, new_array
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.tables cimport Table, gather, is_scaled, is_shared, number_at, score_at
from gmcrf._kernels.topology cimport Topology

cnp.import_array()

cdef double ROUNDING = 1e-14  # a gain that is a smaller share of its terms may be no gain
cdef Py_ssize_t EVIDENCE = 1 << 31  # a node's own table holds the evidence, so its ban outweighs all the factors'


cdef inline double node_score(Topology graph, void** tables, Py_ssize_t v, Py_ssize_t state) noexcept nogil:
    cdef void* nodes = tables[graph.layer[v]]
    return number_at(<Table>nodes, (<Table>nodes).dense_data, graph.row[v] * (<Table>nodes).size + state)


cdef inline double factor_score(Topology graph, void** tables, Py_ssize_t f, const int32_t* states) noexcept nogil:
    cdef void* table = tables[graph.group[f]]
    cdef Py_ssize_t e, last = graph.first_edge[f + 1] - 1, row = states[graph.variable[graph.first_edge[f]]]
    for e in range(graph.first_edge[f] + 1, last):
        row = row * graph.states[graph.variable[e]] + states[graph.variable[e]]
    return score_at(<Table>table, graph.clique[f], row * (<Table>table).width + states[graph.variable[last]])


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
                score += node_score(graph, pointers.data(), v, labelling[v])
            for i in range(graph.first_factor[chosen[p]], graph.first_factor[chosen[p] + 1]):
                score += factor_score(graph, pointers.data(), i if is_whole else graph.factors[i], labelling)
            out[p] = score
    return scores


cdef double top_of(const double* scores, Py_ssize_t size) noexcept nogil:
    cdef double top = -INFINITY
    cdef Py_ssize_t j
    for j in range(size):
        top = max(top, scores[j])
    return top


def ceilings(Topology graph not None, parts, list tables not None):
    """For each part, the sum of every table's largest score. A labelling's energy is how far it falls short of that."""
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef Py_ssize_t p, i, v, f, g, count = len(parts)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef Py_ssize_t largest = max([one.size for one in tables if one.count], default=1)
    cdef vector[double] cells = vector[double](largest)
    # Per group: the top of a shared table, or of a scaled one per unit of a positive scale, once it is known.
    cdef vector[double] tops = vector[double](len(tables), INFINITY)
    cdef double scale, top
    cdef void* table
    totals = new_array(cnp.NPY_FLOAT64, count)
    cdef double* out = doubles(totals, count)
    with nogil:
        for p in range(count):
            out[p] = 0
            for i in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                v, top = graph.variables[i], -INFINITY
                for g in range(graph.states[v]):
                    top = max(top, node_score(graph, pointers.data(), v, g))
                out[p] += top
            for i in range(graph.first_factor[chosen[p]], graph.first_factor[chosen[p] + 1]):
                f = graph.factors[i]
                g, table = graph.group[f], pointers[graph.group[f]]
                scale = is_shared(<Table>table)
                if is_scaled(<Table>table):
                    scale = number_at(<Table>table, (<Table>table).scales_data, graph.clique[f])
                if scale > 0 and tops[g] < INFINITY:
                    out[p] += scale * tops[g]
                    continue
                poll((<Table>table).size)
                gather(<Table>table, graph.clique[f], cells.data())
                top = top_of(cells.data(), (<Table>table).size)
                out[p] += top
                if scale > 0:
                    tops[g] = top / scale
    return totals


cdef struct Tally:  # of some tables under one labelling
    double score, magnitude  # the sum of the scores that are not -inf, and of their absolute values
    Py_ssize_t broken  # how many are


cdef inline void count_in(Tally* tally, double score, Py_ssize_t weight) noexcept nogil:
    if score > -INFINITY:
        tally.score += score
        tally.magnitude += fabs(score)
    else:
        tally.broken += weight


cdef inline bint is_better(Tally a, Tally b) noexcept nogil:
    """Whether `a` breaks fewer constraints or, failing that, scores more beyond doubt."""
    if a.broken != b.broken:
        return a.broken < b.broken
    return a.score > b.score + ROUNDING * (a.magnitude + b.magnitude)


cdef void tally_states(Topology graph, void** tables, Py_ssize_t v, int32_t* states, Tally* tallies) noexcept nogil:
    """The tables of v at each of its states, with the other variables held."""
    cdef Py_ssize_t i, e, f, x, cell, stride, step, last
    cdef void* table
    for x in range(graph.states[v]):
        tallies[x] = Tally(0, 0, 0)
        count_in(&tallies[x], node_score(graph, tables, v, x), EVIDENCE)
    for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
        f = graph.factor[graph.incident[i]]
        table, last, cell, stride, step = tables[graph.group[f]], graph.first_edge[f + 1] - 1, 0, 1, 0
        for e in range(last, graph.first_edge[f] - 1, -1):
            if e == graph.incident[i]:
                step = stride
            else:
                cell += states[graph.variable[e]] * stride
            stride *= (<Table>table).width if e == last else graph.states[graph.variable[e]]
        for x in range(graph.states[v]):
            count_in(&tallies[x], score_at(<Table>table, graph.clique[f], cell + x * step), 1)


def climb(Topology graph not None, parts, list tables not None, states):
    """Change one variable at a time until no change breaks fewer constraints or, failing that, scores more."""
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef Py_ssize_t p, i, e, f, v, u, x, best, count = len(parts), widest = max([s[0] for s in graph.shapes], default=1)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef int32_t* labelling = labelling_of(graph, states)
    cdef vector[Tally] tallies = vector[Tally](widest)
    cdef vector[int32_t] turn, waiting
    cdef vector[uint8_t] is_waiting = vector[uint8_t](graph.variable_count), is_listed
    with nogil:
        is_listed.resize(graph.part_count)
        for p in range(count):
            is_listed[chosen[p]] = True
        for v in range(graph.variable_count):
            if is_listed[graph.part_of[v]]:
                waiting.push_back(v)
                is_waiting[v] = True
        while not waiting.empty():
            turn.swap(waiting)
            waiting.clear()
            for v in turn:
                poll(graph.states[v] * (1 + graph.first_incident[v + 1] - graph.first_incident[v]))
                tally_states(graph, pointers.data(), v, labelling, tallies.data())
                is_waiting[v], best = False, labelling[v]
                for x in range(graph.states[v]):
                    if is_better(tallies[x], tallies[best]):
                        best = x
                if best == labelling[v]:
                    continue
                labelling[v] = best
                for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
                    f = graph.factor[graph.incident[i]]
                    for e in range(graph.first_edge[f], graph.first_edge[f + 1]):
                        u = graph.variable[e]
                        if u != v and not is_waiting[u]:
                            waiting.push_back(u)
                            is_waiting[u] = True


def cross(Topology graph not None, parts, list tables not None, states, rival):
    """Take from `rival` each connected region in which it differs and is no worse (partition crossover).

    No factor touches two such regions, so the result scores at least as much as either labelling.
    """
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef Py_ssize_t p, i, k, e, f, v, u, count = len(parts)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef int32_t* ours = labelling_of(graph, states)
    cdef const int32_t* theirs = labelling_of(graph, rival)
    cdef vector[uint8_t] is_reached = vector[uint8_t](graph.variable_count)
    cdef vector[uint8_t] is_counted = vector[uint8_t](graph.factor_count)
    cdef vector[int32_t] region
    cdef Tally kept, taken
    cdef size_t done
    with nogil:
        for p in range(count):
            for k in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                v = graph.variables[k]
                if is_reached[v] or ours[v] == theirs[v]:
                    continue
                region.assign(1, v)
                is_reached[v], kept, taken, done = True, Tally(0, 0, 0), Tally(0, 0, 0), 0
                while done < region.size():
                    v, done = region[done], done + 1
                    poll(16)
                    count_in(&kept, node_score(graph, pointers.data(), v, ours[v]), EVIDENCE)
                    count_in(&taken, node_score(graph, pointers.data(), v, theirs[v]), EVIDENCE)
                    for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
                        f = graph.factor[graph.incident[i]]
                        if is_counted[f]:
                            continue
                        is_counted[f] = True
                        count_in(&kept, factor_score(graph, pointers.data(), f, ours), 1)
                        count_in(&taken, factor_score(graph, pointers.data(), f, theirs), 1)
                        for e in range(graph.first_edge[f], graph.first_edge[f + 1]):
                            u = graph.variable[e]
                            if not is_reached[u] and ours[u] != theirs[u]:
                                is_reached[u] = True
                                region.push_back(u)
                if not is_better(kept, taken):
                    for v in region:
                        ours[v] = theirs[v]


def best_constant(Topology graph not None, parts, list tables not None, states):
    """Give all the variables of each part the one state that scores most. A variable with too few takes its last."""
    cdef vector[void*] pointers
    graph.check(tables, pointers, False)
    cdef Py_ssize_t p, i, e, f, v, x, best, most, count = len(parts)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef int32_t* labelling = int32s(states, graph.variable_count)
    cdef vector[double] scores
    with nogil:
        for p in range(count):
            most = 1
            for i in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                most = max(most, graph.states[graph.variables[i]])
            scores.assign(most, 0)
            for i in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                v = graph.variables[i]
                for x in range(most):
                    scores[x] += node_score(graph, pointers.data(), v, min(x, graph.states[v] - 1))
            for i in range(graph.first_factor[chosen[p]], graph.first_factor[chosen[p] + 1]):
                poll(most)
                f = graph.factors[i]
                for x in range(most):
                    for e in range(graph.first_edge[f], graph.first_edge[f + 1]):
                        labelling[graph.variable[e]] = min(x, graph.states[graph.variable[e]] - 1)
                    scores[x] += factor_score(graph, pointers.data(), f, labelling)
            best = 0
            for x in range(most):
                best = x if scores[x] > scores[best] else best
            for i in range(graph.first_variable[chosen[p]], graph.first_variable[chosen[p] + 1]):
                labelling[graph.variables[i]] = min(best, graph.states[graph.variables[i]] - 1)
