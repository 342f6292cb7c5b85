# A priority queue of integer items, stored as a binary heap in a growable array.
#
# The highest priority comes out first, and of equal priorities the lowest item does. The owner
# frees `heap.items`.

from treelearn._runtime.memory cimport Growable, reserve


# This is one entry of the heap.
cdef struct QueueEntry:
    double priority
    Py_ssize_t item


cdef struct Queue:
    Growable heap
    Py_ssize_t size


cdef inline bint precedes(QueueEntry first, QueueEntry second) noexcept nogil:
    if first.priority == second.priority:
        return first.item < second.item
    return first.priority > second.priority


cdef inline int push(Queue* queue, double priority, Py_ssize_t item) except -1 nogil:
    cdef QueueEntry* heap = <QueueEntry*>reserve(&queue.heap, queue.size + 1, sizeof(QueueEntry))
    cdef QueueEntry new = QueueEntry(priority, item)
    cdef Py_ssize_t at = queue.size
    while at and precedes(new, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = new
    queue.size += 1
    return 0


cdef inline QueueEntry pop(Queue* queue) noexcept nogil:
    """Remove and return the first entry. The queue must not be empty."""
    cdef QueueEntry* heap = <QueueEntry*>queue.heap.items
    queue.size -= 1
    cdef QueueEntry first = heap[0], last = heap[queue.size]
    cdef Py_ssize_t at = 0, child = 1
    while child < queue.size:
        child += child + 1 < queue.size and precedes(heap[child + 1], heap[child])
        if not precedes(heap[child], last):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = last
    return first
