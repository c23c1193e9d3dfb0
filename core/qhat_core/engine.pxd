cimport cython

from qhat_core.entries cimport Entry, Issued, Truth
from qhat_core.join cimport Join
from qhat_core.model cimport Model
from qhat_core.totals cimport StreamTotals
from qhat_core.values cimport check_label, identifier, optional

cdef class Engine:
    cdef readonly object config, overrides, notify
    cdef readonly Join join
    cdef readonly dict models
    cdef public StreamTotals totals
    cdef public double now
    cdef public bint retiring
    cdef public list mapped
    cdef public dict renamed
    cdef readonly set touched
    cdef double _round
    cdef str _default

    cpdef advance(self, double time)
    @cython.locals(model=Model, output=bytes)
    cpdef predict(self, dict event, time=*)
    @cython.locals(issued=Issued)
    cpdef answer(self, str id, Model model, bytes output, str group, double time, dict event)
    cpdef learn(self, dict event, origin=*, time=*)
    @cython.locals(mine=tuple)
    cpdef take(self, str id, Truth truth, origin)
    @cython.locals(model=Model)
    cdef Model _model(self, dict event)
    cdef _admit(self, Model model)
    cdef Entry _find(self, str id)
    @cython.locals(issued=Issued)
    cdef _judge_all(self, tuple answers, Truth truth)
    @cython.locals(model=Model)
    cdef _judge(self, Issued issued, Truth truth)
