#include "recipe/shipped.h"

#include "base/spelling.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#define SUFFIX ".yaml"

/* The folder of recipes/ and examples/. It is found from the file that holds this code, so that an
 * installation can be moved. A build folder has one of its own. */
static char *share_dup(void)
{
    static const char *const relative[] = {HP_SHARE_FROM_BIN, HP_SHARE_FROM_LIB};
    Dl_info info;
    struct link_map *map = NULL;
    bool is_library = dladdr1(relative, &info, (void **)&map, RTLD_DL_LINKMAP) && *map->l_name;
    g_autofree char *file = realpath(is_library ? map->l_name : "/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(file ? file : "/");
    g_autofree char *built = g_build_filename(folder, "share", "hairpin", NULL);
    if (g_file_test(built, G_FILE_TEST_IS_DIR))
        return g_steal_pointer(&built);
    return g_canonicalize_filename(relative[is_library], folder);
}

static void add_names(GPtrArray *names, const char *folder, const char *prefix)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *file; dir && (file = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, file, NULL);
        g_autofree char *name = g_strconcat(prefix, file, "/", NULL);
        if (g_str_has_suffix(file, SUFFIX))
            g_ptr_array_add(names, g_strndup(name, strlen(name) - strlen(SUFFIX "/")));
        else
            add_names(names, path, name);
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GStrv hp_shipped_list(void)
{
    g_autofree char *share = share_dup(), *folder = g_build_filename(share, "recipes", NULL);
    GPtrArray *names = g_ptr_array_new();
    add_names(names, folder, "");
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(names, FALSE);
}

/* A folder doesn't count, since a run's may well have its recipe's name. */
static bool is_file(const char *path)
{
    return g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_DIR);
}

bool hp_shipped_has(const char *name)
{
    g_auto(GStrv) names = hp_shipped_list();
    return g_strv_contains((const char *const *)names, name) && !is_file(name);
}

static bool refuse(const char *name, const char *share, GError **error)
{
    g_auto(GStrv) names = hp_shipped_list();
    HpSpelling spelling = {.word = name};
    for (char **known = names; *known; known++)
        hp_spelling_offer(&spelling, *known);
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "");
    return hp_fail(error, HP_ERROR_USAGE,
                   "cannot read %s: it is neither a file nor the name of a recipe in %s/recipes%s",
                   name, share, hint);
}

static bool lies_in(const char *path, const char *folder)
{
    g_autofree char *real_path = realpath(path, NULL), *real_folder = realpath(folder, NULL);
    return real_path && real_folder && g_str_has_prefix(real_path, real_folder) &&
           real_path[strlen(real_folder)] == '/';
}

static void anchor_examples(GPtrArray *entries, const char *share)
{
    const HpEntry *env = hp_entries_find(entries, "env");
    g_autofree char *link = g_build_filename(share, "examples", NULL);
    g_autofree char *examples = realpath(link, NULL);
    if (!env || !env->value || !examples || !strstr(env->value, " examples/"))
        return;
    g_autofree char *quoted = g_shell_quote(examples), *word = g_strconcat(" ", quoted, "/", NULL);
    g_autoptr(GString) value = g_string_new(env->value);
    g_string_replace(value, " examples/", word, 0);
    hp_entries_set(entries, "env", value->str, env->place);
}

bool hp_recipe_load(GPtrArray *entries, const char *name, GError **error)
{
    g_autofree char *share = share_dup(), *recipes = g_build_filename(share, "recipes", NULL);
    g_autofree char *path =
        hp_shipped_has(name) ? g_strconcat(recipes, "/", name, SUFFIX, NULL) : g_strdup(name);
    if (!is_file(path) && !strchr(name, '.'))
        return refuse(name, share, error);
    if (!hp_entries_read_yaml(entries, path, error))
        return false;
    if (lies_in(path, recipes))
        anchor_examples(entries, share);
    return true;
}
