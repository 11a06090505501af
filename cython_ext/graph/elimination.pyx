"""Orders in which to sum variables out.

Two variables are neighbours if they share a factor. Eliminating v makes a clique of v and its neighbours, which
costs the product of their states in cells, and leaves the neighbours joined. Weighted min-fill takes next the v
with the least

    fill[v] = sum of states[a] * states[b] over its neighbours a and b that are not yet joined

A vertex is first scored when its clique is small enough to be taken, and its fill is kept up to date from then
on, so a hub costs nothing while it is one. Vertices without fill bypass the queue, which makes forests and
other chordal graphs linear. A variable with one state has no neighbours, since it couples nothing.

Local search wants an order of a given width, and gets it by holding variables at one state. Whenever every clique is
too large, it holds the variable that is farthest from some random centres, so the free ones form compact regions.
"""

cimport cython
from libc.math cimport INFINITY, exp2, log2
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.domains cimport Domains
from gmcrf._kernels.int_maps cimport entry_of, number_of, reserve_pairs
from gmcrf._kernels.interrupts cimport poll

cdef enum:
    BIT = 1 << 20  # the unit of Vertex.bits
    MOST_BITS = 48  # of any message, whatever the limits

    # Attempt 0 is plain min-fill. The next follows the breadth-first numbering, as a front that crosses the
    # graph, which is far better on grids. The rest are min-fill with noise.
    SWEEP = 1
    MOST_ATTEMPTS = 200
    MOST_FAILURES = 8
    NEAR_MISS = 16  # an order this many times past the limit still earns more attempts
    CELLS_PER_EFFORT = 40  # which holds the search to about a third of the time of one solve

    LOOK_UP = 64  # the operations that an edge costs, with its cache miss
    SMALL = 2048  # the vertices of a trial on a large part


cdef inline uint64_t mixed(uint64_t word) noexcept nogil:
    word *= 0x9E3779B97F4A7C15ULL
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
    return word >> 24


cdef inline int32_t bits_of(double states) noexcept nogil:
    return <int32_t>(log2(states) * <double>BIT)


cdef inline bint is_within(Cost cost, Cost limit) noexcept nogil:
    return cost.cells <= limit.cells and cost.memory <= limit.memory


@cython.final
cdef class Greedy:
    """One elimination of a plain graph."""

    cdef int reset(self, const vector[int32_t]& states, const vector[pair[int32_t, int32_t]]& pairs) except -1 nogil:
        cdef size_t i
        self.edges.entries.clear()
        reserve_pairs(&self.edges, 2 * pairs.size())
        self.vertices.assign(states.size(), Vertex(0, 0, -1, False, False, False, 0, 0, 0, 0, INFINITY))
        self.links.clear()
        self.simplicial.clear()
        self.order.clear()
        self.queue = priority_queue[pair[double, int32_t]]()
        for i in range(states.size()):
            self.vertices[i].states, self.vertices[i].own_bits = states[i], bits_of(states[i])
        for i in range(pairs.size()):
            if not self.are_joined(pairs[i].first, pairs[i].second):
                self.join(pairs[i].first, pairs[i].second)
        return 0

    cdef bint are_joined(self, int32_t a, int32_t b) noexcept nogil:
        self.effort += 1
        return entry_of(&self.edges, min(a, b), max(a, b)).first >= 0

    cdef int join(self, int32_t a, int32_t b) except -1 nogil:
        cdef Vertex* vertex
        poll(LOOK_UP)
        reserve_pairs(&self.edges, 1)
        number_of(&self.edges, min(a, b), max(a, b))
        for _ in range(2):
            vertex = &self.vertices[a]
            self.links.push_back(Link(b, vertex.link))
            vertex.link = self.links.size() - 1
            vertex.degree += 1
            vertex.bits += self.vertices[b].own_bits
            vertex.around += self.vertices[b].states
            a, b = b, a
        return 0

    cdef int list_neighbours(self, int32_t v, vector[int32_t]& out) except -1 nogil:
        """Also unlinks those that are gone."""
        cdef int32_t* at = &self.vertices[v].link
        cdef Link* link
        out.clear()
        while at[0] >= 0:
            link = &self.links[at[0]]
            if self.vertices[link.vertex].is_gone:
                at[0] = link.next
            else:
                out.push_back(link.vertex)
                at = &link.next
        poll(LOOK_UP * (1 + out.size()))
        return 0

    cdef int offer(self, int32_t v) except -1 nogil:
        """Queue v under its present key, if its clique is small enough."""
        cdef Vertex* vertex = &self.vertices[v]
        cdef size_t i, j
        cdef double key
        if vertex.bits > self.most_bits:
            vertex.key = INFINITY
            return 0
        if not vertex.is_scored:
            vertex.is_scored, vertex.fill = True, 0
            self.list_neighbours(v, self.near)
            for i in range(self.near.size()):
                for j in range(i):
                    if not self.are_joined(self.near[i], self.near[j]):
                        vertex.fill += <double>self.vertices[self.near[i]].states * self.vertices[self.near[j]].states
        if vertex.fill == 0:
            vertex.key = -1
            self.simplicial.push_back(v)
            return 0
        key = v if self.attempt == SWEEP else vertex.fill + vertex.bits / (64.0 * <double>BIT)
        if self.attempt > SWEEP:
            key *= 1 + (mixed(self.attempt << 32 | v) & 1023) / 1024.0 * (1 + self.attempt % 4) / 4
        if key != vertex.key:
            vertex.key = key
            self.queue.push(pair[double, int32_t](-key, -v))
            self.effort += 8
        return 0

    cdef int32_t take(self) noexcept nogil:
        """The next vertex, or -1 if every clique is too large."""
        cdef int32_t v
        cdef double key
        while not (self.simplicial.empty() and self.queue.empty()):
            if self.simplicial.empty():
                key, v = -self.queue.top().first, -self.queue.top().second
                self.queue.pop()
            else:
                key, v = -1, self.simplicial.back()
                self.simplicial.pop_back()
            if self.vertices[v].key == key and not self.vertices[v].is_gone:
                return v
        return -1

    cdef int fill_in(self, int32_t a, int32_t b) except -1 nogil:
        """Join a and b. That mends a pair for each common neighbour, and opens one with each other neighbour."""
        cdef Vertex* vertices = self.vertices.data()
        cdef double common = 0
        cdef int32_t c
        if vertices[a].degree > vertices[b].degree:
            a, b = b, a
        self.list_neighbours(a, self.near)
        for c in self.near:
            if self.are_joined(b, c):
                common += vertices[c].states
                vertices[c].fill -= <double>vertices[a].states * vertices[b].states
                self.touch(c)
        vertices[a].fill += vertices[b].states * (vertices[a].around - common)
        vertices[b].fill += vertices[a].states * (vertices[b].around - common)
        return self.join(a, b)

    cdef int touch(self, int32_t v) except -1 nogil:
        if not self.vertices[v].is_touched:
            self.vertices[v].is_touched = True
            self.touched.push_back(v)
        return 0

    cdef int eliminate(self, int32_t v) except -1 nogil:
        cdef Vertex* vertex = &self.vertices[v]
        cdef Vertex* other
        cdef double message = 1
        cdef size_t i, j
        cdef int32_t u
        self.list_neighbours(v, self.clique)
        self.is_chordal &= vertex.fill == 0
        for i in range(self.clique.size() if vertex.fill else 0):
            for j in range(i):
                if not self.are_joined(self.clique[i], self.clique[j]):
                    self.fill_in(self.clique[i], self.clique[j])
        vertex.is_gone = True
        for u in self.clique:
            other = &self.vertices[u]
            other.degree -= 1
            other.bits -= vertex.own_bits
            other.around -= vertex.states
            other.fill -= vertex.states * (other.around - (vertex.around - other.states))
            message *= other.states
            self.touch(u)
        for u in self.touched:
            self.vertices[u].is_touched = False
            if u != v:
                self.offer(u)
        self.touched.clear()
        self.order.push_back(v)
        self.effort += 8
        self.cost.cells += message * vertex.states
        self.cost.memory += message * sizeof(double)
        return 0

    cdef bint run(self, Py_ssize_t attempt, Cost limit) except -1 nogil:
        """Whether it found an order within the limit. If not, `cost` is what it came to before it stopped."""
        cdef Py_ssize_t v, count = self.vertices.size()
        cdef double largest = min(limit.cells, limit.memory / sizeof(double)), least = INFINITY
        self.most_bits = bits_of(min(max(largest, 1), exp2(<double>MOST_BITS)))
        self.attempt, self.cost, self.is_chordal = attempt, Cost(0, 0), True
        for v in range(count - 1, -1, -1):
            self.offer(v)
        while <Py_ssize_t>self.order.size() < count and is_within(self.cost, limit):
            v = self.take()
            if v < 0:
                for v in range(count):
                    if not self.vertices[v].is_gone:
                        least = min(least, self.vertices[v].bits / <double>BIT)
                least = exp2(min(least, 1000))
                self.cost = Cost(self.cost.cells + 2 * least, self.cost.memory + least * sizeof(double))
                return False
            self.eliminate(v)
        return is_within(self.cost, limit)

    cdef int hold(self, int32_t v) except -1 nogil:
        """Leave a vertex one state. It then couples nothing, so it goes without joining its neighbours."""
        cdef Vertex* vertex = &self.vertices[v]
        cdef Vertex* other
        cdef int32_t u
        self.list_neighbours(v, self.clique)
        vertex.is_gone = True
        for u in self.clique:
            other = &self.vertices[u]
            other.degree -= 1
            other.bits -= vertex.own_bits
            other.around -= vertex.states
            other.is_scored = False
            self.offer(u)
        vertex.states = 1
        self.order.push_back(v)
        return 0

    cdef int run_holding(self, const vector[int32_t]& dispensable, double cells, Py_ssize_t attempt) except -1 nogil:
        """Eliminate all, with no message of more `cells`. When stuck, hold the last dispensable vertex."""
        cdef Py_ssize_t v, count = self.vertices.size(), left = count
        self.most_bits, self.attempt, self.cost = bits_of(cells), attempt, Cost(0, 0)
        for v in range(count - 1, -1, -1):
            self.offer(v)
        while <Py_ssize_t>self.order.size() < count:
            v = self.take()
            if v >= 0:
                self.eliminate(v)
                continue
            while self.vertices[dispensable[left - 1]].is_gone:
                left -= 1
            self.hold(dispensable[left - 1])
        return 0


@cython.final
cdef class Search:
    """The best of several greedy orders, for one part after another."""

    def __cinit__(self, Domains domains not None):
        self.graph, self.domains, self.greedy = domains.graph, domains, Greedy()
        self.vertex_of.resize(self.graph.variable_count)

    cdef int select(self, Py_ssize_t part, Py_ssize_t count) except -1 nogil:
        """Make vertices of the part's first `count` variables."""
        cdef Py_ssize_t i, v, first = self.graph.first_variable[part]
        self.states.clear()
        for i in range(self.graph.first_variable[part + 1] - first):
            v = self.graph.variables[first + i]
            self.vertex_of[v] = i if i < count and self.domains.sizes[v] > 1 else -1
            if i < count:
                self.states.push_back(self.domains.sizes[v])
        return 0

    cdef int contract(self, Py_ssize_t part) except -1 nogil:
        """Make vertices of connected regions, grown from scattered seeds. Each has the fewest states in it."""
        cdef Py_ssize_t i, e, f, u, v, region, first = self.graph.first_variable[part]
        cdef Py_ssize_t count = self.graph.first_variable[part + 1] - first
        cdef vector[int32_t] reached
        cdef size_t done = 0
        self.select(part, 0)
        for i in range(SMALL):
            v = self.graph.variables[first + mixed(i) % count]
            if self.vertex_of[v] < 0 and self.domains.sizes[v] > 1:
                self.vertex_of[v] = self.states.size()
                self.states.push_back(self.domains.sizes[v])
                reached.push_back(v)
        while done < reached.size():
            v = reached[done]
            region = self.vertex_of[v]
            done += 1
            for i in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
                f = self.graph.factor[self.graph.incident[i]]
                for e in range(self.graph.first_edge[f], self.graph.first_edge[f + 1]):
                    u = self.graph.variable[e]
                    if self.vertex_of[u] < 0 and self.domains.sizes[u] > 1:
                        self.vertex_of[u] = region
                        self.states[region] = min(self.states[region], self.domains.sizes[u])
                        reached.push_back(u)
        return 0

    cdef int list_pairs(self, Py_ssize_t part) except -1 nogil:
        cdef Py_ssize_t i, f, e, d
        cdef int32_t a, b
        self.pairs.clear()
        for i in range(self.graph.first_factor[part], self.graph.first_factor[part + 1]):
            f = self.graph.factors[i]
            for e in range(self.graph.first_edge[f], self.graph.first_edge[f + 1]):
                for d in range(self.graph.first_edge[f], e):
                    a, b = self.vertex_of[self.graph.variable[d]], self.vertex_of[self.graph.variable[e]]
                    if a >= 0 and b >= 0 and a != b:
                        self.pairs.push_back(pair[int32_t, int32_t](a, b))
        return 0

    cdef bint improve(self, Py_ssize_t part, Cost limit, bint is_trial) except -1 nogil:
        """Order the vertices within the limit, if possible. A trial asks only whether a near miss exists."""
        cdef Cost bound = Cost(limit.cells * <double>NEAR_MISS, limit.memory * <double>NEAR_MISS)
        cdef Py_ssize_t attempt
        cdef bint is_near = False, fits = False
        self.list_pairs(part)
        self.greedy.effort = 0
        for attempt in range(MOST_ATTEMPTS):
            self.greedy.reset(self.states, self.pairs)
            if self.greedy.run(attempt, bound):
                if is_trial:
                    return True
                self.order.swap(self.greedy.order)
                self.cost, is_near, fits = self.greedy.cost, True, is_within(self.greedy.cost, limit)
                bound = Cost(self.cost.cells - 1, limit.memory if fits else bound.memory)
                if self.greedy.is_chordal:
                    break
            elif attempt == 0:
                self.cost = self.greedy.cost
            if attempt >= SWEEP and not is_near or attempt >= MOST_FAILURES and not fits:
                break
            if fits and self.greedy.effort * <double>CELLS_PER_EFFORT > self.cost.cells:
                break
        return fits

    cdef bint find(self, Py_ssize_t part, Cost limit) except -1 nogil:
        """Whether it found an order within the limit.

        Neither deleting vertices nor merging neighbours makes a graph harder. So a large part is first tried in
        two small forms: a ball of it shows a dense mesh, and a contraction shows cycles that are long.
        """
        cdef Py_ssize_t i, first = self.graph.first_variable[part], count = self.graph.first_variable[part + 1] - first
        if count > 8 * SMALL and self.graph.first_factor[part + 1] - self.graph.first_factor[part] >= count:
            self.select(part, 2 * SMALL)
            if not self.improve(part, limit, True):
                return False
            self.contract(part)
            if not self.improve(part, limit, True):
                return False
        self.select(part, count)
        if not self.improve(part, limit, False):
            return False
        for i in range(count):
            self.order[i] = self.graph.variables[first + self.order[i]]
        return True

    cdef int list_by_distance(self, Py_ssize_t part, Neighbourhood shape, vector[int32_t]& out) except -1 nogil:
        """The part's vertices, as regions that grow from random centres reach them, with some jitter."""
        cdef Py_ssize_t i, e, f, u, v, first = self.graph.first_variable[part], count = self.states.size()
        cdef vector[uint8_t] is_reached = vector[uint8_t](count)
        cdef size_t done = 0, other
        for i in range(count):
            self.vertex_of[self.graph.variables[first + i]] = i
        for i in range(1 + <Py_ssize_t>(count / shape.region)):
            u = mixed(mixed(shape.seed) + i) % count
            if not is_reached[u]:
                is_reached[u] = True
                out.push_back(u)
        while done < out.size():
            other = done + mixed(shape.seed << 32 | done) % (out.size() - done) // 2
            out[done], out[other] = out[other], out[done]
            v = self.graph.variables[first + out[done]]
            done += 1
            for i in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
                f = self.graph.factor[self.graph.incident[i]]
                for e in range(self.graph.first_edge[f], self.graph.first_edge[f + 1]):
                    u = self.vertex_of[self.graph.variable[e]]
                    if not is_reached[u]:
                        is_reached[u] = True
                        out.push_back(u)
        return 0

    cdef int make_fit(self, Py_ssize_t part, Neighbourhood shape) except -1 nogil:
        """Find an order of this shape, by cutting the domains of some variables down to their first state."""
        cdef Py_ssize_t i, first = self.graph.first_variable[part], count = self.graph.first_variable[part + 1] - first
        cdef vector[int32_t] by_distance
        self.select(part, count)
        self.list_pairs(part)
        self.list_by_distance(part, shape, by_distance)
        self.greedy.reset(self.states, self.pairs)
        self.greedy.run_holding(by_distance, shape.cells, SWEEP + 1 + shape.seed % (1 << 20))
        self.order.swap(self.greedy.order)
        self.cost = self.greedy.cost
        for i in range(count):
            self.domains.sizes[self.graph.variables[first + i]] = self.greedy.vertices[i].states
            self.order[i] = self.graph.variables[first + self.order[i]]
        return 0
