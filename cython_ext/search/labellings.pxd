from libc.stdint cimport int32_t

from gmcrf._kernels.topology cimport Topology


cdef int32_t* labelling_of(Topology graph, states) except NULL
