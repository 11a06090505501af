# Improve a labelling with the better pieces of another.
#
# The variables on which two labellings differ fall into regions that no factor joins, so each region can be taken from
# whichever labelling scores more there. Labellings that are decoded from successive messages err in different places,
# and their best pieces together are far better than any one of them. The cost follows the size of the regions.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.tables cimport Table, number_at, score_at
from gmcrf._kernels.topology cimport Topology

cdef struct Tally:  # of some of a labelling's scores
    double total, magnitude  # the sums of the finite ones and of their absolute values
    Py_ssize_t violations  # how many are -inf

cdef cppclass Crossover:
    vector[void*] tables
    vector[int32_t] best, proposal  # per variable
    vector[int32_t] region
    vector[uint8_t] is_in_region


cdef inline double score_of(const Tally* tally) noexcept nogil:
    return -INFINITY if tally.violations else tally.total


cdef inline void count_change(Tally* tally, double old, double new) noexcept nogil:
    tally.violations += (new == -INFINITY) - (old == -INFINITY)
    old, new = 0 if old == -INFINITY else old, 0 if new == -INFINITY else new
    tally.total += new - old
    tally.magnitude += fabs(new) - fabs(old)


cdef inline double node_score(Crossover* pair, Topology graph, Py_ssize_t v, const int32_t* states) noexcept nogil:
    cdef void* table = pair.tables[graph.layer[v]]
    cdef int64_t cell = <int64_t>graph.row[v] * (<Table>table).width + states[v]
    return number_at(<Table>table, (<Table>table).dense_data, cell)


cdef inline double factor_score(Crossover* pair, Topology graph, Py_ssize_t f, const int32_t* states) noexcept nogil:
    cdef void* table = pair.tables[graph.group[f]]
    cdef Py_ssize_t e, last = graph.first_edge[f + 1] - 1, row = states[graph.variable[graph.first_edge[f]]]
    for e in range(graph.first_edge[f] + 1, last):
        row = row * graph.states[graph.variable[e]] + states[graph.variable[e]]
    return score_at(<Table>table, graph.clique[f], row * (<Table>table).width + states[graph.variable[last]])


# noinline
cdef inline Tally tally_part(Crossover* pair, Topology graph, Py_ssize_t part) noexcept nogil:
    """The best labelling's scores in one part."""
    cdef Tally tally = Tally(0, 0, 0)
    cdef Py_ssize_t i
    for i in range(graph.first_variable[part], graph.first_variable[part + 1]):
        count_change(&tally, 0, node_score(pair, graph, graph.variables[i], pair.best.data()))
    for i in range(graph.first_factor[part], graph.first_factor[part + 1]):
        count_change(&tally, 0, factor_score(pair, graph, graph.factors[i], pair.best.data()))
    return tally


# noinline
cdef inline int cross_region(Crossover* pair, Topology graph, Py_ssize_t start, Tally* tally) except -1 nogil:
    """Give both labellings the better one's states in the region around a variable on which they differ.

    Returns whether that took away so large a penalty that the tally has to be made afresh.
    """
    cdef int32_t* best = pair.best.data()
    cdef int32_t* proposal = pair.proposal.data()
    cdef Tally change = Tally(0, 0, 0)
    cdef Py_ssize_t i, e, f, v, u, first
    cdef size_t done = 0
    pair.region.assign(1, <int32_t>start)
    pair.is_in_region[start] = True
    while done < pair.region.size():
        v, done = pair.region[done], done + 1
        count_change(&change, node_score(pair, graph, v, best), node_score(pair, graph, v, proposal))
        for i in range(graph.first_incident[v], graph.first_incident[v + 1]):
            f, first = graph.factor[graph.incident[i]], -1
            for e in range(graph.first_edge[f], graph.first_edge[f + 1]):
                u = graph.variable[e]
                if best[u] != proposal[u]:
                    first = u if first < 0 else first
                    if not pair.is_in_region[u]:
                        pair.is_in_region[u] = True
                        pair.region.push_back(u)
            if first == v:
                count_change(&change, factor_score(pair, graph, f, best), factor_score(pair, graph, f, proposal))
    cdef bint is_better = change.violations < 0 or change.violations == 0 and change.total >= 0
    for v in pair.region:
        best[v] = proposal[v] = proposal[v] if is_better else best[v]
        pair.is_in_region[v] = False
    if not is_better:
        return False
    tally.total += change.total
    tally.magnitude += change.magnitude
    tally.violations += change.violations
    return fabs(change.magnitude) > tally.magnitude
