# Count the work of one thread's kernels, and let Python stop them now and then.

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

cdef enum:
    # This is about ten milliseconds, so Ctrl-C is prompt and the GIL is seldom taken.
    WORK_BETWEEN_POLLS = 10000000


cdef struct WorkCounter:
    int64_t done, last_poll
    PyObject* poll  # This is called with the work done, and raises to stop the search.


cdef inline int count_work(WorkCounter* counter, int64_t work) except -1 nogil:
    counter.done += work
    if counter.done > counter.last_poll + WORK_BETWEEN_POLLS:
        counter.last_poll = counter.done
        with gil:
            (<object>counter.poll)(counter.done)
    return 0
