# Checked pointers into numpy arrays. A typed memoryview costs 0.3 microseconds to take, and a call on one
# sentence takes a dozen; these cost a few nanoseconds and check the size as well.
# A module that uses them calls numpy's import_array().

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

cdef extern from "Python.h":
    # Raises. An f-string would add its formatting code to every kernel.
    void* PyErr_Format(object exception, const char* format, ...) except NULL


cdef inline void* data_of(object array, int kind, Py_ssize_t size) except NULL:
    if not (
        cnp.PyArray_Check(array)
        and (cnp.PyArray_TYPE(array) == kind or cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), kind))
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) >= size
    ):
        dtype = cnp.PyArray_DescrFromType(kind)
        PyErr_Format(ValueError, "a kernel needs a contiguous %S array of %zd", <void*>dtype, size)
    return cnp.PyArray_DATA(array)


cdef inline uint8_t* bools(object array, Py_ssize_t size) except NULL:
    return <uint8_t*>data_of(array, cnp.NPY_BOOL, size)


cdef inline int32_t* int32s(object array, Py_ssize_t size) except NULL:
    return <int32_t*>data_of(array, cnp.NPY_INT32, size)


cdef inline int64_t* int64s(object array, Py_ssize_t size) except NULL:
    return <int64_t*>data_of(array, cnp.NPY_INT64, size)


cdef inline float* floats(object array, Py_ssize_t size) except NULL:
    return <float*>data_of(array, cnp.NPY_FLOAT32, size)


cdef inline double* doubles(object array, Py_ssize_t size) except NULL:
    return <double*>data_of(array, cnp.NPY_FLOAT64, size)


cdef inline int64_t* offsets_of(object array, Py_ssize_t limit) except NULL:
    """Boundaries that rise from 0 to at most `limit`."""
    cdef int64_t* offsets = int64s(array, 1)
    cdef Py_ssize_t i, last = len(array) - 1
    cdef bint wrong = offsets[0] != 0 or offsets[last] > limit
    for i in range(last):
        wrong |= offsets[i] > offsets[i + 1]
    if wrong:
        PyErr_Format(ValueError, "offsets must rise from 0 to at most %zd", limit)
    return offsets


cdef inline int32_t* indices_of(object array, Py_ssize_t size, int32_t low, Py_ssize_t limit) except NULL:
    """`size` numbers, each at least `low` and below `limit`."""
    cdef int32_t* indices = int32s(array, size)
    cdef int32_t high = min(limit, 2147483647)
    cdef Py_ssize_t i
    cdef int wrong = 0
    for i in range(size):
        wrong |= (indices[i] < low) | (indices[i] >= high)
    if wrong:
        PyErr_Format(ValueError, "indices must lie between %d and %zd", <int>low, limit - 1)
    return indices


cdef inline cnp.ndarray new_array(int kind, cnp.npy_intp size):
    return cnp.PyArray_EMPTY(1, &size, kind, 0)


cdef inline cnp.ndarray new_matrix(int kind, cnp.npy_intp rows, cnp.npy_intp columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, kind, 0)


cdef inline cnp.ndarray copied(int kind, const void* source, Py_ssize_t size):
    cdef cnp.ndarray array = new_array(kind, size)
    if size:
        memcpy(cnp.PyArray_DATA(array), source, cnp.PyArray_NBYTES(array))
    return array
