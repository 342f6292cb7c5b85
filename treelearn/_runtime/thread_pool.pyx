"""A thread_pool of threads that lives for one call, so that a forked child inherits none."""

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
    bint tl_replace(int64_t*, int64_t, int64_t)
    void tl_pause()
    void tl_yield()

cdef extern from "treelearn/_runtime/simd.h":
    int tl_level

# Steps of a tree follow each other within microseconds, far sooner than a sleeper wakes.
cdef enum:
    SPINS_BEFORE_YIELD = 256
    SPINS_BEFORE_SLEEP = 2048


def simd_level():
    """The instruction set that the kernels use on this machine."""
    return ("baseline", "avx2", "avx512")[tl_level]


cdef inline bint has_unclaimed(int64_t ticket) noexcept nogil:
    return (ticket & 0x7FFFFFFF) < (ticket >> 32)


cdef inline void idle(int spins) noexcept nogil:
    if spins < SPINS_BEFORE_YIELD:
        tl_pause()
    else:
        tl_yield()


cdef void claim_tasks(Board* board, int thread) noexcept nogil:
    cdef int64_t ticket = tl_load(&board.ticket)
    while has_unclaimed(ticket):
        if tl_replace(&board.ticket, ticket, ticket + 1):
            board.task(board.context, ticket & 0x7FFFFFFF, thread)
            tl_increment(&board.n_done)
        ticket = tl_load(&board.ticket)


cdef inline bint is_called(Board* board) noexcept nogil:
    return has_unclaimed(tl_load(&board.ticket)) or tl_load(&board.closing)


cdef void await_call(Worker* worker) noexcept nogil:
    cdef int spins
    for spins in range(SPINS_BEFORE_SLEEP):
        if is_called(worker.board):
            return
        idle(spins)
    tl_store(&worker.asleep, 1)
    # Whoever clears the flag decides: if the caller did, its alarm must be consumed.
    if not (is_called(worker.board) and tl_replace(&worker.asleep, 1, 0)):
        PyThread_acquire_lock(worker.alarm, WAIT_LOCK)


cdef void serve(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    while not tl_load(&worker.board.closing):
        claim_tasks(worker.board, worker.thread)
        await_call(worker)
    PyThread_release_lock(worker.alive)


cdef struct Batch:
    Task task
    void* context
    Py_ssize_t first


cdef void run_in_batch(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    batch.task(batch.context, batch.first + task, thread)


cdef PyThread_type_lock held_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock


cdef class ThreadPool:
    """Up to `size` threads, the caller included. Threads start when there is work for them."""

    def __cinit__(self, int size):
        self.size = max(size, 1)
        self.workers = <Worker*>calloc(self.size, sizeof(Worker))
        if self.workers == NULL:
            raise MemoryError
        for index in range(self.size - 1):
            self.workers[index].board = &self.board
            self.workers[index].thread = index + 1
            self.workers[index].alarm = held_lock()
            self.workers[index].alive = held_lock()

    def __dealloc__(self):
        if self.workers == NULL:
            return
        self.stop()
        for index in range(self.size - 1):
            if self.workers[index].alarm:
                PyThread_free_lock(self.workers[index].alarm)
            if self.workers[index].alive:
                PyThread_free_lock(self.workers[index].alive)
        free(self.workers)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with nogil:
            self.stop()

    cdef void run(self, Py_ssize_t n_tasks, Task task, void* context) noexcept nogil:
        """Run tasks 0 to n_tasks - 1 in any order, and return when all are done."""
        cdef Py_ssize_t index
        cdef int spins = 0
        if n_tasks <= 1 or self.size == 1:
            for index in range(n_tasks):
                task(context, index, 0)
            return
        self.board.task = task
        self.board.context = context
        tl_store(&self.board.n_done, 0)
        tl_store(&self.board.ticket, <int64_t>n_tasks << 32)
        self.wake()
        self.start(min(n_tasks, self.size) - 1)
        claim_tasks(&self.board, 0)
        while tl_load(&self.board.n_done) < n_tasks:
            idle(spins)
            spins += spins < SPINS_BEFORE_YIELD

    cdef int run_interruptibly(
        self, Py_ssize_t n_tasks, Task task, void* context, Py_ssize_t cells_per_task
    ) except -1:
        """As `run`, for a long job: release the GIL, and let Ctrl-C in between batches."""
        cdef Batch batch = Batch(task, context, 0)
        cdef Py_ssize_t per_batch = self.size * (1 + CELLS_BETWEEN_POLLS // (1 + cells_per_task))
        while batch.first < n_tasks:
            with nogil:
                self.run(min(per_batch, n_tasks - batch.first), run_in_batch, &batch)
            PyErr_CheckSignals()
            batch.first += per_batch
        return 0

    cdef void start(self, Py_ssize_t n_wanted) noexcept nogil:
        while self.n_started < n_wanted:
            # If the system refuses a thread, the others claim its share.
            if PyThread_start_new_thread(
                serve, &self.workers[self.n_started]
            ) == PYTHREAD_INVALID_THREAD_ID:
                return
            self.n_started += 1

    cdef void wake(self) noexcept nogil:
        cdef int index
        cdef Worker* worker
        for index in range(self.n_started):
            worker = &self.workers[index]
            if tl_load(&worker.asleep) and tl_replace(&worker.asleep, 1, 0):
                PyThread_release_lock(worker.alarm)

    cdef void stop(self) noexcept nogil:
        cdef int index
        tl_store(&self.board.closing, 1)
        self.wake()
        for index in range(self.n_started):
            PyThread_acquire_lock(self.workers[index].alive, WAIT_LOCK)
        self.n_started = 0
        tl_store(&self.board.closing, 0)
