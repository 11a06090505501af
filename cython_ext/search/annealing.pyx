"""Simulated annealing from a given labelling, which supplies local search with rivals.

    field[v, x] = the scores of v's tables at state x, with the other variables held

Fields are kept up to date, so a variable that stays costs one look at its own. A visit is a slice sampler's: it draws
the level field[v, state] + temperature * log(uniform), and moves to any other state above that. With two states this is
Metropolis's rule.

Fields are sums and differences, so the factors' scores must be finite and of one order of size: see `soften` in
gmcrf/engines/search/constraints.py. A state that its node's table or the mask forbids is never entered.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, log, pow
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, indices_of
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.labellings cimport labelling_of
from gmcrf._kernels.tables cimport Table, gather, is_scaled, is_shared, number_at
from gmcrf._kernels.topology cimport Topology

cnp.import_array()

cdef enum:
    LEVEL_BITS = 12

cdef float LOG_UNIFORMS[1 << LEVEL_BITS]
for _level in range(1 << LEVEL_BITS):
    LOG_UNIFORMS[_level] = log((_level + 0.5) / (1 << LEVEL_BITS))


cdef struct Link:  # from a variable, through one of its factors, to another member
    int64_t field  # the other's first
    int32_t factor, other, states  # states: the other's
    int32_t stride, other_stride


cdef struct Factor:
    int64_t first  # of its unpadded table in `cells`
    double scale


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return state[0] >> 32


@cython.final
cdef class Annealer:
    """Some parts' tables, laid out for annealing. It never changes, so threads may share it."""

    cdef Topology graph
    cdef vector[float] cells
    cdef vector[Factor] factors
    cdef vector[int32_t] strides  # per edge
    cdef vector[double] node_scores
    cdef vector[int64_t] first_field, first_link  # per variable
    cdef vector[Link] links
    cdef vector[uint8_t] is_ready  # per part

    def __cinit__(self, Topology graph not None, parts, list tables not None, list masks not None):
        cdef vector[void*] pointers
        cdef vector[const uint8_t*] allowed
        graph.check(tables, pointers, False)
        for layer in range(graph.layer_count):
            allowed.push_back(bools(masks[layer], graph.counts[layer] * graph.shapes[layer][0]))
        cdef const int32_t* chosen = indices_of(parts, len(parts), 0, graph.part_count)
        cdef Py_ssize_t p
        self.graph = graph
        self.is_ready.resize(graph.part_count)
        for p in range(len(parts)):
            self.is_ready[chosen[p]] = True
        with nogil:
            self.copy_factors(pointers)
            self.copy_nodes(pointers, allowed)
            self.list_links()

    cdef int copy_factors(self, vector[void*]& tables) except -1 nogil:
        cdef vector[int64_t] common = vector[int64_t](tables.size(), -1)  # per group: its shared table or pattern
        cdef vector[double] padded
        cdef Py_ssize_t f, e, g, i, j, stride
        cdef void* table
        self.factors.resize(self.graph.factor_count)
        self.strides.resize(self.graph.variable.size())
        for f in range(self.graph.factor_count):
            if not self.is_ready[self.graph.part_of[self.graph.variable[self.graph.first_edge[f]]]]:
                continue
            g, stride = self.graph.group[f], 1
            table = tables[g]
            for e in range(self.graph.first_edge[f + 1] - 1, self.graph.first_edge[f] - 1, -1):
                self.strides[e], stride = stride, stride * self.graph.states[self.graph.variable[e]]
            self.factors[f] = Factor(common[g] if common[g] >= 0 else <int64_t>self.cells.size(), 1)
            if is_scaled(<Table>table):
                self.factors[f].scale = number_at(<Table>table, (<Table>table).scales_data, self.graph.clique[f])
            if common[g] >= 0:
                continue
            poll((<Table>table).size)
            padded.resize((<Table>table).size)
            gather(<Table>table, self.graph.clique[f], padded.data())
            for i in range((<Table>table).rows):
                for j in range(i * (<Table>table).width, i * (<Table>table).width + (<Table>table).states):
                    if is_scaled(<Table>table):
                        padded[j] = number_at(<Table>table, (<Table>table).pattern_data, j)
                    self.cells.push_back(padded[j])
            if is_shared(<Table>table) or is_scaled(<Table>table):
                common[g] = self.factors[f].first
        return 0

    cdef int copy_nodes(self, vector[void*]& tables, vector[const uint8_t*]& allowed) except -1 nogil:
        cdef Py_ssize_t v, x, row, states
        cdef void* nodes
        for v in range(self.graph.variable_count):
            self.first_field.push_back(self.node_scores.size())
            nodes, row, states = tables[self.graph.layer[v]], self.graph.row[v], self.graph.states[v]
            for x in range(states if self.is_ready[self.graph.part_of[v]] else 0):
                self.node_scores.push_back(
                    number_at(<Table>nodes, (<Table>nodes).dense_data, row * (<Table>nodes).size + x)
                    if allowed[self.graph.layer[v]][row * states + x] else -INFINITY
                )
        return 0

    cdef int list_links(self) except -1 nogil:
        cdef Py_ssize_t v, i, edge, e, f, u
        for v in range(self.graph.variable_count):
            self.first_link.push_back(self.links.size())
            if not self.is_ready[self.graph.part_of[v]]:
                continue
            for i in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
                edge = self.graph.incident[i]
                f = self.graph.factor[edge]
                for e in range(self.graph.first_edge[f], self.graph.first_edge[f + 1]):
                    u = self.graph.variable[e]
                    if e != edge:
                        self.links.push_back(
                            Link(self.first_field[u], f, u, self.graph.states[u], self.strides[edge], self.strides[e])
                        )
        self.first_link.push_back(self.links.size())
        return 0

    def run(self, parts, states, Py_ssize_t sweeps, double heat, bint scrambles, uint64_t seed):
        """Anneal each part's labelling in place, which should be a local optimum.

        The first temperature is `heat` times a typical move's loss there. `scrambles` starts from random states.
        """
        cdef Py_ssize_t p, count = len(parts)
        cdef const int32_t* chosen = indices_of(parts, count, 0, self.graph.part_count)
        cdef Chain chain = Chain(self, states)
        for p in range(count):
            if not self.is_ready[chosen[p]]:
                raise ValueError("a part was not prepared for annealing")
        with nogil:
            for p in range(count):
                chain.anneal(chosen[p], sweeps, heat, scrambles, seed)


@cython.final
cdef class Chain:
    """A labelling with its fields."""

    cdef Annealer model
    cdef Topology graph
    cdef int32_t* states
    cdef vector[double] fields
    cdef vector[int32_t] cell_of  # per factor
    cdef vector[int32_t] visits  # the variables of the part at hand that have a choice

    def __cinit__(self, Annealer model not None, states):
        self.model, self.graph, self.states = model, model.graph, labelling_of(model.graph, states)
        self.fields = model.node_scores
        self.cell_of.resize(self.graph.factor_count)

    cdef int open_part(self, Py_ssize_t part) except -1 nogil:
        cdef Py_ssize_t i, e, f, v, x, stride, choices
        cdef const float* row
        for i in range(self.graph.first_factor[part], self.graph.first_factor[part + 1]):
            f = self.graph.factors[i]
            for e in range(self.graph.first_edge[f], self.graph.first_edge[f + 1]):
                self.cell_of[f] += self.states[self.graph.variable[e]] * self.model.strides[e]
            for e in range(self.graph.first_edge[f], self.graph.first_edge[f + 1]):
                v, stride = self.graph.variable[e], self.model.strides[e]
                row = &self.model.cells[self.model.factors[f].first + self.cell_of[f] - self.states[v] * stride]
                for x in range(self.graph.states[v]):
                    self.fields[self.model.first_field[v] + x] += self.model.factors[f].scale * row[x * stride]
        self.visits.clear()
        for i in range(self.graph.first_variable[part], self.graph.first_variable[part + 1]):
            v, choices = self.graph.variables[i], 0
            for x in range(self.graph.states[v]):
                choices += x != self.states[v] and self.fields[self.model.first_field[v] + x] > -INFINITY
            if choices:
                self.visits.push_back(v)
        return 0

    cdef double typical_loss(self) except? -1 nogil:
        """A low quantile of what a variable loses by its next best state. Hard constraints fill the high ones."""
        cdef vector[double] losses
        cdef const double* field
        cdef Py_ssize_t v, x
        cdef double loss
        for v in self.visits:
            field, loss = &self.fields[self.model.first_field[v]], INFINITY
            for x in range(self.graph.states[v]):
                if x != self.states[v]:
                    loss = min(loss, field[self.states[v]] - field[x])
            if loss > 1e-9:
                losses.push_back(loss)
        if losses.empty():
            return 1
        nth_element(losses.begin(), losses.begin() + losses.size() // 4, losses.end())
        return losses[losses.size() // 4]

    cdef inline void move(self, Py_ssize_t v, int32_t state) noexcept nogil:
        cdef const Link* link = self.model.links.data() + self.model.first_link[v]
        cdef const Link* end = self.model.links.data() + self.model.first_link[v + 1]
        cdef const Factor* factor
        cdef const float* before
        cdef const float* after
        cdef double* field
        cdef Py_ssize_t x, step = state - self.states[v]
        while link < end:
            factor, field = &self.model.factors[link.factor], &self.fields[link.field]
            before = &self.model.cells[factor.first + self.cell_of[link.factor]]
            before -= self.states[link.other] * link.other_stride
            after = before + step * link.stride
            for x in range(link.states):
                field[x] += factor.scale * (<double>after[x * link.other_stride] - before[x * link.other_stride])
            if link + 1 == end or link[1].factor != link.factor:
                self.cell_of[link.factor] += step * link.stride
            link += 1
        self.states[v] = state

    cdef int anneal(
        self, Py_ssize_t part, Py_ssize_t sweeps, double heat, bint scrambles, uint64_t seed
    ) except -1 nogil:
        """Cool geometrically, to a tenth of the typical loss."""
        cdef Py_ssize_t sweep, v, x, count, above
        cdef int32_t state, chosen
        cdef const double* field
        cdef uint64_t random = (seed + 1) * 0x9E3779B97F4A7C15ULL
        cdef double temperature, level, loss
        self.open_part(part)
        loss = self.typical_loss()
        for v in self.visits:
            chosen = next_random(&random) * self.graph.states[v] >> 32
            if scrambles and self.fields[self.model.first_field[v] + chosen] > -INFINITY:
                self.move(v, chosen)
        for sweep in range(sweeps):
            temperature = loss * heat * pow(0.1 / heat, (sweep + 1.0) / sweeps)
            for v in self.visits:
                field, state, count = &self.fields[self.model.first_field[v]], self.states[v], self.graph.states[v]
                level = field[state] + temperature * LOG_UNIFORMS[next_random(&random) >> 32 - LEVEL_BITS]
                if count == 2:
                    chosen = 1 - state if field[1 - state] > level else state
                else:
                    chosen, above = state, 0
                    for x in range(count):
                        if field[x] > level and x != state:
                            above += 1
                            chosen = x if next_random(&random) * above >> 32 == 0 else chosen
                if chosen != state:
                    poll(count * (self.model.first_link[v + 1] - self.model.first_link[v]))
                    self.move(v, chosen)
            poll(4 * self.visits.size())
        return 0
