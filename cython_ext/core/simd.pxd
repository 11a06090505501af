# The vector primitives of simd.h. A kernel that imports them is built once per instruction set.

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport uintptr_t
from libcpp.vector cimport vector

cdef extern from "Python.h":
    void* PyErr_Format(object exception, const char* format, ...) except NULL

cdef extern from "simd.h" nogil:
    enum:
        VECTOR_BYTES

    cdef cppclass Vec[T]:
        Vec[T] operator+(Vec[T])
        Vec[T] operator-(Vec[T])
        Vec[T] operator*(Vec[T])
        Vec[T] operator/(Vec[T])

    # Cython cannot deduce these two templates from fused types.
    Vec[float] load(const float* source)
    Vec[double] load(const double* source)
    Vec[float] splat "splat<float>"(float value)
    Vec[double] splat "splat<double>"(double value)

    void store[T](T* target, Vec[T] value)
    Vec[T] maximum[T](Vec[T] a, Vec[T] b)
    Vec[T] if_less[T](Vec[T] a, Vec[T] b, Vec[T] yes, Vec[T] no)
    Vec[T] exponential[T](Vec[T] at_most_zero)
    Vec[T] logarithm[T](Vec[T] positive)
    T sum_of[T](Vec[T] value)
    T max_of[T](Vec[T] value)
    unsigned lanes_less[T](Vec[T] a, Vec[T] b)
    Vec[T] sums_of[T](Vec[T]* rows)
    void transpose[T](Vec[T]* rows)

    int lowest_bit(unsigned bits)
    void prefetch(const void* address)
    unsigned flush_denormals()
    void restore_mode(unsigned mode)


cdef inline int check_width(Py_ssize_t width) except -1:
    if width * sizeof(float) % VECTOR_BYTES:
        PyErr_Format(ValueError, "rows of %zd are not padded to whole vectors", width)
    return 0


# noinline
cdef inline floating* scratch(vector[floating]& buffer, Py_ssize_t size) except NULL nogil:
    """Room for `size` numbers, starting on a cache line. The buffer only grows."""
    if <Py_ssize_t>buffer.size() < size + 16:
        buffer.resize(size + 16)
    return <floating*>((<uintptr_t>buffer.data() + 63) & ~<uintptr_t>63)


cdef inline Py_ssize_t lanes_of(const floating* _row) noexcept nogil:
    return VECTOR_BYTES // sizeof(floating)


cdef inline floating largest(const floating* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    cdef Vec[floating] top = load(row)
    for v in range(1, width // lanes):
        top = maximum(top, load(row + v * lanes))
    return max_of(top)


cdef inline floating exponentiate(floating* row, Py_ssize_t width) noexcept nogil:
    """Replace scores by exp(score - largest), and return the largest."""
    cdef Py_ssize_t v, lanes = lanes_of(row)
    cdef floating top = largest(row, width), shift = top if top > -INFINITY else 0
    for v in range(width // lanes):
        store(row + v * lanes, exponential(load(row + v * lanes) - splat(shift)))
    return top
