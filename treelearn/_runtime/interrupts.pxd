from cpython.exc cimport PyErr_CheckSignals

cdef enum:
    # Some tens of milliseconds of work: often enough for Ctrl-C, seldom enough for the GIL.
    CELLS_BETWEEN_POLLS = 4000000


cdef inline int poll_interrupts(Py_ssize_t* unpolled, Py_ssize_t n_cells) except -1 nogil:
    """Count work done without the GIL, and now and then let a signal handler raise."""
    unpolled[0] += n_cells
    if unpolled[0] > CELLS_BETWEEN_POLLS:
        unpolled[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0
