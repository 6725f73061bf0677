/* A product, and the record that holds it on disk. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The most option groups of a product, and the most options that a goal may want. */
enum { HP_SHOP_MAX_OPTIONS = 16 };

/* Ends in NULL. */
typedef const char *const *HpShopList;

typedef struct {
    const char *name;
    HpShopList values; /* in the file's order, repeats included */
} HpShopGroup;

/* What a shopper asks for. A synthetic request has no options of its own. */
typedef struct {
    const char *text;
    HpShopList attributes, options;
} HpShopRequest;

typedef struct {
    const char *asin, *title, *description, *query;
    double amounts[2]; /* one price, or the two ends of a range in either order */
    size_t n_amounts;
    HpShopList bullets, categories, attributes, nouns;
    size_t n_groups;
    HpShopGroup groups[HP_SHOP_MAX_OPTIONS];
    HpShopRequest synthetic; /* its text is NULL if there is none */
    size_t n_human;
    const HpShopRequest *human;
} HpShopProduct;

/* The value chosen in each group, or NULL. */
typedef struct {
    const char *values[HP_SHOP_MAX_OPTIONS];
} HpShopSelection;

size_t hp_shop_list_length(HpShopList list);

GBytes *hp_shop_product_encode(const HpShopProduct *product);

/* The product points into `record`, which must outlive it. Threads may share it. */
HpShopProduct *hp_shop_product_decode(const void *record);
HpShopProduct *hp_shop_product_ref(HpShopProduct *product);
void hp_shop_product_unref(HpShopProduct *product);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpShopProduct, hp_shop_product_unref)

/* Stands for what the original draws at random for a product, the same on every run. */
uint64_t hp_shop_product_draw(const HpShopProduct *product, const char *purpose, uint64_t seed);

/* What buying it costs. Pages show only the amounts; the seed picks a point between two. */
double hp_shop_product_price(const HpShopProduct *product, uint64_t seed);

/* The amounts as a page shows them: "$877.8" or "$10.52 to $40.5". */
char *hp_shop_product_tag_dup(const HpShopProduct *product);

/* The group that a click on this value selects it in: the last that has it. -1 if none has. */
int hp_shop_product_find_group(const HpShopProduct *product, const char *value);

/* Sets the first n_groups of `order` to the numbers of the groups, sorted by name. */
void hp_shop_product_order_groups(const HpShopProduct *product, size_t *order);

/* Leaves each group the max_values that are most like `text`, in their old order. The product must
 * be newly decoded and not yet shared. */
void hp_shop_shortlist(HpShopProduct *product, const char *text, size_t max_values);
