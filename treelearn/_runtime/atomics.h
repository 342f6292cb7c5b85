/* Portable, sequentially consistent atomic operations on one 64-bit word, for the thread pool.
 *
 * tl_compare_and_swap returns whether it stored the value. A thread that is waiting calls tl_pause
 * to spin, or tl_yield to let another thread have its core. */
#ifndef TL_ATOMICS_H
#define TL_ATOMICS_H

#include <stdint.h>

#if defined(_WIN32)
#include <windows.h>
static inline void tl_yield(void) { SwitchToThread(); }
#else
#include <sched.h>
static inline void tl_yield(void) { sched_yield(); }
#endif

#if defined(_MSC_VER)
static inline int64_t tl_load(int64_t *word) { return InterlockedOr64(word, 0); }
static inline void tl_store(int64_t *word, int64_t value) { InterlockedExchange64(word, value); }
static inline void tl_increment(int64_t *word) { InterlockedIncrement64(word); }
static inline int tl_compare_and_swap(int64_t *word, int64_t expected, int64_t value) {
    return InterlockedCompareExchange64(word, value, expected) == expected;
}
static inline void tl_pause(void) { YieldProcessor(); }
#else
static inline int64_t tl_load(int64_t *word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }
static inline void tl_store(int64_t *word, int64_t value) {
    __atomic_store_n(word, value, __ATOMIC_SEQ_CST);
}
static inline void tl_increment(int64_t *word) { __atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST); }
static inline int tl_compare_and_swap(int64_t *word, int64_t expected, int64_t value) {
    return __sync_bool_compare_and_swap(word, expected, value);
}
static inline void tl_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
#endif

#endif
