cimport cython

from qhat.kafka.messages cimport Record

cdef long long _OVERHEAD, _BATCH_RECORDS, _BATCH_BYTES
cdef double _FAR, _EARLIEST
cdef object heapreplace

cdef class Lane:
    cdef public long long read, end, written, bytes
    cdef public double time, moved
    cdef readonly object buffer
    cdef public bint paused, undated
    cdef public double due
    cdef public long long rank

    cdef bint _before(self, Lane other)

cdef class Inputs:
    cdef public long long lost, lookahead
    cdef readonly long long taken
    cdef long long _size
    cdef double _now, _until, _span
    cdef readonly dict _lanes
    cdef object _client, _topics, _mine, _cursors, _ids, _refreshed, _reader

    cdef bint _full(self)
    cpdef bint _starved(self, Lane lane)
    @cython.locals(lane=Lane, record=Record)
    cdef _fill(self, timeout)
    @cython.locals(record=Record)
    cpdef double _time(self, Lane lane, double now)
    @cython.locals(lane=Lane, record=Record)
    cdef Record _next(self, list heads)
