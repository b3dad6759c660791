// Products of a step's tokens with a weight, which is read from memory once, front to back.
#pragma once
#include "formats.h"
#include "team.h"

enum { LEAD = 1024 };  // Bytes by which fetching runs ahead of a tile that has a panel to itself.

typedef struct {
    const Format *format;
    char *panels;         // [PARTS][panels][blocks] of parts, then [panels][blocks] of multipliers.
    float *units, *bias;  // [outputs]
    int64_t inputs, outputs;
} Weight;

// A product's input, in fixed point.
typedef struct {
    int16_t *values;  // [tokens][stride]
    float *units;     // [tokens]
    int64_t stride;
} Rows;

static void set_row(const Rows *rows, int64_t token, const float *row, int64_t width) {
    rows->units[token] = to_fixed_point(row, width, rows->values + token * rows->stride);
}

static int64_t blocks_before(const Weight *weight, int64_t output) {
    return output / PANEL * (weight->inputs / BLOCK);
}

static Panel panel_of(const Weight *weight, int64_t output) {
    const int64_t step = weight->format->part_bytes, before = blocks_before(weight, output);
    const int64_t gap = blocks_before(weight, weight->outputs) * step;
    char *multipliers = weight->panels + PARTS * gap + before * weight->format->multiplier_bytes;
    return (Panel){weight->panels + before * step, gap, step, (void *)multipliers};
}

// For the caller, who allocates `panels` and then fills them.
int64_t weight_bytes(const Weight *weight) {
    const int64_t of_block = PARTS * weight->format->part_bytes + weight->format->multiplier_bytes;
    return blocks_before(weight, weight->outputs) * of_block;
}

// rows: [count][inputs], for the outputs from `first` on.
void write_outputs(const Weight *weight, int64_t first, int64_t count, const float *rows) {
#pragma omp parallel for schedule(static, PANEL)
    for (int64_t output = first; output < first + count; output++) {
        const Panel panel = panel_of(weight, output);
        const float *row = rows + (output - first) * weight->inputs;
        weight->units[output] = weight->format->write(&panel, output % PANEL, row, weight->inputs);
    }
}

// One output's weights: of an embedding table, one token's.
static void read_output(const Weight *weight, int64_t output, float *row) {
    const Panel panel = panel_of(weight, output);
    for (int64_t i = 0; i < weight->inputs; i++)
        row[i] = weight->format->read(&panel, output % PANEL, i) * weight->units[output];
}

// Between them, a panel's tiles fetch the next one, so that memory and arithmetic overlap.
static void multiply_panel(const Weight *weight, int64_t output, const Rows *rows, int64_t tokens,
                           int16_t *room, float *out) {
    const int64_t tiles = 1 + (tokens - weight->format->first_rows + TILE_ROWS - 1) / TILE_ROWS;
    const int64_t blocks = weight->inputs / BLOCK;
    Panel panel = panel_of(weight, output);
    char *ahead = panel.start + (tiles == 1 ? LEAD : blocks * panel.step);
    _Alignas(CACHE_LINE) int32_t sums[TILE_ROWS][PANEL];
    Tile tile = {.stride = rows->stride, .inputs = weight->inputs, .sums = *sums,
                 .sums_stride = PANEL, .ahead = {ahead, panel.gap, (panel.step + tiles - 1) / tiles}};
    fetch((char *)(weight->units + output), sizeof(float[PANEL]));
    fetch((char *)(weight->bias + output), sizeof(float[PANEL]));

    for (int64_t done = 0, token = 0; done < tiles; done++) {
        tile.rows = rows->values + token * rows->stride;
        tile.count = (tokens - token) / (tiles - done);
        for (int64_t row = token; row < token + tile.count; row++)
            fetch((char *)(out + row * weight->outputs + output), sizeof(float[PANEL]));
        if (done == 0)
            panel = weight->format->multiply_first(&tile, panel, tiles > 1 ? room : NULL);
        else
            multiply(&tile, panel);
        tile.ahead.start += blocks * tile.ahead.step;
        for (int64_t row = 0; row < tile.count; row++, token++)
            for (int64_t i = 0, at = output; i < PANEL; i += LANES, at += LANES) {
                const floats units = FLOATS(weight->units + at) * rows->units[token];
                FLOATS(out + token * weight->outputs + at) =
                    as_floats(INTS(sums[row] + i)) * units + FLOATS(weight->bias + at);
            }
    }
}

// out: [tokens][outputs]. room: for one panel of int16, this thread's own.
static void product(Member *member, const Weight *weight, const Rows *rows, int64_t tokens,
                    int16_t *room, float *out) {
    SHARED(member, index, tokens ? weight->outputs / PANEL : 0)
        multiply_panel(weight, index * PANEL, rows, tokens, room, out);
}
