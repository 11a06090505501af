"""Stochastic gradient steps that visit only the cache lines of weights that a block uses.

A line that n blocks use takes 1/n of its penalty at each of them. The blocks' objectives then sum to the whole
objective, and no weight needs attention between its uses. With a step size h per weight:

    h = rate * scale                                    or, for AdaGrad,
    h = rate * scale / sqrt(1 + sum of scale * g^2)
    w = (w - h g) / (1 + 2 h c2 / n)

L1 is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009): `due` sums h c1 / n, `paid` sums what L1
has moved the weight by, and the weight goes towards zero, but not past it, by what is outstanding.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, copied, floats, indices_of
from gmcrf._kernels.simd cimport VECTOR_BYTES, Vec, flush_denormals, if_less, load, maximum, prefetch, restore_mode
from gmcrf._kernels.simd cimport splat, store

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 4
    LINE = 16
    AHEAD = 12  # lines between a prefetch and its use


def distinct(lines, seen):
    """The lines without repeats. `seen` is work space, a False for each line."""
    cdef Py_ssize_t i, count = 0, size = len(lines)
    cdef uint8_t* is_seen = bools(seen, len(seen))
    cdef const int32_t* line = indices_of(lines, size, 0, len(seen))
    cdef vector[int32_t] found = vector[int32_t](size + 1)
    for i in range(size):
        found[count] = line[i]
        count += not is_seen[line[i]]
        is_seen[line[i]] = True
    for i in range(count):
        is_seen[found[i]] = False
    return copied(cnp.NPY_INT32, found.data(), count)


cdef inline Vec[float] root(Vec[float] squares) noexcept nogil:
    cdef float lanes[LANES]
    cdef int i
    store(lanes, squares)
    for i in range(LANES):
        lanes[i] = sqrtf(lanes[i])
    return load(lanes)


cdef float* optional(array, Py_ssize_t size) except? NULL:
    return <float*>NULL if array is None else floats(array, size)


@cython.final
cdef class Steps:
    """Changes the arrays that it is given. `shares` has each line's 1/n; a scale of 0 marks a place with no weight.

    `squares` is None without AdaGrad, `due` and `paid` without L1, and `anchor` if the penalties are on w itself.
    """

    cdef object arrays
    cdef float* weights
    cdef float* gradient
    cdef const float* scales
    cdef const float* shares
    cdef const float* anchor
    cdef float* squares
    cdef float* due
    cdef float* paid
    cdef Py_ssize_t count
    cdef float c1, c2

    def __cinit__(
        self, weights, gradient, scales, shares, float c1, float c2, anchor, squares=None, due=None, paid=None
    ):
        cdef Py_ssize_t size = len(shares) * LINE
        self.arrays = weights, gradient, scales, shares, anchor, squares, due, paid
        self.count, self.c1, self.c2 = len(shares), c1, c2
        self.weights, self.gradient, self.scales = floats(weights, size), floats(gradient, size), floats(scales, size)
        self.shares, self.anchor, self.squares = floats(shares, 0), optional(anchor, size), optional(squares, size)
        if c1:
            self.due, self.paid = floats(due, size), floats(paid, size)

    cdef inline void move(self, Py_ssize_t k, float rate, float share) noexcept nogil:
        cdef Vec[float] zero = splat(<float>0), one = splat(<float>1), scale = load(self.scales + k)
        cdef Vec[float] g = if_less(zero, scale, load(self.gradient + k), zero), step = splat(rate) * scale
        cdef Vec[float] w = load(self.weights + k), squares, due, paid, free
        store(self.gradient + k, zero)
        if self.squares:
            squares = load(self.squares + k) + scale * g * g
            store(self.squares + k, squares)
            step = step / root(one + squares)
        if self.anchor:
            w = w - load(self.anchor + k)
        w = (w - step * g) / (one + step * splat(<float>(2 * self.c2 * share)))
        if self.due:
            due, paid, free = load(self.due + k) + step * splat(<float>(self.c1 * share)), load(self.paid + k), w
            w = if_less(
                zero, w, maximum(zero, w - (due + paid)), if_less(w, zero, zero - maximum(zero, paid - due - w), zero)
            )
            store(self.due + k, due)
            store(self.paid + k, paid + (w - free))
        if self.anchor:
            w = w + load(self.anchor + k)
        store(self.weights + k, w)

    def take(self, lines, float rate):
        """One step on these distinct lines. Their gradient is left at zero."""
        cdef Py_ssize_t i, v, ahead, count = len(lines)
        cdef const int32_t* line = indices_of(lines, count, 0, self.count)
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            for i in range(count):
                ahead = <Py_ssize_t>line[min(i + AHEAD, count - 1)] * LINE
                prefetch(self.scales + ahead)
                prefetch(self.weights + ahead)
                prefetch(self.gradient + ahead)
                if self.squares:
                    prefetch(self.squares + ahead)
                if self.due:
                    prefetch(self.due + ahead)
                    prefetch(self.paid + ahead)
                for v in range(LINE // LANES):
                    self.move(<Py_ssize_t>line[i] * LINE + v * LANES, rate, self.shares[line[i]])
            restore_mode(mode)
