from qhat_core.classes cimport Classes

ctypedef (double, Py_ssize_t) Signals
ctypedef (double, bint) Verdict

cdef class Score:
    cdef readonly object config
    cdef readonly Classes classes
    cdef readonly str field
    cdef readonly bint discrete, classifier
    cdef public double ceiling

    cpdef bytes read(self, str id, dict event)
    cpdef truth(self, bytes output, label)
    cpdef region(self, bytes output, double qhat)
    cpdef double size(self, bytes output, region)
    cpdef Signals signals(self, bytes output)
    cpdef Verdict judge(self, bytes output, truth, double qhat)
