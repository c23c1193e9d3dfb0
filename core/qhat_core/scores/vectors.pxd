cimport cython

from qhat_core.scores cimport floats

cdef double ROUND_OFF, _MAGNITUDE
cdef int _CLASSES, _SPARSE, _NARROW, _REST

@cython.locals(values=list)
cpdef tuple split(given, str field)
@cython.locals(real=double)
cdef bint _plain(list values)
@cython.locals(value=double, total=double, least=double)
cpdef check_distribution(list values, bint partial)
cpdef Py_ssize_t width(bytes output)

cdef class Packer:
    cdef object _classes, _listed, _listed_names, _shape, _add_up
    cdef list _order
    cdef Py_ssize_t _width, _rest, _count
    cdef bytes _tail

    cpdef bytes pack(self, names, list values)
