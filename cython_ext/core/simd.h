// Vector primitives. The compiler's flags set the width; GMCRF_PLAIN_LOOPS forces the portable form.
#pragma once
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
static inline bool cpu_has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
static inline bool cpu_has_avx512() {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}
// Denormal numbers cost a hundred cycles each. Kernels flush them to zero, then restore the caller's mode.
static inline unsigned flush_denormals() { unsigned mode = _mm_getcsr(); _mm_setcsr(mode | 0x8040); return mode; }
static inline void restore_mode(unsigned mode) { _mm_setcsr(mode); }
#else
static inline bool cpu_has_avx2() { return false; }
static inline bool cpu_has_avx512() { return false; }
static inline unsigned flush_denormals() { return 0; }
static inline void restore_mode(unsigned) {}
#endif

#ifdef __GLIBC__
#include <malloc.h>
static inline void trim_heap() { malloc_trim(0); }
#else
static inline void trim_heap() {}
#endif

#ifdef __linux__
#include <sys/mman.h>
// As numpy does for its arrays. Faults on small pages would be half the cost of a large graph.
static inline void prefer_huge_pages(void* start, size_t size) {
    size_t skipped = -(uintptr_t)start % 4096;
    if (size >= 1 << 22) madvise((char*)start + skipped, size - skipped, MADV_HUGEPAGE);
}
#else
static inline void prefer_huge_pages(void*, size_t) {}
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#else
#define VECTOR_BYTES 16
#if defined(__GNUC__) && defined(__x86_64__)
#define X86(name) _mm_##name
#endif
#endif

#ifdef __GNUC__
#define PRIMITIVE template <class T> static inline __attribute__((always_inline))
#define prefetch(address) __builtin_prefetch(address)
#define lowest_bit(bits) __builtin_ctz(bits)
#else
#define PRIMITIVE template <class T> static inline
#define prefetch(address) ((void)0)
static inline int lowest_bit(unsigned bits) { return std::ilogb(bits & (0 - bits)); }
#endif

#if defined(__GNUC__) && !defined(GMCRF_PLAIN_LOOPS)

template <class T, int BYTES = VECTOR_BYTES> struct Vec {
    typedef T Raw __attribute__((vector_size(BYTES)));
    Raw lane;
};
#define LANEWISE(op) PRIMITIVE Vec<T> operator op(Vec<T> a, Vec<T> b) { return {a.lane op b.lane}; }

PRIMITIVE Vec<T> splat(T x) { return {x - typename Vec<T>::Raw{}}; }

// a < b ? yes : no, in each lane.
PRIMITIVE Vec<T> if_less(Vec<T> a, Vec<T> b, Vec<T> yes, Vec<T> no) { return {a.lane < b.lane ? yes.lane : no.lane}; }

PRIMITIVE Vec<T> maximum(Vec<T> a, Vec<T> b) {
#ifdef X86
    if constexpr (sizeof(T) == 4) return {X86(max_ps)(a.lane, b.lane)};
    else return {X86(max_pd)(a.lane, b.lane)};
#else
    return if_less(b, a, a, b);
#endif
}

// Bit i is set where a < b in lane i.
PRIMITIVE unsigned lanes_less(Vec<T> a, Vec<T> b) {
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) return _mm512_cmp_ps_mask(a.lane, b.lane, _CMP_LT_OQ);
    else return _mm512_cmp_pd_mask(a.lane, b.lane, _CMP_LT_OQ);
#elif defined(X86)
    if constexpr (sizeof(T) == 4) return X86(movemask_ps)((typename Vec<T>::Raw)(a.lane < b.lane));
    else return X86(movemask_pd)((typename Vec<T>::Raw)(a.lane < b.lane));
#else
    unsigned bits = 0;
    for (size_t i = 0; i < VECTOR_BYTES / sizeof(T); i++) bits |= unsigned(a.lane[i] < b.lane[i]) << i;
    return bits;
#endif
}

// The lanes of a and b in turn, from lane FROM on.
template <size_t FROM, class T, size_t... I>
static inline __attribute__((always_inline)) Vec<T> zip(Vec<T> a, Vec<T> b, std::index_sequence<I...>) {
#ifdef __clang__
    return {__builtin_shufflevector(a.lane, b.lane, (FROM + I / 2 + I % 2 * sizeof...(I))...)};
#else
    typedef typename Vec<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>::Raw Indices;
    return {__builtin_shuffle(a.lane, b.lane, Indices{(FROM + I / 2 + I % 2 * sizeof...(I))...})};
#endif
}

// As many vectors as there are lanes, in place. Each round of zips rotates the bits of (row, lane) by one.
PRIMITIVE void transpose(Vec<T>* rows) {
    constexpr size_t n = VECTOR_BYTES / sizeof(T);
#pragma GCC unroll 4
    for (size_t round = 0; round < __builtin_ctz(n); round++) {
        Vec<T> zipped[n];
#pragma GCC unroll 8
        for (size_t i = 0; i < n / 2; i++) {
            zipped[2 * i] = zip<0>(rows[i], rows[i + n / 2], std::make_index_sequence<n>());
            zipped[2 * i + 1] = zip<n / 2>(rows[i], rows[i + n / 2], std::make_index_sequence<n>());
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < n; i++) rows[i] = zipped[i];
    }
}

// Lane i is the sum of rows[i], for as many vectors as there are lanes. They are overwritten.
PRIMITIVE Vec<T> sums_of(Vec<T>* rows) {
    constexpr size_t n = VECTOR_BYTES / sizeof(T);
    constexpr auto lanes = std::make_index_sequence<n>();
#pragma GCC unroll 4
    for (size_t round = 1; round <= __builtin_ctz(n); round++) {
        size_t half = n >> round;
#pragma GCC unroll 8
        for (size_t i = 0; i < half; i++)
            rows[i].lane = zip<0>(rows[i], rows[i + half], lanes).lane + zip<n / 2>(rows[i], rows[i + half], lanes).lane;
    }
    return rows[0];
}

template <bool MAX, class T, int BYTES> static inline __attribute__((always_inline)) T fold(Vec<T, BYTES> v) {
    if constexpr (BYTES == 2 * sizeof(T)) {
        return MAX ? (v.lane[0] > v.lane[1] ? v.lane[0] : v.lane[1]) : v.lane[0] + v.lane[1];
    } else {
        Vec<T, BYTES / 2> half[2];
        std::memcpy(half, &v, BYTES);
        auto a = half[0].lane, b = half[1].lane;
        return fold<MAX>(Vec<T, BYTES / 2>{MAX ? (a > b ? a : b) : a + b});
    }
}

// exp(x) for x <= 0, to about one ulp: 2^n exp(r), with r = x - n ln 2 and a Taylor series for exp(r).
PRIMITIVE Vec<T> exponential(Vec<T> x) {
    constexpr bool single = sizeof(T) == 4;
    constexpr int mantissa = single ? 23 : 52, bias = single ? 127 : 1023, degree = single ? 7 : 13;
    constexpr T rounder = T(1.5) * (uint64_t(1) << mantissa) + bias;
    typedef typename Vec<T>::Raw Raw;
    typedef typename Vec<std::conditional_t<single, uint32_t, uint64_t>>::Raw Bits;
    Raw biased = x.lane * T(1.4426950408889634) + rounder, n = biased - rounder;
    Raw r = x.lane - n * T(0.693359375) + n * T(2.1219444005469058e-4);
    double term = 1;
    for (int k = 2; k <= degree; k++) term /= k;
    Raw series = splat(T(term)).lane;
    for (int k = degree; k > 0; k--) series = series * r + T(term *= k);
    return if_less(x, splat(T(single ? -87 : -708)), splat(T(0)), Vec<T>{series * (Raw)((Bits)biased << mantissa)});
}

// log(x) for normal x > 0: x = 2^n m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)) as a series.
PRIMITIVE Vec<T> logarithm(Vec<T> x) {
    constexpr bool single = sizeof(T) == 4;
    constexpr int mantissa = single ? 23 : 52, bias = single ? 127 : 1023, terms = single ? 5 : 11;
    typedef std::conditional_t<single, uint32_t, uint64_t> Word;
    typedef typename Vec<T>::Raw Raw;
    typedef typename Vec<Word>::Raw Bits;
    constexpr T whole = T(Word(1) << mantissa);  // whose low bits count units
    Bits exponent = (Bits)(x.lane * T(1.4142135623730951)) >> mantissa;
    Raw m = (Raw)((Bits)x.lane - ((exponent - Word(bias)) << mantissa));
    Raw n = (Raw)(exponent | (Bits)splat(whole).lane) - (whole + bias);
    Raw s = (m - T(1)) / (m + T(1)), series = splat(T(2) / (2 * terms - 1)).lane;
    for (int k = terms - 1; k > 0; k--) series = series * (s * s) + T(2) / (2 * k - 1);
    return {n * T(0.6931471805599453) + s * series};
}

#else

template <class T> struct Vec { T lane[VECTOR_BYTES / sizeof(T)]; };
#define EACH(value) Vec<T> out; for (size_t i = 0; i < VECTOR_BYTES / sizeof(T); i++) out.lane[i] = value; return out;
#define LANEWISE(op) PRIMITIVE Vec<T> operator op(Vec<T> a, Vec<T> b) { EACH(a.lane[i] op b.lane[i]) }

PRIMITIVE Vec<T> splat(T x) { EACH(x) }
PRIMITIVE Vec<T> if_less(Vec<T> a, Vec<T> b, Vec<T> yes, Vec<T> no) { EACH((a.lane[i] < b.lane[i] ? yes : no).lane[i]) }
PRIMITIVE Vec<T> maximum(Vec<T> a, Vec<T> b) { return if_less(b, a, a, b); }
PRIMITIVE Vec<T> exponential(Vec<T> x) { EACH(std::exp(x.lane[i])) }
PRIMITIVE Vec<T> logarithm(Vec<T> x) { EACH(std::log(x.lane[i])) }

PRIMITIVE unsigned lanes_less(Vec<T> a, Vec<T> b) {
    unsigned bits = 0;
    for (size_t i = 0; i < VECTOR_BYTES / sizeof(T); i++) bits |= unsigned(a.lane[i] < b.lane[i]) << i;
    return bits;
}

PRIMITIVE void transpose(Vec<T>* rows) {
    for (size_t i = 0; i < VECTOR_BYTES / sizeof(T); i++)
        for (size_t j = 0; j < i; j++) std::swap(rows[i].lane[j], rows[j].lane[i]);
}

template <bool MAX, class T> static inline T fold(Vec<T> v) {
    T out = v.lane[0];
    for (size_t i = 1; i < VECTOR_BYTES / sizeof(T); i++) out = MAX ? (out > v.lane[i] ? out : v.lane[i]) : out + v.lane[i];
    return out;
}

PRIMITIVE Vec<T> sums_of(Vec<T>* rows) { EACH(fold<false>(rows[i])) }

#endif

// The compiler fuses a * b + c into one instruction where there is one.
LANEWISE(+) LANEWISE(-) LANEWISE(*) LANEWISE(/)
PRIMITIVE Vec<T> load(const T* from) { Vec<T> v; std::memcpy(&v.lane, from, VECTOR_BYTES); return v; }
PRIMITIVE void store(T* to, Vec<T> v) { std::memcpy(to, &v.lane, VECTOR_BYTES); }
PRIMITIVE T sum_of(Vec<T> v) { return fold<false>(v); }
PRIMITIVE T max_of(Vec<T> v) { return fold<true>(v); }
