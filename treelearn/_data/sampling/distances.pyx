"""Measure the distance from a row to each row in a window, leaving out the largest differences."""

import numpy as np


def measure_distances(
    const float[:, ::1] sketch, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] starts,
    Py_ssize_t width, Py_ssize_t n_ignored
):
    """Return the squared distances from each of `rows` to the `width` rows from its start on.

    `sketch` has the shape (n_columns, n_rows). Each distance ignores the `n_ignored` columns in
    which its two rows differ most.
    """
    cdef float[:, ::1] distances = np.zeros((len(rows), width), np.float32)
    # These are the largest squares so far of each row in the window, in descending order.
    cdef float[:, ::1] largest = np.empty((n_ignored, width), np.float32)
    cdef float[::1] squares = np.empty(width, np.float32)
    cdef const float* window
    cdef float own, kept, square
    cdef Py_ssize_t index, column, place, at
    with nogil:
        for index in range(rows.shape[0]):
            largest[:, :] = 0
            for column in range(sketch.shape[0]):
                own, window = sketch[column, rows[index]], &sketch[column, starts[index]]
                for at in range(width):
                    squares[at] = (window[at] - own) * (window[at] - own)
                # A square takes its place among the largest, and the one that drops out is added.
                for place in range(n_ignored):
                    for at in range(width):
                        kept, square = largest[place, at], squares[at]
                        largest[place, at] = max(kept, square)
                        squares[at] = min(kept, square)
                for at in range(width):
                    distances[index, at] += squares[at]
    return distances.base
