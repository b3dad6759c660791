// Products of rows with a packed 16-bit weight, accumulated in 32 bits.
//
// A weight is stored in panels, [outputs / PANEL][inputs / 2][PANEL][2], so it is read
// once, front to back. Each output sums its inputs in that order whatever else is in the batch.

const int64_t panel = PANEL, row_length = ROW_LENGTH;  // For the caller, who packs the weights.

// in: [tokens][PADDED(inputs)] -> out: [tokens][outputs]. Every thread of a team must call it.
static void product(const Weight *linear, int64_t tokens, operand *in, float *out) {
    prepare_rows(in, tokens, linear->inputs);
    const int64_t tiles = (tokens + TILE_ROWS - 1) / TILE_ROWS;
    const int64_t panel_bytes = PANEL * linear->inputs * sizeof(bf16);
    const int64_t lead = tiles == 1 ? 4096 : panel_bytes;
#pragma omp for schedule(static)
    for (int64_t column = 0; column < linear->outputs; column += PANEL) {
        const char *next = (const char *)(linear->weight + column * linear->inputs) + lead;
        for (int64_t index = 0; index < tiles; index++) {
            const int64_t row = tokens * index / tiles, end = tokens * (index + 1) / tiles;
            switch (end - row) {
#define CASE(rows)                                                                                \
    case rows:                                                                                    \
        tile(rows, linear, column, in + row * PADDED(linear->inputs),                             \
             out + row * linear->outputs, next + panel_bytes * index / tiles, 4 * PANEL / tiles); \
        break;
                CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6)
#ifdef __AVX512BW__
                CASE(7) CASE(8) CASE(9) CASE(10) CASE(11) CASE(12)
#endif
            }
        }
    }
}
