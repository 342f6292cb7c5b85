/* Reinterpret a double as its 64 bits, and back. memcpy does so without undefined behaviour. */
#ifndef TL_BITS_H
#define TL_BITS_H

#include "treelearn/_runtime/simd.h"

TL_INLINE uint64_t tl_bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TL_INLINE double tl_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
