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
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, data_of, doubles, indices_of, int32s, new_array, offsets_of
from gmcrf._kernels.max_flow cimport Arc, Network, Node, join
from gmcrf._kernels.tables cimport Table, is_scaled, is_shared, number_at, score_at
from gmcrf._kernels.topology cimport Topology, arity_of

cnp.import_array()

cdef enum:  # what a table prefers
    DISAGREEMENT = -1
    NEITHER = 0
    AGREEMENT = 1

cdef enum:  # a variable's role
    PLAIN = 0
    SWAPPED = 1
    ABSENT = 2

cdef enum:
    LONGEST_RUN = 1 << 14  # of factors, which then stay in the cache

cdef double LARGEST_PUSH = 1e30  # since an infinite one could not be taken back


cdef struct Term:
    double first, second, forward, back


cdef struct Pairs:  # a group of factors
    void* table
    const int32_t* scopes
    const int64_t* offsets
    int32_t first, second  # where the layers of its two members start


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


cpdef bint need_no_swaps(list tables) except -1:
    """Whether all the tables are binary, at most pairwise, and submodular as they are."""
    cdef Table table
    for table in tables:
        if table is None or table.count and (len(table.shape) > 2 or table.states > 2 or table.rows > 2):
            return False
    for table in tables:
        if len(table.shape) == 2 and not is_submodular(table):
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
    cdef vector[uint8_t] is_accepted  # per part
    cdef readonly object refused, clique

    def __cinit__(self, Topology graph not None, parts, list tables not None):
        cdef const int32_t* chosen = indices_of(parts, len(parts), 0, graph.part_count)
        cdef vector[int32_t] refused
        cdef Py_ssize_t i, v, f
        graph.check(tables, self.tables, False)
        cdef bint all_suit = need_no_swaps(tables)
        self.graph = graph
        self.is_accepted.resize(graph.part_count)
        for i in range(len(parts)):
            v = graph.variables[graph.first_variable[chosen[i]]]
            f = -1 if all_suit else self.obstacle(chosen[i])
            if f < 0 and graph.states[v] <= 2:
                self.is_accepted[chosen[i]] = True
                continue
            if refused.empty():
                self.clique = (graph.group[f], graph.clique[f]) if f >= 0 else (graph.layer[v], graph.row[v])
            refused.push_back(chosen[i])
        self.refused = copied(cnp.NPY_INT32, refused.data(), refused.size())

    def roles(self):
        """Each variable's role in the cut of the parts that are not refused."""
        roles = new_array(cnp.NPY_UINT8, self.graph.variable_count)
        cdef uint8_t* out = <uint8_t*>cnp.PyArray_DATA(roles)
        cdef Py_ssize_t v
        for v in range(self.graph.variable_count):
            if not self.is_accepted[self.graph.part_of[v]]:
                out[v] = ABSENT
            elif self.leader.empty() or not self.leader[v]:
                out[v] = PLAIN
            else:
                out[v] = self.differs[v] ^ out[v - self.leader[v]]
        return roles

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
    """The best states of a graph's variables, given their roles. It needs no Topology, which costs more than a cut."""

    cdef list layers  # the (group, table) of each
    cdef tuple kept  # what the pointers below point into
    cdef Py_ssize_t instances
    cdef vector[Pairs] groups
    cdef const uint8_t* roles

    def __cinit__(self, Py_ssize_t layer_count, list groups not None, list tables not None, roles):
        cdef vector[int32_t] starts = [0]
        cdef Py_ssize_t number, arc_count = 0
        cdef Table table
        self.kept, self.instances = (groups[:], tables[:], roles), len(groups[0].offsets) - 1
        self.layers = list(zip(groups, tables[:layer_count]))
        for table in tables[:layer_count]:
            starts.push_back(starts.back() + table.count)
        self.roles = <uint8_t*>data_of(roles, cnp.NPY_UINT8, starts.back())
        for group, table in zip(groups, tables, strict=True):
            if len(group.layers) == 2:
                self.groups.push_back(self.pairs_of(group, table, starts))
                arc_count += 2 * table.count
        self.allocate(starts.back(), arc_count)
        with nogil:
            self.share_out_arcs()
        for number, table in enumerate(tables[:layer_count]):
            with nogil:
                self.add_layer(table, starts[number])
        with nogil:
            for number in range(<Py_ssize_t>self.groups.size()):
                self.add_group(self.groups[number])
            self.solve()

    cdef Pairs pairs_of(self, group, Table table, vector[int32_t]& starts) except *:
        cdef size_t first = group.layers[0], second = group.layers[1]
        cdef const int32_t* scopes = int32s(group.scopes, 2 * table.count)
        cdef Py_ssize_t c
        if max(first, second) + 1 >= starts.size() or len(group.offsets) != self.instances + 1:
            raise ValueError("a group does not fit the graph")
        cdef uint32_t firsts = starts[first + 1] - starts[first], seconds = starts[second + 1] - starts[second]
        cdef int32_t shift = starts[first] - starts[second]
        cdef int is_wrong = 0
        for c in range(table.count):
            is_wrong |= (<uint32_t>scopes[2 * c] >= firsts) | (<uint32_t>scopes[2 * c + 1] >= seconds)
            is_wrong |= scopes[2 * c] + shift == scopes[2 * c + 1]
        if is_wrong:
            raise ValueError("a clique is out of range or repeats a variable")
        return Pairs(<void*>table, scopes, offsets_of(group.offsets, table.count), starts[first], starts[second])

    cdef void share_out_arcs(self) noexcept nogil:
        cdef Node* nodes = self.nodes
        cdef Pairs pairs
        cdef Py_ssize_t c, v
        cdef int32_t degree, total = 0
        for pairs in self.groups:
            for c in range((<Table>pairs.table).count):
                nodes[pairs.first + pairs.scopes[2 * c]].end += 1
                nodes[pairs.second + pairs.scopes[2 * c + 1]].end += 1
        for v in range(self.count):
            degree = nodes[v].end
            nodes[v].first = nodes[v].end = total
            total += degree

    cdef void add_layer(self, Table table, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t row
        cdef double gain
        for row in range(table.count):
            if self.roles[start + row] != ABSENT:
                gain = (score_at(table, row, 1) if table.states > 1 else -INFINITY) - score_at(table, row, 0)
                self.nodes[start + row].excess = -gain if self.roles[start + row] == SWAPPED else gain

    cdef int add_group(self, Pairs pairs) except -1 nogil:
        """Add the factors' arcs, and push what will go along each run of them."""
        cdef const uint8_t* roles = self.roles
        cdef Node* nodes = self.nodes
        cdef Arc* arcs = self.arcs
        cdef vector[Push] pushes = vector[Push](min(<Py_ssize_t>LONGEST_RUN, (<Table>pairs.table).count))
        cdef Push* run = pushes.data()
        cdef double[4] scores = [0, 0, 0, 0]
        cdef double scale = 1, largest = LARGEST_PUSH, excess, amount
        cdef Py_ssize_t i, c, length = 0, last = 0
        cdef int32_t v, w
        cdef bint has_scales = read_pattern(<Table>pairs.table, scores)
        cdef bint has_common = has_scales or is_shared(<Table>pairs.table)
        if is_shared(<Table>pairs.table):
            read_scores(<Table>pairs.table, 0, 0, scores)
        cdef Term term, unit = term_of(scores)
        for i in range(self.instances):
            for c in range(pairs.offsets[i], pairs.offsets[i + 1]):
                v, w = pairs.first + pairs.scopes[2 * c], pairs.second + pairs.scopes[2 * c + 1]
                if has_scales:
                    scale = number_at(<Table>pairs.table, (<Table>pairs.table).scales_data, c)
                if has_common and roles[v] | roles[w] == PLAIN and scale > 0:
                    term = Term(scale * unit.first, scale * unit.second, scale * unit.forward, scale * unit.back)
                elif roles[v] | roles[w] < ABSENT:
                    read_scores(<Table>pairs.table, c, 2 * roles[v] + roles[w], scores)
                    term = term_of(scores)
                else:
                    continue
                if v < last or length == LONGEST_RUN:
                    take_back(nodes, arcs, run, length)
                    length = 0
                excess = nodes[v].excess + term.first
                amount = max(min(excess, min(term.forward, largest)), -min(term.back, largest))
                nodes[v].excess = excess - amount
                nodes[w].excess += term.second + amount
                run[length] = Push(amount, v, join(nodes, arcs, v, w, term.forward, term.back))
                length, last = length + 1, v
            take_back(nodes, arcs, run, length)
            length = 0
        return 0

    def decode(self, states):
        """Write the states of the variables that are not absent."""
        cdef int32_t* out = int32s(states, self.count)
        cdef Py_ssize_t v, start = 0
        cdef Table table
        for _, table in self.layers:
            for v in range(start, start + table.count):
                if self.roles[v] != ABSENT:
                    out[v] = ((self.nodes[v].level > 0) ^ self.roles[v]) & (table.states > 1)
            start += table.count

    def add_scores(self, states, scores):
        """Add to each instance's entry the score of its variables and pairs under the decoded `states`."""
        cdef const int32_t* chosen = indices_of(states, self.count, 0, 2)
        cdef double* out = doubles(scores, self.instances)
        cdef const int64_t* offsets
        cdef Py_ssize_t i, c, x, y, start = 0
        cdef double score
        cdef Table table
        cdef Pairs pairs
        for group, table in self.layers:
            offsets = offsets_of(group.offsets, table.count)
            for i in range(min(self.instances, len(group.offsets) - 1)):
                score = 0
                for c in range(offsets[i], offsets[i + 1]):
                    score += score_at(table, c, chosen[start + c] & (table.states > 1))
                out[i] += score
            start += table.count
        for pairs in self.groups:
            table = <Table>pairs.table
            for i in range(self.instances):
                score = 0
                for c in range(pairs.offsets[i], pairs.offsets[i + 1]):
                    x = chosen[pairs.first + pairs.scopes[2 * c]] & (table.rows > 1)
                    y = chosen[pairs.second + pairs.scopes[2 * c + 1]] & (table.states > 1)
                    score += score_at(table, c, x * table.width + y)
                out[i] += score
