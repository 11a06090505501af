"""Labellings from a junction tree: the best, the n best, and samples.

After the upward pass, a walk takes the steps in reverse. It reaches each step knowing one cell s of its result,
chooses a state x by a[x, s] and b[x, s], and so learns one cell of each operand. Every choice is made in view of
the earlier ones, which keeps a labelling consistent under ties.

With maxima, choosing x loses max(a + b) - (a[x] + b[x]) of the best score. Any labelling but the best has a last
choice that is not the greedy one, and so is a detour from just one labelling that scores no less. The n best come
from a queue of the detours from those found so far.
"""

cimport gmcrf._kernels.numpy_api as cnp
from cython.operator cimport dereference, predecrement
from libc.math cimport INFINITY, exp, isfinite
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport stable_sort
from libcpp.map cimport multimap
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, int32s
from gmcrf._kernels.domains cimport state_of
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.junction_plan cimport RESULT, Axis, Part, Pattern, Step

import numpy as np

cnp.import_array()

cdef enum:
    TOGETHER = 64  # samples that share one reading of the factors


cdef struct Joined:  # a labelling of several parts: one of all but the last, and one of that
    double score
    int64_t earlier, own


cdef bint is_better(const Joined& a, const Joined& b) noexcept nogil:
    return a.score > b.score


cdef int join(
    const vector[Joined]& earlier, const vector[double]& scores, size_t n, vector[Joined]& out
) except -1 nogil:
    """The n best sums. Pair (i, j) is no better than (i + 1) * (j + 1) - 1 others, so few pairs need a look."""
    cdef size_t i, j
    for i in range(earlier.size()):
        poll(64)
        for j in range(min(scores.size(), n // (i + 1))):
            out.push_back(Joined(earlier[i].score + scores[j], i, j))
    stable_sort(out.begin(), out.end(), is_better)
    out.resize(min(out.size(), n))
    out.shrink_to_fit()
    return 0


cdef class Walks:
    """Abstract: junction_passes.pyx, which is built per instruction set, supplies the first two methods."""

    def __cinit__(self, *_arguments):
        if type(self) is Walks:
            raise TypeError("Walks is abstract")

    cdef double collect(self, const Part* part, Arithmetic arithmetic) except? -1 nogil:
        """The upward pass, with logarithms if probabilities will not do. Returns log Z or the best score."""

    cdef double fetch(self, const Step* steps, Py_ssize_t i) noexcept nogil:
        """Point `operands` at those of a part's step i. Returns the score that was taken out of its factors."""

    cdef int enter(self, const Step* step, int64_t cell) except -1 nogil:
        """Find the operands' `offsets` for a cell of the result, and the `options` of the variable if there is one."""
        cdef const Pattern* pattern = &self.plan.patterns[step.pattern]
        cdef const Axis* axes = self.plan.axes.data() + pattern.first_axis
        cdef Py_ssize_t k, x
        cdef double a, b
        self.offsets[0] = self.offsets[1] = 0
        for k in range(pattern.rank - 1, -1, -1):
            self.offsets[0] += cell % axes[k].size * axes[k].strides[0]
            self.offsets[1] += cell % axes[k].size * axes[k].strides[1]
            cell //= axes[k].size
        if step.variable >= 0:
            poll(pattern.depth * pattern.depth)
            self.options.resize(pattern.depth)
            for x in range(pattern.depth):
                a = self.operands[0][self.offsets[0] + x * pattern.sides[0].stride]
                b = self.operands[1][self.offsets[1] + x * pattern.sides[1].stride]
                self.options[x] = a * b if self.arithmetic == PROBABILITIES else a + b
        return 0

    cdef void leave(self, const Step* step, int32_t state, int64_t* cells, Py_ssize_t walks) noexcept nogil:
        cdef int side
        for side in range(2):
            if step.operands[side].layout == RESULT:
                cells[step.operands[side].index * walks] = (
                    self.offsets[side] + state * self.plan.patterns[step.pattern].sides[side].stride
                )

    cdef int32_t best_option(self) noexcept nogil:
        cdef size_t x, best = 0
        for x in range(self.options.size()):
            if self.options[x] > self.options[best]:
                best = x
        return best

    cdef int32_t draw(self, double uniform) noexcept nogil:
        """Never a state of probability zero, whatever the rounding."""
        cdef size_t x, chosen = self.best_option()
        cdef double total = 0, top = self.options[chosen]
        for x in range(self.options.size()):
            if self.arithmetic != PROBABILITIES:
                self.options[x] = exp(self.options[x] - top)
            total += self.options[x]
        uniform *= total
        for x in range(self.options.size()):
            uniform -= self.options[x]
            if uniform < 0:
                return x
        return chosen

    cdef int keep(self, double loss, Detour detour, size_t room) except -1 nogil:
        """Queue a detour if it is possible and among the `room` best."""
        cdef multimap[double, Detour].iterator worst = self.detours.end()
        if not loss < INFINITY:
            return 0
        if self.detours.size() >= room:
            if loss >= dereference(predecrement(worst)).first:
                return 0
            self.detours.erase(worst)
        self.detours.insert(pair[double, Detour](loss, detour))
        return 0

    cdef int follow(self, const Part* part, Detour detour, double loss, size_t room, Ranked* ranked) except -1 nogil:
        """Add that labelling's states, and queue the detours from it while there is room for more labellings."""
        cdef const Step* steps = &self.plan.steps[part.first_step]
        cdef Py_ssize_t i, x, number = ranked.scores.size(), inherited = detour.parent * ranked.variables.size()
        cdef int32_t state
        for i in range(part.steps - 1, -1, -1):
            if steps[i].variable >= 0:
                self.fetch(steps, i)
            self.enter(&steps[i], self.cells[i])
            state = 0
            if steps[i].variable >= 0:
                if i >= detour.step:
                    state = detour.state if i == detour.step else ranked.states[inherited]
                    inherited += 1
                else:
                    state = self.best_option()
                    for x in range(<Py_ssize_t>self.options.size() if room else 0):
                        if x != state:
                            self.keep(loss + (self.options[state] - self.options[x]), Detour(number, i, x), room)
                ranked.states.push_back(state)
                if not number:
                    ranked.variables.push_back(steps[i].variable)
            self.leave(&steps[i], state, self.cells.data(), 1)
        return 0

    cdef int rank(self, const Part* part, size_t n, Ranked* ranked) except -1 nogil:
        """Up to n possible labellings."""
        cdef double loss, top = self.collect(part, MAXIMA)
        cdef Detour detour
        ranked.variables.clear()
        ranked.states.clear()
        ranked.scores.clear()
        self.cells.assign(part.steps, 0)
        self.detours.clear()
        if isfinite(top):
            self.keep(0, Detour(0, part.steps, 0), 1)
        while ranked.scores.size() < n and not self.detours.empty():
            loss, detour = dereference(self.detours.begin()).first, dereference(self.detours.begin()).second
            self.detours.erase(self.detours.begin())
            self.follow(part, detour, loss, n - ranked.scores.size() - 1, ranked)
            ranked.scores.push_back(top - loss)
        return 0

    def best(self, states):
        """Write the best labelling of each part into `states`, or zeros if it has none."""
        cdef int32_t* out = int32s(states, self.plan.graph.variable_count)
        cdef const Part* part
        cdef Ranked ranked
        cdef size_t p, k
        with nogil:
            for p in range(self.plan.parts.size()):
                part = &self.plan.parts[p]
                self.rank(part, 1, &ranked)
                for k in range(part.first_step, part.first_step + part.steps):
                    if self.plan.steps[k].variable >= 0:
                        out[self.plan.steps[k].variable] = 0
                for k in range(ranked.variables.size()):
                    out[ranked.variables[k]] = state_of(self.plan.domains, ranked.variables[k], ranked.states[k])

    def n_best(self, size_t n):
        """Per instance: (up to n labellings of its variables, their scores)."""
        cdef Py_ssize_t v, number, count, instances = self.plan.graph.instance_count
        cdef vector[vector[size_t]] parts_of = vector[vector[size_t]](instances)
        cdef vector[int32_t] column, widths = vector[int32_t](instances)
        cdef vector[Ranked] ranked
        cdef vector[vector[Joined]] joined  # [k] labels an instance's first k parts
        cdef size_t p, k, row, at, size
        cdef Py_ssize_t i, j
        cdef int32_t* out
        cdef double* out_scores
        for v in range(self.plan.graph.variable_count):
            column.push_back(widths[self.plan.graph.instance[v]])
            widths[self.plan.graph.instance[v]] += 1
        for p in range(self.plan.parts.size()):
            parts_of[self.plan.parts[p].instance].push_back(p)
        answers = []
        for i in range(instances):
            count = parts_of[i].size()
            with nogil:
                ranked.resize(count)
                joined.clear()
                joined.resize(count + 1)
                joined[0].assign(min(n, 1), Joined(0, 0, 0))
                for j in range(count):
                    self.rank(&self.plan.parts[parts_of[i][j]], n, &ranked[j])
                    join(joined[j], ranked[j].scores, n, joined[j + 1])
            states, scores = np.zeros((joined[count].size(), widths[i]), np.int32), np.zeros(joined[count].size())
            out, out_scores = int32s(states, 0), doubles(scores, 0)
            with nogil:
                for row in range(joined[count].size()):
                    poll(widths[i])
                    out_scores[row], at = joined[count][row].score, row
                    for j in range(count - 1, -1, -1):
                        size = ranked[j].variables.size()
                        for k in range(size):
                            v, number = ranked[j].variables[k], ranked[j].states[joined[j + 1][at].own * size + k]
                            out[row * widths[i] + column[v]] = state_of(self.plan.domains, v, number)
                        at = joined[j + 1][at].earlier
            answers.append((states, scores))
        return answers

    def sample(self, uniforms):
        """One labelling for each row of `uniforms`, which is (samples, variables). Impossible parts get zeros."""
        cdef Py_ssize_t i, n, at, first, walks, count = len(uniforms), width = self.plan.graph.variable_count
        samples = np.zeros((count, width), np.int32)
        cdef int32_t* out = int32s(samples, 0)
        cdef const double* noise = doubles(uniforms, count * width)
        cdef const Part* part
        cdef const Step* steps
        cdef int32_t state
        cdef size_t p
        with nogil:
            for p in range(self.plan.parts.size()):
                part = &self.plan.parts[p]
                steps = &self.plan.steps[part.first_step]
                first = 0 if isfinite(self.collect(part, PROBABILITIES)) else count
                while first < count:
                    walks = min(count - first, <Py_ssize_t>TOGETHER)
                    self.cells.assign(part.steps * walks, 0)
                    for i in range(part.steps - 1, -1, -1):
                        if steps[i].variable >= 0:
                            self.fetch(steps, i)
                        for n in range(walks):
                            self.enter(&steps[i], self.cells[i * walks + n])
                            state, at = 0, (first + n) * width + steps[i].variable
                            if steps[i].variable >= 0:
                                state = self.draw(noise[at])
                                out[at] = state_of(self.plan.domains, steps[i].variable, state)
                            self.leave(&steps[i], state, self.cells.data() + n, walks)
                    first += walks
        return samples
