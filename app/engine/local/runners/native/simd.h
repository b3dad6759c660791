// Vectors as wide as the CPU's, and the few operations on them that C cannot say.
// Only this file knows an instruction set: AVX2 or AVX-512, each with or without VNNI.
#pragma once
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))  // If either is a NaN, b.

#ifdef __AVX512BW__
enum { LANES = 16, REGISTERS = 32 };
#define INTRINSIC(name) _mm512_##name
#define DOT_PRODUCTS _mm512_dpwssd_epi32
typedef __m512i raw;
#else
enum { LANES = 8, REGISTERS = 16 };
#define INTRINSIC(name) _mm256_##name
#define DOT_PRODUCTS _mm256_dpwssd_avx_epi32
typedef __m256i raw;
#endif

enum { CACHE_LINE = 64 };

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(2), may_alias));

#define FLOATS(address) (*(floats *)(address))
#define INTS(address) (*(ints *)(address))

// A lane of `low` and of `high` is a pair of int16. Adds its dot product with `pair` to its sum.
// The assembly is there because, given intrinsics, gcc copies sums from register to register.
INLINE void add_pair_products(const int16_t *pair, ints low, ints high, ints sums[2]) {
    typedef int32_t both __attribute__((aligned(2), may_alias));
#if defined __AVX512VNNI__ || defined __AVXVNNI__
    const raw pairs = INTRINSIC(set1_epi32)(*(const both *)pair);
    sums[0] = (ints)DOT_PRODUCTS((raw)sums[0], pairs, (raw)low);
    sums[1] = (ints)DOT_PRODUCTS((raw)sums[1], pairs, (raw)high);
#else
    ints pairs, products;
    __asm__ volatile("vpbroadcastd %4, %2; vpmaddwd %2, %5, %3; vpaddd %3, %0, %0;"
                     "vpmaddwd %2, %6, %2; vpaddd %2, %1, %1"
                     : "+v"(sums[0]), "+v"(sums[1]), "=&v"(pairs), "=&v"(products)
                     : "m"(*(const both *)pair), "v"(low), "v"(high));
#endif
}

// The same a size down: each int16 is the dot product of a pair of uint8 and a pair of int8.
INLINE ints byte_pair_products(ints unsigned_bytes, ints signed_bytes) {
    return (ints)INTRINSIC(maddubs_epi16)((raw)unsigned_bytes, (raw)signed_bytes);
}

INLINE ints pair_in_every_lane(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return (ints){0} + both;
}

// LANES pairs of bytes, each twice in its lane.
INLINE ints doubled_pairs(const void *pairs) {
    typedef uint16_t halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
    const ints single = __builtin_convertvector(*(const halves *)pairs, ints);
    return single | single << 16;
}

INLINE floats as_floats(ints numbers) { return __builtin_convertvector(numbers, floats); }

INLINE ints rounded(floats numbers) { return (ints)INTRINSIC(cvtps_epi32)(numbers); }

INLINE floats larger(floats a, floats b) { return INTRINSIC(max_ps)(a, b); }  // As MAX.

typedef union {
    floats lanes;
    __m128 quartets[LANES / 4];
} Quartets;

INLINE float largest_lane(floats lanes) {
    const Quartets all = {lanes};
    __m128 four = all.quartets[0];
    UNROLLED for (int i = 1; i < LANES / 4; i++) four = _mm_max_ps(four, all.quartets[i]);
    four = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return MAX(four[0], four[1]);
}

INLINE float sum_of_lanes(floats lanes) {
    const Quartets all = {lanes};
    __m128 four = all.quartets[0];
    UNROLLED for (int i = 1; i < LANES / 4; i++) four += all.quartets[i];
    four += _mm_movehl_ps(four, four);
    return four[0] + four[1];
}

// Both vectors' lanes rounded to int16, in order. Packing leaves them alternating by 8 bytes.
INLINE ints narrowed(floats low, floats high) {
    const raw mixed = INTRINSIC(packs_epi32)((raw)rounded(low), (raw)rounded(high));
#ifdef __AVX512BW__
    return (ints)__builtin_shuffle(mixed, (raw){0, 2, 4, 6, 1, 3, 5, 7});
#else
    return (ints)__builtin_shuffle(mixed, (raw){0, 2, 1, 3});
#endif
}

// A vector of int16 from each, as pairs: a[0], b[0], a[1], b[1] and so on.
INLINE void interleave(const int16_t *restrict a, const int16_t *restrict b,
                       int16_t *restrict pairs) {
#pragma omp simd
    for (int i = 0; i < 2 * LANES; i++) pairs[2 * i] = a[i], pairs[2 * i + 1] = b[i];
}

// Four pairs, from `offset` on, of each of LANES rows: columns[i] has every row's i-th pair.
INLINE void transpose_pairs(const int16_t *const *rows, int64_t offset, ints columns[4]) {
    raw part[4];  // Each 16 bytes of these four is a 4 by 4 square.
    UNROLLED for (int i = 0; i < 4; i++) {
#define QUARTET(row) _mm_loadu_si128((const __m128i *)(rows[row] + offset))
#ifdef __AVX512BW__
        part[i] = _mm512_inserti64x4(
            _mm512_castsi256_si512(_mm256_set_m128i(QUARTET(i + 4), QUARTET(i))),
            _mm256_set_m128i(QUARTET(i + 12), QUARTET(i + 8)), 1);
#else
        part[i] = _mm256_set_m128i(QUARTET(i + 4), QUARTET(i));
#endif
    }
    const raw a = INTRINSIC(unpacklo_epi32)(part[0], part[1]);
    const raw b = INTRINSIC(unpacklo_epi32)(part[2], part[3]);
    const raw c = INTRINSIC(unpackhi_epi32)(part[0], part[1]);
    const raw d = INTRINSIC(unpackhi_epi32)(part[2], part[3]);
    columns[0] = (ints)INTRINSIC(unpacklo_epi64)(a, b);
    columns[1] = (ints)INTRINSIC(unpackhi_epi64)(a, b);
    columns[2] = (ints)INTRINSIC(unpacklo_epi64)(c, d);
    columns[3] = (ints)INTRINSIC(unpackhi_epi64)(c, d);
}

// 2^x to six digits, for x up to 127: a whole power times a polynomial in the remainder.
// From -127 down it is exactly 0, and a NaN stays one.
INLINE floats power_of_two(floats x) {
    x = larger((floats){0} - 127, x);
    const ints whole = rounded(x);
    const floats r = x - as_floats(whole);
    const floats tail = 0.05550734f + r * (0.009671513f + r * 0.001326473f);
    return (floats)((whole + 127) << 23) * (1 + r * (0.6931470f + r * (0.2402224f + r * tail)));
}
