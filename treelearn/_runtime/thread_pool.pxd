from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

# A task's `thread` is below the pool's size and differs between tasks that run at the same time, so
# it can index scratch space.
ctypedef void (*Task)(void* context, Py_ssize_t task, int thread) noexcept nogil


# The tasks of the current call to `run`, from which every thread claims work.
cdef struct TaskQueue:
    int64_t cursor  # The high half is the number of tasks, the low half the next unclaimed one.
    Task task
    void* context
    int64_t closing  # This is set to make the workers exit.
    char padding[64]  # This keeps `cursor` and `n_done` on different cache lines.
    int64_t n_done


# One thread other than the caller. Both locks start out held, and releasing one is a signal.
cdef struct Worker:
    TaskQueue* queue
    int thread
    int64_t asleep  # The worker sets this before it blocks on `wake_lock`.
    PyThread_type_lock wake_lock  # The caller releases this to wake the worker.
    PyThread_type_lock exit_lock  # The worker releases this when it exits.


cdef class ThreadPool:
    cdef readonly int size
    cdef int n_started
    cdef TaskQueue queue
    cdef Worker* workers

    cdef void run(self, Py_ssize_t n_tasks, Task task, void* context) noexcept nogil
    cdef int run_interruptibly(
        self, Py_ssize_t n_tasks, Task task, void* context, Py_ssize_t cells_per_task
    ) except -1
    cdef void start(self, Py_ssize_t n_wanted) noexcept nogil
    cdef void wake(self) noexcept nogil
    cdef void stop(self) noexcept nogil
