// What the kernels of every instruction set share.
#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { KEYS_AHEAD = 12, KEY_CHUNK = 512, LARGEST_HEAD = 256 };

// Rows a power of two apart would compete for the same cache sets.
#define PADDED(width) ((width) + 32)

typedef uint16_t bf16;

typedef struct {
    const uint16_t *weight;  // bfloat16 or, where ROW_LENGTH is not 0, fixed point.
    const float *bias;
    int64_t inputs, outputs;
    const float *units;  // [outputs]: in fixed point, what 1 stands for.
} Weight;

INLINE float widen(bf16 value) {
    union { uint32_t bits; float number; } wide = {(uint32_t)value << 16};
    return wide.number;
}

INLINE bf16 narrow(float number) {  // To nearest, ties to even.
    union { float number; uint32_t bits; } wide = {number};
    return (wide.bits + 0x7fff + (wide.bits >> 16 & 1)) >> 16;
}

// To about seven digits, in a form that vectorises: 2^n times a polynomial in the remainder.
INLINE float exponential(float x) {
    x = x < -87.f ? -87.f : x > 87.f ? 87.f : x;
    const float n = rintf(x * 1.44269504f), r = x - n * 0.693359375f + n * 2.12194440e-4f;
    union { int32_t bits; float number; } power = {(uint32_t)((int32_t)n + 127) << 23};
    const float tail = 1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f)));
    return power.number * (1 + r * (1 + r * (0.5f + r * tail)));
}
