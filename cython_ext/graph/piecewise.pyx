"""Piecewise likelihood: each factor is normalised alone, with a share of its members' node scores.

With d[v] the number of factors of variable v, and g the gold,

    share[v, j] = (node[v, j] - max node[v]) / d[v]
    piece_f[y]  = table_f[y] + sum over members v of share[v, y[v]]
    loss        = sum over f of log sum_y exp(piece_f[y]) - piece_f[g]

A variable in no factor is a piece of its own. The product of the pieces' sums holds every term of Z and
more, so the loss is at least the negative log-likelihood. A table's derivative is its piece's marginal minus
gold, and a node's is the mean of that over its pieces.

Pairs that share a table E = exp(table - max table) go in batches. With a row of exp(share) for each pair in A
and in B, three matrix products do all the work:

    Z[c] = sum_j (A E)[c, j] B[c, j]
    the members' marginals are A * (B E') / Z and B * (A E) / Z; the pairs' marginals sum to E * ((A / Z)' B)

If Z[c] is so small that underflow could matter, that piece is done in log space like any other.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, floats
from gmcrf._kernels.conditionals cimport check_gold, float_row, slice_of
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.products cimport multiply
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, exponential, exponentiate, flush_denormals, largest, load, restore_mode, scratch, splat,
    store, sum_of,
)
from gmcrf._kernels.tables cimport Table, gather, is_shared, scatter
from gmcrf._kernels.topology cimport Topology, arity_of

import numpy as np

from gmcrf._kernels.tables import aligned_zeros

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 4
    BATCH = 48

# Terms below 1e-38 are lost, which a sum above this does not feel.
cdef float SMALLEST_SUM = 1e-20

cdef struct Layer:
    Py_ssize_t width
    float* shares  # (variables, width), with -inf in the padding
    float* residuals  # (variables, width): the node table


cdef inline void add_product(
    float* out, const float* a, const float* b, float scale, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width // LANES):
        store(out + j * LANES, load(out + j * LANES) + load(a + j * LANES) * load(b + j * LANES) * splat(scale))


cdef inline float dot(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    cdef Vec[float] terms = splat(<float>0)
    cdef Py_ssize_t j
    for j in range(width // LANES):
        terms = terms + load(a + j * LANES) * load(b + j * LANES)
    return sum_of(terms)


cdef inline void rescale(float* row, float scale, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width // LANES):
        store(row + j * LANES, load(row + j * LANES) * splat(scale))


@cython.final
cdef class Pieces:
    """One evaluation."""

    cdef Topology graph
    cdef vector[void*] tables
    cdef vector[Layer] layers
    cdef list arrays  # that own the shares
    cdef const int32_t* gold
    cdef const double* weights
    cdef double* losses
    cdef vector[float] for_piece, for_batch

    def __cinit__(self, Topology graph not None, list tables not None, gold, weights, losses):
        cdef Table nodes
        cdef Py_ssize_t f, last
        self.graph, self.arrays = graph, []
        self.gold = check_gold(graph, tables, self.tables, gold)
        self.weights, self.losses = doubles(weights, graph.instance_count), doubles(losses, graph.instance_count)
        for nodes in tables[:graph.layer_count]:
            shares = aligned_zeros(nodes.count, nodes.width)
            self.arrays.append(shares)
            self.layers.push_back(Layer(nodes.width, floats(shares, 0), float_row(nodes, 0)))
        for f in range(graph.factor_count):
            last = graph.variable[graph.first_edge[f + 1] - 1]
            if (<Table>self.tables[graph.group[f]]).width != self.width_of(last):
                raise ValueError("a table must be padded like the nodes of its last member")

    cdef inline Py_ssize_t width_of(self, Py_ssize_t v) noexcept nogil:
        return self.layers[self.graph.layer[v]].width

    cdef inline float* share_of(self, Py_ssize_t v) noexcept nogil:
        return self.layers[self.graph.layer[v]].shares + self.graph.row[v] * self.width_of(v)

    cdef inline float* residual_of(self, Py_ssize_t v) noexcept nogil:
        return self.layers[self.graph.layer[v]].residuals + self.graph.row[v] * self.width_of(v)

    cdef inline float degree_of(self, Py_ssize_t v) noexcept nogil:
        return self.graph.first_incident[v + 1] - self.graph.first_incident[v]

    cdef inline void odds_of(self, Py_ssize_t v, float* out) noexcept nogil:
        """exp(share)."""
        cdef const float* share = self.share_of(v)
        cdef Py_ssize_t j
        for j in range(self.width_of(v) // LANES):
            store(out + j * LANES, exponential(load(share + j * LANES)))

    cdef void share_out(self, Py_ssize_t v) noexcept nogil:
        """Move a node's scores to its share, and start its residual at minus the gold."""
        cdef Py_ssize_t j, instance = self.graph.instance[v], width = self.width_of(v)
        cdef float* row = self.residual_of(v)
        cdef float* share = self.share_of(v)
        cdef float top, total = 0, degree = self.degree_of(v), weight = self.weights[instance]
        for j in range(self.graph.states[v], width):
            row[j] = -INFINITY
        top = largest(row, width)
        if top == -INFINITY:
            top = 0
        for j in range(width // LANES):
            store(share + j * LANES, (load(row + j * LANES) - splat(top)) / splat(max(degree, <float>1)))
            store(row + j * LANES, splat(<float>0))
        if not degree:
            self.odds_of(v, row)
            for j in range(self.graph.states[v]):
                total += row[j]
            total = max(total, <float>1)  # zero if no state is possible
            rescale(row, weight / total, width)
            self.losses[instance] += log(total) - share[self.gold[v]]
        row[self.gold[v]] -= weight

    cdef int add_piece(self, Table table, Py_ssize_t f) except -1 nogil:
        """Any factor, in log space."""
        cdef Py_ssize_t first = self.graph.first_edge[f], last = self.graph.first_edge[f + 1] - 1
        cdef Py_ssize_t e, v, r, j, states, rows = 1, width = table.width
        cdef Py_ssize_t instance = self.graph.instance[self.graph.variable[first]]
        cdef Py_ssize_t cell = slice_of(self.graph, table, f, -1, self.gold).first
        cdef float* piece = scratch(self.for_piece, table.size + table.rows)  # (rows, width)
        cdef float* by_row = piece + table.size  # the shares of all members but the last; later, the rows' sums
        cdef float* row
        cdef float* at
        cdef float scale, mass, weight = self.weights[instance]
        cdef double score, top, total = 0
        cdef Vec[float] terms
        poll(table.size)
        by_row[0] = 0
        for e in range(first, last):
            v = self.graph.variable[e]
            row, states = self.share_of(v), self.graph.states[v]
            for r in range(rows - 1, -1, -1):
                mass = by_row[r]
                for j in range(states):
                    by_row[r * states + j] = mass + row[j]
            rows *= states
        gather(table, self.graph.clique[f], piece)
        row = self.share_of(self.graph.variable[last])
        for r in range(rows):
            for j in range(width // LANES):
                at = piece + r * width + j * LANES
                store(at, load(at) + load(row + j * LANES) + splat(by_row[r]))

        score = piece[cell]
        top = exponentiate(piece, table.size)
        for r in range(rows):
            terms = splat(<float>0)
            for j in range(width // LANES):
                terms = terms + load(piece + r * width + j * LANES)
            by_row[r] = sum_of(terms)
            total += by_row[r]
        total = max(total, 1.0)
        self.losses[instance] += INFINITY if score == -INFINITY else top - score + log(total)

        v = self.graph.variable[last]
        row, scale = self.residual_of(v), weight / (total * self.degree_of(v))
        for j in range(width // LANES):
            terms = splat(<float>0)
            for r in range(rows):
                terms = terms + load(piece + r * width + j * LANES)
            store(row + j * LANES, load(row + j * LANES) + terms * splat(scale))
        for e in range(last - 1, first - 1, -1):
            v = self.graph.variable[e]
            row, scale, states = self.residual_of(v), weight / (total * self.degree_of(v)), self.graph.states[v]
            rows //= states
            for r in range(rows):
                mass = 0
                for j in range(states):
                    row[j] += scale * by_row[r * states + j]
                    mass += by_row[r * states + j]
                by_row[r] = mass
        piece[cell] -= <float>total
        scatter(table, self.graph.clique[f], piece, weight / total)
        return 0

    cdef int add_shared_pairs(self, Table table, Py_ssize_t first) except -1 nogil:
        """A whole group, whose factors begin at `first`."""
        cdef const int32_t* pair = &self.graph.variable[self.graph.first_edge[first]]
        cdef Py_ssize_t rows = table.rows, columns = table.states, height = self.width_of(pair[0]), width = table.width
        cdef float* table_odds = scratch(
            self.for_batch, 2 * table.size + columns * height + 2 * BATCH * (height + width)
        )  # E
        cdef float* joint = table_odds + table.size  # (rows, width): (A / Z)' B
        cdef float* turned = joint + table.size  # (columns, height): E'
        cdef float* a = turned + columns * height  # (BATCH, height)
        cdef float* to_a = a + BATCH * height  # B E'
        cdef float* b = to_a + BATCH * height  # (BATCH, width)
        cdef float* to_b = b + BATCH * width  # A E
        cdef Py_ssize_t i, j, c, u, v, count, cell, instance, done = 0
        cdef float total, scale
        cdef double top
        gather(table, 0, table_odds)
        top = exponentiate(table_odds, table.size)
        memset(turned, 0, columns * height * sizeof(float))
        for i in range(rows):
            for j in range(columns):
                turned[j * height + i] = table_odds[i * width + j]
        while done < table.count:
            poll(BATCH * table.size)
            count = min(table.count - done, <Py_ssize_t>BATCH)
            for c in range(count):
                self.odds_of(pair[2 * c], a + c * height)
                self.odds_of(pair[2 * c + 1], b + c * width)
            multiply(to_b, count, a, height, 1, table_odds, rows, width)
            multiply(to_a, count, b, width, 1, turned, columns, height)
            for c in range(count):
                u, v, total = pair[2 * c], pair[2 * c + 1], dot(to_b + c * width, b + c * width, width)
                if not total > SMALLEST_SUM:
                    self.add_piece(table, first + done + c)
                    memset(a + c * height, 0, height * sizeof(float))
                    continue
                instance, cell = self.graph.instance[u], self.gold[u] * width + self.gold[v]
                self.losses[instance] += (
                    top - (<const float*>table.shared_data)[cell]
                    - self.share_of(u)[self.gold[u]] - self.share_of(v)[self.gold[v]] + log(total)
                )
                table.totals_data[cell] -= self.weights[instance]
                scale = <float>self.weights[instance] / total
                add_product(self.residual_of(u), a + c * height, to_a + c * height, scale / self.degree_of(u), height)
                add_product(self.residual_of(v), b + c * width, to_b + c * width, scale / self.degree_of(v), width)
                rescale(a + c * height, scale, height)
            multiply(joint, rows, a, 1, height, b, count, width)
            for j in range(table.size):
                table.totals_data[j] += joint[j] * table_odds[j]
            done, pair = done + count, pair + 2 * count
        return 0

    cdef int add_group(self, Table table, Py_ssize_t first) except -1 nogil:
        cdef Py_ssize_t c
        if arity_of(self.graph, first) == 2 and table.shared_data and is_shared(table):
            return self.add_shared_pairs(table, first)
        for c in range(table.count):
            self.add_piece(table, first + c)
        return 0


def residuals(Topology graph not None, list tables not None, gold, weights):
    """Each instance's loss. The tables are left holding its derivatives, times the instance's weight."""
    losses = np.zeros(graph.instance_count)
    cdef Pieces pieces = Pieces(graph, tables, gold, weights, losses)
    cdef Py_ssize_t v, f
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            for v in range(graph.variable_count):
                pieces.share_out(v)
            for f in range(graph.factor_count):
                if graph.clique[f] == 0:
                    pieces.add_group(<Table>pieces.tables[graph.group[f]], f)
    finally:
        restore_mode(mode)
    return losses
