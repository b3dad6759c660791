// How a weight is stored. In every format a row comes to int16 in fixed point, as tile.h wants it.
#pragma once
#include "tile.h"

typedef struct {
    int64_t part_bytes, multiplier_bytes;  // The second is for a whole block.
    int64_t first_rows;                    // The most that `multiply_first` takes.
    // Stores one output's weights, and returns their unit.
    float (*write)(const Panel *panel, int64_t column, const float *row, int64_t inputs);
    int (*read)(const Panel *panel, int64_t column, int64_t input);
    // Multiplies a panel's first tile. Given room, it returns the panel as int16 for the others.
    Panel (*multiply_first)(const Tile *tile, Panel panel, int16_t *room);
} Format;

// int16: as large as bfloat16, and finer for all but a row's smallest values.

INLINE int16_t *int16_at(const Panel *panel, uint64_t column, uint64_t input) {
    return &(*(Int16Part *)part_of(panel, input))[input % PART / 2][column][input % 2];
}

static float write_int16(const Panel *panel, int64_t column, const float *row, int64_t inputs) {
    int16_t integers[inputs];
    const float unit = to_fixed_point(row, inputs, integers);
    for (int64_t i = 0; i < inputs; i += 2)
        memcpy(int16_at(panel, column, i), integers + i, 2 * sizeof *integers);
    return unit;
}

static int read_int16(const Panel *panel, int64_t column, int64_t input) {
    return *int16_at(panel, column, input);
}

static Panel multiply_int16(const Tile *tile, Panel panel, int16_t *room) {
    multiply(tile, panel);
    return panel;
}

const Format int16 = {sizeof(Int16Part), 0, TILE_ROWS, write_int16, read_int16, multiply_int16};

// int8: a byte for each weight, times one for each BLOCK of them. The scale is a whole number, so
// sums stay exact across blocks, and the tokens' side of a product keeps its 16 bits.

enum { INT8_TILE_ROWS = TILE_ROWS - 1 };  // The multipliers take two registers.

// Outputs i and i + LANES lie side by side, so that one vector of bytes widens to both their pairs.
typedef int8_t Int8Part[PART / 2][LANES][2][2];

INLINE int8_t *int8_at(const Panel *panel, uint64_t column, uint64_t input) {
    Int8Part *part = part_of(panel, input);
    return &(*part)[input % PART / 2][column % LANES][input % 2][column / LANES];
}

INLINE uint8_t *multiplier_at(const Panel *panel, uint64_t column, uint64_t input) {
    return &panel->multipliers[input / BLOCK][column % LANES][column / LANES];
}

static float write_int8(const Panel *panel, int64_t column, const float *row, int64_t inputs) {
    // Rounding can lengthen a row by 2.3%, and 127 times a byte is a little short of INT16_MAX.
    const float unit = fixed_point_unit(row, inputs) * 1.025f;
    const Panel own = *panel;  // Or the compiler must assume that each byte written changes it.
    for (int64_t start = 0; start < inputs; start += BLOCK) {
        const float peak = largest_magnitude(row + start, BLOCK) / unit;
        const float multiplier = MAX(ceilf(peak / INT8_MAX), 1);
        int16_t bytes[BLOCK];
        round_scaled(row + start, BLOCK, 1 / (unit * multiplier), bytes);
        *multiplier_at(&own, column, start) = multiplier;
        const Panel block = {part_of(&own, start), own.gap};
        UNROLLED for (int i = 0; i < BLOCK; i++) *int8_at(&block, column, i) = bytes[i];
    }
    return unit;
}

static int read_int8(const Panel *panel, int64_t column, int64_t input) {
    return *multiplier_at(panel, column, input) * *int8_at(panel, column, input);
}

INLINE void widen_and_multiply(const int count, const Tile *tile, Panel panel, ints *room) {
    const int16_t *rows = tile->rows, *end = rows + tile->inputs;
    const int64_t stride = tile->stride;
    ints sums[TILE_ROWS][2] = {0};
    for (Panel ahead = tile->ahead; rows < end; panel.start += panel.step, ahead.start += ahead.step) {
        __builtin_prefetch(panel.multipliers + 32);
        const ints multipliers = doubled_pairs(panel.multipliers++);
        const ints of_low = multipliers & 0x00ff00ff, of_high = multipliers ^ of_low;
        const char *part = panel.start, *later = ahead.start;
        ROLLED for (int p = 0; p < PARTS; p++, part += panel.gap, later += ahead.gap) {
            fetch(later, ahead.step);
            UNROLLED for (int i = 0; i < PART / 2; i++, rows += 2) {
                const ints bytes = ((const ints *)part)[i];
                const ints low = byte_pair_products(of_low, bytes);
                const ints high = byte_pair_products(of_high, bytes);
                if (room) *room++ = low, *room++ = high;
                add_pair(count, rows, stride, low, high, sums);
            }
        }
    }
    store_sums(count, tile, sums);
}

static Panel multiply_int8(const Tile *tile, Panel panel, int16_t *room) {
    if (room) {
        WITH_CONSTANT(tile->count, INT8_TILE_ROWS, widen_and_multiply, tile, panel, (ints *)room);
    } else {
        WITH_CONSTANT(tile->count, INT8_TILE_ROWS, widen_and_multiply, tile, panel, NULL);
    }
    return contiguous(room);
}

const Format int8 = {sizeof(Int8Part), PANEL, INT8_TILE_ROWS, write_int8, read_int8, multiply_int8};
