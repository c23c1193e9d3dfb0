cimport cython

from qhat_core.record cimport Record

cdef class Issued(Record):
    cdef public str model, group
    cdef public double time, qhat
    cdef public bytes output
    cdef public long long digest, turn, tick
    cdef public bint automated
    cdef public object shape

    cpdef stored(self)

cdef class Truth(Record):
    cdef public str model, horizon
    cdef public double time
    cdef public object value, origin
    cdef public bint used

    cpdef stored(self)

cdef class Entry(Record):
    cdef public long long order
    cdef public double time
    cdef public tuple issued, truths

    @cython.locals(issued=Issued, truth=Truth)
    cpdef stored(self)
    @cython.locals(issued=Issued, truth=Truth)
    cpdef bint waits(self)
