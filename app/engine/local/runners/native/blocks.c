// A Llama-family model's forward pass, for CPUs with AVX-512 BF16 or AVX2.
//
// No token's result depends on its neighbours in the step, to the last bit. The structures are
// mirrored in library.py. Widths are multiples of 32, and callers own all memory.
#include "basics.h"

#ifdef __AVX512BF16__
#include "avx512.h"
#else
#include "avx2.h"
#endif
#include "product.h"

typedef struct {
    const float *gain;
    double epsilon;
} Norm;

typedef struct {
    Norm norm, query_norm, key_norm;  // The last two have no gain where a model lacks them.
    Weight qkv, output;
    int64_t heads, key_heads, head_size, window;  // A window of 0 sees everything.
    double scale;
} Attention;

typedef struct {
    Norm norm;
    Weight gate_up, down;
} MLP;

typedef struct {
    Attention attention;
    MLP mlp;
} Block;

typedef struct {
    bf16 *cache;
    float *attention, *mlp, *residual;  // Taps, null where not wanted: [kept][hidden size].
} Buffers;

typedef struct {
    int64_t threads, tokens;
    operand *rows;  // Scratch for a product's input: [tokens][PADDED(widest)].
    float *sums;    // Scratch for its output: [tokens][widest].
} Work;

typedef struct {
    const int64_t *positions;  // [tokens]
    const int64_t *tables;     // [tokens]: where each token's sequence starts in `slots`.
    const int64_t *slots;      // Every sequence's cache slots, by position.
    const float *cos, *sin;    // [tokens][head size]
    int64_t capacity;          // Slots in the cache.
    int64_t kept;              // The first tokens. Of the rest, only keys and values are wanted.
} Step;

static void normalise(const Norm *norm, float *values, int64_t width) {
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < width; i++) squares += values[i] * values[i];
    const float scale = 1 / sqrtf(squares / width + norm->epsilon);
#pragma omp simd
    for (int64_t i = 0; i < width; i++) values[i] *= scale * norm->gain[i];
}

static void read_rows(const Work *work, const Norm *norm, const bf16 *hidden, int64_t width) {
#pragma omp for
    for (int64_t token = 0; token < work->tokens; token++) {
        float row[width];
        for (int64_t i = 0; i < width; i++) row[i] = widen(hidden[token * width + i]);
        normalise(norm, row, width);
        for (int64_t i = 0; i < width; i++)
            work->rows[token * PADDED(width) + i] = as_operand(row[i]);
    }
}

// Adds a half block's output to the residual stream, and copies either to its tap.
static void add_sums(const Work *work, int64_t kept, int64_t width, bf16 *hidden, float *output_tap,
                     float *residual_tap) {
#pragma omp for schedule(static)
    for (int64_t token = 0; token < work->tokens; token++) {
        const int64_t start = token * width, end = start + width;
        for (int64_t i = start; i < end; i++)
            hidden[i] = narrow(widen(hidden[i]) + widen(narrow(work->sums[i])));
        if (output_tap && token < kept)
            for (int64_t i = start; i < end; i++) output_tap[i] = widen(narrow(work->sums[i]));
        if (residual_tap && token < kept)
            for (int64_t i = start; i < end; i++) residual_tap[i] = widen(hidden[i]);
    }
}

// Turns queries and keys by their position, and files keys and values in the cache, which is
// [key heads + value heads][slots][head size].
static void rotate_and_store(const Attention *self, const Work *work, const Step *step, bf16 *cache) {
    const int64_t size = self->head_size, half = size / 2, rotated = self->heads + self->key_heads;
#pragma omp for collapse(2)
    for (int64_t token = 0; token < work->tokens; token++)
        for (int64_t head = 0; head < rotated + self->key_heads; head++) {
            float *values = work->sums + token * self->qkv.outputs + head * size;
            const float *cos = step->cos + token * size, *sin = step->sin + token * size;
            if (head < rotated) {
                const Norm *norm = head < self->heads ? &self->query_norm : &self->key_norm;
                if (norm->gain) normalise(norm, values, size);
#pragma omp simd
                for (int64_t i = 0; i < half; i++) {
                    const float first = values[i], second = values[i + half];
                    values[i] = first * cos[i] - second * sin[i];
                    values[i + half] = second * cos[i] + first * sin[i];
                }
            }
            if (head >= self->heads) {
                const int64_t slot = step->slots[step->tables[token] + step->positions[token]];
                bf16 *stored = cache + ((head - self->heads) * step->capacity + slot) * size;
                for (int64_t i = 0; i < size; i++) stored[i] = narrow(values[i]);
            }
        }
}

// Head by head, so that one key head's cache serves all its queries while it is close at hand.
static void attend_all(const Attention *self, const Work *work, const Step *step, const bf16 *cache) {
    const int64_t size = self->head_size, shared = self->heads / self->key_heads;
#pragma omp for collapse(3) schedule(static)
    for (int64_t key_head = 0; key_head < self->key_heads; key_head++)
        for (int64_t token = 0; token < work->tokens; token++)
            for (int64_t member = 0; member < shared; member++) {
                const int64_t end = step->positions[token] + 1;
                const int64_t count = self->window && end > self->window ? self->window : end;
                const int64_t *slots = step->slots + step->tables[token] + end - count;
                const int64_t at = (key_head * shared + member) * size;
                const float *query = work->sums + token * self->qkv.outputs + at;
                const bf16 *keys = cache + key_head * step->capacity * size;
                const bf16 *values = keys + self->key_heads * step->capacity * size;
                operand *out = work->rows + token * PADDED(self->output.inputs) + at;
                if (size == 64)  // The usual sizes as constants, so that their loops unroll.
                    attend(64, query, keys, values, slots, count, self->scale, out);
                else if (size == 128)
                    attend(128, query, keys, values, slots, count, self->scale, out);
                else
                    attend(size, query, keys, values, slots, count, self->scale, out);
            }
}

static void mlp(const MLP *self, const Work *work, const bf16 *hidden) {
    const int64_t width = self->down.inputs;
    read_rows(work, &self->norm, hidden, self->gate_up.inputs);
    product(&self->gate_up, work->tokens, work->rows, work->sums);
#pragma omp for
    for (int64_t token = 0; token < work->tokens; token++) {
        const float *gate = work->sums + token * 2 * width, *up = gate + width;
        operand *row = work->rows + token * PADDED(width);
#pragma omp simd
        for (int64_t i = 0; i < width; i++)
            row[i] = as_operand(gate[i] / (1 + exponential(-gate[i])) * up[i]);
    }
    product(&self->down, work->tokens, work->rows, work->sums);
}

// Takes hidden, [tokens][hidden size], through every block in place.
void forward(const Block *blocks, const Buffers *buffers, int64_t depth, const Work *all,
             const Step *step, bf16 *hidden) {
#pragma omp parallel num_threads(all->threads)
    for (int64_t layer = 0; layer < depth; layer++) {
        const Attention *attention = &blocks[layer].attention;
        const Buffers *own = &buffers[layer];
        const int64_t width = attention->qkv.inputs;
        Work work = *all;
        read_rows(&work, &attention->norm, hidden, width);
        product(&attention->qkv, work.tokens, work.rows, work.sums);
        rotate_and_store(attention, &work, step, own->cache);
        if (layer == depth - 1) work.tokens = step->kept;
        attend_all(attention, &work, step, own->cache);
        product(&attention->output, work.tokens, work.rows, work.sums);
        add_sums(&work, step->kept, width, hidden, own->attention, NULL);
        mlp(&blocks[layer].mlp, &work, hidden);
        add_sums(&work, step->kept, width, hidden, own->mlp, own->residual);
    }
}

// The final norm and the output head. logits: [tokens][vocabulary, padded to a whole panel].
void head(const Norm *norm, const Weight *self, const Work *work, const bf16 *hidden, float *logits) {
#pragma omp parallel num_threads(work->threads)
    {
        read_rows(work, norm, hidden, self->inputs);
        product(self, work->tokens, work->rows, logits);
    }
}
