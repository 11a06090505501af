# The little of numpy's C API that the kernels use. With numpy's own declarations, each kernel would take a third of
# a second longer to build, and would look up fifteen types as it loads.

from libc.stdint cimport intptr_t

cdef extern from "numpy/arrayobject.h":
    ctypedef intptr_t npy_intp

    enum:
        NPY_BOOL, NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_INT32, NPY_INT64, NPY_FLOAT32, NPY_FLOAT64

    ctypedef class numpy.ndarray [object PyArrayObject, check_size ignore]:
        pass

    int import_array "_import_array"() except -1

    bint PyArray_Check(object array)
    bint PyArray_ISCARRAY_RO(ndarray array) nogil
    bint PyArray_ISWRITEABLE(ndarray array) nogil
    void* PyArray_DATA(ndarray array) nogil
    int PyArray_TYPE(ndarray array) nogil
    npy_intp PyArray_NBYTES(ndarray array) nogil
    npy_intp PyArray_SIZE(ndarray array) nogil
    npy_intp PyArray_Size(object array)

    bint PyArray_EquivTypenums(int kind, int other)
    object PyArray_DescrFromType "(PyObject*)PyArray_DescrFromType"(int kind)

    object PyArray_EMPTY(int rank, npy_intp* shape, int kind, int is_fortran)
    object PyArray_ZEROS(int rank, npy_intp* shape, int kind, int is_fortran)
    object PyArray_SimpleNewFromData(int rank, npy_intp* shape, int kind, void* data)
    int PyArray_SetBaseObject(ndarray array, object stolen_base) except -1
