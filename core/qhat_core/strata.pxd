cimport cython

from qhat_core.calibrators.split cimport Calibrator

cdef class Strata:
    cdef readonly object config
    cdef readonly dict calibrators, shadows
    cdef readonly Calibrator overall
    cdef object _classes
    cdef list _by_class
    cdef long long _turn

    cpdef Calibrator get(self, str stratum)
    cpdef double offer(self, str stratum, long long tick, now)
    @cython.locals(calibrator=Calibrator)
    cpdef learn(self, str stratum, double score, double time, long long turn, long long tick, long long late, covered)
