"""A pool of threads that lives for one call, so that a forked child inherits no threads.

The caller publishes a function and a number of tasks in the `TaskQueue`. Every thread, the caller
included, then claims task numbers by compare-and-swap until none is left. A thread that has to
wait spins for some microseconds, then offers its core to other threads, and then sleeps on a lock.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.stdlib cimport calloc, free

from treelearn._runtime.interrupts cimport CELLS_BETWEEN_POLLS


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_start_new_thread(void (*)(void*) noexcept nogil, void*)
    unsigned long PYTHREAD_INVALID_THREAD_ID

cdef extern from "treelearn/_runtime/atomics.h" nogil:
    int64_t tl_load(int64_t*)
    void tl_store(int64_t*, int64_t)
    void tl_increment(int64_t*)
    bint tl_compare_and_swap(int64_t*, int64_t, int64_t)
    void tl_pause()
    void tl_yield()

cdef extern from "treelearn/_runtime/simd.h":
    int tl_level

# Threads spin before they sleep, because the steps of growing a tree follow each other within
# microseconds, far sooner than a sleeping thread wakes.
cdef enum:
    SPINS_BEFORE_YIELD = 256
    SPINS_BEFORE_SLEEP = 768


def simd_level():
    """Return the name of the instruction set that the kernels use on this machine."""
    return ("baseline", "avx2", "avx512")[tl_level]


cdef inline bint has_unclaimed(int64_t cursor) noexcept nogil:
    return (cursor & 0x7FFFFFFF) < (cursor >> 32)


cdef void claim_tasks(TaskQueue* queue, int thread) noexcept nogil:
    """Claim and run tasks until none is unclaimed."""
    cdef int64_t cursor = tl_load(&queue.cursor)
    while has_unclaimed(cursor):
        if tl_compare_and_swap(&queue.cursor, cursor, cursor + 1):
            queue.task(queue.context, cursor & 0x7FFFFFFF, thread)
            tl_increment(&queue.n_done)
        cursor = tl_load(&queue.cursor)


cdef inline bint should_wake(Worker* worker) noexcept nogil:
    """Return whether a worker has tasks to claim or must exit, or the caller's job is done."""
    cdef TaskQueue* queue = worker.queue
    if worker.thread == 0:
        return tl_load(&queue.n_done) == tl_load(&queue.cursor) >> 32
    return has_unclaimed(tl_load(&queue.cursor)) or tl_load(&queue.closing)


cdef void wait(Worker* worker) noexcept nogil:
    """Return when `should_wake` may have become true."""
    cdef int spins
    for spins in range(SPINS_BEFORE_SLEEP):
        if should_wake(worker):
            return
        if spins < SPINS_BEFORE_YIELD:
            tl_pause()
        else:
            tl_yield()
    tl_store(&worker.asleep, 1)
    # It may have become true just before the flag was set, so look again. If another thread clears
    # the flag first, it also releases the lock, and this one must acquire it to stay in step.
    if not (should_wake(worker) and tl_compare_and_swap(&worker.asleep, 1, 0)):
        PyThread_acquire_lock(worker.wake_lock, WAIT_LOCK)


cdef inline void wake_if_asleep(Worker* worker) noexcept nogil:
    if tl_load(&worker.asleep) and tl_compare_and_swap(&worker.asleep, 1, 0):
        PyThread_release_lock(worker.wake_lock)


cdef void run_worker(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef Worker* caller = worker - worker.thread
    while not tl_load(&worker.queue.closing):
        claim_tasks(worker.queue, worker.thread)
        wake_if_asleep(caller)
        wait(worker)
    PyThread_release_lock(worker.exit_lock)


# A consecutive range of a job's tasks, which starts at the task `first`.
cdef struct Batch:
    Task task
    void* context
    Py_ssize_t first


cdef void run_in_batch(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    batch.task(batch.context, batch.first + task, thread)


cdef PyThread_type_lock new_held_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock


cdef class ThreadPool:
    """A pool of up to `size` threads, the caller included. Each starts when it is first needed."""

    def __cinit__(self, int size):
        self.size = max(size, 1)
        self.workers = <Worker*>calloc(self.size, sizeof(Worker))
        if self.workers == NULL:
            raise MemoryError
        for index in range(self.size):
            self.workers[index].queue = &self.queue
            self.workers[index].thread = index
            self.workers[index].wake_lock = new_held_lock()
            self.workers[index].exit_lock = new_held_lock()

    def __dealloc__(self):
        if self.workers == NULL:
            return
        self.stop()
        for index in range(self.size):
            if self.workers[index].wake_lock:
                PyThread_free_lock(self.workers[index].wake_lock)
            if self.workers[index].exit_lock:
                PyThread_free_lock(self.workers[index].exit_lock)
        free(self.workers)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with nogil:
            self.stop()

    cdef void run(self, Py_ssize_t n_tasks, Task task, void* context) noexcept nogil:
        """Run tasks 0 to n_tasks - 1 in any order, and return when all are done."""
        cdef Py_ssize_t index
        if n_tasks <= 1 or self.size == 1:
            for index in range(n_tasks):
                task(context, index, 0)
            return
        self.queue.task = task
        self.queue.context = context
        tl_store(&self.queue.n_done, 0)
        tl_store(&self.queue.cursor, <int64_t>n_tasks << 32)
        self.wake()
        self.start(min(n_tasks, self.size) - 1)
        claim_tasks(&self.queue, 0)
        while not should_wake(self.workers):
            wait(self.workers)

    cdef int run_interruptibly(
        self, Py_ssize_t n_tasks, Task task, void* context, Py_ssize_t cells_per_task
    ) except -1:
        """Run a long job in batches without the GIL, and check for Ctrl-C between them."""
        cdef Batch batch = Batch(task, context, 0)
        cdef Py_ssize_t per_batch = self.size * (1 + CELLS_BETWEEN_POLLS // (1 + cells_per_task))
        while batch.first < n_tasks:
            with nogil:
                self.run(min(per_batch, n_tasks - batch.first), run_in_batch, &batch)
            PyErr_CheckSignals()
            batch.first += per_batch
        return 0

    cdef void start(self, Py_ssize_t n_wanted) noexcept nogil:
        """Start workers until `n_wanted` of them are running."""
        while self.n_started < n_wanted:
            # If the system refuses to start a thread, the other threads do its work.
            if PyThread_start_new_thread(
                run_worker, &self.workers[self.n_started + 1]
            ) == PYTHREAD_INVALID_THREAD_ID:
                return
            self.n_started += 1

    cdef void wake(self) noexcept nogil:
        """Wake every worker that is asleep."""
        cdef int index
        for index in range(1, self.n_started + 1):
            wake_if_asleep(self.workers + index)

    cdef void stop(self) noexcept nogil:
        """Make the workers exit, and wait until they have. The pool can be used again."""
        cdef int index
        tl_store(&self.queue.closing, 1)
        self.wake()
        for index in range(1, self.n_started + 1):
            PyThread_acquire_lock(self.workers[index].exit_lock, WAIT_LOCK)
        self.n_started = 0
        tl_store(&self.queue.closing, 0)
