# Let Ctrl-C stop a kernel that runs without the GIL. The kernel keeps a count of the cells that it
# has handled, and takes the GIL to check for signals whenever the count passes a limit.

from cpython.exc cimport PyErr_CheckSignals

cdef enum:
    # This is some tens of milliseconds of work, so Ctrl-C is prompt and the GIL is seldom taken.
    CELLS_BETWEEN_POLLS = 4000000


cdef inline int poll_interrupts(Py_ssize_t* unpolled, Py_ssize_t n_cells) except -1 nogil:
    """Add `n_cells` to the count in `unpolled`, and check for signals if that is due."""
    unpolled[0] += n_cells
    if unpolled[0] > CELLS_BETWEEN_POLLS:
        unpolled[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0
