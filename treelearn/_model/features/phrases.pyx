"""Split texts into words and phrases, by the rule that `words` states, without making strings.

A phrase is known by a 64-bit hash of its characters, its *key*. Among a million phrases, the chance
that a new one has the key of another is about 1e-13.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._model.features.keys cimport KeyIndex
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport scramble

import numpy as np

cpdef enum:
    MAX_PHRASE_WORDS = 3


cdef struct Text:
    void* data
    unsigned int kind  # This is the number of bytes in each character.
    Py_ssize_t length


# A scan reads one text, a word at a time. Entry i of its arrays describes the phrase of i + 1 words
# that ends with the latest word.
cdef struct Scan:
    Text text
    Py_ssize_t position, n_words
    int64_t keys[MAX_PHRASE_WORDS]
    Py_ssize_t starts[MAX_PHRASE_WORDS]


cdef extern from "Python.h":
    uint32_t read_character "PyUnicode_READ"(unsigned int kind, void* data, Py_ssize_t at) nogil


cdef const Text* view_texts(list texts, Arena arena) except NULL:
    """Return views of the characters of some strings. The arena keeps the strings alive."""
    cdef Text* views = <Text*>arena.empty(len(texts) + 1, sizeof(Text))
    cdef Py_ssize_t at
    cdef str text
    arena.blocks.append(texts)
    for at, text in enumerate(texts):
        views[at].length = len(text)
        views[at].data, views[at].kind = PyUnicode_DATA(text), PyUnicode_KIND(text)
    return views


cdef inline bint is_space(uint32_t code) noexcept nogil:
    return code <= 0x20 or code == 0xA0 or code == 0x3000


cdef inline bint is_letter(uint32_t code) noexcept nogil:
    if code < 0xC0:
        return 0x61 <= (code | 0x20) <= 0x7A or 0x30 <= code <= 0x39
    return code <= 0xDFF or 0x10A0 <= code <= 0x139F or 0x1E00 <= code <= 0x1FFF


cdef inline uint32_t peek(const Scan* scan) noexcept nogil:
    """Return the next character, with A to Z in lower case, or a space at the end of the text."""
    if scan.position == scan.text.length:
        return 0x20
    cdef uint32_t code = read_character(scan.text.kind, scan.text.data, scan.position)
    return code | 0x20 if 0x41 <= code <= 0x5A else code


cdef inline void start_scan(Scan* scan, Text text) noexcept nogil:
    scan.text, scan.position, scan.n_words = text, 0, 0


cdef inline bint read_word(Scan* scan) noexcept nogil:
    """Move past the next word, and return whether there was one."""
    cdef Py_ssize_t start, shorter
    while is_space(peek(scan)):
        if scan.position == scan.text.length:
            return False
        scan.position += 1
    cdef uint32_t first = peek(scan)
    cdef uint64_t key = scramble(first)
    start = scan.position
    scan.position += 1
    if is_letter(first):
        while is_letter(peek(scan)):
            key = scramble(key + peek(scan))
            scan.position += 1
    for shorter in reversed(range(min(scan.n_words, MAX_PHRASE_WORDS - 1))):
        scan.keys[shorter + 1] = scramble(scramble(scan.keys[shorter]) + key)
        scan.starts[shorter + 1] = scan.starts[shorter]
    scan.keys[0], scan.starts[0] = key, start
    scan.n_words += 1
    return True


def count_words(list texts):
    """Return the number of words in each text."""
    cdef Arena arena = Arena()
    cdef const Text* views = view_texts(texts, arena)
    cdef int64_t[::1] counts = np.empty(len(texts), np.int64)
    cdef Py_ssize_t row
    cdef Scan scan
    with nogil:
        for row in range(counts.shape[0]):
            start_scan(&scan, views[row])
            while read_word(&scan):
                pass
            counts[row] = scan.n_words
    return counts.base


def count_phrases(list texts):
    """Return a record for each distinct phrase of the texts, as the rows of a matrix.

    A record holds the number of texts that have the phrase, and then the position of the last of
    them, and where the phrase starts and stops in that text.
    """
    cdef Py_ssize_t row, size, n_rows = len(texts)
    capacity = MAX_PHRASE_WORDS * count_words(texts).sum()
    cdef Arena arena = Arena()
    cdef const Text* views = view_texts(texts, arena)
    cdef KeyIndex index = KeyIndex(capacity)
    cdef int32_t[:, ::1] records = np.zeros((capacity, 4), np.int32)
    cdef int32_t* record
    cdef int32_t* slot
    cdef Scan scan
    with nogil:
        for row in range(n_rows):
            start_scan(&scan, views[row])
            while read_word(&scan):
                for size in range(min(scan.n_words, MAX_PHRASE_WORDS)):
                    slot = index.slot_of(scan.keys[size])
                    if not slot[0]:
                        index.keys[index.n_keys] = scan.keys[size]
                        index.n_keys += 1
                        slot[0] = index.n_keys
                    record = &records[slot[0] - 1, 0]
                    record[0] += record[0] == 0 or record[1] != row
                    record[1], record[2], record[3] = row, scan.starts[size], scan.position
    return records.base[:index.n_keys]


@cython.final
cdef class PhraseIndex:
    """A hash table of distinct phrases. It never changes, so any number of threads may use it."""

    cdef KeyIndex index
    cdef readonly Py_ssize_t max_words  # This is the number of words in the longest phrase.

    def __init__(self, list phrases):
        cdef Arena arena = Arena()
        cdef const Text* views = view_texts(phrases, arena)
        cdef int64_t[::1] keys = np.empty(len(phrases), np.int64)
        cdef Py_ssize_t at
        cdef Scan scan
        for at in range(len(phrases)):
            start_scan(&scan, views[at])
            while read_word(&scan):
                pass
            if not 1 <= scan.n_words <= MAX_PHRASE_WORDS:
                raise ValueError(f"A phrase must have from 1 to {MAX_PHRASE_WORDS} words.")
            keys[at] = scan.keys[scan.n_words - 1]
            self.max_words = max(self.max_words, scan.n_words)
        self.index = KeyIndex(len(phrases))
        self.index.add(keys)

    def find(self, list texts):
        """Return the phrases of each text, as the indices and the row starts of a CSR matrix.

        The number of words in each text is returned too. A text lists each of its phrases once.
        """
        cdef Py_ssize_t row, size, n_found = 0, n_rows = len(texts)
        cdef Arena arena = Arena()
        cdef const Text* views = view_texts(texts, arena)
        n_words = count_words(texts)
        cdef int32_t[::1] found = np.empty(self.max_words * n_words.sum(), np.int32)
        cdef int64_t[::1] starts = np.zeros(n_rows + 1, np.int64)
        # Entry 0 stands for all unknown phrases, and entry i + 1 for the phrase i.
        cdef char* is_listed = <char*>arena.zeros(self.index.n_keys + 1, 1)
        cdef int32_t entry
        cdef Scan scan
        is_listed[0] = True
        with nogil:
            for row in range(n_rows):
                start_scan(&scan, views[row])
                while read_word(&scan):
                    for size in range(min(scan.n_words, self.max_words)):
                        entry = self.index.slot_of(scan.keys[size])[0]
                        if not is_listed[entry]:
                            is_listed[entry], found[n_found] = True, entry - 1
                            n_found += 1
                starts[row + 1] = n_found
                for size in range(starts[row], n_found):
                    is_listed[found[size] + 1] = False
        return found.base[:n_found], starts.base, n_words
