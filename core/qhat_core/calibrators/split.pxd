from qhat_core.window cimport Level, Window

cdef class Calibrator:
    cdef readonly object config
    cdef readonly Level level
    cdef public Window window

    cpdef double offer(self, long long tick)
    cpdef learn(self, double score, double time, long long turn, long long tick, long long late, covered)
    cpdef age(self, double now, double most)

cdef class Fixed(Calibrator):
    cpdef learn(self, double score, double time, long long turn, long long tick, long long late, covered)
    cpdef age(self, double now, double most)
    cdef bint _settled(self)
