"""Inside-outside on ordered trees whose factors are (parent, child) and (parent, child, next child).

A family is a parent and a run of its children. For each label a of the parent they are a chain, with

    own[k][b] = exp(pair[k][a, b] + inside[child k][b])      T[b, c] = exp(triple[a, b, c])

    up     inside[parent][a] += log of that chain's sum
    down   p(child k) = sum over a of p(parent = a) * p(child k | a)

so a child costs labels^2 plus the listed triples (see triangle_chains.pxd). Inside scores are logs. The way down
sweeps each chain again, so only a row per node is kept, and a chain's rows stay in the nearest cache.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, indices_of, int32s, offsets_of
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.messages cimport add_row, copy_row, lower_to_zero, normalise, scale_row
from gmcrf._kernels.simd cimport check_width, exponentiate, flush_denormals, lanes_of, restore_mode, scratch
from gmcrf._kernels.tables cimport Table, is_shared, number_at
from gmcrf._kernels.triangle_chains cimport (
    BACKWARD, FORWARD, LOGS, MAXIMA, OWN_LIMIT, PROBABILITIES, Algebra, Chain, add_rows, best_state, fill_row,
    has_between, multiply_rows, posterior, set_links, sweep, sweep_in_logs, terms_of,
)

cnp.import_array()


cdef inline void add_stored(Table table, const void* form, Py_ssize_t at, double* out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        out[j] += (<const double*>form)[at + j] if table.is_double else (<const float*>form)[at + j]


cdef inline void put_stored(Table table, void* form, Py_ssize_t at, const double* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        if table.is_double:
            (<double*>form)[at + j] = row[j]
        else:
            (<float*>form)[at + j] = <float>row[j]


cdef inline void write_row(Table table, Py_ssize_t row, const double* marginal) noexcept nogil:
    cdef Py_ssize_t size = 8 if table.is_double else 4
    put_stored(table, table.dense_data, row * table.width, marginal, table.states)
    memset(<char*>table.dense_data + (row * table.width + table.states) * size, 0, (table.width - table.states) * size)


cdef inline double to_probabilities(double* row, double limit, Py_ssize_t width) noexcept nogil:
    """Like `exponentiate`, but returns NaN if a finite score lies more than `limit` below the largest."""
    cdef double top = lower_to_zero(row, width)
    if has_between(row, -INFINITY, -limit, width):
        return NAN
    exponentiate(row, width)
    return top


@cython.final
@cython.internal
cdef class Passes:
    """One question about one set of tables."""

    cdef Chain chain
    cdef Table nodes, pairs
    cdef object families
    cdef Py_ssize_t states, width, family_count, root_count, instance_count, link_count
    cdef const int32_t* parents
    cdef const int32_t* all_children
    cdef const int32_t* all_cliques
    cdef const int32_t* roots
    cdef const int32_t* instances
    cdef const int64_t* starts
    cdef vector[double] memory, tops
    cdef double* inside  # (nodes, width)
    cdef double* pair_scores  # (states, width): the shared form
    cdef double* pair_factors  # its rows as probabilities, and in `tops` what `to_probabilities` gave for each
    # Of the family that is open.
    cdef const int32_t* children
    cdef const int32_t* cliques
    cdef double* below  # (children, width): their inside scores as probabilities, unless `is_extreme`
    cdef bint is_extreme
    cdef vector[int64_t] first_entry, next_entry  # lists of the pairs' sparse entries, by child and row

    def __cinit__(self, families, Table nodes not None, Table pairs not None, triples, scores):
        cdef Py_ssize_t f, way, longest = 0, lanes = lanes_of(<double*>NULL), size = len(families.children)
        cdef Py_ssize_t states = nodes.states, width = (states + lanes - 1) // lanes * lanes
        if nodes.rows != 1 or not nodes.dense_data or pairs.shape != (states, states) or pairs.width != nodes.width:
            raise ValueError("the tables do not fit the families")
        check_width(nodes.width)
        self.families, self.nodes, self.pairs, self.states, self.width = families, nodes, pairs, states, width
        self.family_count, self.root_count = len(families.parents), len(families.roots)
        self.instance_count, self.link_count = families.instance_count, len(scores)
        self.parents = indices_of(families.parents, self.family_count, 0, nodes.count)
        self.all_children = indices_of(families.children, size, 0, nodes.count)
        self.all_cliques = indices_of(families.cliques, size, 0, pairs.count)
        self.roots = indices_of(families.roots, self.root_count, 0, nodes.count)
        self.instances = indices_of(families.instances, nodes.count, 0, self.instance_count)
        self.starts = offsets_of(families.starts, size)
        if len(families.starts) != self.family_count + 1:
            raise ValueError("each family needs a start")
        for f in range(self.family_count):
            if self.starts[f + 1] == self.starts[f]:
                raise ValueError("each family needs a child")
            longest = max(longest, self.starts[f + 1] - self.starts[f])
        self.chain.states, self.chain.width = states, width
        set_links(
            &self.chain, indices_of(triples, 3 * self.link_count, 0, states), doubles(scores, self.link_count),
            self.link_count,
        )
        self.inside = scratch(self.memory, (nodes.count + 2 * states + 6 * longest + 1) * width)
        self.pair_scores = self.inside + nodes.count * width
        self.pair_factors = self.pair_scores + states * width
        self.chain.row = self.pair_factors + states * width
        self.below = self.chain.row + width
        self.chain.own = self.below + longest * width
        for way in range(2):
            self.chain.arriving[way] = self.chain.own + (1 + 2 * way) * longest * width
            self.chain.leaving[way] = self.chain.arriving[way] + longest * width
        self.tops.resize(states)
        if pairs.values_data:
            self.first_entry.resize(longest * states)
            self.next_entry.resize(pairs.starts_data[pairs.count])

    cdef void read_row(self, Table table, const void* form, Py_ssize_t row, double* out) noexcept nogil:
        cdef Py_ssize_t s
        fill_row(out, 0, self.width)
        if form:
            add_stored(table, form, row * table.width, out, self.states)
        for s in range(self.states, self.width):
            out[s] = -INFINITY

    cdef void read_tables(self) noexcept nogil:
        cdef Py_ssize_t v, a, width = self.width
        for v in range(self.nodes.count):
            self.read_row(self.nodes, self.nodes.dense_data, v, self.inside + v * width)
        for a in range(self.states):
            self.read_row(self.pairs, self.pairs.shared_data, a, self.pair_scores + a * width)
            copy_row(self.pair_factors + a * width, self.pair_scores + a * width, width)
            self.tops[a] = to_probabilities(self.pair_factors + a * width, OWN_LIMIT, width)

    cdef double open(self, Py_ssize_t f, bint for_sums) noexcept nogil:
        """Lowers the children's inside scores until the largest of each is 0, and returns what that took."""
        cdef Py_ssize_t k, j, a, width = self.width
        cdef double shift = 0
        self.children, self.cliques = self.all_children + self.starts[f], self.all_cliques + self.starts[f]
        self.chain.length, self.is_extreme = self.starts[f + 1] - self.starts[f], False
        for k in range(self.chain.length):
            shift += lower_to_zero(self.inside + self.children[k] * width, width)
            if for_sums and is_shared(self.pairs):
                copy_row(self.below + k * width, self.inside + self.children[k] * width, width)
                self.is_extreme |= isnan(to_probabilities(self.below + k * width, OWN_LIMIT, width))
            if not self.pairs.values_data:
                continue
            for a in range(self.states):
                self.first_entry[k * self.states + a] = -1
            for j in range(self.pairs.starts_data[self.cliques[k]], self.pairs.starts_data[self.cliques[k] + 1]):
                a = k * self.states + self.pairs.cells_data[j] // self.pairs.width
                if self.pairs.cells_data[j] % self.pairs.width < self.states:
                    self.next_entry[j], self.first_entry[a] = self.first_entry[a], j
        return shift

    cdef void own_scores(self) noexcept nogil:
        cdef Py_ssize_t k, j, a = self.chain.label, width = self.width
        cdef double* own
        cdef double scale
        for k in range(self.chain.length):
            own = self.chain.own + k * width
            add_rows(own, self.pair_scores + a * width, self.inside + self.children[k] * width, width)
            if self.pairs.scales_data:
                scale = number_at(self.pairs, self.pairs.scales_data, self.cliques[k])
                for j in range(self.states):
                    own[j] += scale * number_at(self.pairs, self.pairs.pattern_data, a * self.pairs.width + j)
            if self.pairs.dense_data:
                j = self.cliques[k] * self.pairs.size + a * self.pairs.width
                add_stored(self.pairs, self.pairs.dense_data, j, own, self.states)
            j = self.first_entry[k * self.states + a] if self.pairs.values_data else -1
            while j >= 0:
                add_stored(self.pairs, self.pairs.values_data, j, own + self.pairs.cells_data[j] % self.pairs.width, 1)
                j = self.next_entry[j]

    cdef inline double own_probabilities(self) noexcept nogil:
        """Returns the log of what was scaled out, or NaN if the chain needs logs."""
        cdef Py_ssize_t k, a = self.chain.label, width = self.width
        cdef double shift = 0
        if self.is_extreme or self.chain.is_extreme[a]:
            return NAN
        if is_shared(self.pairs):
            for k in range(self.chain.length):
                multiply_rows(self.chain.own + k * width, self.pair_factors + a * width, self.below + k * width, width)
            return self.chain.length * self.tops[a]
        self.own_scores()
        for k in range(self.chain.length):
            shift += to_probabilities(self.chain.own + k * width, 2 * OWN_LIMIT, width)
        return shift

    cdef double chain_sum(self) noexcept nogil:
        cdef double score = self.own_probabilities()
        if not isnan(score):
            score += sweep(&self.chain, PROBABILITIES, FORWARD)
        if isnan(score):
            self.own_scores()
            return sweep_in_logs(&self.chain, FORWARD)
        return score

    cdef double chain_best(self) noexcept nogil:
        self.own_scores()
        return sweep(&self.chain, MAXIMA, FORWARD)

    cdef Algebra sweep_both_ways(self) noexcept nogil:
        if not (
            isnan(self.own_probabilities())
            or isnan(sweep(&self.chain, PROBABILITIES, FORWARD))
            or isnan(sweep(&self.chain, PROBABILITIES, BACKWARD))
        ):
            return PROBABILITIES
        self.own_scores()
        sweep_in_logs(&self.chain, FORWARD)
        sweep_in_logs(&self.chain, BACKWARD)
        return LOGS

    cdef int up(self, double* log_z) except -1 nogil:
        """By maxima if `log_z` is NULL."""
        cdef Py_ssize_t f, a
        cdef double* parent
        cdef double shift
        self.read_tables()
        for f in range(self.family_count - 1, -1, -1):
            parent, shift = self.inside + self.parents[f] * self.width, self.open(f, log_z != NULL)
            if log_z:
                log_z[self.instances[self.parents[f]]] += shift
            for a in range(self.states):
                if parent[a] > -INFINITY:
                    poll(self.chain.length * (self.width + self.link_count // self.states))
                    self.chain.label = a
                    parent[a] += self.chain_sum() if log_z else self.chain_best()
        return 0

    cdef inline void give_pair_row(self, Py_ssize_t k, const double* marginal) noexcept nogil:
        """The row of the parent's label, which no other chain reads."""
        cdef Py_ssize_t j, at = self.chain.label * self.pairs.width
        if self.pairs.totals_data:
            add_row(self.pairs.totals_data + at, marginal, self.width)
        if self.pairs.dense_data:
            write_row(self.pairs, self.cliques[k] * self.states + self.chain.label, marginal)
        j = self.first_entry[k * self.states + self.chain.label] if self.pairs.values_data else -1
        while j >= 0:
            put_stored(self.pairs, self.pairs.values_data, j, marginal + self.pairs.cells_data[j] - at, 1)
            j = self.next_entry[j]

    cdef int down(self, Py_ssize_t f, double* beliefs, double* by_link) except -1 nogil:
        """`beliefs` are the nodes' marginals. Each root's has its instance's weight, which the rest inherit."""
        cdef Py_ssize_t a, k, width = self.width
        cdef const double* parent = beliefs + self.parents[f] * width
        cdef Algebra algebra
        self.open(f, True)
        for a in range(self.states):
            poll(self.chain.length * (width + self.link_count // self.states))
            self.chain.label = a
            if parent[a] != 0:
                algebra = self.sweep_both_ways()
                for k in range(self.chain.length):
                    posterior(&self.chain, algebra, k, parent[a], by_link)
                    add_row(beliefs + self.children[k] * width, self.chain.row, width)
                    self.give_pair_row(k, self.chain.row)
            elif not is_shared(self.pairs):
                fill_row(self.chain.row, 0, width)
                for k in range(self.chain.length):
                    self.give_pair_row(k, self.chain.row)
        return 0

    cdef int sum(self, weights, log_z, by_triple) except -1:
        cdef double* totals = doubles(log_z, self.instance_count)
        cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, self.instance_count)
        cdef bint overwrite = by_triple is not None
        cdef double* by_link = doubles(by_triple, self.link_count) if overwrite else <double*>NULL
        cdef Py_ssize_t i, v, width = self.width
        cdef vector[double] memory
        cdef double* beliefs = scratch(memory, self.nodes.count * width if overwrite else 0)
        cdef double* root
        if overwrite:
            self.pairs.open_totals()
        cdef unsigned mode = flush_denormals()
        try:
            with nogil:
                self.up(totals)
                for i in range(self.root_count):
                    v = self.roots[i]
                    root = self.inside + v * width
                    totals[self.instances[v]] += normalise(root, width)
                    if overwrite:
                        scale_row(beliefs + v * width, root, amounts[self.instances[v]] if amounts else 1, width)
                for i in range(self.family_count if overwrite else 0):
                    self.down(i, beliefs, by_link)
                for v in range(self.nodes.count if overwrite else 0):
                    write_row(self.nodes, v, beliefs + v * width)
        finally:
            restore_mode(mode)
        return 0

    cdef int best(self, states) except -1:
        """Each family is traced back from its last child under the label that its parent took."""
        cdef int32_t* chosen = int32s(states, self.nodes.count)
        cdef Py_ssize_t i, k, state = 0, width = self.width
        cdef const double* row
        with nogil:
            self.up(NULL)
            for i in range(self.nodes.count):
                chosen[i] = 0
            for i in range(self.root_count):
                chosen[self.roots[i]] = best_state(self.inside + self.roots[i] * width, self.states, width)
            for i in range(self.family_count):
                self.open(i, False)
                self.chain.label = chosen[self.parents[i]]
                self.chain_best()
                for k in range(self.chain.length - 1, -1, -1):
                    row = self.chain.leaving[<int>FORWARD] + k * width
                    if k + 1 < self.chain.length:
                        row = terms_of(&self.chain, MAXIMA, FORWARD, row, state)
                    state = chosen[self.children[k]] = best_state(row, self.states, width)
        return 0


def marginals(families, nodes, pairs, triples, scores, weights, log_z, by_triple):
    """Solver.sum, for a gmcrf.engines.triangles.Families.

    `triples` is int32 (3, count), each listed once, and `scores` is theirs; all other triples score 0.
    Unless `by_triple` is None, their marginals are added to it and the tables are overwritten.
    """
    Passes(families, nodes, pairs, triples, scores).sum(weights, log_z, by_triple)


def best(families, nodes, pairs, triples, scores, states):
    """Solver.best."""
    Passes(families, nodes, pairs, triples, scores).best(states)
