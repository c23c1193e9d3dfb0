from qhat_core.calibrators.pool cimport Pool
from qhat_core.calibrators.split cimport Calibrator
from qhat_core.record cimport Record

cdef double TOP_GAIN, LOOP_GAIN, PROPORTION, STILL

cdef class Feedback(Record):
    cdef public double delay, block_delay, debt, error
    cdef public long long newest, waiting, aged

cdef class Adaptive(Calibrator):
    cdef readonly Pool pool
    cdef public Feedback feedback
    cdef double _gain, _proportion

    cpdef double offer(self, long long tick)
    cpdef learn(self, double score, double time, long long turn, long long tick, long long late, covered)
    cpdef age(self, double now, double most)
    cdef _set_gains(self)
