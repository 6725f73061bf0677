#include "export/gguf_tensors.h"

#include <math.h>
#include <string.h>

enum { PIECE_VALUES = 1 << 20 };

/* ---- The list ---- */

/* For a stable sort, which brings the experts of each matrix together. */
static int compare_parts(const void *left, const void *right)
{
    const HpPart *a = left, *b = right;
    if (a->block != b->block)
        return a->block < b->block ? -1 : 1;
    return (hp_part_is_expert(a) ? (int)a->role : 0) - (hp_part_is_expert(b) ? (int)b->role : 0);
}

/* What has a row for each token loses those past the last token. hairpin leaves them out of the
 * softmax, and llama.cpp would sample them. */
static size_t count_kept_rows(const HpGgufJob *job, const HpPart *part)
{
    bool is_by_token =
        part->role == HP_EMBEDDING || part->role == HP_HEAD || part->role == HP_LAYER_EMBEDDING;
    return is_by_token ? job->model->n_tokens : part->n_rows;
}

static HpTensor stored_shape(const HpGgufJob *job, const HpPart *part)
{
    const HpModelConfig *config = &job->model->config;
    HpTensor stored = {part->gguf_name, count_kept_rows(job, part), part->tensor.cols,
                       part->tensor.is_vector || part->role == HP_SHARED_ROUTER};
    if (part->kind != HP_BLOCK_MAMBA)
        return stored;
    if (part->role == HP_A_LOG || part->role == HP_SKIP)
        return (HpTensor){stored.name, stored.cols, 1, false};
    if (part->role == HP_INNER_NORM)
        return (HpTensor){stored.name, config->scan.n_key_heads,
                          stored.cols / config->scan.n_key_heads, false};
    return stored;
}

static void declare_part(const HpGgufJob *job, const HpPart *part)
{
    HpTensor stored = stored_shape(job, part);
    HpGgmlType type = job->type;
    if (part->tensor.is_vector || part->role == HP_CONV || part->role == HP_ROUTER ||
        part->role == HP_SHARED_ROUTER)
        type = HP_GGML_F32;
    else if (type == HP_GGML_Q8_0 && stored.cols % HP_Q8_0_BLOCK_VALUES != 0)
        type = HP_GGML_BF16;
    bool is_expert = hp_part_is_expert(part);
    if (part->expert == 0)
        hp_gguf_declare_stack(job->file, &stored, is_expert ? job->model->config.experts.n : 1,
                              type);
}

/* ---- Orders that differ ---- */

/* From `first` on, features lie in n_outer x n_inner groups of `size`, again and again. llama.cpp
 * wants the two axes swapped. */
typedef struct {
    size_t first, n_outer, n_inner, size;
    bool is_of_columns; /* otherwise of rows, or of a vector's values */
} Swap;

/* In transformers, rope rotates a head's outputs i and i + head_dim / 2 together, and for some
 * families llama.cpp rotates neighbours. Queries and keys are reordered alike, so their products
 * stay the same.
 *
 * In transformers, DeltaNet's value heads that share a key head follow each other, and in llama.cpp
 * the key heads take turns. */
static Swap swap_of(const HpGgufJob *job, const HpPart *part)
{
    const HpModelConfig *config = &job->model->config;
    if (job->shape.rotates_neighbours && (part->role == HP_Q || part->role == HP_K))
        return (Swap){0, 2, config->head_dim / 2, 1, false};
    if (part->kind != HP_BLOCK_DELTA_NET || part->role == HP_NORM || part->role == HP_INNER_NORM)
        return (Swap){0};
    Swap swap = {0, config->scan.n_key_heads, config->scan.n_heads / config->scan.n_key_heads,
                 config->scan.value_dim, part->role == HP_OUT};
    if (part->role == HP_IN || part->role == HP_CONV)
        swap.first = 2 * config->scan.n_key_heads * config->scan.key_dim;
    else if (part->role != HP_GATE && part->role != HP_OUT)
        swap.size = 1;
    return swap;
}

/* The feature of transformers' that llama.cpp has at this place. */
static size_t source_of(Swap swap, size_t place)
{
    if (swap.size == 0 || place < swap.first)
        return place;
    size_t within = (place - swap.first) % (swap.n_outer * swap.n_inner * swap.size);
    size_t group = within / swap.size;
    size_t source = group % swap.n_outer * swap.n_inner + group / swap.n_outer;
    return place - within + source * swap.size + within % swap.size;
}

static void swap_columns(Swap swap, float *values, size_t n_rows, size_t cols)
{
    g_autofree float *original = g_memdup2(values, n_rows * cols * sizeof *values);
    for (size_t i = 0; i < n_rows * cols; i++)
        values[i] = original[i - i % cols + source_of(swap, i % cols)];
}

/* ---- Values ---- */

/* Reads the part's rows in llama.cpp's order. Rows that are reordered are read whole. */
static bool read_piece(const HpGgufJob *job, const HpPart *part, Swap swap, size_t first_row,
                       size_t n_rows, float *values, GError **error)
{
    const HpTensor *tensor = &part->tensor;
    size_t cols = tensor->cols;
    if (!job->weights.read(job->weights.data, tensor->name, tensor->rows, cols,
                           part->first_row + first_row, n_rows, values, error))
        return false;
    if (swap.size && (swap.is_of_columns || tensor->is_vector)) {
        swap_columns(swap, values, n_rows, cols);
    } else if (swap.size) {
        g_autofree float *original = g_memdup2(values, n_rows * cols * sizeof *values);
        for (size_t row = 0; row < n_rows; row++)
            memcpy(values + row * cols,
                   original + (source_of(swap, first_row + row) - first_row) * cols,
                   cols * sizeof *values);
    }
    return true;
}

/* The rows that may be read at once, so that no reordering crosses two pieces. */
static size_t count_piece_rows(const HpPart *part, Swap swap)
{
    if (swap.first > 0)
        return part->n_rows;
    size_t unit = swap.size && !swap.is_of_columns ? swap.n_outer * swap.n_inner * swap.size : 1;
    return MIN(MAX(PIECE_VALUES / part->tensor.cols / unit, 1) * unit, part->n_rows);
}

static bool write_part(const HpGgufJob *job, const HpPart *part, GError **error)
{
    Swap swap = swap_of(job, part);
    size_t cols = part->tensor.cols, n_rows = count_kept_rows(job, part);
    size_t piece_rows = count_piece_rows(part, swap), stored_cols = stored_shape(job, part).cols;
    float offset = hp_role_takes_offset(part->role) ? job->model->config.norm_offset : 0;
    g_autofree float *values = g_new(float, piece_rows *cols);
    for (size_t row = 0; row < n_rows; row += piece_rows) {
        size_t n = MIN(piece_rows, n_rows - row);
        if (!read_piece(job, part, swap, row, n, values, error))
            return false;
        for (size_t i = 0; offset != 0 && i < cols; i++)
            values[i] += offset;
        for (size_t i = 0; part->role == HP_A_LOG && i < cols; i++)
            values[i] = -expf(values[i]);
        if (!hp_gguf_add_rows(job->file, values, n * cols / stored_cols, error)) {
            g_prefix_error(error, "%s: ", part->tensor.name);
            return false;
        }
    }
    return true;
}

/* A pair that doesn't turn gets a divisor that all but stops it. */
static bool write_rope_divisors(const HpGgufJob *job, size_t head_dim, GError **error)
{
    const HpRopeConfig *rope = &job->model->config.rope;
    g_autofree float *divisors = g_new(float, head_dim / 2);
    for (size_t i = 0; i < head_dim / 2; i++) {
        double frequency = pow(rope->theta, -2.0 * (double)i / (double)head_dim);
        divisors[i] = (float)(1 / fmax(hp_rope_scaling(rope, head_dim, i, frequency), 1e-30));
    }
    return hp_gguf_add_rows(job->file, divisors, 1, error);
}

bool hp_gguf_write_tensors(const HpGgufJob *job, const char *path, GError **error)
{
    const HpModelConfig *config = &job->model->config;
    g_autoptr(HpLayout) layout = hp_layout_new(config);
    g_array_sort(layout->parts, compare_parts);
    const HpPart *parts = &g_array_index(layout->parts, HpPart, 0);
    size_t head_dim = config->full_head_dim ? config->full_head_dim : config->head_dim;
    bool has_divisors = hp_rope_needs_divisors(&config->rope);
    if (has_divisors)
        hp_gguf_declare(job->file, &(HpTensor){"rope_freqs.weight", 1, head_dim / 2, true},
                        HP_GGML_F32);
    for (guint i = 0; i < layout->parts->len; i++)
        declare_part(job, &parts[i]);
    if (!hp_gguf_start(job->file, path, error) ||
        (has_divisors && !write_rope_divisors(job, head_dim, error)))
        return false;
    for (guint i = 0; i < layout->parts->len; i++)
        if (!write_part(job, &parts[i], error))
            return false;
    return true;
}
