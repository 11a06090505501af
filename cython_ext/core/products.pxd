# Small matrix products, held in registers. They are too small for BLAS, whose threads would also fight ours.
# Each product has nine unrolled tiles, so most callers share one copy: setup.py explains `noinline`.

from cython cimport floating
from libc.math cimport INFINITY

from gmcrf._kernels.simd cimport Vec, lanes_of, load, maximum, splat, store

cdef enum Product:
    SUM  # out = sum over k of a * b
    ADD  # out += sum over k of a * b
    MAX  # out = max over k of a + b


cdef inline void tile(
    Product product, int rows, int vectors, floating* out,
    const floating* a, Py_ssize_t a_row, Py_ssize_t a_step,
    const floating* b, Py_ssize_t depth, Py_ssize_t width,
) noexcept nogil:
    """At most 4 rows by 3 vectors of the result. The first three arguments are constants at each call."""
    cdef Vec[floating] total[12]
    cdef Vec[floating] left, right
    cdef Py_ssize_t k, lanes = lanes_of(out)
    cdef floating start = -INFINITY if product == MAX else 0
    cdef int r, v
    for r in range(rows):
        for v in range(vectors):
            if product == ADD:
                total[3 * r + v] = load(out + r * width + v * lanes)
            else:
                total[3 * r + v] = splat(start)
    for k in range(depth):
        for r in range(rows):
            left = splat(a[r * a_row + k * a_step])
            for v in range(vectors):
                right = load(b + k * width + v * lanes)
                if product == MAX:
                    total[3 * r + v] = maximum(total[3 * r + v], left + right)
                else:
                    total[3 * r + v] = total[3 * r + v] + left * right
    for r in range(rows):
        for v in range(vectors):
            store(out + r * width + v * lanes, total[3 * r + v])


cdef inline void strip(
    Product product, int vectors, floating* out, Py_ssize_t rows,
    const floating* a, Py_ssize_t a_row, Py_ssize_t a_step,
    const floating* b, Py_ssize_t depth, Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t r = 0
    while r + 4 <= rows:
        tile(product, 4, vectors, out + r * width, a + r * a_row, a_row, a_step, b, depth, width)
        r += 4
    if r + 2 <= rows:
        tile(product, 2, vectors, out + r * width, a + r * a_row, a_row, a_step, b, depth, width)
        r += 2
    if r < rows:
        tile(product, 1, vectors, out + r * width, a + r * a_row, a_row, a_step, b, depth, width)


cdef inline void strips(
    Product product, floating* out, Py_ssize_t rows,
    const floating* a, Py_ssize_t a_row, Py_ssize_t a_step,
    const floating* b, Py_ssize_t depth, Py_ssize_t width,
) noexcept nogil:
    """out (rows, width) from a (rows, depth) and b (depth, width); a[r, k] is a[r * a_row + k * a_step]."""
    cdef Py_ssize_t j = 0, lanes = lanes_of(out)
    while j + 3 * lanes <= width:
        strip(product, 3, out + j, rows, a, a_row, a_step, b + j, depth, width)
        j += 3 * lanes
    if j + 2 * lanes <= width:
        strip(product, 2, out + j, rows, a, a_row, a_step, b + j, depth, width)
    elif j < width:
        strip(product, 1, out + j, rows, a, a_row, a_step, b + j, depth, width)


# noinline
cdef inline void multiply(
    floating* out, Py_ssize_t rows, const floating* a, Py_ssize_t a_row, Py_ssize_t a_step,
    const floating* b, Py_ssize_t depth, Py_ssize_t width,
) noexcept nogil:
    """out = a b, with the shapes of `strips`."""
    strips(SUM, out, rows, a, a_row, a_step, b, depth, width)


# noinline
cdef inline void multiply_add(
    floating* out, Py_ssize_t rows, const floating* a, Py_ssize_t a_row, Py_ssize_t a_step,
    const floating* b, Py_ssize_t depth, Py_ssize_t width,
) noexcept nogil:
    """out += a b."""
    strips(ADD, out, rows, a, a_row, a_step, b, depth, width)


# noinline
cdef inline void max_plus(
    floating* out, Py_ssize_t rows, const floating* a, Py_ssize_t a_row, Py_ssize_t a_step,
    const floating* b, Py_ssize_t depth, Py_ssize_t width,
) noexcept nogil:
    """out[r, j] = max over k of a[r, k] + b[k, j]."""
    strips(MAX, out, rows, a, a_row, a_step, b, depth, width)


cdef inline void step_rows(
    Product product, floating* out, Py_ssize_t rows, const floating* a, Py_ssize_t a_row,
    const floating* b, Py_ssize_t depth, Py_ssize_t width,
) noexcept nogil:
    """`multiply` or `max_plus` in an inner loop. Rows of one vector are done in place, where a call would show."""
    if width == lanes_of(out):
        strip(product, 1, out, rows, a, a_row, 1, b, depth, width)
    elif product == MAX:
        max_plus(out, rows, a, a_row, 1, b, depth, width)
    else:
        multiply(out, rows, a, a_row, 1, b, depth, width)
