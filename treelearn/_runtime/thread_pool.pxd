from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

# `thread` is below the thread_pool's size, and no two running tasks share it: it indexes scratch space.
ctypedef void (*Task)(void* context, Py_ssize_t task, int thread) noexcept nogil


cdef struct Board:
    int64_t ticket  # the number of tasks in the high half, the next unclaimed one in the low
    Task task
    void* context
    int64_t closing
    char gap[64]  # keeps the two busy counters on different cache lines
    int64_t n_done


cdef struct Worker:
    Board* board
    int thread
    int64_t asleep
    PyThread_type_lock alarm
    PyThread_type_lock alive


cdef class ThreadPool:
    cdef readonly int size
    cdef int n_started
    cdef Board board
    cdef Worker* workers

    cdef void run(self, Py_ssize_t n_tasks, Task task, void* context) noexcept nogil
    cdef int run_interruptibly(
        self, Py_ssize_t n_tasks, Task task, void* context, Py_ssize_t cells_per_task
    ) except -1
    cdef void start(self, Py_ssize_t n_wanted) noexcept nogil
    cdef void wake(self) noexcept nogil
    cdef void stop(self) noexcept nogil
