cimport cython

from qhat_core.alarms.watch cimport Watch
from qhat_core.classes cimport Classes
from qhat_core.entries cimport Issued
from qhat_core.scores.base cimport Score
from qhat_core.strata cimport Strata
from qhat_core.totals cimport ModelTotals

cdef double inf
cdef object crc32, Answer
cdef str OVERALL

cdef class Model:
    cdef readonly object identity, tuning, silence
    cdef readonly str name, natural, base
    cdef readonly Classes classes
    cdef readonly Score score
    cdef public dict clocks
    cdef readonly list recipes
    cdef readonly Watch watch
    cdef readonly ModelTotals totals
    cdef public Strata strata
    cdef public object config, last, frozen
    cdef public long long since
    cdef public double configured_alpha
    cdef public bint seeded, commanded, undecided
    cdef long long _first, _max_series
    cdef str _by
    cdef bint _ages, _shaped
    cdef dict _tags, _former

    @cython.locals(asked=cython.longlong, qhat=double, size=double, value=double, top_class=Py_ssize_t, bounded=bint)
    cpdef issue(self, str id, Issued issued, double now)
    @cython.locals(qhat=double)
    cdef _answer(self, Score score, str id, region, Issued issued, more)
    @cython.locals(score=double, covered=bint, bounded=bint)
    cpdef judge(self, Issued issued, label, double time, double now)
    cpdef long long clock(self, str stratum=*)
    cdef str _stratum(self, truth, str group)
    cdef Score _score_at(self, long long turn)
