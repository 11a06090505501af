"""Expansion moves on pairwise parts (Boykov, Veksler and Zabih, 2001).

In the move of a label, each variable keeps its state or takes that label, and a minimum cut finds the best such
choice. For a factor over v and w, write `stay`, `alone`, `other` and `both` for its scores where neither moves, v
does, w does, and both do. If stay + both >= alone + other, as under any metric, then

    v's excess gains   share = (both - stay) / 2, clipped to [alone - stay, both - other]
    the arc v -> w has the capacity   share - (alone - stay)

and likewise from w. Otherwise the factor is truncated (Rother, Kumar, Kolmogorov and Blake, 2005): of the two, the
variable that gains less by moving alone is charged the difference for doing so. A move is then underrated and never
overrated, and still finds something wherever a single change gains. Each connected piece of it is made only if its
true score rises.

Most of the graph has no part in most moves. A share is at most the factor's best score minus `stay`, and a variable's
slack is the sum of those bounds. So only one whose own gain exceeds minus its slack can have an excess. These seed the
flow in the first sweep over the labels, and it loads the others if it reaches them.

A move ends with no excess anywhere, which proves that the label has no more to gain. Its flow along each factor is
kept, and added to the shares before they are clipped in the label's next move (Alahari, Kohli and Torr, 2008). So the
seeds of later sweeps are only the variables that have changed since, and their neighbours.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport fill, max_element
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport floats, int32s
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.max_flow cimport Arc, Network, Node, join
from gmcrf._kernels.tables cimport Table, is_scaled, is_shared, number_at, score_at, stored
from gmcrf._kernels.topology cimport Topology

cnp.import_array()

cdef extern from * nogil:
    const double FORBIDDEN "(-1e200)"  # a factor's -inf, made finite so that moves can mend broken constraints
    const float LOWEST "(-1e37f)"  # of a variable's finite scores


cdef enum:
    IN_PIECE = -2  # a level that marks the nodes whose move has been weighed
    BLOCK = 16  # variables whose scores are transposed together


cdef struct Side:  # a group's tables, as one of their two variables sees them
    void* table
    const double* pattern  # NULL unless the table is only shared or only scaled
    float* flows  # (labels, cliques), from the second variable to the first
    Py_ssize_t count  # of cliques
    int32_t near, far  # the strides of this variable's state and of the other's
    float sign  # 1 for the first variable and -1 for the second


cdef struct Link:  # an arc's factor
    double scale
    double capacity  # the arc's residual under no flow
    int32_t side, clique


cdef struct Layer:
    Py_ssize_t first, count, states
    float* columns  # (states, count): the scores, less each variable's best; -inf where it may not move
    bint has_label  # that of the latest move


cdef struct Range:
    double low, high


cdef inline double pair_score(const Side* side, const Link* link, int32_t near, int32_t far) noexcept nogil:
    cdef int32_t cell = near * side.near + far * side.far
    if side.pattern:
        return link.scale * side.pattern[cell]
    return max(score_at(<Table>side.table, link.clique, cell), FORBIDDEN)


cdef Range range_of(Table table, const double* pattern, Py_ssize_t c) noexcept nogil:
    """The lowest and highest scores of the pattern, or without one of clique c."""
    cdef Range scores = Range(INFINITY, FORBIDDEN)
    cdef Py_ssize_t i, j
    cdef double score
    for i in range(table.rows):
        for j in range(i * table.width, i * table.width + table.states):
            score = pattern[j] if pattern else max(score_at(table, c, j), FORBIDDEN)
            scores = Range(min(scores.low, score), max(scores.high, score))
    return scores


cdef inline float relative(stored score, stored base) noexcept nogil:
    """A variable's score as the columns hold it."""
    cdef float difference = max(<float>(score - base), LOWEST)
    return difference if score > <stored>-INFINITY else <float>-INFINITY


@cython.final
cdef class Moves(Network):
    """The search on some parts under some scores."""

    cdef vector[Layer] layers
    cdef vector[Side] sides
    cdef vector[Link] links  # per arc
    cdef list arrays  # that the layers and sides point into
    cdef int32_t label
    cdef int64_t clock  # the number of moves so far
    cdef bint is_first_sweep
    cdef vector[int32_t] piece, disturbed
    # Per variable.
    cdef int32_t* states
    cdef vector[float] current, gain  # its score as in the columns, and what the label would add to that
    cdef vector[double] ceiling  # the sum of its factors' best scores
    cdef vector[float] slack, span  # the second is the widest range of scores in one of its factors
    cdef vector[int64_t] disturbed_at  # the last move that changed it or a neighbour
    cdef vector[double] lone_gain  # of moving alone, as of the move `weighed_at`; needed only for truncation
    cdef vector[int64_t] weighed_at
    cdef vector[uint8_t] is_seed

    def __cinit__(self, Topology graph not None, parts, list tables not None):
        cdef Py_ssize_t first = 0, count = graph.variable_count
        cdef Table table
        self.arrays = []
        self.links.resize(graph.variable.size())
        self.current.resize(count)
        self.gain.resize(count)
        self.ceiling.resize(count)
        self.slack.resize(count)
        self.span.resize(count)
        self.disturbed_at.resize(count)
        self.lone_gain.resize(count)
        self.weighed_at.resize(count)
        self.is_seed.resize(count + 8)
        for table in tables[:graph.layer_count]:
            columns = <float*>self.zeros(cnp.NPY_FLOAT32, table.count * table.states)
            self.layers.push_back(Layer(first, table.count, table.states, columns, True))
            first += table.count
        first = 0
        while first < graph.factor_count:
            table = tables[graph.group[first]]
            if len(table.shape) == 2:
                self.add_group(table, first)
            elif self.is_any_chosen(first, first + table.count):
                raise ValueError("expansion moves need pairwise factors")
            first += table.count

    cdef void* zeros(self, int kind, cnp.npy_intp size) except NULL:
        self.arrays.append(cnp.PyArray_ZEROS(1, &size, kind, 0))
        return cnp.PyArray_DATA(self.arrays[len(self.arrays) - 1])

    cdef bint is_any_chosen(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t f
        for f in range(first, end):
            if self.is_chosen[self.graph.part_of[self.graph.variable[self.graph.first_edge[f]]]]:
                return True
        return False

    cdef int add_group(self, Table table, Py_ssize_t first) except -1:
        """Add the arcs of the factors from `first` on."""
        cdef const int32_t* scopes = &self.graph.variable[self.graph.first_edge[first]]
        cdef const void* form = table.pattern_data if is_scaled(table) else table.shared_data
        cdef float* flows = <float*>self.zeros(cnp.NPY_FLOAT32, min(table.rows, table.states) * table.count)
        cdef double* pattern = NULL
        cdef Py_ssize_t c, j
        cdef int32_t a, v, side = self.sides.size()
        cdef double scale = 1
        cdef Range scores = Range(0, 0)
        if form and (is_scaled(table) or is_shared(table)):
            pattern = <double*>self.zeros(cnp.NPY_FLOAT64, table.size)
            for j in range(table.size):
                pattern[j] = max(number_at(table, form, j), FORBIDDEN)
            scores = range_of(table, pattern, 0)
        self.sides.push_back(Side(<void*>table, pattern, flows, table.count, table.width, 1, 1))
        self.sides.push_back(Side(<void*>table, pattern, flows, table.count, 1, table.width, -1))
        with nogil:
            for c in range(table.count):
                if not self.is_chosen[self.graph.part_of[scopes[2 * c]]]:
                    continue
                if not pattern:
                    poll(table.size)
                    scores = range_of(table, NULL, c)
                elif is_scaled(table):
                    scale = number_at(table, table.scales_data, c)
                a = join(self.nodes, self.arcs, scopes[2 * c], scopes[2 * c + 1], 0, 0)
                self.links[a], self.links[self.arcs[a].reverse] = Link(scale, 0, side, c), Link(scale, 0, side + 1, c)
                for v in scopes[2 * c:2 * c + 2]:
                    self.ceiling[v] += max(scale * scores.low, scale * scores.high)
                    self.span[v] = max(self.span[v], fabs(scale) * (scores.high - scores.low))
        return 0

    def start(self, states, bint from_states, list beliefs, float margin):
        """Take the labelling to improve. Without `from_states`, it is first set to each variable's best state.

        With `beliefs`, a variable moves only to labels whose belief is at least -margin * its span.
        """
        cdef int32_t* labelling = int32s(states, self.graph.variable_count)
        cdef const float* rows = NULL
        cdef Table table
        cdef Py_ssize_t i, v, width = 0
        if beliefs is not None and len(beliefs) != self.graph.layer_count:
            raise ValueError("each layer needs its beliefs")
        self.arrays.append(states)
        self.states = NULL  # until they have been checked
        for i in range(self.graph.layer_count):
            table = <Table>self.tables[i]
            if beliefs is not None:
                width = max(table.states, beliefs[i].shape[1])
                rows = floats(beliefs[i], table.count * width)
            with nogil:
                if table.is_double:
                    self.fill_columns(i, <double*>table.dense_data, labelling, from_states, rows, width, margin)
                else:
                    self.fill_columns(i, <float*>table.dense_data, labelling, from_states, rows, width, margin)
        self.states, self.is_first_sweep = labelling, True
        with nogil:
            for v in range(self.graph.variable_count):
                self.measure_slack(v)

    def sweep(self, labels):
        """Expand each label in turn, and return the gain. Every sweep takes the same labels."""
        cdef Py_ssize_t i, count = len(labels)
        cdef const int32_t* order = int32s(labels, count)
        cdef double gain = 0
        if not self.states:
            raise ValueError("the search has not been started")
        with nogil:
            for i in range(count):
                gain += self.move(order[i], -1 if self.is_first_sweep else self.clock + 1 - count)
        self.is_first_sweep = False
        return gain

    cdef int fill_columns(
        self, Py_ssize_t number, const stored* scores, int32_t* states, bint from_states,
        const float* beliefs, Py_ssize_t width, float margin,
    ) except -1 nogil:
        """Transpose a layer's scores, since a move reads one label of every variable."""
        cdef Layer layer = self.layers[number]
        cdef Py_ssize_t b, start, r, k, v, best, block, size = (<Table>self.tables[number]).size
        cdef vector[float] buffer = vector[float](BLOCK * layer.states)
        cdef const stored* row
        cdef float* line
        cdef stored base
        cdef float least
        for b in range((layer.count + BLOCK - 1) // BLOCK):
            start = b * BLOCK
            block = min(<Py_ssize_t>BLOCK, layer.count - start)
            poll(block * layer.states)
            for r in range(block):
                row, line, v = scores + (start + r) * size, &buffer[r * layer.states], layer.first + start + r
                if not self.is_chosen[self.graph.part_of[v]]:
                    fill(line, line + layer.states, <float>-INFINITY)
                    continue
                best = max_element(row, row + layer.states) - row
                if not from_states:
                    states[v] = best
                elif not 0 <= states[v] < layer.states:
                    raise ValueError("a state is out of range")
                base = row[best]
                for k in range(layer.states):
                    line[k] = relative(row[k], base)
                self.current[v] = max(line[states[v]], 2 * LOWEST)
                if beliefs:
                    least = -margin * self.span[v]
                    for k in range(layer.states):
                        line[k] += <float>-INFINITY if beliefs[(start + r) * width + k] < least else <float>0
            for k in range(layer.states):
                for r in range(block):
                    layer.columns[k * layer.count + start + r] = buffer[r * layer.states + k]
        return 0

    cdef inline double factor_sum(self, int32_t v, int32_t state) noexcept nogil:
        """The score of a variable's factors, if it alone took this state."""
        cdef const Link* link
        cdef double score = 0
        cdef int32_t a
        for a in range(self.nodes[v].first, self.nodes[v].end):
            link = &self.links[a]
            score += pair_score(&self.sides[link.side], link, state, self.states[self.arcs[a].head])
        return score

    cdef void measure_slack(self, int32_t v) noexcept nogil:
        self.slack[v] = self.ceiling[v] - self.factor_sum(v, self.states[v])

    cdef double move(self, int32_t label, int64_t since) except -1 nogil:
        """Expand a label from the variables that have been disturbed after the move `since`, and return the gain."""
        cdef double gain = 0
        cdef size_t i
        cdef int32_t v
        self.label = label
        self.clock += 1
        for i in range(self.layers.size()):
            self.find_gains(&self.layers[i])
        for i in range(self.layers.size()):
            if self.layers[i].has_label:
                self.sow(&self.layers[i], since)
        self.solve_from_seeds()
        self.keep_flows()
        for v in self.loaded:
            if self.nodes[v].level > 0:
                gain += self.move_piece(v)
        self.unload()
        for i in range(self.disturbed.size()):
            if self.is_first_sweep:
                self.measure_slack(self.disturbed[i])
            if self.weighed_at[self.disturbed[i]]:  # its neighbours may no longer be the ones who are charged
                self.disturb_around(self.disturbed[i])
        self.disturbed.clear()
        return gain

    cdef void find_gains(self, Layer* layer) noexcept nogil:
        """Set what each variable's own score gains, or -inf if it cannot move, and mark the possible seeds."""
        cdef float* gain = self.gain.data() + layer.first
        cdef const float* current = self.current.data() + layer.first
        cdef const float* slack = self.slack.data() + layer.first
        cdef const int32_t* states = self.states + layer.first
        cdef uint8_t* is_seed = self.is_seed.data() + layer.first
        cdef const float* column
        cdef float more = 0 if self.is_first_sweep else INFINITY  # a kept flow can bring an excess anywhere
        cdef int32_t label = self.label
        cdef Py_ssize_t r, count = layer.count
        if 0 <= label < layer.states:
            column = layer.columns + label * count
            for r in range(count):
                gain[r] = column[r] - current[r] + (<float>-INFINITY if states[r] == label else <float>0)
            for r in range(count):
                is_seed[r] = gain[r] + slack[r] + more > 0
        elif layer.has_label:
            fill(gain, gain + count, <float>-INFINITY)
        layer.has_label = 0 <= label < layer.states

    cdef int sow(self, const Layer* layer, int64_t since) except -1 nogil:
        cdef Py_ssize_t start, v, end = layer.first + layer.count
        cdef uint64_t eight
        poll(layer.count)
        for start in range(layer.first, end, 8):
            memcpy(&eight, &self.is_seed[start], 8)
            if eight:
                for v in range(start, min(start + 8, end)):
                    if self.is_seed[v] & (self.disturbed_at[v] > since):
                        self.seed(v)
        return 0

    cdef void load(self, int32_t v) noexcept nogil:
        cdef const float* gain = self.gain.data()
        cdef Link* link
        cdef const Side* side
        cdef Arc* arcs = self.arcs
        cdef int32_t a, w, far, near = self.states[v], label = self.label
        cdef double stay, both, low, high, share, flow, excess = gain[v]
        for a in range(self.nodes[v].first, self.nodes[v].end):
            w, link = arcs[a].head, &self.links[a]
            side, far = &self.sides[link.side], self.states[w]
            stay = pair_score(side, link, near, far)
            share = low = pair_score(side, link, label, far) - stay
            link.capacity = 0
            if gain[w] > -INFINITY:
                both = pair_score(side, link, label, label)
                high = both - pair_score(side, link, near, label)
                if low <= high:
                    flow = 0 if self.is_first_sweep else side.sign * side.flows[label * side.count + link.clique]
                    share = min(max((both - stay) / 2 + flow, low), high)
                    link.capacity = (both - stay) / 2 - low
                elif self.is_charged(v, w):
                    share = low = high
            excess += share
            arcs[a].residual = share - low
        self.nodes[v].excess = excess

    cdef bint is_charged(self, int32_t v, int32_t w) noexcept nogil:
        """Whether v, and not w, pays for the truncation of a factor between them."""
        cdef double ours = self.weigh(v), theirs = self.weigh(w)
        return ours < theirs or ours == theirs and v > w

    cdef double weigh(self, int32_t v) noexcept nogil:
        """What a variable gains by moving alone."""
        if self.weighed_at[v] != self.clock:
            self.weighed_at[v] = self.clock
            self.lone_gain[v] = self.gain[v] + (self.factor_sum(v, self.label) - self.factor_sum(v, self.states[v]))
        return self.lone_gain[v]

    cdef void keep_flows(self) noexcept nogil:
        cdef const Link* link
        cdef const Side* side
        cdef int32_t v, a
        for v in self.loaded:
            for a in range(self.nodes[v].first, self.nodes[v].end):
                link = &self.links[a]
                side = &self.sides[link.side]
                if side.sign > 0 and self.gain[self.arcs[a].head] > -INFINITY:
                    side.flows[self.label * side.count + link.clique] = self.arcs[a].residual - link.capacity

    cdef double move_piece(self, int32_t start) except -1 nogil:
        """Give the label to the connected piece of the cut around a variable, if that gains. Return the gain."""
        cdef Node* nodes = self.nodes
        cdef const Layer* layer
        cdef const Link* link
        cdef const Side* side
        cdef int32_t v, w, a, label = self.label
        cdef double change, gain = 0, size = 0
        cdef size_t done = 0
        cdef bint moves_too
        self.piece.assign(1, start)
        nodes[start].level = IN_PIECE
        while done < self.piece.size():
            v = self.piece[done]
            done += 1
            change = self.node_score(v, label) - self.node_score(v, self.states[v])
            gain, size = gain + change, size + fabs(change)
            for a in range(nodes[v].first, nodes[v].end):
                w, link = self.arcs[a].head, &self.links[a]
                if nodes[w].level > 0:
                    nodes[w].level = IN_PIECE
                    self.piece.push_back(w)
                moves_too, side = nodes[w].level == IN_PIECE, &self.sides[link.side]
                if not moves_too or v < w:
                    change = pair_score(side, link, label, label if moves_too else self.states[w])
                    change -= pair_score(side, link, self.states[v], self.states[w])
                    gain, size = gain + change, size + fabs(change)
        if not gain > 1e-12 * size:  # beyond rounding, or ties could be traded for ever
            return 0
        for v in self.piece:
            self.states[v] = label
            layer = &self.layers[self.graph.layer[v]]
            self.current[v] = layer.columns[label * layer.count + v - layer.first]
            self.disturb_around(v)
        return gain

    cdef inline double node_score(self, int32_t v, int32_t state) noexcept nogil:
        cdef void* table = self.tables[self.graph.layer[v]]
        cdef Py_ssize_t cell = self.graph.row[v] * (<Table>table).size + state
        return max(number_at(<Table>table, (<Table>table).dense_data, cell), FORBIDDEN)

    cdef inline int disturb_around(self, int32_t v) except -1 nogil:
        """Mark a variable and its neighbours."""
        cdef int32_t a, w
        for a in range(self.nodes[v].first, self.nodes[v].end + 1):
            w = self.arcs[a].head if a < self.nodes[v].end else v
            if self.disturbed_at[w] != self.clock:
                self.disturbed_at[w] = self.clock
                self.disturbed.push_back(w)
        return 0
