// The inner loops for AVX-512 BF16, which multiplies pairs of bfloat16 as they are.

enum { PANEL = 32, TILE_ROWS = 12, ROW_LENGTH = 0 };

typedef bf16 operand;  // What a product's input rows hold.

INLINE operand as_operand(float number) { return narrow(number); }

INLINE void prepare_rows(bf16 *rows, int64_t tokens, int64_t width) {}

// `rows` is a constant at each call, so the sums stay in registers. While it computes, a tile
// fetches its share of the next panel, `pace` bytes a step: memory and arithmetic overlap.
INLINE void tile(const int rows, const Weight *linear, int64_t column, const bf16 *in, float *out,
                 const char *ahead, int64_t pace) {
    const int64_t inputs = linear->inputs, outputs = linear->outputs;
    const bf16 *weight = linear->weight + column * inputs;
    __m512 low[TILE_ROWS], high[TILE_ROWS];
#pragma GCC unroll 12
    for (int row = 0; row < rows; row++) {
        low[row] = _mm512_loadu_ps(linear->bias + column);
        high[row] = _mm512_loadu_ps(linear->bias + column + 16);
    }
    for (int64_t input = 0; input < inputs; input += 2, weight += 2 * PANEL, ahead += pace) {
        _mm_prefetch(ahead, _MM_HINT_T1);
        _mm_prefetch(ahead + 64, _MM_HINT_T1);
        __m512bh first = (__m512bh)_mm512_loadu_si512(weight);
        __m512bh second = (__m512bh)_mm512_loadu_si512(weight + PANEL);
#pragma GCC unroll 12
        for (int row = 0; row < rows; row++) {
            int32_t pair;
            memcpy(&pair, in + row * PADDED(inputs) + input, sizeof pair);
            __m512bh pairs = (__m512bh)_mm512_set1_epi32(pair);
            low[row] = _mm512_dpbf16_ps(low[row], pairs, first);
            high[row] = _mm512_dpbf16_ps(high[row], pairs, second);
        }
    }
#pragma GCC unroll 12
    for (int row = 0; row < rows; row++) {
        _mm512_storeu_ps(out + row * outputs + column, low[row]);
        _mm512_storeu_ps(out + row * outputs + column + 16, high[row]);
    }
}

// One query against `count` cached tokens, read where they lie. The softmax runs a chunk at a
// time, rescaling what came before, so a context of any length fits on the stack.
INLINE void attend(const int64_t size, const float *query, const bf16 *keys, const bf16 *values,
                   const int64_t *slots, int64_t count, float scale, bf16 *out) {
    bf16 narrowed[LARGEST_HEAD];
    for (int64_t i = 0; i < size; i++) narrowed[i] = narrow(query[i]);
    __m512 even[LARGEST_HEAD / 32], odd[LARGEST_HEAD / 32];
    for (int64_t part = 0; part < size / 32; part++) even[part] = odd[part] = _mm512_setzero_ps();
    float peak = -INFINITY, total = 0, weights[KEY_CHUNK];

    for (; count > 0; count -= KEY_CHUNK, slots += KEY_CHUNK) {
        const int64_t chunk = count < KEY_CHUNK ? count : KEY_CHUNK;
        const float old_peak = peak;
        for (int64_t key = 0; key < chunk; key++) {
            const int64_t later = slots[key + KEYS_AHEAD < count ? key + KEYS_AHEAD : key];
            __m512 dot = _mm512_setzero_ps();
            for (int64_t i = 0; i < size; i += 32) {
                _mm_prefetch(keys + later * size + i, _MM_HINT_T0);
                _mm_prefetch(values + slots[key] * size + i, _MM_HINT_T1);
                dot = _mm512_dpbf16_ps(dot, (__m512bh)_mm512_loadu_si512(narrowed + i),
                                       (__m512bh)_mm512_loadu_si512(keys + slots[key] * size + i));
            }
            weights[key] = _mm512_reduce_add_ps(dot) * scale;
            peak = weights[key] > peak ? weights[key] : peak;
        }
        const float shrink = exponential(old_peak - peak);
        total *= shrink;
#pragma omp simd reduction(+ : total)
        for (int64_t key = 0; key < chunk; key++)
            total += weights[key] = exponential(weights[key] - peak);
        for (int64_t part = 0; part < size / 32; part++) even[part] *= shrink, odd[part] *= shrink;
        for (int64_t key = 0; key < chunk; key++)
            for (int64_t part = 0; part < size / 32; part++) {
                const __m512i pairs = _mm512_loadu_si512(values + slots[key] * size + part * 32);
                even[part] += weights[key] * (__m512)_mm512_slli_epi32(pairs, 16);
                odd[part] += weights[key] * (__m512)(pairs & _mm512_set1_epi32(~0xffff));
            }
    }
    for (int64_t part = 0; part < size / 32; part++) {
        const __m512i low = _mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(even[part] / total));
        const __m512i high = _mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(odd[part] / total));
        _mm512_storeu_si512(out + part * 32, low | _mm512_slli_epi32(high, 16));
    }
}
