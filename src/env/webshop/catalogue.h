/* The products, their search index and their tasks, mapped from a file in the user's cache folder.
 * Any thread may use a catalogue. It must outlive the products that it gives. */
#pragma once

#include "env/data/bm25.h"
#include "env/webshop/splits.h"

enum { HP_SHOP_MAX_RESULTS = 50 };

#define HP_SHOP_DEFAULT_RANKING ((HpBm25Settings){.k1 = 0.9f, .b = 0.4f})

typedef struct HpShopCatalogue HpShopCatalogue;

/* First imports the files at `path` if the cached copy is missing, out of date or damaged. */
HpShopCatalogue *hp_shop_catalogue_open(const char *path, HpBm25Settings ranking, GError **error);
void hp_shop_catalogue_free(HpShopCatalogue *catalogue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpShopCatalogue, hp_shop_catalogue_free)

uint32_t hp_shop_catalogue_size(const HpShopCatalogue *catalogue);
HpShopProduct *hp_shop_catalogue_product_new(const HpShopCatalogue *catalogue, uint32_t number);
const HpShopTask *hp_shop_catalogue_get_tasks(const HpShopCatalogue *catalogue, size_t *n_tasks);

/* A hit's document is a product's number. Returns how many there are. */
size_t hp_shop_catalogue_search(const HpShopCatalogue *catalogue, const char *query,
                                HpBm25Hit hits[HP_SHOP_MAX_RESULTS]);
