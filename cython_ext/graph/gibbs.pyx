"""Gibbs sampling and simulated annealing, one connected part at a time, in float64.

A sweep redraws each variable in turn, given the others, from

    p(y) ~ exp(node_beta * nodes(y) + beta * factors(y) - penalty * broken(y))

`nodes` and `factors` are summed scores. A factor at a cell of -inf is broken: it takes its table's highest score
in `factors`, and counts one in `broken`. So a finite penalty lets a run cross between feasible regions, and the
model itself has both betas at 1 and an infinite penalty. A node's own -inf is never relaxed.

Each of RUNS runs starts from the nodes alone, whose Z is known, and anneals to the model. That is its burn-in,
and it also gives an unbiased estimate of Z (annealed importance sampling):

    log Z ~ log Z_nodes + sum over sweeps of (rise in beta) * factors(y) - (rise in penalty) * broken(y)

From then on a run stands only on feasible labellings. Marginals average the distributions that states were drawn
from, which vary less than the states (Rao-Blackwellisation).
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, exp, expm1, log, log1p, pow, sqrt
from libc.stdint cimport int32_t, uint64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, indices_of, int32s
from gmcrf._kernels.conditionals cimport Slice, entries_of, read_slice, run_of, slice_of, write_slice
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.simd cimport VECTOR_BYTES, exponentiate, scratch
from gmcrf._kernels.tables cimport Table, gather, is_shared, scatter, stored
from gmcrf._kernels.topology cimport Topology, arity_of, instance_of

import numpy as np

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 8
    RUNS = 8
    DETOUR = 4  # the sweeps that a run may spend among infeasible labellings
    GAP = 10  # the fewest sweeps between two samples of one run
    VARIABLES_PER_POLL = 64  # a poll at each would add a tenth to a binary variable's time

cdef double FAINT = 1e-100  # a node_beta of zero, but for keeping -inf

cdef struct Heat:
    double node_beta, beta, penalty

cdef struct Score:
    double nodes, factors, broken

cdef struct Extent:
    double top, spread  # of a table's finite scores
    bint forbids  # whether it has others


cdef inline double ramp(double time, double end) noexcept nogil:
    """From 0 to `end` as time goes from 0 to 1, evenly up to about 1 and then by equal ratios."""
    return expm1(time * log1p(end))


cdef inline Py_ssize_t dense_size(Table table) noexcept nogil:
    return table.size if table.dense_data else 0


cdef void store_tally(Table table, stored* dense, Py_ssize_t c, const double* tally) noexcept nogil:
    """Overwrite a clique's dense table and sparse values, which `tally` holds end to end."""
    cdef Py_ssize_t j, size = dense_size(table)
    for j in range(size):
        dense[c * size + j] = tally[j]
    for j in range(entries_of(table, c)):
        (<stored*>table.values_data)[table.starts_data[c] + j] = tally[size + j]


@cython.final
cdef class Sampler:
    """One call's work. `enter` chooses the part that the other methods are about."""

    cdef Topology graph
    cdef vector[void*] tables
    cdef vector[int32_t] labelling  # over all variables
    cdef vector[Extent] extents  # per factor
    cdef vector[Extent] group_extents  # the last surveyed of each group; the spread is negative before that
    cdef uint64_t random
    cdef vector[double] for_row, for_table
    cdef double* row  # one variable's scores, then their exponentials
    cdef double* term  # one factor's slice
    # The part.
    cdef const int32_t* variables
    cdef const int32_t* factors
    cdef Py_ssize_t size, factor_count, sweeps
    cdef bint is_constrained
    cdef double reach  # the most that one variable's state can change the finite scores
    cdef double strict  # a penalty that outweighs that
    cdef double node_log_z
    cdef vector[int32_t] kept  # (RUNS + 1, size): a labelling for each run, and where a detour began
    # Sums of probabilities: the states of all its variables end to end, and each factor's own forms.
    cdef vector[double] run_tally, node_tally, squares, factor_tally
    cdef vector[Py_ssize_t] tally_of  # per factor

    def __cinit__(self, Topology graph not None, list tables not None, bint for_marginals):
        graph.check(tables, self.tables, for_marginals)
        cdef Py_ssize_t width = max([table.states for table in tables[:graph.layer_count]], default=0) + LANES
        self.graph = graph
        self.labelling.resize(graph.variable_count)
        self.extents.resize(graph.factor_count)
        self.tally_of.resize(graph.factor_count)
        self.group_extents.resize(len(tables), Extent(0, -1, False))
        self.row = scratch(self.for_row, 2 * width)
        self.term = self.row + width

    cdef inline void* table_of(self, Py_ssize_t f) noexcept nogil:
        return self.tables[self.graph.group[f]]

    cdef inline void* nodes_of(self, Py_ssize_t v) noexcept nogil:
        return self.tables[self.graph.layer[v]]

    cdef inline double uniform(self) noexcept nogil:
        """SplitMix64."""
        self.random += 0x9E3779B97F4A7C15ULL
        cdef uint64_t bits = (self.random ^ (self.random >> 30)) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
        return ((bits ^ (bits >> 31)) >> 11) * 2.0 ** -53

    cdef int survey(self, Table table, Py_ssize_t c, Extent* extent) except -1 nogil:
        """Leaves the clique's scores in `for_table`."""
        cdef double score, top = -INFINITY, bottom = INFINITY
        cdef Py_ssize_t finite = 0
        poll(table.size)
        self.for_table.resize(table.size)
        gather(table, c, self.for_table.data())
        for score in self.for_table:
            if score > -INFINITY:
                top, bottom, finite = max(top, score), min(bottom, score), finite + 1
        extent[0] = Extent(top, top - bottom, finite < table.rows * table.states) if finite else Extent(0, 0, True)
        return 0

    cdef int enter(self, Py_ssize_t part, Py_ssize_t sweeps) except -1 nogil:
        cdef Py_ssize_t i, f, v, group
        cdef double score, reach, total
        cdef Extent node
        self.variables = self.graph.variables.data() + self.graph.first_variable[part]
        self.factors = self.graph.factors.data() + self.graph.first_factor[part]
        self.size = self.graph.first_variable[part + 1] - self.graph.first_variable[part]
        self.factor_count = self.graph.first_factor[part + 1] - self.graph.first_factor[part]
        self.sweeps = max(sweeps, 1) if self.factor_count else 1
        self.kept.resize((RUNS + 1) * self.size)
        self.is_constrained, self.reach, self.node_log_z = False, 0, 0
        for f in self.factors[:self.factor_count]:
            group = self.graph.group[f]
            if self.group_extents[group].spread < 0 or not is_shared(<Table>self.tables[group]):
                self.survey(<Table>self.tables[group], self.graph.clique[f], &self.group_extents[group])
            self.extents[f] = self.group_extents[group]
            self.is_constrained |= self.extents[f].forbids
        for v in self.variables[:self.size]:
            self.survey(<Table>self.nodes_of(v), self.graph.row[v], &node)
            reach, total = node.spread, 0
            for score in self.for_table:
                total += exp(score - node.top)
            for i in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
                reach += self.extents[self.graph.factor[self.graph.incident[i]]].spread
            self.node_log_z += node.top + log(total)
            self.reach = max(self.reach, reach)
        self.reach = min(self.reach, 1e100) if self.reach > 0 else 1
        self.strict = self.reach + log(self.size) + 10
        return 0

    cdef void keep(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.kept[slot * self.size + i] = self.labelling[self.variables[i]]

    cdef void recall(self, Py_ssize_t slot, int32_t* labelling) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            labelling[self.variables[i]] = self.kept[slot * self.size + i]

    cdef Score measure(self) noexcept nogil:
        cdef Score score = Score(0, 0, 0)
        cdef const int32_t* labelling = self.labelling.data()
        cdef Py_ssize_t v, f
        cdef double cell
        cdef void* table
        for v in self.variables[:self.size]:
            read_slice(<Table>self.nodes_of(v), run_of(self.graph.row[v], labelling[v], 1), 1.0, &score.nodes)
        for f in self.factors[:self.factor_count]:
            cell, table = 0, self.table_of(f)
            read_slice(<Table>table, slice_of(self.graph, <Table>table, f, -1, labelling), 1.0, &cell)
            score.broken += cell == -INFINITY
            score.factors += self.extents[f].top if cell == -INFINITY else cell
        return score

    cdef double true_score(self) noexcept nogil:
        cdef Score score = self.measure()
        return -INFINITY if score.broken else score.nodes + score.factors

    cdef inline Py_ssize_t condition(self, Py_ssize_t v, Heat heat) noexcept nogil:
        """Fill `row` with the scores of v's states, and return its padded width."""
        cdef Py_ssize_t i, j, e, f, states = self.graph.states[v], width = (states + LANES - 1) // LANES * LANES
        cdef double* row = self.row
        cdef double* term = self.term
        cdef double relaxed
        cdef void* table
        cdef Slice cells
        for j in range(width):
            row[j] = 0 if j < states else -INFINITY
        read_slice(<Table>self.nodes_of(v), run_of(self.graph.row[v], 0, states), heat.node_beta, row)
        for i in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
            e = self.graph.incident[i]
            f = self.graph.factor[e]
            table = self.table_of(f)
            cells = slice_of(self.graph, <Table>table, f, e, self.labelling.data())
            if not self.extents[f].forbids:
                read_slice(<Table>table, cells, heat.beta, row)
                continue
            for j in range(states):
                term[j] = 0
            read_slice(<Table>table, cells, 1.0, term)
            relaxed = heat.beta * self.extents[f].top - heat.penalty
            for j in range(states):
                row[j] += relaxed if term[j] == -INFINITY else heat.beta * term[j]
        return width

    cdef double redraw(self, Py_ssize_t v, Heat heat) noexcept nogil:
        """Never a state of probability zero. Returns the sum of the odds, which stay in `row`."""
        cdef Py_ssize_t j, chosen = 0, states = self.graph.states[v]
        cdef double point, below = 0, total = 0
        exponentiate(self.row, self.condition(v, heat))
        for j in range(states):
            total += self.row[j]
        point = total * self.uniform()
        for j in range(states - 1):
            below += self.row[j]
            chosen += below <= point
        self.labelling[v] = chosen
        return total

    cdef inline int poll_at(self, Py_ssize_t i) except -1 nogil:
        """At step i of a sweep. A few variables stand for the work of the rest."""
        cdef Py_ssize_t v, degree
        if i % VARIABLES_PER_POLL == 0:
            v = self.variables[i]
            degree = self.graph.first_incident[v + 1] - self.graph.first_incident[v]
            poll(VARIABLES_PER_POLL * (1 + degree) * self.graph.states[v])
        return 0

    cdef int sweep(self, Heat heat, bint backwards=False) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.poll_at(i)
            self.redraw(self.variables[self.size - 1 - i if backwards else i], heat)
        return 0

    cdef int restart(self, double node_beta) except -1 nogil:
        """Draw from the nodes alone, leaving no trace of an earlier labelling."""
        self.sweep(Heat(node_beta, 0, 0))
        return 0

    cdef bint find_feasible(self) except -1 nogil:
        """A last resort: anneal the constraints alone, since scores can hold a run against them."""
        cdef Py_ssize_t t
        self.restart(FAINT)
        for t in range(1, self.sweeps + 1):
            self.sweep(Heat(FAINT, 0, ramp(<double>t / self.sweeps, log(self.size) + 10)))
            if self.true_score() > -INFINITY:
                return True
        return False

    cdef double anneal(self) except? -1 nogil:
        """Spend half the sweeps on reaching the model. Returns this run's estimate of log Z.

        Scores arrive before constraints harden, so that they can guide the choice of a feasible region.
        """
        cdef Py_ssize_t t, steps = (self.sweeps + 1) // 2
        cdef Heat heat, before = Heat(1, 0, 0)
        cdef double time, log_z = self.node_log_z
        cdef Score score
        self.restart(1)
        for t in range(1, steps + 1):
            time, score = <double>t / steps, self.measure()
            heat = Heat(1, min(ramp(time * (1 + self.is_constrained), self.reach) / self.reach, 1.0), 0)
            heat.penalty = ramp(time, self.strict)
            log_z += (heat.beta - before.beta) * score.factors - (heat.penalty - before.penalty) * score.broken
            self.sweep(heat)
            before = heat
        return log_z if self.true_score() > -INFINITY else -INFINITY

    cdef Py_ssize_t burn_in(self, double* log_z) except -1 nogil:
        """Keep a labelling for each run that found a feasible one. Returns how many did."""
        cdef double[RUNS] estimates
        cdef double total = 0, top = -INFINITY, best = -INFINITY
        cdef Py_ssize_t run, runs = 0
        for run in range(RUNS):
            estimates[run] = self.anneal()
            top = max(top, estimates[run])
            if estimates[run] > -INFINITY or self.find_feasible():
                best = max(best, self.true_score())
                self.keep(runs)
                runs += 1
        for run in range(RUNS):
            total += exp(estimates[run] - top) / <double>RUNS
        # Z is at least its largest known term, which counts when annealing was too quick for the scores.
        log_z[0] = max(best, top + log(total)) if top > -INFINITY else best
        return runs

    cdef int detour(self) except -1 nogil:
        """Sweep under a random finite penalty until the labelling is feasible again, or else go back.

        Each such path is balanced by its reverse, swept the other way, so the model's distribution is kept.
        """
        cdef Heat heat = Heat(1, 1, ramp(self.uniform(), self.strict))
        cdef bint backwards = self.uniform() < 0.5
        self.keep(RUNS)
        for _ in range(<int>DETOUR):
            self.sweep(heat, backwards)
            if not self.measure().broken:
                return 0
        self.recall(RUNS, self.labelling.data())
        return 0

    cdef int advance(self, Py_ssize_t sweeps) except -1 nogil:
        for _ in range(sweeps):
            if self.is_constrained:
                self.detour()
            self.sweep(Heat(1, 1, INFINITY))
        return 0

    cdef int count_sweep(self, double weight) except -1 nogil:
        """Advance once, adding each conditional to `run_tally`, and weight times it to the factors' tallies."""
        cdef double* tally = self.run_tally.data()
        cdef double* forms
        cdef double scale
        cdef Py_ssize_t step, v, i, j, e, f
        cdef void* table
        if self.is_constrained:
            self.detour()
        for step in range(self.size):
            self.poll_at(step)
            v = self.variables[step]
            scale = 1 / self.redraw(v, Heat(1, 1, INFINITY))
            for j in range(self.graph.states[v]):
                tally[j] += scale * self.row[j]
            tally += self.graph.states[v]
            if not weight:
                continue
            for i in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
                e = self.graph.incident[i]
                f = self.graph.factor[e]
                table, forms = self.table_of(f), self.factor_tally.data() + self.tally_of[f]
                for j in range(self.graph.states[v]):
                    self.term[j] = self.row[j] * (weight * scale / arity_of(self.graph, f))
                write_slice(
                    <Table>table, slice_of(self.graph, <Table>table, f, e, self.labelling.data()), self.term,
                    forms, forms + dense_size(<Table>table),
                )
        return 0

    cdef double count(self, Py_ssize_t runs, double weight) except -1 nogil:
        """Tally the other half of the sweeps. Returns the largest standard error of a marginal, between runs."""
        cdef Py_ssize_t run, v, f, j, states = 0, cells = 0, sweeps = max(self.sweeps // 2, 1)
        cdef double p, variance = 0
        for v in self.variables[:self.size]:
            states += self.graph.states[v]
        for f in self.factors[:self.factor_count]:
            self.tally_of[f] = cells
            cells += dense_size(<Table>self.table_of(f)) + entries_of(<Table>self.table_of(f), self.graph.clique[f])
        self.factor_tally.assign(cells, 0)
        self.node_tally.assign(states, 0)
        self.squares.assign(states, 0)
        for run in range(runs):
            self.recall(run, self.labelling.data())
            self.run_tally.assign(states, 0)
            for _ in range(sweeps):
                self.count_sweep(weight / runs / sweeps)
            for j in range(states):
                p = self.run_tally[j] / sweeps
                self.node_tally[j] += p / runs
                self.squares[j] += p * p / runs
        for j in range(states):
            variance = max(variance, self.squares[j] - self.node_tally[j] * self.node_tally[j])
        return sqrt(variance / (runs - 1)) if runs > 1 else INFINITY

    cdef int leave_marginals(self, double weight) except -1 nogil:
        cdef const double* tally = self.node_tally.data()
        cdef Py_ssize_t v, f
        cdef void* table
        for v in self.variables[:self.size]:
            self.for_table.assign(tally, tally + self.graph.states[v])
            self.for_table.resize((<Table>self.nodes_of(v)).size, 0)
            scatter(<Table>self.nodes_of(v), self.graph.row[v], self.for_table.data(), weight)
            tally += self.graph.states[v]
        for f in self.factors[:self.factor_count]:
            table, tally = self.table_of(f), self.factor_tally.data() + self.tally_of[f]
            if (<Table>table).is_double:
                store_tally(<Table>table, <double*>(<Table>table).dense_data, self.graph.clique[f], tally)
            else:
                store_tally(<Table>table, <float*>(<Table>table).dense_data, self.graph.clique[f], tally)
        return 0

    cdef int climb(self) except -1 nogil:
        """Move each variable to its best state until none gains. The limit is for rounding, which could cycle."""
        cdef Py_ssize_t i, v, j
        cdef bint moved
        for _ in range(self.size + self.sweeps):
            moved = False
            for i in range(self.size):
                self.poll_at(i)
                v = self.variables[i]
                self.condition(v, Heat(1, 1, INFINITY))
                for j in range(self.graph.states[v]):
                    if self.row[j] > self.row[self.labelling[v]]:
                        self.labelling[v], moved = j, True
            if not moved:
                return 0
        return 0

    cdef double search(self, Py_ssize_t run) except? -1 nogil:
        """One run of simulated annealing. Returns the score of the labelling that it keeps.

        Beta grows by equal ratios. Later runs begin with laxer constraints, and all end with strict ones.
        """
        cdef double hot = 2 / self.reach, cold = max(10.0, 200 / self.reach), best = -INFINITY, score, time, beta
        cdef Py_ssize_t t
        self.restart(hot)
        for t in range(1, self.sweeps + 1):
            time = <double>t / self.sweeps
            beta = hot * pow(cold / hot, time)
            self.sweep(Heat(beta, beta, 2 * beta * self.reach * pow(2, run * (time - 1))))
            score = self.true_score()
            if score > best:
                best = score
                self.keep(run)
        if best > -INFINITY:
            self.recall(run, self.labelling.data())
        else:
            self.find_feasible()
        self.climb()
        self.keep(run)
        return self.true_score()


def marginals(
    Topology graph not None, parts, list tables not None, weights, bint overwrite, log_z, int sweeps, uint64_t seed
):
    """Like Solver.sum. Returns the largest standard error of a marginal: inf if under two runs were feasible."""
    cdef Sampler sampler = Sampler(graph, tables, overwrite)
    cdef Py_ssize_t part, runs, count = len(parts)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, graph.instance_count)
    cdef double* out = doubles(log_z, graph.instance_count)
    cdef double weight, error, estimate = 0, worst = 0
    with nogil:
        for part in chosen[:count]:
            sampler.enter(part, sweeps)
            sampler.random = seed
            weight = amounts[instance_of(graph, part)] if amounts else 1
            runs = sampler.burn_in(&estimate)
            out[instance_of(graph, part)] += estimate
            error = sampler.count(runs, weight if overwrite else 0)
            worst = max(worst, error)
            if overwrite:
                sampler.leave_marginals(weight)
    return worst


def best(Topology graph not None, parts, list tables not None, states, int sweeps, uint64_t seed):
    """Like Solver.best. Returns the largest lead of a part's best run over its second best."""
    cdef Sampler sampler = Sampler(graph, tables, False)
    cdef Py_ssize_t part, run, winner, count = len(parts)
    cdef const int32_t* chosen = indices_of(parts, count, 0, graph.part_count)
    cdef int32_t* out = int32s(states, graph.variable_count)
    cdef double score, first, second, worst = 0
    with nogil:
        for part in chosen[:count]:
            sampler.enter(part, sweeps)
            sampler.random = seed
            winner, first, second = 0, -INFINITY, -INFINITY
            for run in range(<int>RUNS):
                score = sampler.search(run)
                second = max(second, min(first, score))
                if score > first:
                    winner, first = run, score
            sampler.recall(winner, out)
            worst = max(worst, first - second) if second > -INFINITY else INFINITY
    return worst


def sample(Topology graph not None, list tables not None, Py_ssize_t count, int sweeps, uint64_t seed):
    """(count, variables) labellings, or None if some part gave no feasible one. The runs take turns at the rows."""
    cdef Sampler sampler = Sampler(graph, tables, False)
    samples = np.zeros((count, graph.variable_count), np.int32)
    cdef int32_t* out = int32s(samples, 0)
    cdef Py_ssize_t part, n, gap, runs = 1
    cdef double log_z
    sampler.random = seed
    with nogil:
        for part in range(graph.part_count):
            sampler.enter(part, sweeps)
            runs = sampler.burn_in(&log_z)
            if not runs:
                break
            gap = max(sampler.sweeps * runs // (2 * count + 1), <Py_ssize_t>GAP) if sampler.factor_count else 1
            for n in range(count):
                sampler.recall(n % runs, sampler.labelling.data())
                sampler.advance(gap)
                sampler.keep(n % runs)
                sampler.recall(n % runs, out + n * graph.variable_count)
    return samples if runs else None
