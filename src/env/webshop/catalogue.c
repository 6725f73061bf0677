#include "env/webshop/catalogue.h"

#include "env/data/archive.h"
#include "env/webshop/import.h"
#include "env/webshop/source.h"

struct HpShopCatalogue {
    HpPackFile *pack;
    const HpShopContents *contents;
    HpBm25 *index;
};

HpShopCatalogue *hp_shop_catalogue_open(const char *path, HpBm25Settings ranking, GError **error)
{
    uint64_t stamp;
    if (!hp_shop_source_stamp(path, &stamp, error))
        return NULL;
    stamp += HP_SHOP_PACK_VERSION;
    g_autofree char *pack_path = hp_cached_pack_path_dup("webshop", path);
    HpPackFile *pack = hp_pack_open(pack_path, stamp, NULL);
    if (!pack && hp_shop_import(path, pack_path, stamp, error))
        pack = hp_pack_open(pack_path, stamp, error);
    if (!pack)
        return NULL;
    const HpShopContents *contents = hp_pack_get_root(pack);
    HpShopCatalogue *catalogue = g_new(HpShopCatalogue, 1);
    *catalogue = (HpShopCatalogue){pack, contents, hp_bm25_new(pack, contents->index, ranking)};
    return catalogue;
}

void hp_shop_catalogue_free(HpShopCatalogue *catalogue)
{
    if (!catalogue)
        return;
    hp_bm25_free(catalogue->index);
    hp_pack_free(catalogue->pack);
    g_free(catalogue);
}

uint32_t hp_shop_catalogue_size(const HpShopCatalogue *catalogue)
{
    return (uint32_t)catalogue->contents->n_products;
}

HpShopProduct *hp_shop_catalogue_product_new(const HpShopCatalogue *catalogue, uint32_t number)
{
    const uint64_t *offsets = hp_pack_get(catalogue->pack, catalogue->contents->products);
    return hp_shop_product_decode(hp_pack_get(catalogue->pack, offsets[number]));
}

const HpShopTask *hp_shop_catalogue_get_tasks(const HpShopCatalogue *catalogue, size_t *n_tasks)
{
    *n_tasks = catalogue->contents->n_tasks;
    return hp_pack_get(catalogue->pack, catalogue->contents->tasks);
}

size_t hp_shop_catalogue_search(const HpShopCatalogue *catalogue, const char *query,
                                HpBm25Hit hits[HP_SHOP_MAX_RESULTS])
{
    return hp_bm25_search(catalogue->index, query, hits, HP_SHOP_MAX_RESULTS);
}
