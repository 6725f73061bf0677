/* The fast sets' cache pages. For each head, a page holds one panel of keys (a column for each
 * slot) and then panels of values (a column for each feature), so both are ready to multiply. */
#pragma once

#include "kernels/cpu/packing.h"

_Static_assert((int)HP_PAGE_TOKENS == PANEL, "the keys of a page are one panel");
enum { VALUE_LINES = HP_PAGE_TOKENS / 2 }; /* in one panel of values */

static size_t head_lines(size_t head_dim)
{
    return head_dim / 2 + divide_up(head_dim, PANEL) * VALUE_LINES;
}

static size_t page_bytes(size_t n_kv_heads, size_t head_dim)
{
    return n_kv_heads * head_lines(head_dim) * sizeof(Line);
}

static Line *keys_of(const HpPages *pages, size_t page, size_t head)
{
    return (Line *)(pages->data + page * pages->page_stride_bytes) +
           head * head_lines(pages->head_dim);
}

static Line *values_of(const HpPages *pages, size_t page, size_t head)
{
    return keys_of(pages, page, head) + pages->head_dim / 2;
}

static uint16_t *value_at(Line *values, size_t slot, size_t feature)
{
    return &values[feature / PANEL * VALUE_LINES + slot / 2].pairs[feature % PANEL][slot % 2];
}

static void store_row(const HpCaching *op, size_t row, size_t head)
{
    size_t dim = op->pages.head_dim, offset = (row * op->pages.n_kv_heads + head) * dim;
    size_t page = op->slots[row] / HP_PAGE_TOKENS, slot = op->slots[row] % HP_PAGE_TOKENS;
    pack_column(keys_of(&op->pages, page, head), slot, op->k + offset, dim);
    uint16_t rounded[HP_MAX_HEAD_DIM];
    for (size_t i = 0; i < dim; i++)
        rounded[i] = hp_bf16_from_float(op->v[offset + i]);
    Line *values = values_of(&op->pages, page, head);
    for (size_t i = 0; i < dim; i++)
        *value_at(values, slot, i) = rounded[i];
}

static void copy_fork(const HpPages *pages, HpFork fork, size_t head)
{
    Line *to = keys_of(pages, fork.to, head), *from = keys_of(pages, fork.from, head);
    size_t n_slots = fork.n_slots, line = 0;
    for (; line < pages->head_dim / 2; line++)
        memcpy(to[line].pairs, from[line].pairs, n_slots * sizeof *to->pairs);
    for (; line < head_lines(pages->head_dim); line += VALUE_LINES) {
        memcpy(to + line, from + line, n_slots / 2 * sizeof *to);
        for (size_t i = 0; n_slots % 2 && i < PANEL; i++)
            to[line + n_slots / 2].pairs[i][0] = from[line + n_slots / 2].pairs[i][0];
    }
}

static void store_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpCaching *op = data;
    for (size_t head = first; head < end; head++) {
        for (size_t row = 0; row < op->n_rows; row++)
            store_row(op, row, head);
        for (size_t i = 0; i < op->n_forks; i++)
            copy_fork(&op->pages, op->forks[i], head);
    }
}

static void store(HpDevice *device, const HpCaching *op)
{
    hp_cpu_for(device, op->pages.n_kv_heads, 8 * op->n_rows * op->pages.head_dim, store_range, op);
}
