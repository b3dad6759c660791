// Attention as products of tiles, over one block of cached tokens at a time, in fixed point.
//
// Blocks begin at fixed positions and every query goes through them in order, rescaling what came
// before. So memory does not grow with the context, and decoding gives the very bits of prefill.
#pragma once
#include "tile.h"

enum {
    KEY_BLOCK = 128,
    LARGEST_HEAD = 256,
    MOST_QUERIES = 192,  // That share one reading of a block.
    ENTRIES_AHEAD = 16,
    VALUE_PEAK = 2047,   // KEY_BLOCK products of these two fit in 32 bits.
    WEIGHT_PEAK = 8191,
};

// What the KV cache holds of one token, for one key head.
typedef struct {
    float key_unit, log_value_unit;
    int16_t numbers[];  // The key, and then the value.
} Entry;

// One sequence's entries for one key head.
typedef struct {
    char *entries;
    const int64_t *slots;  // By position.
    int64_t size;          // Of a head.
} History;

// A block of entries as panels: of keys for the queries, and of values for the softmax's weights.
typedef struct {
    int64_t start, count;  // The count is rounded up to whole BLOCKs, by repeating the last entry.
    float key_units[KEY_BLOCK], log_value_units[KEY_BLOCK], inverse_value_units[KEY_BLOCK];
    _Alignas(CACHE_LINE) int16_t keys[KEY_BLOCK * LARGEST_HEAD], values[KEY_BLOCK * LARGEST_HEAD];
} KeyBlock;

// A query, and its softmax so far. Scores are logarithms to base 2.
typedef struct {
    floats totals;     // The lanes add up to the denominator.
    float *mixed;      // [size]: the query on the way in, then the numerator, then the result.
    int64_t from, to;  // The positions that it sees.
    float unit, peak;  // Numerator and denominator are relative to 2^peak.
} Query;

INLINE int64_t entry_bytes(int64_t size) { return sizeof(Entry) + 2 * size * sizeof(int16_t); }

INLINE Entry *entry_at(const History *history, int64_t position) {
    return (Entry *)(history->entries + history->slots[position] * entry_bytes(history->size));
}

static void remember(const History *history, int64_t position, const float *key,
                     const float *value) {
    const int64_t size = history->size;
    Entry *entry = entry_at(history, position);
    entry->key_unit = to_fixed_point(key, size, entry->numbers);
    const float unit = MAX(largest_magnitude(value, size), 1e-6f) / VALUE_PEAK;
    round_scaled(value, size, 1 / unit, entry->numbers + size);
    entry->log_value_unit = isnan(sum_of_squares(value, size)) ? NAN : log2f(unit);
}

// Reads the block at `start`, of a history of `length` tokens.
static void read_block(const History *history, int64_t start, int64_t length, KeyBlock *block) {
    const int64_t size = history->size;
    block->start = start;
    block->count = MIN(KEY_BLOCK, (length - start + BLOCK - 1) / BLOCK * BLOCK);
    for (int64_t first = 0; first < block->count; first += LANES) {
        const int16_t *numbers[LANES];
        for (int64_t i = 0, key = first; i < LANES; i++, key++) {
            const Entry *entry = entry_at(history, MIN(start + key, length - 1));
            if (start + key + ENTRIES_AHEAD < length)
                fetch((char *)entry_at(history, start + key + ENTRIES_AHEAD), entry_bytes(size));
            numbers[i] = entry->numbers;
            block->key_units[key] = entry->key_unit;
            block->log_value_units[key] = entry->log_value_unit;
        }
        int16_t *keys = block->keys + first / PANEL * PANEL * size + first % PANEL * 2;
        for (int64_t at = 0; at < size; at += 8) {
            ints columns[4];
            transpose_pairs(numbers, at, columns);
            UNROLLED for (int i = 0; i < 4; i++) INTS(keys + (at + 2 * i) * PANEL) = columns[i];
        }
        for (int64_t i = 0; i < LANES; i += 2)
            for (int64_t at = 0; at < size; at += PANEL)
                interleave(numbers[i] + size + at, numbers[i + 1] + size + at,
                           block->values + at * KEY_BLOCK + (first + i) * PANEL);
    }
    for (int64_t key = 0; key < block->count; key += LANES)
        FLOATS(block->inverse_value_units + key) =
            power_of_two(-FLOATS(block->log_value_units + key));
}

// Turns a query's products with a block's keys into integer weights for its values. A weight takes
// in its value's unit, and the largest is WEIGHT_PEAK. Returns what to scale the numerator by, and
// what to scale the block's share by before adding it.
typedef struct {
    float earlier, block;
} Scales;

static Scales weigh(Query *query, const KeyBlock *block, int64_t count, const int32_t *products,
                    int16_t *weights) {
    const int64_t from = query->from - block->start, to = query->to - block->start;
    if (from >= count || to <= 0) return (Scales){1, 0};
    float scores[KEY_BLOCK];
    for (int64_t i = 0; i < count; i += LANES)
        FLOATS(scores + i) =
            as_floats(INTS(products + i)) * (FLOATS(block->key_units + i) * query->unit) +
            FLOATS(block->log_value_units + i);
    for (int64_t i = 0; i < from; i++) scores[i] = -INFINITY;
    for (int64_t i = to; i < count; i++) scores[i] = -INFINITY;

    floats peaks = FLOATS(scores), totals = {0};
    for (int64_t i = LANES; i < count; i += LANES) peaks = larger(FLOATS(scores + i), peaks);
    const float peak = largest_lane(peaks);
    for (int64_t i = 0; i < count; i += PANEL) {
        const floats low = power_of_two(FLOATS(scores + i) - peak);
        const floats high = power_of_two(FLOATS(scores + i + LANES) - peak);
        totals += low * FLOATS(block->inverse_value_units + i);
        totals += high * FLOATS(block->inverse_value_units + i + LANES);
        INTS(weights + i) = narrowed(low * (float)WEIGHT_PEAK, high * (float)WEIGHT_PEAK);
    }
    const float overall = MAX(query->peak, peak);
    const floats scales = power_of_two((floats){query->peak - overall, peak - overall});
    query->peak = overall;
    query->totals = query->totals * scales[0] + totals * scales[1];
    return (Scales){scales[0], scales[1] / WEIGHT_PEAK};
}

// Takes a tile of queries, in order of position, through one block. asked: [count][size].
static void attend_block(Query *queries, const int16_t *asked, int64_t count, int64_t size,
                         KeyBlock *block) {
    const int64_t seen = queries[count - 1].to - block->start;
    if (seen <= 0 || queries[0].from >= block->start + block->count) return;
    const int64_t keys = MIN(block->count, (seen + BLOCK - 1) / BLOCK * BLOCK);
    _Alignas(CACHE_LINE) int32_t sums[TILE_ROWS][MAX(KEY_BLOCK, LARGEST_HEAD)];
    _Alignas(CACHE_LINE) int16_t weights[TILE_ROWS][KEY_BLOCK];
    Tile tile = {asked, count, .stride = size, .inputs = size, .sums_stride = sizeof *sums / 4};
    for (int64_t key = 0; key < keys; key += PANEL) {
        tile.sums = *sums + key;
        multiply(&tile, contiguous(block->keys + key * size));
    }

    Scales scales[TILE_ROWS];
    for (int64_t row = 0; row < count; row++)
        scales[row] = weigh(queries + row, block, keys, sums[row], weights[row]);

    tile.rows = *weights, tile.stride = KEY_BLOCK, tile.inputs = keys;
    for (int64_t at = 0; at < size; at += PANEL) {
        tile.sums = *sums + at;
        multiply(&tile, contiguous(block->values + at * KEY_BLOCK));
    }
    for (int64_t row = 0; row < count; row++)
        for (int64_t i = 0; i < size; i += LANES)
            FLOATS(queries[row].mixed + i) = FLOATS(queries[row].mixed + i) * scales[row].earlier +
                                             as_floats(INTS(sums[row] + i)) * scales[row].block;
}

// Replaces each query with what it attends to. They come in order of position.
static void attend(Query *queries, int64_t count, const History *history, float scale) {
    const int64_t size = history->size, length = queries[count - 1].to;
    for (int64_t at = queries->from; at < MIN(queries->from + ENTRIES_AHEAD, length); at++)
        fetch((char *)entry_at(history, at), entry_bytes(size));
    int16_t asked[count][size];
    for (Query *query = queries; query < queries + count; query++) {
        query->unit = to_fixed_point(query->mixed, size, asked[query - queries]) * scale * M_LOG2E;
        query->peak = -INFINITY, query->totals = (floats){0};
        memset(query->mixed, 0, size * sizeof(float));
    }
    KeyBlock block;
    for (int64_t start = queries->from / KEY_BLOCK * KEY_BLOCK; start < length; start += KEY_BLOCK) {
        read_block(history, start, length, &block);
        for (int64_t row = 0; row < count; row += TILE_ROWS)
            attend_block(queries + row, asked[row], MIN(TILE_ROWS, count - row), size, &block);
    }
    for (Query *query = queries; query < queries + count; query++) {
        const float share = 1 / sum_of_lanes(query->totals);
        for (int64_t i = 0; i < size; i++) query->mixed[i] *= share;
    }
}
