"""Threads, memory, random numbers and vector instructions, for use by every kernel.

Start at `threads.thread_pool_for`, which turns ``n_jobs`` into a `thread_pool.ThreadPool`. `memory`
owns scratch space, and `interrupts` lets Ctrl-C stop a long loop. `seeds` derives the seed of each
member of an ensemble, and `splitmix` draws random numbers without the GIL. ``simd.h`` compiles a C
kernel for several instruction sets and chooses among them at run time. ``partition.h`` divides a
list of rows in two.
"""
