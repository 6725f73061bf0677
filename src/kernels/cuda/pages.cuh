/* The paged cache. In the kernels that write to it, the grid's y is the key head. */
#pragma once

#include "kernels/cuda/tiles.cuh"

DEVICE int pitch_words(const HpPages *pages)
{
    return (int)hp_page_pitch(pages->head_dim) / 2;
}

/* A slot's key in one head. It starts at a multiple of 16 bytes, and so does its value. */
DEVICE uint32_t *key_in(const HpPages *pages, size_t head, int32_t page, int place)
{
    uint32_t *words = (uint32_t *)(pages->data + (size_t)page * pages->page_stride_bytes);
    return words + (head * 2 * HP_PAGE_TOKENS + place) * pitch_words(pages);
}

DEVICE int key_to_value(const HpPages *pages)
{
    return HP_PAGE_TOKENS * pitch_words(pages);
}

/* The grid's x is the row. Rows may share a slot only if nothing will read it. */
KERNEL(store, HP_MOST_THREADS, HpStoreArgs op)
{
    int32_t slot = op.slots[blockIdx.x];
    uint32_t *key = key_in(&op.pages, blockIdx.y, slot / HP_PAGE_TOKENS, slot % HP_PAGE_TOKENS);
    size_t start = (blockIdx.x * op.pages.n_kv_heads + blockIdx.y) * op.pages.head_dim;
    int n = (int)op.pages.head_dim;
    for (IN_BLOCK(word, (size_t)pitch_words(&op.pages))) {
        key[word] = word_of_floats(op.k + start, n, (int)word);
        key[key_to_value(&op.pages) + word] = word_of_floats(op.v + start, n, (int)word);
    }
}

/* A fork may copy what an earlier one wrote, so one thread takes a word through them all. */
KERNEL(fork_pages, HP_MOST_THREADS, HpForkArgs op)
{
    size_t value = (size_t)key_to_value(&op.pages);
    for (IN_GRID(word, value)) {
        int32_t place = (int32_t)word / pitch_words(&op.pages);
        for (const HpFork *fork = op.forks; fork < op.forks + op.n_forks; fork++) {
            if (place >= fork->n_slots)
                continue;
            uint32_t *to = key_in(&op.pages, blockIdx.y, fork->to, 0);
            const uint32_t *from = key_in(&op.pages, blockIdx.y, fork->from, 0);
            to[word] = from[word];
            to[value + word] = from[value + word];
        }
    }
}
