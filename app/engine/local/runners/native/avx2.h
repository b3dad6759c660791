// The inner loops of avx512.h for AVX2, which has no bfloat16 arithmetic.
//
// Products are in 16-bit fixed point, at twice the pace of float32. Each row, of a weight or of an
// input, is scaled to one Euclidean length, so by Cauchy-Schwarz no sum leaves 32 bits. That keeps
// about 11 bits of a typical value, where bfloat16 keeps 8.

#ifdef __AVX512BW__
enum { PANEL = 32, TILE_ROWS = 12, ROW_LENGTH = 46000 };
#else
enum { PANEL = 16, TILE_ROWS = 6, ROW_LENGTH = 46000 };
#endif

typedef float operand;

INLINE operand as_operand(float number) { return number; }

// In place: a row becomes integers, and the value of their unit goes in the row's padding.
static void prepare_rows(float *rows, int64_t tokens, int64_t width) {
#pragma omp for
    for (int64_t token = 0; token < tokens; token++) {
        float *row = rows + token * PADDED(width), squares = 0, peak = 1e-30f;
#pragma omp simd reduction(+ : squares) reduction(max : peak)
        for (int64_t i = 0; i < width; i++) {
            squares += row[i] * row[i];
            peak = fabsf(row[i]) > peak ? fabsf(row[i]) : peak;
        }
        const float by_peak = peak / INT16_MAX, by_length = sqrtf(squares) / ROW_LENGTH;
        const float unit = by_peak > by_length ? by_peak : by_length;  // A NaN stays one.
        int16_t integers[width];
        for (int64_t i = 0; i < width; i++) integers[i] = (int32_t)rintf(row[i] / unit);
        memcpy(row, integers, sizeof integers);
        row[width] = unit;
    }
}

#ifdef __AVX512BW__  // The same sums, in registers twice as wide and twice as many.
INLINE void tile(const int rows, const Weight *linear, int64_t column, const float *in, float *out,
                 const char *ahead, int64_t pace) {
    const int64_t inputs = linear->inputs, outputs = linear->outputs, stride = PADDED(inputs);
    const __m512i *weight = (const __m512i *)(linear->weight + column * inputs);
    __m512i low[TILE_ROWS] = {0}, high[TILE_ROWS] = {0};
    for (const float *pair = in; pair < in + inputs / 2; pair++, weight += 2, ahead += pace) {
        _mm_prefetch(ahead, _MM_HINT_T1);
        _mm_prefetch(ahead + 64, _MM_HINT_T1);
        const __m512i left = _mm512_loadu_si512(weight), right = _mm512_loadu_si512(weight + 1);
#pragma GCC unroll 12
        for (int row = 0; row < rows; row++) {
            __m512i pairs, products;
            // Given intrinsics, gcc copies every sum at every turn.
            __asm__ volatile("vpbroadcastd %4, %2; vpmaddwd %2, %5, %3; vpaddd %3, %0, %0;"
                             "vpmaddwd %2, %6, %2; vpaddd %2, %1, %1"
                             : "+v"(low[row]), "+v"(high[row]), "=&v"(pairs), "=&v"(products)
                             : "m"(pair[row * stride]), "v"(left), "v"(right));
        }
    }
#pragma GCC unroll 12
    for (int row = 0; row < rows; row++)
        for (int64_t at = column; at < column + PANEL; at += 16) {
            const __m512 sums = _mm512_cvtepi32_ps(at == column ? low[row] : high[row]);
            const __m512 units = _mm512_loadu_ps(linear->units + at) * in[row * stride + inputs];
            _mm512_storeu_ps(out + row * outputs + at,
                             _mm512_fmadd_ps(sums, units, _mm512_loadu_ps(linear->bias + at)));
        }
}
#else
INLINE void tile(const int rows, const Weight *linear, int64_t column, const float *in, float *out,
                 const char *ahead, int64_t pace) {
    const int64_t inputs = linear->inputs, outputs = linear->outputs, stride = PADDED(inputs);
    const __m256i *weight = (const __m256i *)(linear->weight + column * inputs);
    __m256i low[TILE_ROWS] = {0}, high[TILE_ROWS] = {0};
    for (const float *pair = in; pair < in + inputs / 2; pair++, weight += 2, ahead += pace) {
        _mm_prefetch(ahead, _MM_HINT_T1);
        const __m256i left = _mm256_loadu_si256(weight), right = _mm256_loadu_si256(weight + 1);
#pragma GCC unroll 6
        for (int row = 0; row < rows; row++) {
            __m256i pairs, products;
            // All 16 registers are in use. Given intrinsics, gcc runs out of them and spills.
            __asm__ volatile("vpbroadcastd %4, %2; vpmaddwd %2, %5, %3; vpaddd %3, %0, %0;"
                             "vpmaddwd %2, %6, %2; vpaddd %2, %1, %1"
                             : "+x"(low[row]), "+x"(high[row]), "=&x"(pairs), "=&x"(products)
                             : "m"(pair[row * stride]), "x"(left), "x"(right));
        }
    }
#pragma GCC unroll 6
    for (int row = 0; row < rows; row++)
        for (int64_t at = column; at < column + PANEL; at += 8) {
            const __m256 sums = _mm256_cvtepi32_ps(at == column ? low[row] : high[row]);
            const __m256 units = _mm256_loadu_ps(linear->units + at) * in[row * stride + inputs];
            _mm256_storeu_ps(out + row * outputs + at,
                             _mm256_fmadd_ps(sums, units, _mm256_loadu_ps(linear->bias + at)));
        }
}
#endif

// The first, and the second, of each of eight pairs of bfloat16.
INLINE __m256 firsts(const bf16 *pairs) {
    return (__m256)_mm256_slli_epi32(_mm256_loadu_si256((const __m256i *)pairs), 16);
}

INLINE __m256 seconds(const bf16 *pairs) {
    return (__m256)(_mm256_loadu_si256((const __m256i *)pairs) & _mm256_set1_epi32(~0xffff));
}

INLINE float sum_of(__m256 eight) {
    __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    four += _mm_movehl_ps(four, four);
    return four[0] + four[1];
}

INLINE void attend(const int64_t size, const float *query, const bf16 *keys, const bf16 *values,
                   const int64_t *slots, int64_t count, float scale, float *out) {
    __m256 asked[LARGEST_HEAD / 16][2], mixed[LARGEST_HEAD / 16][2] = {0};  // Firsts and seconds.
    for (int64_t i = 0; i < size; i++) asked[i / 16][i % 2][i / 2 % 8] = query[i] * scale;
    float peak = -INFINITY, total = 0, weights[KEY_CHUNK];

    for (; count > 0; count -= KEY_CHUNK, slots += KEY_CHUNK) {
        const int64_t chunk = count < KEY_CHUNK ? count : KEY_CHUNK;
        const float old_peak = peak;
        for (int64_t key = 0; key < chunk; key++) {
            const int64_t later = slots[key + KEYS_AHEAD < count ? key + KEYS_AHEAD : key];
            for (int64_t i = 0; i < size; i += 32) {
                _mm_prefetch(keys + later * size + i, _MM_HINT_T0);
                _mm_prefetch(values + slots[key] * size + i, _MM_HINT_T1);
            }
            __m256 even = {0}, odd = {0};
            for (int64_t part = 0; part < size / 16; part++) {
                const bf16 *pairs = keys + slots[key] * size + part * 16;
                even = _mm256_fmadd_ps(asked[part][0], firsts(pairs), even);
                odd = _mm256_fmadd_ps(asked[part][1], seconds(pairs), odd);
            }
            weights[key] = sum_of(even + odd);
            peak = weights[key] > peak ? weights[key] : peak;
        }
        const float shrink = exponential(old_peak - peak);
        total *= shrink;
#pragma omp simd reduction(+ : total)
        for (int64_t key = 0; key < chunk; key++)
            total += weights[key] = exponential(weights[key] - peak);
        for (int64_t part = 0; part < size / 16; part++)
            mixed[part][0] *= shrink, mixed[part][1] *= shrink;
        for (int64_t key = 0; key < chunk; key++)
            for (int64_t part = 0; part < size / 16; part++) {
                const bf16 *pairs = values + slots[key] * size + part * 16;
                mixed[part][0] += weights[key] * firsts(pairs);
                mixed[part][1] += weights[key] * seconds(pairs);
            }
    }
    for (int64_t i = 0; i < size; i++) out[i] = mixed[i / 16][i % 2][i / 2 % 8] / total;
}
