// A Llama-like model's forward pass, from token ids to logits.
//
// No token's result depends on its neighbours in the step, or on the threads, to the last bit. The
// structures are mirrored in structures.py. Widths are multiples of 32, and callers own all memory.
#include <omp.h>

#include "attention.h"
#include "product.h"

typedef struct {
    const float *gain;  // Null where the model has no such norm.
    int64_t width;
    double epsilon;
} Norm;

typedef struct {
    Norm before, after, query_norm, key_norm;
    Weight qkv, output;
    int64_t window;  // 0 sees everything.
    int64_t rotates;
    double scale;
} Attention;

typedef struct {
    Norm before, after;
    Weight gate_up, down;
} MLP;

typedef struct {
    Attention attention;
    MLP mlp;
} Layer;

typedef struct {
    Weight embedding, head;
    Norm norm;
    const Layer *layers;
    const float *frequencies;  // [head size / 2]
    double rotation_scale;
    int64_t depth, heads, key_heads, head_size, vocabulary;
} Network;

// Neighbouring tokens of one sequence, with at most MOST_QUERIES queries for a key head.
typedef struct {
    int64_t token, count;
    int64_t position;  // Of the first.
    int64_t table;     // Where the sequence starts in `slots`.
} Run;

typedef struct {
    float *attention, *mlp, *residual;  // [kept tokens][hidden size], or null where not wanted.
} Taps;

typedef struct {
    float likeliest, log_total, entropy;
} Summary;

typedef struct {
    int64_t threads, tokens, runs, predictions;
    int64_t kept_tokens, kept_runs;  // The first. Of the rest, only keys and values are wanted.
    int64_t capacity, stride;        // Slots in the cache, and int16 from one of `rows` to the next.
    const int64_t *ids, *owners;     // [tokens]: the second is each token's run.
    const Run *run;
    const int64_t *slots;       // Every sequence's cache slots, by position.
    const int64_t *predicting;  // [predictions]: the tokens that get logits.
    const Taps *taps;           // [depth]
    char *cache;                // Entries: [depth][key heads][capacity]
    float *logits;              // [predictions][head's outputs]
    Summary *summaries;         // [predictions]
    // Scratch.
    float *hidden, *rotations;  // [tokens][hidden size], [tokens][head size]
    float *sums, *units;        // [tokens][most outputs], [tokens]
    int16_t *rows, *room;       // [tokens][stride], [threads][stride * PANEL]
} Step;

// One thread's view of a pass.
typedef struct {
    const Network *network;
    const Step *step;
    Member member;
    Rows rows;
    int16_t *room;
    int64_t tokens, runs;  // That are still in the pass.
} Pass;

// For the caller.
const int64_t panel = PANEL, most_queries = MOST_QUERIES;

// Normalises each `norm->width` of the values on its own. `in` and `out` may be the same.
static void normalise(const Norm *norm, const float *in, int64_t count, float *out) {
    for (const float *end = in + count; in < end; in += norm->width, out += norm->width) {
        const float scale = 1 / sqrtf(sum_of_squares(in, norm->width) / norm->width + norm->epsilon);
        for (int64_t i = 0; i < norm->width; i += LANES)
            FLOATS(out + i) = FLOATS(in + i) * scale * FLOATS(norm->gain + i);
    }
}

// Rounds to bfloat16, which is what such a model's activations are, and how they are stored.
static void copy_to_tap(const float *row, int64_t width, float *tap) {
    for (int64_t i = 0; i < width; i += LANES) {
        const ints bits = INTS(row + i), is_number = FLOATS(row + i) == FLOATS(row + i);
        INTS(tap + i) = (bits + (is_number & (0x7fff + (bits >> 16 & 1)))) & ~0xffff;
    }
}

static int64_t position_of(const Step *step, int64_t token) {
    const Run *run = step->run + step->owners[token];
    return run->position + token - run->token;
}

static History history_of(const Pass *pass, int64_t layer, int64_t key_head, const Run *run) {
    const int64_t size = pass->network->head_size, head = layer * pass->network->key_heads + key_head;
    char *entries = pass->step->cache + head * pass->step->capacity * entry_bytes(size);
    return (History){entries, pass->step->slots + run->table, size};
}

static void embed(Pass *pass) {
    const Network *network = pass->network;
    const Step *step = pass->step;
    const int64_t width = network->embedding.inputs, half = network->head_size / 2;
    SHARED(&pass->member, token, pass->tokens) {
        read_output(&network->embedding, step->ids[token], step->hidden + token * width);
        float *cos = step->rotations + token * 2 * half, *sin = cos + half;
        for (int64_t i = 0; i < half; i++) {
            const float angle = position_of(step, token) * network->frequencies[i];
            cos[i] = cosf(angle) * network->rotation_scale;
            sin[i] = sinf(angle) * network->rotation_scale;
        }
    }
}

// Makes a token's residual stream one row of the next product's input.
static void read_hidden(const Pass *pass, const Norm *norm, int64_t token, int64_t row) {
    const int64_t width = pass->network->embedding.inputs;
    const float *hidden = pass->step->hidden + token * width;
    float normalised[width];
    if (norm->gain) normalise(norm, hidden, width, normalised);
    set_row(&pass->rows, row, norm->gain ? normalised : hidden, width);
}

static void project(Pass *pass, const Weight *weight) {
    product(&pass->member, weight, &pass->rows, pass->tokens, pass->room, pass->step->sums);
}

// Adds half a layer's output to the residual stream, and copies either to its tap.
static void add_output(Pass *pass, const Norm *norm, float *output_tap, float *residual_tap) {
    const Step *step = pass->step;
    const int64_t width = pass->network->embedding.inputs;
    SHARED(&pass->member, token, pass->tokens) {
        float *output = step->sums + token * width, *hidden = step->hidden + token * width;
        const int kept = token < step->kept_tokens;
        if (output_tap && kept) copy_to_tap(output, width, output_tap + token * width);
        if (norm->gain) normalise(norm, output, width, output);
        for (int64_t i = 0; i < width; i += LANES) FLOATS(hidden + i) += FLOATS(output + i);
        if (residual_tap && kept) copy_to_tap(hidden, width, residual_tap + token * width);
    }
}

static void rotate(float *head, const float *cos, int64_t half) {
    const float *sin = cos + half;
    for (int64_t i = 0; i < half; i += LANES) {
        const floats first = FLOATS(head + i), second = FLOATS(head + half + i);
        FLOATS(head + i) = first * FLOATS(cos + i) - second * FLOATS(sin + i);
        FLOATS(head + half + i) = second * FLOATS(cos + i) + first * FLOATS(sin + i);
    }
}

// Turns queries and keys by their position, and files keys and values in the cache.
static void rotate_and_remember(Pass *pass, const Attention *self, int64_t layer) {
    const Step *step = pass->step;
    const int64_t size = pass->network->head_size, key_heads = pass->network->key_heads;
    SHARED(&pass->member, token, pass->tokens) {
        float *queries = step->sums + token * self->qkv.outputs;
        float *keys = queries + self->output.inputs, *values = keys + key_heads * size;
        if (self->query_norm.gain) normalise(&self->query_norm, queries, keys - queries, queries);
        if (self->key_norm.gain) normalise(&self->key_norm, keys, values - keys, keys);
        for (float *head = queries; self->rotates && head < values; head += size)
            rotate(head, step->rotations + token * size, size / 2);
        for (int64_t head = 0; head < key_heads; head++) {
            const History history = history_of(pass, layer, head, step->run + step->owners[token]);
            remember(&history, position_of(step, token), keys + head * size, values + head * size);
        }
    }
}

// A task is one run's queries for one key head, so that they share one reading of its cache.
static void attend_all(Pass *pass, const Attention *self, int64_t layer) {
    const Network *network = pass->network;
    const int64_t size = network->head_size, shared = network->heads / network->key_heads;
    SHARED(&pass->member, task, network->key_heads * pass->runs) {
        const int64_t key_head = task / pass->runs;
        const Run *run = pass->step->run + task % pass->runs;
        Query queries[MOST_QUERIES], *query = queries;
        for (int64_t i = 0; i < run->count; i++)
            for (int64_t head = key_head * shared; head < (key_head + 1) * shared; head++, query++) {
                query->mixed = pass->step->sums + (run->token + i) * self->qkv.outputs + head * size;
                query->to = run->position + i + 1;
                query->from = self->window ? MAX(query->to - self->window, 0) : 0;
            }
        const History history = history_of(pass, layer, key_head, run);
        attend(queries, query - queries, &history, self->scale);
    }
}

static void attention(Pass *pass, const Attention *self, int64_t layer) {
    const Step *step = pass->step;
    SHARED(&pass->member, token, pass->tokens) read_hidden(pass, &self->before, token, token);
    project(pass, &self->qkv);
    rotate_and_remember(pass, self, layer);
    if (layer == pass->network->depth - 1)
        pass->tokens = step->kept_tokens, pass->runs = step->kept_runs;
    attend_all(pass, self, layer);
    SHARED(&pass->member, token, pass->tokens)
        set_row(&pass->rows, token, step->sums + token * self->qkv.outputs, self->output.inputs);
    project(pass, &self->output);
    add_output(pass, &self->after, step->taps[layer].attention, NULL);
}

static void mlp(Pass *pass, const MLP *self, const Taps *taps) {
    const int64_t width = self->down.inputs;
    SHARED(&pass->member, token, pass->tokens) read_hidden(pass, &self->before, token, token);
    project(pass, &self->gate_up);
    SHARED(&pass->member, token, pass->tokens) {
        const float *gates = pass->step->sums + token * 2 * width, *ups = gates + width;
        float gated[width];
        for (int64_t i = 0; i < width; i += LANES) {
            const floats gate = FLOATS(gates + i), bounded = larger((floats){0} - 80, gate);
            const floats silu = gate / (1 + power_of_two(bounded * (float)-M_LOG2E));
            FLOATS(gated + i) = silu * FLOATS(ups + i);
        }
        set_row(&pass->rows, token, gated, width);
    }
    project(pass, &self->down);
    add_output(pass, &self->after, taps->mlp, taps->residual);
}

// What sampling needs of every row of logits. Those past the vocabulary are padding.
static Summary summarise(float *logits, int64_t vocabulary, int64_t padded) {
    for (int64_t i = vocabulary; i < padded; i++) logits[i] = -1e30f;
    floats peaks = FLOATS(logits), totals = {0}, moments = {0};
    for (int64_t i = 0; i < padded; i += LANES) peaks = larger(FLOATS(logits + i), peaks);
    const float peak = largest_lane(peaks);
    int64_t likeliest = 0;
    while (likeliest < vocabulary - 1 && logits[likeliest] != peak) likeliest++;
    for (int64_t i = 0; i < padded; i += LANES) {
        const floats below = FLOATS(logits + i) - peak, weight = power_of_two(below * (float)M_LOG2E);
        totals += weight, moments += weight * below;
    }
    const float total = sum_of_lanes(totals), log_total = logf(total);
    return (Summary){likeliest, peak + log_total, log_total - sum_of_lanes(moments) / total};
}

static void predict(Pass *pass) {
    const Network *network = pass->network;
    const Step *step = pass->step;
    const Weight *head = &network->head;
    SHARED(&pass->member, row, step->predictions)
        read_hidden(pass, &network->norm, step->predicting[row], row);
    product(&pass->member, head, &pass->rows, step->predictions, pass->room, step->logits);
    SHARED(&pass->member, row, step->predictions)
        step->summaries[row] =
            summarise(step->logits + row * head->outputs, network->vocabulary, head->outputs);
}

// OpenMP only lends its threads, which are PyTorch's too. team.h shares the work among them.
void forward(const Network *network, const Step *step) {
    Team team = {.size = step->threads};
#pragma omp parallel num_threads(step->threads)
    {
        int16_t *room = step->room + omp_get_thread_num() * step->stride * PANEL;
        const Rows rows = {step->rows, step->units, step->stride};
        Pass pass = {network, step, {&team}, rows, room, step->tokens, step->runs};
        embed(&pass);
        for (int64_t layer = 0; layer < network->depth; layer++) {
            attention(&pass, &network->layers[layer].attention, layer);
            mlp(&pass, &network->layers[layer].mlp, &step->taps[layer]);
        }
        predict(&pass);
    }
}
