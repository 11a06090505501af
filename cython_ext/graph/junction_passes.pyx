"""The two passes over a junction tree: up to log Z, and down to the marginals.

The upward pass runs a part's steps and keeps their results. The downward pass runs them in reverse, and replaces
each result by its marginal. Factors are read again on the way down rather than kept. A shared table is prepared
once for each of its layouts, and its marginals are added up in that layout.

Sums work on probabilities, which are rescaled so that all but the zeros lie between SMALLEST and LARGEST. No
product of two can then underflow, so a zero is always a true one. If some table spans more than that, its part
is redone with logarithms.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, NAN, fabs, isfinite, log
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, new_array
from gmcrf._kernels.domains cimport state_of
from gmcrf._kernels.junction_plan cimport (
    LINE, MOST_AXES, ONE, RESULT, Axis, Layout, Operand, Part, Pattern, Plan, Step, advance, in_lines, room_for,
)
from gmcrf._kernels.junction_steps cimport LANES, Window, first_lanes, open_window, quotient, visit
from gmcrf._kernels.junction_walks cimport LOGARITHMS, MAXIMA, PROBABILITIES, Arithmetic, Walks
from gmcrf._kernels.simd cimport (
    Vec, exponential, flush_denormals, if_less, load, max_of, maximum, restore_mode, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, gather, is_shared, scatter, score_at

import numpy as np

cnp.import_array()

cdef double SMALLEST = 1e-150, LARGEST = 1e20
cdef double LOG_SMALLEST = log(SMALLEST), LOG_LARGEST = log(LARGEST)


cdef struct Span:
    double least, top


cdef struct Shared:  # a shared table in one layout
    double* values
    double* marginal
    double shift
    int arithmetic  # that `values` are in, or -1


cdef inline Span span_of(const double* table, Py_ssize_t size, double zero) noexcept nogil:
    """Of the numbers above `zero`."""
    cdef Vec[double] values, nothing = splat(<double>-INFINITY), top = splat(zero), negated = nothing
    cdef Py_ssize_t j = 0
    cdef Span span
    while j < size:
        values = first_lanes(size - j, load(table + j), zero)
        top = maximum(top, values)
        negated = maximum(negated, if_less(splat(zero), values, splat(<double>0) - values, nothing))
        j += LANES
    span.least, span.top = -max_of(negated), max_of(top)
    return span


cdef inline void reorder(
    const Layout* layout, const Axis* axes, Py_ssize_t width, double* padded, double* ordered, bint back
) noexcept nogil:
    """Copy a clique's table from the order of its group to that of the layout, or back."""
    cdef int64_t counters[MOST_AXES]
    cdef int64_t[2] offsets = [0, 0]
    cdef Py_ssize_t j, outer = max(layout.rank - 1, 0), length = 1, stride = 1
    cdef const double* end = ordered + layout.size
    cdef double* row
    if layout.rank:
        length, stride = axes[outer].size, axes[outer].strides[0] * width + axes[outer].strides[1]
    memset(counters, 0, outer * sizeof(int64_t))
    while ordered < end:
        row = padded + offsets[0] * width + offsets[1]
        for j in range(length):
            if back:
                row[j * stride] = ordered[j]
            else:
                ordered[j] = row[j * stride]
        advance(axes, outer, counters, offsets)
        ordered += length


@cython.final
cdef class Passes(Walks):
    """The work space of one call, which serves one part at a time."""

    cdef list owners
    cdef vector[void*] tables
    cdef vector[Shared] shared  # per layout, with NULL pointers unless its table is shared
    cdef vector[double] fixed
    cdef double* padded  # one clique's table, as `gather` and `scatter` have it
    cdef vector[int64_t] cut_cells  # where in that table the cells of a cut layout lie
    cdef double* room
    cdef double one[LINE]
    # The part at hand, within `room`.
    cdef double* results
    cdef double* scales  # per step: what its result was multiplied by
    cdef double* factors[2]
    cdef double* marginals[2]
    cdef Window windows[2]

    def __cinit__(self, Plan plan not None, list tables not None, bint for_marginals=False):
        cdef Py_ssize_t i, room = 0, padded = 0, fixed = 0, most_cut = 0
        cdef Layout layout
        plan.graph.check(tables, self.tables, for_marginals)
        for i in range(<Py_ssize_t>plan.parts.size()):
            room = max(room, room_for(&plan.parts[i]))
        memory = new_array(cnp.NPY_FLOAT64, room + LINE)  # numpy asks for huge pages
        self.room = <double*>((<uintptr_t>doubles(memory, 0) + 63) & ~<uintptr_t>63)
        self.plan, self.owners = plan, [memory, *tables]
        for layout in plan.layouts:
            padded = max(padded, in_lines((<Table>self.tables[layout.group]).size))
            fixed += 2 * (in_lines(layout.size) + LINE) * self.is_common(&layout)
            most_cut = max(most_cut, layout.size if layout.first_member >= 0 else 0)
        self.cut_cells.resize(most_cut)
        self.padded = scratch(self.fixed, padded + fixed)
        cdef double* free = self.padded + padded
        for layout in plan.layouts:
            self.shared.push_back(Shared(NULL, NULL, 0, -1))
            if self.is_common(&layout):
                room = in_lines(layout.size) + LINE
                self.shared[self.shared.size() - 1] = Shared(free, free + room, 0, -1)
                free += 2 * room

    cdef inline bint is_common(self, const Layout* layout) noexcept nogil:
        """Whether all the cliques that have this layout have the same scores."""
        return layout.first_member < 0 and is_shared(<Table>self.tables[layout.group])

    cdef const int64_t* list_cut_cells(self, const Layout* layout) noexcept nogil:
        """Each axis in turn, from the last, repeats the cells so far for each of its states."""
        cdef Py_ssize_t k, x, j, size = 1, width = (<Table>self.tables[layout.group]).width
        cdef int64_t* cells = self.cut_cells.data()
        cdef const Axis* axis
        cdef int64_t offset
        cells[0] = layout.corner[0] * width + layout.corner[1]
        for k in range(layout.rank - 1, -1, -1):
            axis = &self.plan.axes[layout.first_axis + k]
            for x in range(axis.size - 1, -1, -1):
                offset = state_of(self.plan.domains, self.plan.members[layout.first_member + k], x)
                offset *= axis.strides[0] * width + axis.strides[1]
                for j in range(size):
                    cells[x * size + j] = cells[j] + offset
            size *= axis.size
        return cells

    cdef void open_part(self, const Part* part) noexcept nogil:
        cdef double* free = self.room + part.results
        cdef int side
        self.results = self.room
        for side in range(2):
            self.factors[side], self.marginals[side] = free, free + part.factor
            free += part.factor + part.operand
            self.windows[side].spread, self.windows[side].gathered = free, free + part.window
            memset(free, 0, 2 * part.window * sizeof(double))
            free += 2 * part.window
        self.scales = free

    cdef double read_factor(self, Operand operand, double* values) noexcept nogil:
        """Returns the score that was taken out of it, or NaN if it holds one or spans too much for probabilities."""
        cdef const Layout* layout = &self.plan.layouts[operand.layout]
        cdef void* table = self.tables[layout.group]
        cdef Py_ssize_t i, j = 0
        cdef Vec[double] scores, total = splat(<double>0)
        cdef const int64_t* cells
        if layout.first_member < 0:
            gather(<Table>table, operand.index, self.padded)
            reorder(layout, self.plan.axes.data() + layout.first_axis, (<Table>table).width, self.padded, values, False)
        else:
            cells = self.list_cut_cells(layout)
            for i in range(layout.size):
                values[i] = score_at(<Table>table, operand.index, cells[i])
        cdef Span span = span_of(values, layout.size, -INFINITY)
        cdef double shift = span.top if span.top > -INFINITY else 0
        if self.arithmetic == PROBABILITIES and span.least - shift < LOG_SMALLEST:
            return NAN
        while j < layout.size:
            scores = load(values + j) - splat(shift)
            store(values + j, exponential(scores) if self.arithmetic == PROBABILITIES else scores)
            total = total + first_lanes(layout.size - j, scores, 0)
            j += LANES
        return shift if sum_of(total) <= 0 else NAN

    cdef void write_factor(self, Operand operand, double* marginal) noexcept nogil:
        cdef const Layout* layout = &self.plan.layouts[operand.layout]
        cdef void* table = self.tables[layout.group]
        cdef const Axis* axes = self.plan.axes.data() + layout.first_axis
        cdef const int64_t* cells
        cdef Py_ssize_t i
        memset(self.padded, 0, (<Table>table).size * sizeof(double))
        if layout.first_member < 0:
            reorder(layout, axes, (<Table>table).width, self.padded, marginal, True)
        else:
            cells = self.list_cut_cells(layout)
            for i in range(layout.size):
                self.padded[cells[i]] = marginal[i]
        scatter(<Table>table, operand.index, self.padded, 1)

    cdef double fetch(self, const Step* steps, Py_ssize_t i) noexcept nogil:
        cdef double shift = 0
        cdef Operand operand
        cdef Shared* shared
        cdef int side
        for side in range(2):
            operand = steps[i].operands[side]
            if operand.layout == RESULT:
                self.operands[side] = self.results + steps[operand.index].place
            elif operand.layout == ONE:
                self.one[0], self.operands[side] = self.arithmetic == PROBABILITIES, self.one
            elif self.shared[operand.layout].values:
                shared = &self.shared[operand.layout]
                if shared.arithmetic != self.arithmetic:
                    shared.shift, shared.arithmetic = self.read_factor(operand, shared.values), self.arithmetic
                shift += shared.shift
                self.operands[side] = shared.values
            else:
                shift += self.read_factor(operand, self.factors[side])
                self.operands[side] = self.factors[side]
        return shift

    cdef double run(self, const Step* step, bint back) except? -1 nogil:
        cdef const Pattern* pattern = &self.plan.patterns[step.pattern]
        cdef const Axis* axes = self.plan.axes.data() + pattern.first_axis
        cdef double* result = self.results + step.place
        cdef int side
        for side in range(2):
            self.windows[side].table = self.operands[side]
            open_window(&self.windows[side], pattern, side, self.plan.cells.data())
        if back and self.arithmetic == PROBABILITIES:
            return visit(PROBABILITIES, True, pattern, axes, self.windows, result)
        if back:
            return visit(LOGARITHMS, True, pattern, axes, self.windows, result)
        if self.arithmetic == PROBABILITIES:
            return visit(PROBABILITIES, False, pattern, axes, self.windows, result)
        if self.arithmetic == LOGARITHMS:
            return visit(LOGARITHMS, False, pattern, axes, self.windows, result)
        return visit(MAXIMA, False, pattern, axes, self.windows, result)

    cdef double rescale(self, double* result, Py_ssize_t size, double* scale) noexcept nogil:
        """If a result has drifted, bring its top to 1. Returns the score taken out, or NaN if it spans too much."""
        cdef Span span = span_of(result, size, 0 if self.arithmetic == PROBABILITIES else -INFINITY)
        cdef double inverse = 1 / span.top
        cdef Py_ssize_t j
        scale[0] = 1
        if self.arithmetic != PROBABILITIES:
            if not LOG_LARGEST < fabs(span.top) < INFINITY:
                return 0
            for j in range(size):
                result[j] -= span.top
            return span.top
        if SMALLEST <= span.least and span.top <= LARGEST:
            return 0
        scale[0] = inverse
        for j in range(size):
            result[j] *= inverse
        return log(span.top) if span.least * inverse >= SMALLEST else NAN

    cdef double pass_up(self, const Part* part) except? -1 nogil:
        """Returns log Z or the best score, or NaN if the arithmetic cannot hold it."""
        cdef const Step* steps = &self.plan.steps[part.first_step]
        cdef double* result = NULL
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(part.steps):
            total += self.fetch(steps, i)
            if total != total:
                return total
            self.run(&steps[i], False)
            result = self.results + steps[i].place
            total += self.rescale(result, self.plan.patterns[steps[i].pattern].size, &self.scales[i])
        return total + (log(result[0]) if self.arithmetic == PROBABILITIES else result[0])

    cdef double collect(self, const Part* part, Arithmetic arithmetic) except? -1 nogil:
        cdef double total
        self.open_part(part)
        self.arithmetic = arithmetic
        cdef unsigned mode = flush_denormals()
        try:
            total = self.pass_up(part)
            if total != total and arithmetic == PROBABILITIES:
                self.arithmetic = LOGARITHMS
                total = self.pass_up(part)
        finally:
            restore_mode(mode)
        return total

    cdef void settle(self, const Step* steps, Py_ssize_t i, const double* marginal) noexcept nogil:
        """Put what the downward pass needs in the place of a step's result."""
        cdef Py_ssize_t j = 0, size = self.plan.patterns[steps[i].pattern].size
        cdef double* result = self.results + steps[i].place
        cdef Vec[double] scale = splat(self.scales[i])
        if self.arithmetic != PROBABILITIES:
            memcpy(result, marginal, size * sizeof(double))
            return
        while j < size:
            store(result + j, quotient(load(marginal + j), load(result + j)) * scale)
            j += LANES

    cdef double distribute(self, const Part* part, double weight, bint overwrite) except? -1 nogil:
        """After `collect` has found a finite log Z. With logarithms, returns weight * entropy."""
        cdef const Step* steps = &self.plan.steps[part.first_step]
        cdef double entropy = 0
        cdef Operand operand
        cdef Py_ssize_t i, size
        cdef int side
        cdef unsigned mode = flush_denormals()
        try:
            self.marginals[0][0] = weight
            self.settle(steps, part.steps - 1, self.marginals[0])
            for i in range(part.steps - 1, -1, -1):
                self.fetch(steps, i)
                for side in range(2):
                    operand = steps[i].operands[side]
                    if self.is_summed(operand):
                        self.windows[side].marginal = self.shared[operand.layout].marginal
                    else:
                        self.windows[side].marginal = self.marginals[side]
                        size = self.plan.patterns[steps[i].pattern].sides[side].size
                        memset(self.marginals[side], 0, size * sizeof(double))
                entropy += self.run(&steps[i], True)
                for side in range(2):
                    operand = steps[i].operands[side]
                    if operand.layout == RESULT:
                        self.settle(steps, operand.index, self.marginals[side])
                    elif overwrite and operand.layout != ONE and not self.is_summed(operand):
                        self.write_factor(operand, self.marginals[side])
        finally:
            restore_mode(mode)
        return entropy

    cdef inline bint is_summed(self, Operand operand) noexcept nogil:
        return operand.layout >= 0 and self.shared[operand.layout].marginal != NULL

    cdef void write_zeros(self, const Part* part) noexcept nogil:
        cdef Operand operand
        cdef Py_ssize_t i
        cdef int side
        memset(self.factors[0], 0, part.factor * sizeof(double))
        for i in range(part.first_step, part.first_step + part.steps):
            for side in range(2):
                operand = self.plan.steps[i].operands[side]
                if operand.layout >= 0 and not self.is_summed(operand):
                    self.write_factor(operand, self.factors[0])


def marginals(Plan plan not None, list tables not None, weights, bint overwrite, log_z):
    """Add each part's log Z to its instance's. With `overwrite`, leave weight * marginals in the tables."""
    cdef double* out = doubles(log_z, plan.graph.instance_count)
    cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, plan.graph.instance_count)
    cdef Passes passes = Passes(plan, tables, overwrite)
    cdef const Part* part
    cdef double total
    cdef size_t i
    with nogil:
        for i in range(plan.parts.size()):
            part = &plan.parts[i]
            total = passes.collect(part, PROBABILITIES)
            out[part.instance] += total
            if overwrite and isfinite(total):
                passes.distribute(part, amounts[part.instance] if amounts else 1, True)
            elif overwrite:
                passes.write_zeros(part)
        for i in range(plan.layouts.size() if overwrite else 0):
            if passes.shared[i].marginal:
                passes.write_factor(Operand(i, 0), passes.shared[i].marginal)


def entropy(Plan plan not None, list tables not None):
    """Per instance, in nats: the sum of H(v | the rest of its clique). A part with no possible labelling adds 0."""
    cdef Passes passes = Passes(plan, tables)
    entropies = np.zeros(plan.graph.instance_count)
    cdef double* out = doubles(entropies, 0)
    cdef size_t i
    with nogil:
        for i in range(plan.parts.size()):
            if isfinite(passes.collect(&plan.parts[i], LOGARITHMS)):
                out[plan.parts[i].instance] += passes.distribute(&plan.parts[i], 1, False)
    return entropies
