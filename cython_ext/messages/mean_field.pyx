"""Mean field: the product of one distribution q[v] per variable that is nearest to the model.

    field[v] = node[v] + sum over its factors of E[table | the state of v]
    q[v]     = exp(field[v]) / its sum
    bound    = sum over f of E[table] + sum over v of (E[node[v]] + entropy of q[v])

For any q the bound is at most log Z, and each update, one variable at a time, raises it. A state of probability 0
counts for nothing, even under a score of -inf. All is in float64, whatever the tables are in.

Under strong couplings the first variables to be updated would impose their labels on the rest. So a part starts hot,
with its fields scaled down until a variable passes on less than it hears, and cools by equal ratios. No heat softens
a hard constraint, and the uniform q breaks it. A part that has any is "stiff", and starts from a given labelling: the
updates then widen it as far as the constraints allow.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, log, pow
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, doubles, int32s, new_array
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.messages cimport add_row, copy_row, member, normalise, scale_row, stride_of
from gmcrf._kernels.pair_forms cimport NO_FORM, PairForm, mean_message, read_form, scale_of
from gmcrf._kernels.schedules cimport Factor, Node, Schedule
from gmcrf._kernels.simd cimport (
    Vec, check_width, if_less, lanes_of, largest, load, max_of, maximum, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, gather, is_scaled, is_shared, number_at, scatter

cnp.import_array()

cdef enum:
    STIFF = 10000  # scores of one table that lie further apart are as good as a hard constraint
    MOST_COOLING = 50  # sweeps

cdef double HOT = 1.5  # the spreads of a variable's tables at first, in sum. Two labels begin to order at 2
cdef double COOLING_RATE = 0.06  # the log of the ratio by which a sweep cools, if there is time


cdef inline double expectation(const double* q, const double* scores, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(q)
    cdef Vec[double] row, zero = splat(0.0), total = zero
    for v in range(width // lanes):
        row = load(q + v * lanes)
        total = if_less(zero, row, total + row * load(scores + v * lanes), total)
    return sum_of(total)


cdef double spread_of(const double* scores, Py_ssize_t rows, Py_ssize_t states, Py_ssize_t width) noexcept nogil:
    """The highest score less the lowest; inf if any is -inf."""
    cdef double low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i, j
    for i in range(rows):
        for j in range(i * width, i * width + states):
            low, high = min(low, scores[j]), max(high, scores[j])
    return high - low if low > -INFINITY else INFINITY


@cython.final
cdef class Ascent:
    """One run. `stiff` says, per part of the schedule, whether it needs a labelling to start from."""

    cdef readonly object stiff
    cdef Schedule plan
    cdef list tables
    cdef bint for_marginals
    cdef vector[void*] pointers
    cdef vector[PairForm] forms  # per group
    cdef vector[double] memory
    cdef vector[double] strengths  # per part, the mean over variables of their tables' spreads; inf if it is stiff
    cdef double* q  # laid out as the schedule's beliefs
    cdef double* field
    cdef double* message
    cdef double* table  # room for the largest
    cdef double* row_weights  # and for a number per row of it
    cdef Py_ssize_t loaded  # the group whose shared scores `table` holds, or -1

    def __cinit__(self, Schedule plan not None, list tables not None, bint for_marginals):
        cdef Table table
        cdef Py_ssize_t g, p, size = plan.widest, rows = 1
        self.plan, self.tables, self.for_marginals, self.loaded = plan, list(tables), for_marginals, -1
        plan.bind(self.tables, self.pointers, for_marginals)
        self.forms.resize(len(tables))
        width_of = {table.states: table.width for table in tables}
        for g, table in enumerate(tables):
            check_width(table.width)
            read_form(&self.forms[g], table, <Py_ssize_t>width_of[table.shape[0]], self.q)
            if table.count:
                size, rows = max(size, table.size), max(rows, table.rows)
        self.q = scratch(self.memory, plan.belief_size + 2 * plan.widest + size + rows)
        self.field = self.q + plan.belief_size
        self.message = self.field + plan.widest
        self.table = self.message + plan.widest
        self.row_weights = self.table + size
        with nogil:
            self.measure_strengths()
        self.stiff = new_array(cnp.NPY_BOOL, self.strengths.size())
        cdef uint8_t* flags = bools(self.stiff, self.strengths.size())
        for p in range(<Py_ssize_t>self.strengths.size()):
            flags[p] = self.strengths[p] == INFINITY

    def iterate(self, states, Py_ssize_t most, double tol):
        """Fit q, and return (iterations, residual) of the worst part. Stiff parts start from `states`."""
        cdef const int32_t* labelling = int32s(states, self.plan.graph.variable_count)
        cdef Py_ssize_t p, iterations = 0
        cdef double residual = 0, moved = 0
        with nogil:
            for p in range(<Py_ssize_t>self.strengths.size()):
                self.start(p, labelling)
                iterations = max(iterations, self.fit(p, most, tol, &moved))
                residual = max(residual, moved)
        return iterations, residual

    def bound(self, weights, bint overwrite, log_z):
        """The rest of Solver.sum."""
        cdef double* totals = doubles(log_z, self.plan.graph.instance_count)
        cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, len(log_z))
        cdef vector[double] bounds = vector[double](self.strengths.size())
        cdef Py_ssize_t p
        if overwrite and not self.for_marginals:
            raise ValueError("this run was not set up for marginals")
        with nogil:
            self.add_bounds(bounds.data())
            for p in range(<Py_ssize_t>bounds.size()):
                totals[self.plan.instances[p]] += bounds[p]
                bounds[p] = 0 if bounds[p] == -INFINITY else amounts[self.plan.instances[p]] if amounts else 1
            if overwrite:
                self.write_marginals(bounds.data())

    def decode(self, states):
        """Write each variable's likeliest state."""
        cdef int32_t* labelling = int32s(states, self.plan.graph.variable_count)
        cdef const Node* node
        cdef Py_ssize_t n, s, best
        with nogil:
            for n in range(<Py_ssize_t>self.plan.nodes.size()):
                node, best = &self.plan.nodes[n], 0
                for s in range(1, node.states):
                    best = s if self.q[node.at + s] > self.q[node.at + best] else best
                labelling[node.variable] = best

    cdef int measure_strengths(self) except -1 nogil:
        cdef const Factor* factor
        cdef Py_ssize_t f, g, nodes
        cdef double spread
        cdef vector[double] spreads = vector[double](self.forms.size(), -1)  # of the tables that groups share
        cdef PairForm* form
        self.strengths.resize(self.plan.instances.size())
        for f in range(<Py_ssize_t>self.plan.factors.size()):
            factor = &self.plan.factors[f]
            g, form = factor.group, &self.forms[factor.group]
            if spreads[g] < 0 and form.kind != NO_FORM:
                spreads[g] = spread_of(form.facing[1].data(), form.states[0], form.states[1], form.widths[1])
            if form.kind != NO_FORM:
                spread = spreads[g] * fabs(scale_of(<Table>self.pointers[g], factor.clique))
            else:
                self.read_factor(factor)
                spread = spread_of(
                    self.table, (<Table>self.pointers[g]).rows, (<Table>self.pointers[g]).states,
                    (<Table>self.pointers[g]).width,
                )
            nodes = self.plan.first_node[factor.part + 1] - self.plan.first_node[factor.part]
            self.strengths[factor.part] += spread * factor.arity / nodes if spread < STIFF else INFINITY
        return 0

    cdef int read_factor(self, const Factor* factor) except -1 nogil:
        """Put a factor's scores in `table`."""
        poll((<Table>self.pointers[factor.group]).size)
        if self.loaded != factor.group:
            gather(<Table>self.pointers[factor.group], factor.clique, self.table)
            self.loaded = factor.group if is_shared(<Table>self.pointers[factor.group]) else -1
        return 0

    cdef void weigh_rows(self, const Factor* factor, Py_ssize_t left_out) noexcept nogil:
        """Per row of the table, the product of its members' probabilities, but for the last and `left_out`."""
        cdef const Node* node
        cdef Py_ssize_t k, r, s, rows = 1
        cdef double weight, chance
        self.row_weights[0] = 1
        for k in range(factor.arity - 1):
            node = member(self.plan, factor, k)
            for r in range(rows - 1, -1, -1):
                weight = self.row_weights[r]
                for s in range(node.states):  # underflow must not hide a constraint
                    chance = 1 if k == left_out else self.q[node.at + s]
                    self.row_weights[r * node.states + s] = max(weight * chance, DBL_MIN) if weight and chance else 0
            rows *= node.states

    cdef int expect(self, const Factor* factor, Py_ssize_t k) except -1 nogil:
        """Set `message` to the factor's expected score, given each state of member k."""
        cdef const Node* target = member(self.plan, factor, k)
        cdef const Node* last = member(self.plan, factor, factor.arity - 1)
        cdef const double* row
        cdef double* out = self.message
        cdef Py_ssize_t r, v, stride, lanes = lanes_of(out)
        if self.forms[factor.group].kind != NO_FORM:
            mean_message(
                &self.forms[factor.group], scale_of(<Table>self.pointers[factor.group], factor.clique), k,
                self.q + member(self.plan, factor, 1 - k).at, out,
            )
            return poll((<Table>self.pointers[factor.group]).size)
        self.read_factor(factor)
        self.weigh_rows(factor, k)
        memset(out, 0, target.width * sizeof(double))
        stride = stride_of(self.plan, factor, k)
        for r in range((<Table>self.pointers[factor.group]).rows):
            row = self.table + r * last.width
            if self.row_weights[r] and k == factor.arity - 1:
                for v in range(last.width // lanes):
                    store(out + v * lanes, load(out + v * lanes) + splat(self.row_weights[r]) * load(row + v * lanes))
            elif self.row_weights[r]:
                out[r // stride % target.states] += self.row_weights[r] * expectation(self.q + last.at, row, last.width)
        return 0

    cdef void read_node(self, const Node* node) noexcept nogil:
        """Set `field` to the node's scores."""
        cdef const void* scores = (<Table>self.pointers[node.layer]).dense_data
        cdef Py_ssize_t s, at = <Py_ssize_t>node.row * node.width
        for s in range(node.states):
            self.field[s] = number_at(<Table>self.pointers[node.layer], scores, at + s)
        for s in range(node.states, node.width):
            self.field[s] = -INFINITY

    cdef int find_field(self, const Node* node) except -1 nogil:
        cdef const Factor* factor
        cdef Py_ssize_t i, m, v = node.variable
        self.read_node(node)
        for i in range(self.plan.graph.first_incident[v], self.plan.graph.first_incident[v + 1]):
            m = self.plan.message_of[self.plan.graph.incident[i]]
            factor = &self.plan.factors[self.plan.messages[m].factor]
            self.expect(factor, m - factor.first)
            add_row(self.field, self.message, node.width)
        return poll(node.width)

    cdef void start(self, Py_ssize_t part, const int32_t* labelling) noexcept nogil:
        cdef const Node* node
        cdef Py_ssize_t n
        for n in range(self.plan.first_node[part], self.plan.first_node[part + 1]):
            node = &self.plan.nodes[n]
            memset(self.q + node.at, 0, node.width * sizeof(double))
            if self.strengths[part] == INFINITY:
                self.q[node.at + min(max(labelling[node.variable], 0), node.states - 1)] = 1
            else:
                self.read_node(node)
                self.update(node, min(HOT / self.strengths[part], 1.0))

    cdef double update(self, const Node* node, double coldness) noexcept nogil:
        """Set q from `field`, unless that forbids every state. Returns the largest change."""
        cdef double* q = self.q + node.at
        cdef Py_ssize_t v, lanes = lanes_of(q)
        cdef Vec[double] change, moved = splat(0.0)
        scale_row(self.field, self.field, coldness, node.width)
        if normalise(self.field, node.width) == -INFINITY:
            return 0
        for v in range(node.width // lanes):
            change = load(self.field + v * lanes) - load(q + v * lanes)
            moved = maximum(moved, maximum(change, splat(0.0) - change))
        copy_row(q, self.field, node.width)
        return max_of(moved)

    cdef Py_ssize_t fit(self, Py_ssize_t part, Py_ssize_t most, double tol, double* residual) except -1 nogil:
        """Sweep back and forth through a part, and return how often."""
        cdef Py_ssize_t i, n, sweep = 0, first = self.plan.first_node[part], end = self.plan.first_node[part + 1]
        cdef double coldness, heat = 1 if self.strengths[part] == INFINITY else max(self.strengths[part] / HOT, 1.0)
        cdef Py_ssize_t cooling = min(<Py_ssize_t>(log(heat) / COOLING_RATE), <Py_ssize_t>MOST_COOLING, most // 2)
        while sweep < most and (sweep <= cooling or residual[0] > tol or tol == 0):
            coldness, residual[0] = pow(heat, <double>sweep / cooling - 1) if sweep < cooling else 1, 0
            for i in range(first, end):
                n = first + end - 1 - i if sweep % 2 else i
                self.find_field(&self.plan.nodes[n])
                residual[0] = max(residual[0], self.update(&self.plan.nodes[n], coldness))
            sweep += 1
        return sweep

    cdef int add_bounds(self, double* bounds) except -1 nogil:
        """Per part."""
        cdef const Node* node
        cdef const Factor* factor
        cdef Py_ssize_t i, s
        for i in range(<Py_ssize_t>self.plan.nodes.size()):
            node = &self.plan.nodes[i]
            self.read_node(node)
            if largest(self.field, node.width) == -INFINITY:
                bounds[node.part] = -INFINITY
            for s in range(node.states):
                if self.q[node.at + s] > 0:
                    bounds[node.part] += self.q[node.at + s] * (self.field[s] - log(self.q[node.at + s]))
        for i in range(<Py_ssize_t>self.plan.factors.size()):
            factor = &self.plan.factors[i]
            node = member(self.plan, factor, factor.arity - 1)
            self.expect(factor, factor.arity - 1)
            bounds[factor.part] += expectation(self.q + node.at, self.message, node.width)
        return 0

    cdef int write_marginals(self, const double* weights) except -1 nogil:
        """With a weight per part. A factor's marginals are the product of its members'."""
        cdef const Node* node
        cdef const Factor* factor
        cdef Py_ssize_t i, r
        self.loaded = -1
        for i in range(<Py_ssize_t>self.plan.nodes.size()):
            node = &self.plan.nodes[i]
            scatter(<Table>self.pointers[node.layer], node.row, self.q + node.at, weights[node.part])
        for i in range(<Py_ssize_t>self.plan.factors.size()):
            factor = &self.plan.factors[i]
            if is_scaled(<Table>self.pointers[factor.group]):
                continue
            node = member(self.plan, factor, factor.arity - 1)
            poll((<Table>self.pointers[factor.group]).size)
            self.weigh_rows(factor, -1)
            for r in range((<Table>self.pointers[factor.group]).rows):
                scale_row(self.table + r * node.width, self.q + node.at, self.row_weights[r], node.width)
            scatter(<Table>self.pointers[factor.group], factor.clique, self.table, weights[factor.part])
        return 0
