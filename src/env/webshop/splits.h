/* Divides goals into splits by a hash of their ids, so that no seed or file order plays a part. */
#pragma once

#include "env/webshop/goal.h"

enum {
    HP_SHOP_HELD_OUT_GOALS = 500, /* in the test split, and again in validation */
    HP_SHOP_MAX_GOALS = 200000,   /* of each HpShopKind: the full catalogue has millions */
};

/* Goals fill the first three in this order, from the lowest hash up. */
typedef enum {
    HP_SHOP_TEST,
    HP_SHOP_VALIDATION,
    HP_SHOP_TRAIN,
    HP_SHOP_REPEATS, /* goals that ask, word for word, what one in an earlier split asks */
    HP_SHOP_N_SPLITS,
} HpShopSplit;

/* A goal and its split. import.c writes these to disk byte for byte. */
typedef struct {
    char id[56];      /* the product's ASIN, "-", h (human) or s (synthetic), and `number` */
    uint32_t product; /* its index in the catalogue */
    uint32_t number;  /* among that product's goals of this kind */
    HpShopKind kind;
    HpShopSplit split;
} HpShopTask;

typedef struct HpShopSplitter HpShopSplitter;

HpShopSplitter *hp_shop_splitter_new(void);
void hp_shop_splitter_add(HpShopSplitter *splitter, HpShopProduct *product,
                          uint32_t product_number);
/* An array of HpShopTask, which the caller frees. */
GArray *hp_shop_splitter_tasks_new(HpShopSplitter *splitter);
void hp_shop_splitter_free(HpShopSplitter *splitter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpShopSplitter, hp_shop_splitter_free)
