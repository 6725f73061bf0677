/* What the key `adapter` means for the other keys. */
#include "recipe/recipe.h"

#include "base/progress.h"
#include "model/adapter.h"

/* `written` is what the recipe holds for the key. */
static bool adopt(HpRecipe *recipe, const char *key, double written, double value,
                  const char *adapter, GError **error)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_dtostr(text, sizeof text, value);
    const HpEntry *entry = hp_entries_find(recipe->entries, key);
    if (entry && written != value)
        return hp_fail(error, HP_ERROR_USAGE, "%s: the adapter %s fixes %s at %s", entry->place,
                       adapter, key, text);
    return hp_recipe_set(recipe, key, text, adapter, error);
}

/* Folders and mirrors go by other names, so a difference is no proof of a fault. */
static void note_other_base(const char *model, const HpAdapter *adapter)
{
    if (adapter->base && !g_str_equal(model, adapter->base) &&
        !g_file_test(model, G_FILE_TEST_IS_DIR))
        hp_progress_note("the adapter says that it was trained on %s, not %s", adapter->base,
                         model);
}

bool hp_recipe_adopt_adapter(HpRecipe *recipe, GError **error)
{
    const HpPolicySettings *settings = &recipe->policy;
    const char *name = settings->adapter;
    if (!name)
        return true;
    if (recipe->from)
        return hp_fail(error, HP_ERROR_USAGE, "from and adapter both name the first weights");
    if (hp_train_mode(settings) != HP_TRAIN_LORA)
        return hp_fail(error, HP_ERROR_USAGE,
                       "an adapter goes on with train=lora; for train=full, merge it first");
    if (settings->model && hp_is_hosted(settings->model))
        return hp_fail(error, HP_ERROR_USAGE, "a hosted model can't take an adapter");
    g_autoptr(HpAdapter) adapter = hp_adapter_open(name, hp_progress_download(), error);
    if (!adapter ||
        !adopt(recipe, "lora_rank", (double)settings->lora_rank, (double)adapter->rank, name,
               error) ||
        !adopt(recipe, "lora_alpha", settings->lora_alpha, adapter->alpha, name, error))
        return false;

    bool names_base = adapter->base && !hp_is_hosted(adapter->base);
    if (settings->model)
        note_other_base(settings->model, adapter);
    else if (names_base && !hp_recipe_set(recipe, "model", adapter->base, name, error))
        return false;
    if (!g_file_test(name, G_FILE_TEST_IS_DIR))
        return true;
    return hp_recipe_set(recipe, "adapter", adapter->folder, name, error);
}
