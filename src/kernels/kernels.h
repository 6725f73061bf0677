/* The table of operations that the engine is written in.
 *
 * Floats, matrices and pages lie in the device's memory: callers may offset such a pointer but
 * never read through it. Indices, spans and picks lie in the caller's. Rows are dense.
 *
 * On a CPU, every result is summed in an order that depends neither on the other rows of the call
 * nor on the number of threads. On a GPU, the order of a product depends on its number of rows. */
#pragma once

#include "kernels/recurrent.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HP_PAGE_TOKENS = 16, /* a cache page holds the positions from a multiple of this */
    HP_PACK_ROWS = 16,   /* a matrix is packed in parts that start at a multiple of this */
    HP_MAX_HEAD_DIM = 512,
    HP_GPU_STATE_DIM = 128, /* HP_MAX_STATE_DIM on a GPU, which keeps a state in registers */
    HP_MAX_RANK = 512,
};

enum { HP_BLOCK_WEIGHTS = 32 }; /* consecutive inputs of a quantised matrix that share a scale */

typedef struct HpDevice HpDevice;

/* A matrix, packed in the kernel set's own layout. Zeroed memory is a valid matrix of zeros. */
typedef struct {
    void *data;
    size_t n_out, n_in;
    size_t pitch; /* for a GPU only: values from one stored row to the next; 0 if dense */
} HpMatrix;

/* A weight with the two matrices of its adapter. */
typedef struct {
    HpMatrix weight, down, up;
} HpAdapted;

typedef struct {
    HpMatrix matrix;
    const float *rows; /* n_rows x n_in */
    size_t first_row, n_rows;
} HpPack;

/* y = x W' + low up' + bias + add, where low = scale x down'. */
typedef struct {
    float *y;
    const float *x;
    size_t n_rows;
    HpMatrix weight;
    const float *bias, *add; /* optional; add may be y */
    HpMatrix down, up;       /* optional: an adapter, which on a GPU comes from place_adapted */
    float scale;
    float *low;         /* out, n_rows x rank, with an adapter */
    bool is_transposed; /* for a GPU only: each matrix's data is that of its transpose */
} HpLinear;

/* sum += dy' x, a sum of outer products: the gradient of a linear layer's weight. Here and above, '
 * is the transpose. */
typedef struct {
    float *sum; /* n_out x n_in */
    const float *dy, *x;
    size_t n_rows, n_out, n_in;
} HpOuter;

/* RMS norm: y = (offset + weight) x / rms(x). Backward sets dx = add + the gradient of x, and adds
 * the weight's gradient to dweight. */
typedef struct {
    const float *x, *weight;
    size_t n_rows, width;
    float eps, offset;
    float *y;
    const float *dy, *add; /* add is optional; dx may be either */
    float *dx, *dweight;   /* dweight is optional */
} HpNorm;

/* HP_GELU is the approximation by tanh: x sigmoid(HP_GELU_LINEAR x + HP_GELU_CUBIC x^3). */
typedef enum { HP_SILU, HP_GELU, HP_SIGMOID, HP_TANH, HP_SQUARED_RELU, HP_IDENTITY } HpActivation;
#define HP_GELU_LINEAR 1.59576912F
#define HP_GELU_CUBIC (HP_GELU_LINEAR * 0.044715F)

/* y = activation(gate) up, where a NULL `up` stands for ones. Backward: gate and up become their
 * gradients, given dy. */
typedef struct {
    float *gate, *up;
    size_t n;
    float *y;
    const float *dy;
    size_t activation; /* an HpActivation, widened so that a GPU's argument has no padding */
} HpGlu;

/* to = factor from + add, on `width` columns of rows that lie a pitch apart. `add` is optional, and
 * lies as `to` does. `to` may be either of the others. */
typedef struct {
    float *to;
    const float *from, *add;
    size_t n_rows, width, to_pitch, from_pitch;
    double factor;
} HpColumns;

/* Rotary position embedding (RoPE) of each head of each row, in place. The inverse rotation gives
 * the gradient. */
typedef struct {
    float *x;
    size_t n_rows, n_heads, head_dim;
    size_t n_rotated; /* the first features of a head */
    const int32_t *positions;
    const float *table; /* for each position, n_rotated / 2 cosines and then as many sines */
    bool inverse;
} HpRope;

/* Pairs row to_rows[i] of `to` with row from_rows[i] of `from`; NULL stands for i. */
typedef struct {
    float *to;
    const float *from;
    const int32_t *to_rows, *from_rows;
    size_t n, width;
    float *scales; /* add_rows: optional factors. dot_rows: out. */
} HpRows;

/* One layer's keys and values. */
typedef struct {
    char *data; /* page 0 */
    size_t page_stride_bytes;
    size_t n_kv_heads, head_dim;
} HpPages;

typedef struct {
    int32_t to, from, n_slots;
} HpFork;

/* Writes row i of k and v to slot slots[i] (page * HP_PAGE_TOKENS + place), and then copies the
 * first slots of each fork, in order. */
typedef struct {
    HpPages pages;
    const float *k, *v;
    const int32_t *slots;
    size_t n_rows;
    const HpFork *forks;
    size_t n_forks;
} HpCaching;

/* Consecutive tokens of one path through the token tree. Each attends to the path up to itself.
 * Going backwards, spans come depth first: each branches off the path of the one before. */
typedef struct {
    size_t first_row, n_rows, first_position;
    const int32_t *pages;    /* of the path, from position 0 */
    const int32_t *key_rows; /* backward: each position's row of dk and dv, which no other has */
} HpSpan;

typedef struct {
    HpPages pages;
    const HpSpan *spans; /* they cover the rows in order, but for any padding on a GPU */
    size_t n_spans, n_rows, n_heads;
    size_t window; /* a token sees at most this many, itself included; 0 for no limit */
    const float *q;
    float *out, *log_sum_exp; /* log_sum_exp has one value for each row and head */
    /* Backward reads out and log_sum_exp, sets dq, adds to dk and dv, and may overwrite spare,
     * which is as large as dq. */
    const float *dout;
    float *dq, *dk, *dv, *spare;
} HpAttention;

enum { HP_PICK_SAMPLE = -1, HP_PICK_LIKELIEST = -2 };

/* One softmax over n logits, from which a token is sampled or scored. */
typedef struct {
    size_t offset, n;
    size_t n_padding; /* logits after the n that take no part */
    float inverse_temperature;
    int32_t index;    /* the choice, or HP_PICK_* to have it made */
    double uniform;   /* in [0, 1), for HP_PICK_SAMPLE */
    float logp;       /* out */
    float top, total; /* out, kept for the backward pass */
    float dlogp;      /* backward, which turns the logits into their gradient */
} HpPick;

typedef struct {
    float *logits;
    HpPick *picks;
    size_t n_picks;
} HpSoftmax;

/* One AdamW update, which also zeroes the gradient. */
typedef struct {
    float *weights, *gradient, *moment1, *moment2;
    size_t n;
    float gradient_scale, beta1, beta2, epsilon;
    float keep;             /* 1 - learning rate * weight decay */
    float step_size;        /* learning rate / (1 - beta1^t) */
    float root_correction2; /* sqrt(1 - beta2^t) */
} HpUpdate;

/* Matrices of 8 or 4 `bits`, which are never trained. A block of weights is a bf16 scale times
 * whole numbers, as in GGUF's q8_0 and q4_0. These operations are as those of the same name in
 * HpKernels, but a product takes no adapter. */
typedef struct {
    size_t (*matrix_bytes)(size_t n_out, size_t n_in, size_t bits);
    void (*pack)(HpDevice *device, const HpPack *op, size_t bits);
    void (*unpack_rows)(HpDevice *device, float *to, HpMatrix from, const int32_t *rows, size_t n,
                        size_t bits);
    void (*linear)(HpDevice *device, const HpLinear *op, size_t bits);
    /* y = x W + add, from the same matrix: a row of x has n_out values, and one of y has n_in. */
    void (*linear_backward)(HpDevice *device, const HpLinear *op, size_t bits);
} HpQuantisedKernels;

/* A GPU's operations wait in a queue, and run in order. One that hands a result to the caller waits
 * for those before it. */
typedef struct {
    size_t (*free_bytes)(void);
    size_t (*promised_bytes)(void); /* of those, what alloc_growing has set aside in this process */
    double (*taken_bytes)(double size_bytes); /* by an allocation of that size */
    /* Like alloc, but it takes only addresses. Memory comes with `grow`, zeroed, and stays. */
    void *(*alloc_growing)(HpDevice *device, size_t most_bytes);
    void (*grow)(HpDevice *device, void *memory, size_t size_bytes);
    /* An adapter lies in one block of zeroed memory with its weight, so that one product serves
     * both. */
    size_t (*adapted_bytes)(size_t n_out, size_t n_in, size_t rank);
    HpAdapted (*place_adapted)(void *memory, size_t n_out, size_t n_in, size_t rank);
    /* Sets scratch memory aside. A product needs its operands' rows in bf16. */
    bool (*reserve)(HpDevice *device, size_t size_bytes);
    /* Starts the queue. It `recurs` if the same operations are likely to be queued again, with
     * other indices. */
    void (*submit)(HpDevice *device, bool recurs);
    void (*wait)(HpDevice *device);

    /* Collective, among ranks (base/cluster.h). The other two may be called if `link` succeeds. */
    bool (*link)(HpDevice *device);
    /* Each rank's share of the vector becomes the sum of all ranks' values there. */
    void (*sum_shards)(HpDevice *device, float *vector, size_t n);
    /* Each rank's share is copied to the others. */
    void (*spread_shards)(HpDevice *device, float *vector, size_t n);
} HpGpu;

typedef struct {
    const char *name;
    const HpGpu *gpu; /* NULL for a CPU */
    /* For a set that the tests may have run only in emulation: the one to name if it is wrong. */
    const char *if_wrong;

    /* NULL if threads or memory can't be had. Closing frees all that was allocated. */
    HpDevice *(*open)(size_t n_threads, size_t max_context);
    void (*close)(HpDevice *device);
    void *(*alloc)(HpDevice *device, size_t size_bytes); /* zeroed, or NULL */
    void (*zero)(HpDevice *device, void *to, size_t size_bytes);
    void (*upload)(HpDevice *device, float *to, const float *from, size_t n);
    void (*download)(HpDevice *device, float *to, const float *from, size_t n);

    size_t (*matrix_bytes)(size_t n_out, size_t n_in);
    void (*pack)(HpDevice *device, const HpPack *op);
    void (*transpose)(HpDevice *device, HpMatrix to, HpMatrix from); /* NULL for a GPU */
    void (*unpack_rows)(HpDevice *device, float *to, HpMatrix from, const int32_t *rows, size_t n);
    void (*linear)(HpDevice *device, const HpLinear *op);
    void (*outer)(HpDevice *device, const HpOuter *ops, size_t n); /* into different sums */
    const HpQuantisedKernels *(*quantised)(void); /* the best for this CPU; NULL for a GPU */

    size_t (*page_bytes)(size_t n_kv_heads, size_t head_dim); /* in one layer */
    /* On a CPU, slots that were never written must be zero. */
    void (*store)(HpDevice *device, const HpCaching *op);
    void (*attention)(HpDevice *device, const HpAttention *op);
    void (*attention_backward)(HpDevice *device, const HpAttention *op);

    void (*convolution)(HpDevice *device, const HpConvolution *op);
    void (*convolution_backward)(HpDevice *device, const HpConvolution *op);
    void (*scan)(HpDevice *device, const HpScan *op);
    void (*scan_backward)(HpDevice *device, const HpScan *op);

    void (*norm)(HpDevice *device, const HpNorm *op);
    void (*norm_backward)(HpDevice *device, const HpNorm *op);
    void (*glu)(HpDevice *device, const HpGlu *op);
    void (*glu_backward)(HpDevice *device, const HpGlu *op);
    void (*rope)(HpDevice *device, const HpRope *op);
    void (*columns)(HpDevice *device, const HpColumns *op);
    void (*copy_rows)(HpDevice *device, const HpRows *op);
    void (*add_rows)(HpDevice *device, const HpRows *op);
    void (*dot_rows)(HpDevice *device, const HpRows *op);
    void (*softmax)(HpDevice *device, const HpSoftmax *op);
    void (*softmax_backward)(HpDevice *device, const HpSoftmax *op);
    double (*sum_squares)(HpDevice *device, const float *x, size_t n);
    void (*update)(HpDevice *device, const HpUpdate *op);

    /* Multiplies in registers on every thread for a moment; returns the operations done. */
    double (*spin)(HpDevice *device);
} HpKernels;

/* The kernel sets that this machine's CPU can run, best first; NULL past the last. */
const HpKernels *hp_kernels_get(size_t index);
