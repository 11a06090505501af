"""The vector work of L-BFGS and OWL-QN, fused into two passes over memory an iteration.

The optimiser moves x, where weights = scale * x. With g the gradient of the smooth part in x, and
l = c1 * scale, the pseudo-gradient p is g + l sign(x), or at x = 0 whatever of g exceeds l.

Rows 2k and 2k + 1 of `history` hold the k-th pair of a step s and its change of gradient y. A trial point
waits in the row that its step will take. Threads work on separate ranges, given in units of CHUNK.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, floats
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, flush_denormals, if_less, load, maximum, restore_mode, splat, store, sum_of,
)

import numpy as np

from gmcrf._kernels.tables import aligned_zeros

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 4
    CHUNK = 1024  # numbers that stay in the first cache while the history streams past


cdef inline Vec[float] zero() noexcept nogil:
    return splat(<float>0)


cdef inline Vec[float] absolute(Vec[float] x) noexcept nogil:
    return maximum(x, zero() - x)


cdef inline Vec[float] pseudo_gradient(Vec[float] x, Vec[float] g, Vec[float] l) noexcept nogil:
    cdef Vec[float] up = g + l, down = g - l
    cdef Vec[float] at_zero = if_less(up, zero(), up, maximum(down, zero()))
    return if_less(zero(), x, up, if_less(x, zero(), down, at_zero))


@cython.final
cdef class Vectors:
    cdef readonly Py_ssize_t size, chunks
    cdef readonly object weights  # of the last trial point
    cdef readonly object arrays  # all the vectors
    cdef Py_ssize_t padded, memory
    cdef float c1, c2
    cdef float* scale
    cdef float* x
    cdef float* g
    cdef float* direction
    cdef float* w
    cdef float* history

    def __cinit__(self, scale, Py_ssize_t memory, double c1, double c2):
        """Starts at zero. Numbers past `size` have a scale of 0, and stay 0."""
        self.size, self.memory, self.c1, self.c2 = len(scale), memory, c1, c2
        self.chunks = (self.size + CHUNK - 1) // CHUNK
        self.padded = self.chunks * CHUNK
        self.arrays = aligned_zeros(5 + 2 * memory, self.padded)
        self.arrays[0, :self.size] = scale
        self.scale = floats(self.arrays, 0)
        self.x, self.g = self.scale + self.padded, self.scale + 2 * self.padded
        self.direction, self.w = self.scale + 3 * self.padded, self.scale + 4 * self.padded
        self.history = self.scale + 5 * self.padded
        self.weights = self.arrays[4, :self.size]

    def start_at(self, weights):
        """Before the first step."""
        np.divide(weights, self.arrays[0, :self.size], out=self.arrays[1, :self.size])

    def accepted(self):
        """A copy of the weights at the last accepted point."""
        return self.arrays[0, :self.size] * self.arrays[1, :self.size]

    def slope_at_trial(self, Py_ssize_t slot, list gradients):
        """What `propose` returns as p . move, with the gradient of the trial point. It is seldom needed."""
        scale, old, new = self.arrays[[0, 1, 5 + 2 * slot], :self.size]
        terms = scale * (sum(gradients) + 2 * self.c2 * self.weights) * (new - old)
        return float((terms + self.c1 * scale * (np.abs(new) - np.abs(old))).sum(dtype=np.float64))

    cdef int check(self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t slot) except -1:
        if not (0 <= first <= last <= self.chunks and 0 <= slot < self.memory):
            raise ValueError("no such range or slot")
        return 0

    def propose(self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t slot, coefficients, double step):
        """Go to x + step * direction, stopping at zero under L1. Returns [penalty, p . move, non-zeros].

        Unless `coefficients` is None, the direction is first set to that mix of the history's rows and p.
        """
        self.check(first, last, slot)
        cdef const double* mix = NULL
        if coefficients is not None:
            mix = doubles(coefficients, 2 * self.memory + 1)
        sums = np.zeros(3)
        cdef double* out = doubles(sums, 3)
        cdef Py_ssize_t chunk
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            for chunk in range(first, last):
                if mix:
                    self.aim(chunk * CHUNK, mix)
                self.move(chunk * CHUNK, self.history + 2 * slot * self.padded, step, out)
            restore_mode(mode)
        return sums

    cdef inline Vec[float] p_at(self, Py_ssize_t i) noexcept nogil:
        return pseudo_gradient(load(self.x + i), load(self.g + i), splat(self.c1) * load(self.scale + i))

    cdef void aim(self, Py_ssize_t begin, const double* mix) noexcept nogil:
        cdef float* d = self.direction + begin
        cdef const float* s
        cdef Vec[float] a, b, along
        cdef Py_ssize_t k, v, j
        for v in range(CHUNK // LANES):
            store(d + v * LANES, splat(<float>mix[2 * self.memory]) * self.p_at(begin + v * LANES))
        for k in range(self.memory):
            if mix[2 * k] or mix[2 * k + 1]:
                s = self.history + 2 * k * self.padded + begin
                a, b = splat(<float>mix[2 * k]), splat(<float>mix[2 * k + 1])
                for v in range(CHUNK // LANES):
                    j = v * LANES
                    store(d + j, load(d + j) + a * load(s + j) + b * load(s + self.padded + j))
        if self.c1:
            # A weight may leave zero only downhill. OWL-QN tests every weight so, which slows it badly.
            for v in range(CHUNK // LANES):
                j = v * LANES
                along = load(d + j)
                a = if_less(along * self.p_at(begin + j), zero(), along, zero())
                store(d + j, if_less(zero(), absolute(load(self.x + begin + j)), along, a))

    cdef void move(self, Py_ssize_t begin, float* trial, float step, double* sums) noexcept nogil:
        cdef Vec[float] old, new, w, penalty = zero(), slope = zero(), active = zero()
        cdef Py_ssize_t v, i
        for v in range(CHUNK // LANES):
            i = begin + v * LANES
            old = load(self.x + i)
            new = old + splat(step) * load(self.direction + i)
            if self.c1:
                new = if_less(old * new, zero(), zero(), new)
            w = load(self.scale + i) * new
            store(trial + i, new)
            store(self.w + i, w)
            penalty = penalty + absolute(w) * (splat(self.c1) + splat(self.c2) * absolute(w))
            slope = slope + self.p_at(i) * (new - old)
            active = active + if_less(zero(), absolute(w), splat(<float>1), zero())
        sums[0] += sum_of(penalty)
        sums[1] += sum_of(slope)
        sums[2] += sum_of(active)

    def accept(self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t slot, Py_ssize_t used, list gradients):
        """Move to the trial point, whose loss has the sum of `gradients`, and record the pair in `slot`.

        Returns (2, 2 * memory + 1): the dot products of the new y, and of p, with the rows of the first `used`
        pairs; then x . x and p . p.
        """
        self.check(first, last, max(slot, used - 1))
        self.check(first, last, slot)
        cdef vector[float*] parts
        for gradient in gradients:
            parts.push_back(floats(gradient, self.size))
        sums = np.zeros((2, 2 * self.memory + 1))
        cdef double* out = doubles(sums, 0)
        cdef Py_ssize_t chunk
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            for chunk in range(first, last):
                self.record(chunk * CHUNK, slot, used, parts, out, out + 2 * self.memory + 1)
            restore_mode(mode)
        return sums

    cdef void record(
        self, Py_ssize_t begin, Py_ssize_t slot, Py_ssize_t used, vector[float*]& parts,
        double* by_y, double* by_p,
    ) noexcept nogil:
        cdef float[CHUNK] p  # first the loss's gradient
        cdef float* s = self.history + 2 * slot * self.padded + begin
        cdef float* y = s + self.padded
        cdef const float* row
        cdef Vec[float] x, g, step, change, scale, xx = zero(), pp = zero()
        cdef Vec[float] ys, yy, ps, py
        cdef Py_ssize_t v, i, j, k
        for j in range(CHUNK):
            p[j] = 0
        for row in parts:
            for j in range(min(<Py_ssize_t>CHUNK, self.size - begin)):
                p[j] += row[begin + j]
        for v in range(CHUNK // LANES):
            j, i = v * LANES, begin + v * LANES
            x, scale = load(s + j), load(self.scale + i)
            g = scale * (load(&p[j]) + splat(<float>(2 * self.c2)) * load(self.w + i))
            step, change = x - load(self.x + i), g - load(self.g + i)
            if self.c1:  # curvature among the weights that are free to move
                change = if_less(zero(), absolute(step), change, zero())
            store(s + j, step)
            store(y + j, change)
            store(self.x + i, x)
            store(self.g + i, g)
            g = pseudo_gradient(x, g, splat(self.c1) * scale)
            store(&p[j], g)
            xx, pp = xx + x * x, pp + g * g
        by_y[2 * self.memory] += sum_of(xx)
        by_p[2 * self.memory] += sum_of(pp)
        for k in range(used):
            row = self.history + 2 * k * self.padded + begin
            ys, yy, ps, py = zero(), zero(), zero(), zero()
            for v in range(CHUNK // LANES):
                j = v * LANES
                step, change = load(row + j), load(row + self.padded + j)
                ys, yy = ys + load(y + j) * step, yy + load(y + j) * change
                ps, py = ps + load(&p[j]) * step, py + load(&p[j]) * change
            by_y[2 * k] += sum_of(ys)
            by_y[2 * k + 1] += sum_of(yy)
            by_p[2 * k] += sum_of(ps)
            by_p[2 * k + 1] += sum_of(py)
