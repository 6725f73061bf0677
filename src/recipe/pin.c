#include "recipe/pin.h"

#include "base/spelling.h"
#include "recipe/target.h"

char *hp_teacher_pin_dup(const char *spec, bool may_be_teacher, GError **error)
{
    static const char *const words[] = {"expert", "self", "none", "teacher"};
    HpSpelling spelling = {.word = spec};
    for (size_t i = 0; i < (may_be_teacher ? G_N_ELEMENTS(words) : 3); i++) {
        if (g_str_equal(spec, words[i]))
            return g_strdup(spec);
        hp_spelling_offer(&spelling, words[i]);
    }
    if (hp_is_hosted(spec)) {
        g_autoptr(HpAddress) address = hp_address_new(spec, error);
        return address ? g_strdup(spec) : NULL;
    }
    g_autoptr(HpTarget) target = hp_target_open(spec, NULL, 0, error);
    if (!target)
        return NULL;
    if (target->store)
        return hp_target_exact_name_dup(target);
    if (g_file_test(spec, G_FILE_TEST_IS_DIR))
        return g_canonicalize_filename(spec, NULL);
    if (strchr(spec, '/') && !strchr(spec, ':'))
        return g_strdup(spec);
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "");
    g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                "\"%.80s\" is not expert, self, a model, a run or a URL that starts with http%s",
                spec, hint);
    return NULL;
}

static bool pin_entry(HpRecipe *recipe, const HpEntry *entry, GError **error)
{
    const HpKey *key = hp_setting_find_key(entry->key);
    if (key->type != HP_KEY_TEACHER)
        return true;
    /* The word refers to the key of that name, which can't refer to itself. */
    g_autofree char *pinned =
        hp_teacher_pin_dup(entry->value, !g_str_equal(key->name, "teacher"), error);
    if (!pinned) {
        g_prefix_error(error, "%s: ", entry->key);
        return false;
    }
    return hp_recipe_set(recipe, entry->key, pinned, entry->key, error);
}

bool hp_recipe_pin_teachers(HpRecipe *recipe, GError **error)
{
    /* Backwards, since an entry that is set moves to the end. */
    for (size_t i = recipe->entries->len; i-- > 0;)
        if (!pin_entry(recipe, recipe->entries->pdata[i], error))
            return false;
    return true;
}
