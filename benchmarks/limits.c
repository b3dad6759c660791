// The most that this machine can read, and multiply, with the native runner's instructions.
#include <omp.h>

#include "../app/engine/local/runners/native/tile.h"

static volatile int32_t sink;  // Or the work would be optimised away.

// Bytes a second. Each thread reads its share as PARTS streams, as it would a weight.
double bandwidth(const char *memory, int64_t bytes, int threads) {
    const int64_t stream = bytes / threads / PARTS / CACHE_LINE * CACHE_LINE;
    const double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    {
        const char *own = memory + omp_get_thread_num() * PARTS * stream;
        ints total = {0};
        for (int64_t at = 0; at < stream; at += CACHE_LINE)
            UNROLLED for (int part = 0; part < PARTS; part++) total += INTS(own + part * stream + at);
        sink = total[0];
    }
    return threads * PARTS * stream / (omp_get_wtime() - start);
}

// Products of int16 a second, with every operand in a register or the nearest cache.
double arithmetic(const int16_t *rows, int64_t repeats, int threads) {
    const double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    {
        const ints low = INTS(rows), high = INTS(rows + PANEL);
        ints sums[TILE_ROWS][2] = {0};
        for (int64_t i = 0; i < repeats; i++) add_pair(TILE_ROWS, rows, 2, low, high, sums);
        UNROLLED for (int row = 0; row < TILE_ROWS; row++) sink = (sums[row][0] + sums[row][1])[0];
    }
    return threads * repeats * TILE_ROWS * PANEL * 2 / (omp_get_wtime() - start);
}
