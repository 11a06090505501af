"""The best labelling of binary, pairwise, submodular parts, as a minimum cut (Kolmogorov and Zabih, 2004).

A table of scores s[x, y] is submodular if s[0, 0] + s[1, 1] >= s[0, 1] + s[1, 0]. Up to a constant it is then

    first * x + second * y - forward * [x = 1, y = 0] - back * [x = 0, y = 1],    forward, back >= 0,

so the variables in state 1 are the set S of `max_flow`. Swapping one variable's states reverses the inequality, and a
part can be cut if some swaps mend all its tables at once: if no cycle has an odd number of tables that prefer
disagreement. A variable with one state is a binary one whose second state is forbidden.

Most of the flow is found as the arcs are added. In a run of factors whose first variables rise, such as the rows of an
image, each pushes all the excess or deficit that it can to its second variable. Then, in reverse order, each takes back
what has not been cancelled. That is a valid flow on any graph, and on a chain it is the maximum.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, isnan
from libc.stdint cimport int32_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, indices_of, int32s
from gmcrf._kernels.max_flow cimport Arc, Network, Node, join
from gmcrf._kernels.tables cimport Table, is_scaled, is_shared, number_at, score_at
from gmcrf._kernels.topology cimport Topology, arity_of

cnp.import_array()

cdef enum:  # what a table prefers
    DISAGREEMENT = -1
    NEITHER = 0
    AGREEMENT = 1

cdef enum:
    LONGEST_RUN = 1 << 14  # of factors, which then stay in the cache

cdef double LARGEST_PUSH = 1e30  # since an infinite one could not be taken back


cdef struct Term:
    double first, second, forward, back


cdef struct Push:
    double amount
    int32_t tail, arc


cdef inline void read_scores(Table table, Py_ssize_t c, int swaps, double* scores) noexcept nogil:
    """scores[(2 * x + y) ^ swaps] = s[x, y]."""
    cdef int x, y
    for x in range(2):
        for y in range(2):
            scores[(2 * x + y) ^ swaps] = (
                score_at(table, c, x * table.width + y) if x < table.rows and y < table.states else -INFINITY
            )


cdef inline bint read_pattern(Table table, double* scores) noexcept nogil:
    """Read the pattern, if the table has no other form and both variables have two states."""
    cdef int cell
    if not (is_scaled(table) and table.rows == table.states == 2):
        return False
    for cell in range(4):
        scores[cell] = number_at(table, table.pattern_data, cell // 2 * table.width + cell % 2)
    return True


cdef inline int preference_of(const double* s, bint is_double) noexcept nogil:
    """A table that is a sum of its variables' scores, but for rounding, prefers neither."""
    cdef double coupling = (s[3] - s[2]) - (s[1] - s[0]), rounding = 0  # NaN if a row or a column is forbidden
    cdef int cell
    for cell in range(4):
        if s[cell] > -INFINITY:
            rounding += fabs(s[cell]) * (4 * DBL_EPSILON if is_double else FLT_EPSILON)
    return (coupling > rounding) - (coupling < -rounding)


cdef inline int preference_at(Table table, Py_ssize_t c) noexcept nogil:
    cdef double[4] scores
    cdef double scale
    if read_pattern(table, scores):
        scale = number_at(table, table.scales_data, c)
        return preference_of(scores, table.is_double) * ((scale > 0) - (scale < 0))
    read_scores(table, c, 0, scores)
    return preference_of(scores, table.is_double)


cdef bint is_submodular(Table table) noexcept nogil:
    """Whether no clique prefers disagreement."""
    cdef double[4] scores
    cdef Py_ssize_t c
    cdef int preference
    if read_pattern(table, scores):
        preference = preference_of(scores, table.is_double)
        for c in range(table.count):
            if preference * number_at(table, table.scales_data, c) < 0:
                return False
        return True
    for c in range(min(table.count, 1) if is_shared(table) else table.count):
        if preference_at(table, c) == DISAGREEMENT:
            return False
    return True


cdef inline Term term_of(const double* s) noexcept nogil:
    """Take out the rows' maxima and then the columns', so that no huge penalty is added to a small score."""
    cdef double low = s[1] - s[0], high = s[3] - s[2]  # what y = 1 gains where x is 0, and where it is 1
    cdef Term term
    term.first = max(s[2], s[3]) - max(s[0], s[1])
    if not low <= high:  # by rounding or a forbidden row, so the better row decides
        low = high = high if term.first > 0 else low
    term.second = min(max(low, 0.0), high)
    term.forward = high - term.second if high > term.second else 0
    term.back = term.second - low if low < term.second else 0
    return term


cdef inline void take_back(Node* nodes, Arc* arcs, const Push* run, Py_ssize_t length) noexcept nogil:
    """Undo as much of each push as has not been cancelled, and send the rest."""
    cdef Py_ssize_t i
    cdef Arc* arc
    cdef double amount, positive, spare
    for i in range(length - 1, -1, -1):
        arc, amount = arcs + run[i].arc, run[i].amount
        positive = (amount + fabs(amount)) / 2  # max(amount, 0) would compile to a branch
        spare = max(min(nodes[arc.head].excess, positive), amount - positive)
        nodes[arc.head].excess -= spare
        nodes[run[i].tail].excess += spare
        arc.residual -= amount - spare
        arcs[arc.reverse].residual += amount - spare


@cython.final
cdef class Swaps:
    """The variables whose states must be swapped, and the parts that no swaps make submodular.

    Attributes:
        refused: Those parts.
        clique: The (group, clique) that stops the first of them, if there is one.
    """

    cdef Topology graph
    cdef vector[void*] tables
    # Sets of variables whose swaps depend on each other. Both are empty if no table needs a swap.
    cdef vector[int32_t] leader  # how far before the variable its leader comes
    cdef vector[uint8_t] differs  # from its leader
    cdef readonly object refused, clique

    def __cinit__(self, Topology graph not None, parts, list tables not None):
        cdef const int32_t* chosen = indices_of(parts, len(parts), 0, graph.part_count)
        cdef vector[int32_t] refused
        cdef Py_ssize_t i, v, f
        graph.check(tables, self.tables, False)
        self.graph = graph
        for i in range(0 if self.suits_as_it_is(tables) else len(parts)):
            v = graph.variables[graph.first_variable[chosen[i]]]
            f = self.obstacle(chosen[i])
            if f >= 0 or graph.states[v] > 2:
                if refused.empty():
                    self.clique = (graph.group[f], graph.clique[f]) if f >= 0 else (graph.layer[v], graph.row[v])
                refused.push_back(chosen[i])
        self.refused = copied(cnp.NPY_INT32, refused.data(), refused.size())

    cdef bint suits_as_it_is(self, list tables) except -1:
        cdef Table table
        for table in tables:
            if table.count and (len(table.shape) > 2 or table.states > 2 or table.rows > 2):
                return False
        for table in tables:
            if len(table.shape) == 2 and not is_submodular(table):
                return False
        return True

    cdef Py_ssize_t obstacle(self, Py_ssize_t part) except -2:
        """Tie the swaps of a part's variables together. Return the first factor that rules out a cut, or -1."""
        cdef Topology graph = self.graph
        cdef Py_ssize_t i, f, repelling = -1
        cdef int32_t v, w
        cdef int preference
        cdef bint differs
        for i in range(graph.first_factor[part], graph.first_factor[part + 1]):
            f = graph.factors[i]
            v, w = graph.variable[graph.first_edge[f]], graph.variable[graph.first_edge[f] + 1]
            if arity_of(graph, f) > 2 or graph.states[v] > 2 or graph.states[w] > 2:
                return f
            preference = preference_at(<Table>self.tables[graph.group[f]], graph.clique[f])
            if preference == NEITHER:
                continue
            if self.leader.empty():
                self.leader.resize(graph.variable_count)
                self.differs.resize(graph.variable_count)
            if preference == DISAGREEMENT:
                repelling = f
            differs = (preference == DISAGREEMENT) ^ self.climb(&v) ^ self.climb(&w)
            if v != w:
                self.leader[max(v, w)], self.differs[max(v, w)] = max(v, w) - min(v, w), differs
            elif differs:
                return repelling
        return -1

    cdef bint climb(self, int32_t* v) noexcept nogil:
        """Move to the first variable of the set, halving the path, and say whether its swap differs."""
        cdef bint differs = False
        cdef int32_t above
        while self.leader[v[0]]:
            above = v[0] - self.leader[v[0]]
            self.differs[v[0]] ^= self.differs[above]
            self.leader[v[0]] += self.leader[above]
            differs ^= self.differs[v[0]]
            v[0] -= self.leader[v[0]]
        return differs


@cython.final
cdef class Cut(Network):
    """The network of some parts under some scores. It serves one call of `best`."""

    cdef vector[uint8_t] is_swapped

    def best(self, Swaps swaps not None, states):
        """Write the best states of the parts' variables."""
        cdef Topology graph = self.graph
        cdef int32_t* out = int32s(states, graph.variable_count)
        cdef Py_ssize_t v, f = 0
        if swaps.graph is not graph or len(swaps.refused) or not self.is_swapped.empty():
            raise ValueError("a cut is made once, on parts that are binary, pairwise and submodular")
        self.is_swapped.resize(graph.variable_count)
        with nogil:
            for v in range(<Py_ssize_t>swaps.leader.size()):
                self.is_swapped[v] = swaps.differs[v] ^ self.is_swapped[v - swaps.leader[v]]
            v = 0
            while v < graph.variable_count:
                v += self.add_layer(<Table>self.tables[graph.layer[v]], v)
            while f < graph.factor_count:
                f += self.add_group(<Table>self.tables[graph.group[f]], f)
            for v in range(graph.variable_count):
                if isnan(self.nodes[v].excess):  # both states are forbidden
                    self.nodes[v].excess = 0
            self.solve()
            for v in range(graph.variable_count):
                if self.is_chosen[graph.part_of[v]]:
                    out[v] = ((self.nodes[v].level > 0) ^ self.is_swapped[v]) & (graph.states[v] > 1)

    cdef Py_ssize_t add_layer(self, Table table, Py_ssize_t first) noexcept nogil:
        """Add the scores of the variables from `first` on, and return their number."""
        cdef Py_ssize_t row, v
        cdef double gain
        for row in range(table.count):
            v = first + row
            if self.is_chosen[self.graph.part_of[v]]:
                gain = number_at(table, table.dense_data, row * table.size + 1) if table.states > 1 else -INFINITY
                gain -= number_at(table, table.dense_data, row * table.size)
                self.nodes[v].excess = -gain if self.is_swapped[v] else gain
        return table.count

    cdef Py_ssize_t add_group(self, Table table, Py_ssize_t first) noexcept nogil:
        """Add the arcs of the factors from `first` on, and return their number."""
        cdef const int32_t* scopes = &self.graph.variable[self.graph.first_edge[first]]
        cdef const int32_t* part_of = self.graph.part_of.data()
        cdef const uint8_t* is_swapped = self.is_swapped.data()
        cdef Node* nodes = self.nodes
        cdef Arc* arcs = self.arcs
        cdef double[4] scores
        cdef Term term, common
        cdef Py_ssize_t c
        cdef int32_t v, w
        cdef int swaps
        cdef double scale = 1, largest = LARGEST_PUSH, excess, amount
        cdef Py_ssize_t length = 0, last = 0
        cdef vector[Push] pushes = vector[Push](min(<Py_ssize_t>LONGEST_RUN, table.count))
        cdef Push* run = pushes.data()
        if arity_of(self.graph, first) > 2:
            return table.count
        cdef bint has_scales = read_pattern(table, scores), has_common = has_scales or is_shared(table)
        if not has_scales:
            read_scores(table, 0, 0, scores)
        common = term_of(scores)
        for c in range(table.count):
            v, w = scopes[2 * c], scopes[2 * c + 1]
            if not self.is_chosen[part_of[v]]:
                continue
            swaps = 2 * is_swapped[v] + is_swapped[w]
            if has_scales:
                scale = number_at(table, table.scales_data, c)
            if has_common and not swaps and scale > 0:
                term = Term(scale * common.first, scale * common.second, scale * common.forward, scale * common.back)
            else:
                read_scores(table, c, swaps, scores)
                term = term_of(scores)
            if v < last or length == LONGEST_RUN or part_of[v] != part_of[last]:
                take_back(nodes, arcs, run, length)
                length = 0
            last = v
            excess = nodes[v].excess + term.first
            amount = max(min(excess, min(term.forward, largest)), -min(term.back, largest))
            nodes[v].excess = excess - amount
            nodes[w].excess += term.second + amount
            run[length] = Push(amount, v, join(nodes, arcs, v, w, term.forward, term.back))
            length += 1
        take_back(nodes, arcs, run, length)
        return table.count
