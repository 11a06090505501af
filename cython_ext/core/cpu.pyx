"""What depends on the machine."""

cdef extern from "simd.h":
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    void trim_heap()


def runnable_levels():
    """Instruction sets, slowest first."""
    return ["baseline"] + ["avx2"] * cpu_has_avx2() + ["avx512"] * cpu_has_avx512()


def release_memory():
    """Hand freed memory back to the system. glibc keeps what lies between live blocks."""
    trim_heap()
