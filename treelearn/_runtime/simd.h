/* Choose vector code at run time.
 *
 * A kernel is written once in plain C as NAME_body. TL_KERNEL compiles it for each instruction set
 * and defines NAME, which calls the best version that the processor supports. All versions give the
 * same bits. Setting TREELEARN_SIMD to "baseline" or "avx2" caps the choice. */
#ifndef TL_SIMD_H
#define TL_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { TL_BASELINE, TL_AVX2, TL_AVX512 };

#if defined(__GNUC__)
#define TL_INLINE static inline __attribute__((always_inline))
#define TL_PREFETCH(address) __builtin_prefetch(address)
/* Prefetch into the second-level cache, for data that is needed later. */
#define TL_PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2)
/* Put this in a loop whose body is vector code already, so that its iterations are not merged. */
#define TL_KEEP_LOOP() __asm__ volatile("")
/* Put this before a short loop that would otherwise be unrolled instead of vectorised. */
#define TL_VECTOR_LOOP _Pragma("GCC unroll 1")
TL_INLINE int tl_lowest_bit(uint64_t word) { return __builtin_ctzll(word); }
TL_INLINE int tl_bit_length(uint64_t word) { return word ? 64 - __builtin_clzll(word) : 0; }
#else
#include <intrin.h>
#define TL_INLINE static __forceinline
#define TL_PREFETCH(address) ((void)0)
#define TL_PREFETCH_FAR(address) ((void)0)
#define TL_KEEP_LOOP() ((void)0)
#define TL_VECTOR_LOOP
#define restrict __restrict
TL_INLINE int tl_lowest_bit(uint64_t word) {
    unsigned long bit;
    _BitScanForward64(&bit, word);
    return (int)bit;
}
TL_INLINE int tl_bit_length(uint64_t word) {
    unsigned long bit;
    return _BitScanReverse64(&bit, word) ? (int)bit + 1 : 0;
}
#endif

#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)
#include <immintrin.h>
#define TL_X86 1
#define TL_FOR_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define TL_FOR_AVX512 \
    __attribute__((target("avx2,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl")))

static int tl_detect_level(void) {
    const char *cap = getenv("TREELEARN_SIMD");
    /* This runs in a constructor, perhaps before the compiler's own has queried the processor. */
    __builtin_cpu_init();
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    int avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl");
    if (!avx2 || (cap && !strcmp(cap, "baseline"))) return TL_BASELINE;
    if (!avx512 || (cap && !strcmp(cap, "avx2"))) return TL_AVX2;
    return TL_AVX512;
}

/* This is the instruction set in use. Each module sets its own copy when it is loaded. */
static int tl_level;
__attribute__((constructor)) static void tl_set_level(void) { tl_level = tl_detect_level(); }

#define TL_KERNEL(name, parameters, arguments)                              \
    TL_FOR_AVX512 static void name##_avx512 parameters { name##_body arguments; } \
    TL_FOR_AVX2 static void name##_avx2 parameters { name##_body arguments; }     \
    static void name##_baseline parameters { name##_body arguments; }       \
    static inline void name parameters {                                    \
        if (tl_level == TL_AVX512) name##_avx512 arguments;                 \
        else if (tl_level == TL_AVX2) name##_avx2 arguments;                \
        else name##_baseline arguments;                                     \
    }
#else
#define TL_X86 0
static const int tl_level = TL_BASELINE;
#define TL_KERNEL(name, parameters, arguments) \
    static inline void name parameters { name##_body arguments; }
#endif

#endif
