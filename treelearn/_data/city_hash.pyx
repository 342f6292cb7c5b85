"""CityHash64, version 1.0 (Pike and Alakuijala, 2011), by which CatBoost knows a category.

The function treats texts of up to 16, 32 and 64 bytes each in their own way, and longer ones in
blocks of 64. Later versions of CityHash give other results. CatBoost keeps the low 32 bits.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np


cdef uint64_t K0 = 0xc3a5c85c97cb3127ULL, K1 = 0xb492b66fbe98f273ULL
cdef uint64_t K2 = 0x9ae16a3b2f90404fULL, K3 = 0xc949d7c7509e6557ULL
cdef uint64_t PAIR_FACTOR = 0x9ddfea08eb382d69ULL


cdef struct Pair:
    uint64_t low, high


cdef inline uint64_t read_four(const uint8_t* at) noexcept nogil:
    """Return four bytes as a little-endian number."""
    return at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24


cdef inline uint64_t read_eight(const uint8_t* at) noexcept nogil:
    return read_four(at) | read_four(at + 4) << 32


cdef inline uint64_t rotate(uint64_t word, int n_bits) noexcept nogil:
    return word >> n_bits | word << (64 - n_bits)


cdef inline uint64_t fold(uint64_t word) noexcept nogil:
    return word ^ word >> 47


cdef inline uint64_t hash_pair(uint64_t low, uint64_t high) noexcept nogil:
    return fold((high ^ fold((low ^ high) * PAIR_FACTOR)) * PAIR_FACTOR) * PAIR_FACTOR


cdef uint64_t hash_up_to_16(const uint8_t* text, uint64_t size) noexcept nogil:
    cdef uint64_t head, tail
    if size > 8:
        tail = read_eight(text + size - 8)
        return hash_pair(read_eight(text), rotate(tail + size, <int>size)) ^ tail
    if size >= 4:
        return hash_pair(size + (read_four(text) << 3), read_four(text + size - 4))
    if size == 0:
        return K2
    head, tail = text[0] + (<uint64_t>text[size >> 1] << 8), size + (<uint64_t>text[size - 1] << 2)
    return fold(head * K2 ^ tail * K3) * K2


cdef uint64_t hash_up_to_32(const uint8_t* text, uint64_t size) noexcept nogil:
    cdef uint64_t first = read_eight(text) * K1, second = read_eight(text + 8)
    cdef uint64_t last = read_eight(text + size - 8) * K2
    return hash_pair(
        rotate(first - second, 43) + rotate(last, 30) + read_eight(text + size - 16) * K0,
        first + rotate(second ^ K3, 20) - last + size,
    )


cdef inline Pair mix_half(const uint8_t* half, uint64_t seed) noexcept nogil:
    """Mix the first or the last 32 bytes of a text of up to 64."""
    cdef uint64_t one = seed + read_eight(half), two = one + read_eight(half + 8)
    cdef uint64_t three = two + read_eight(half + 16), last = read_eight(half + 24)
    return Pair(
        three + last, rotate(one + last, 52) + rotate(one, 37) + rotate(two, 7) + rotate(three, 31)
    )


cdef uint64_t hash_up_to_64(const uint8_t* text, uint64_t size) noexcept nogil:
    cdef Pair head = mix_half(text, (size + read_eight(text + size - 16)) * K0)
    cdef Pair tail = mix_half(text + size - 32, read_eight(text + 16))
    cdef uint64_t mixed = fold((head.low + tail.high) * K2 + (tail.low + head.high) * K0)
    return fold(mixed * K0 + head.high) * K2


cdef inline Pair mix_32(const uint8_t* block, uint64_t low, uint64_t high) noexcept nogil:
    """Mix 32 bytes of a long text with two seeds."""
    cdef uint64_t one = low + read_eight(block), last = read_eight(block + 24)
    cdef uint64_t three = one + read_eight(block + 8) + read_eight(block + 16)
    return Pair(three + last, rotate(high + one + last, 21) + rotate(three, 44) + one)


cdef uint64_t hash_long(const uint8_t* text, uint64_t size) noexcept nogil:
    """Start from the last 64 bytes, and then mix in each block of 64 that precedes the end."""
    cdef const uint8_t* end = text + size
    cdef uint64_t x, y = read_eight(end - 16) ^ K1, z = read_eight(end - 56) ^ K0
    cdef Pair front = mix_32(end - 64, size, y), back = mix_32(end - 32, size * K1, K0)
    z += fold(front.high) * K1
    x, y = rotate(z + read_eight(text), 39) * K1, rotate(y, 33) * K1
    while end - text > 64:
        x = rotate(x + y + front.low + read_eight(text + 16), 37) * K1 ^ back.high
        y = rotate(y + front.high + read_eight(text + 48), 42) * K1 ^ front.low
        z = rotate(z ^ back.low, 33)
        front = mix_32(text, front.high * K1, x + back.low)
        back = mix_32(text + 32, z + back.high, y)
        x, z = z, x
        text += 64
    return hash_pair(
        hash_pair(front.low, back.low) + fold(y) * K1 + z, hash_pair(front.high, back.high) + x
    )


cdef int32_t hash_bytes(const uint8_t* text, uint64_t size) noexcept nogil:
    if size <= 16:
        return <int32_t>hash_up_to_16(text, size)
    if size <= 32:
        return <int32_t>hash_up_to_32(text, size)
    return <int32_t>(hash_up_to_64(text, size) if size <= 64 else hash_long(text, size))


def hash_texts(texts):
    """Return the hash of each text's UTF-8 bytes."""
    cdef int32_t[::1] hashes = np.empty(len(texts), np.int32)
    cdef Py_ssize_t at
    cdef bytes encoded
    for at in range(hashes.shape[0]):
        encoded = texts[at].encode("utf-8", "surrogateescape")
        hashes[at] = hash_bytes(encoded, len(encoded))
    return hashes.base


def hash_integers(const int64_t[::1] integers):
    """Return the hash of each integer's decimal text."""
    cdef int32_t[::1] hashes = np.empty(integers.shape[0], np.int32)
    cdef uint8_t digits[20]
    cdef Py_ssize_t at, start
    cdef uint64_t rest
    with nogil:
        for at in range(integers.shape[0]):
            rest, start = <uint64_t>integers[at], 20
            rest = ~rest + 1 if integers[at] < 0 else rest
            while rest or start == 20:
                start -= 1
                digits[start], rest = <uint8_t>(c"0" + rest % 10), rest // 10
            if integers[at] < 0:
                start -= 1
                digits[start] = c"-"
            hashes[at] = hash_bytes(digits + start, 20 - start)
    return hashes.base
