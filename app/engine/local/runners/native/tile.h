// The inner loop of every product: a few rows of int16 times one panel, summed in int32.
//
// Sums of integers are exact, so none depends on its order, on the other rows, or on the CPU.
#pragma once
#include "simd.h"

enum {
    PANEL = 2 * LANES,              // Outputs.
    TILE_ROWS = 3 * REGISTERS / 8,  // Each has two registers of sums.
    BLOCK = 32,                     // Inputs. Every width is a multiple.
    PARTS = 4,                      // Of a block.
    PART = BLOCK / PARTS,
    ROW_LENGTH = 46000,  // A little less than the root of 2^31.
};

typedef int16_t Int16Part[PART / 2][PANEL][2];

// PANEL outputs of a matrix. Part p of block b lies at start + p * gap + b * step. A weight keeps
// its parts far apart, since a core reads four streams from memory a third faster than one.
typedef struct {
    char *start;
    int64_t gap, step;
    uint8_t (*multipliers)[LANES][2];  // For each block, in the int8 format.
} Panel;

typedef struct {
    const int16_t *rows;
    int64_t count, stride, inputs;
    int32_t *sums;  // [count][sums_stride]
    int64_t sums_stride;
    Panel ahead;  // Fetched meanwhile: `step` bytes with each part.
} Tile;

INLINE Panel contiguous(int16_t *pairs) {  // [inputs / 2][PANEL][2]
    return (Panel){(char *)pairs, sizeof(Int16Part), PARTS * sizeof(Int16Part)};
}

INLINE void *part_of(const Panel *panel, uint64_t input) {
    return panel->start + input % BLOCK / PART * panel->gap + input / BLOCK * panel->step;
}

INLINE float largest_magnitude(const float *row, int64_t width) {
    floats peaks = {0};
    for (int64_t i = 0; i < width; i += LANES)
        peaks = larger(larger(FLOATS(row + i), -FLOATS(row + i)), peaks);
    return largest_lane(peaks);
}

INLINE float sum_of_squares(const float *row, int64_t width) {
    floats low = {0}, high = {0};
    for (int64_t i = 0; i < width; i += PANEL) {
        low += FLOATS(row + i) * FLOATS(row + i);
        high += FLOATS(row + i + LANES) * FLOATS(row + i + LANES);
    }
    return sum_of_lanes(low + high);
}

INLINE void round_scaled(const float *row, int64_t width, float scale, int16_t *integers) {
    for (int64_t i = 0; i < width; i += PANEL)
        INTS(integers + i) = narrowed(FLOATS(row + i) * scale, FLOATS(row + i + LANES) * scale);
}

// What 1 stands for, in a row of integers of at most ROW_LENGTH in Euclidean length. By
// Cauchy-Schwarz the product of two such rows fits in 32 bits. A typical value keeps about 11 bits,
// where bfloat16 keeps 8. A NaN in the row makes the unit one too.
static float fixed_point_unit(const float *row, int64_t width) {
    const float by_peak = largest_magnitude(row, width) / INT16_MAX + 1e-20f;
    const float by_length = sqrtf(sum_of_squares(row, width)) / ROW_LENGTH;
    return MAX(by_peak, by_length);
}

static float to_fixed_point(const float *row, int64_t width, int16_t *integers) {
    const float unit = fixed_point_unit(row, width);
    round_scaled(row, width, 1 / unit, integers);
    return unit;
}

INLINE void add_pair(const int count, const int16_t *rows, int64_t stride, ints low, ints high,
                     ints sums[][2]) {
    UNROLLED for (int row = 0; row < count; row++)
        add_pair_products(rows + row * stride, low, high, sums[row]);
}

INLINE void fetch(const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch(from + at, 0, 2);
}

INLINE void store_sums(const int count, const Tile *tile, ints sums[][2]) {
    UNROLLED for (int row = 0; row < count; row++) {
        INTS(tile->sums + row * tile->sums_stride) = sums[row][0];
        INTS(tile->sums + row * tile->sums_stride + LANES) = sums[row][1];
    }
}

INLINE void multiply_rows(const int count, const Tile *tile, Panel panel) {
    const int16_t *rows = tile->rows, *end = rows + tile->inputs;
    const int64_t stride = tile->stride;
    ints sums[TILE_ROWS][2] = {0};
    for (Panel ahead = tile->ahead; rows < end; panel.start += panel.step, ahead.start += ahead.step) {
        const char *part = panel.start, *later = ahead.start;
        ROLLED for (int p = 0; p < PARTS; p++, part += panel.gap, later += ahead.gap) {
            fetch(later, ahead.step);
            const ints *pairs = (const ints *)part;
            UNROLLED for (int i = 0; i < PART; i += 2, rows += 2)
                add_pair(count, rows, stride, pairs[i], pairs[i + 1], sums);
        }
    }
    store_sums(count, tile, sums);
}

// Each number of rows gets code of its own, in which the sums stay in registers.
#define WITH_CONSTANT(count, most, function, ...)                   \
    UNROLLED for (int constant = 1; constant <= (most); constant++) \
        if (constant == (count)) function(constant, __VA_ARGS__)

static void multiply(const Tile *tile, Panel panel) {
    WITH_CONSTANT(tile->count, TILE_ROWS, multiply_rows, tile, panel);
}
