cimport cython

from qhat_core.record cimport Record

cdef double inf
cdef long long _RECENT

cdef class Histogram(Record):
    cdef public list bounds, counts
    cdef public double sum

    @cython.locals(bound=double)
    cpdef add(self, double value)

cdef class Coverage(Record):
    cdef public long long labels, misses
    cdef public bytearray recent

    cpdef add(self, bint missed)

cdef class Share(Record):
    cdef public long long labels, misses
    cdef public double lately

    cpdef stored(self)
    cpdef add(self, bint missed)

cdef class ModelTotals(Record):
    cdef public Histogram sizes, delays
    cdef public Coverage coverage
    cdef public dict classes, groups
    cdef public Share automated
    cdef public double automated_lately
    cdef public long long automated_answers, predictions, warming_up, repeats, crossed
    cdef public long long pending, expired, default_labels, unknown_labels, empty, reported_labels

    cpdef count_answer(self, double size, automated)
    cpdef count_label(self, bint missed, bint automated, double delay)
    @cython.locals(share=Share)
    cpdef count_share(self, dict shares, str key, bint missed, Py_ssize_t most)

cdef class StreamTotals(Record):
    cdef public long long predictions, early_labels, unmatched_labels, duplicate_labels, lost_input, filtered, retired
    cdef public dict rejected
