#include "env/registry.h"

#include "base/secrets.h"
#include "env/builtin.h"

#include <string.h>

#define ADDRESS(name) &hp_##name##_ops,
static const HpEnvOps *const ENVIRONMENTS[] = {HP_BUILTIN_ENVS(ADDRESS)};
enum { N_BUILT_IN = G_N_ELEMENTS(ENVIRONMENTS) };
static GSList *added;

const HpEnvOps *hp_env_ops_at(size_t index)
{
    return index < N_BUILT_IN ? ENVIRONMENTS[index] : g_slist_nth_data(added, index - N_BUILT_IN);
}

bool hp_env_register(const HpEnvOps *ops, GError **error)
{
    for (size_t i = 0; hp_env_ops_at(i); i++)
        if (g_str_equal(ops->name, hp_env_ops_at(i)->name))
            return hp_fail(error, HP_ERROR_USAGE, "the name %s is taken", ops->name);
    added = g_slist_append(added, g_memdup2(ops, sizeof *ops));
    return true;
}

/* Sets *argument to what `open` is to be given. */
static const HpEnvOps *find_ops(const char *spec, const char **argument, GError **error)
{
    const char *colon = strchr(spec, ':');
    g_autofree char *name = g_strndup(spec, strcspn(spec, ":"));
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; hp_env_ops_at(i); i++) {
        *argument = i >= N_BUILT_IN ? spec : colon ? colon + 1 : NULL;
        if (g_str_equal(name, hp_env_ops_at(i)->name))
            return hp_env_ops_at(i);
        g_string_append_printf(known, "%s%s", i ? ", " : "", hp_env_ops_at(i)->usage);
    }
    g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                "unknown environment \"%s\"; the known ones are %s", name, known->str);
    return NULL;
}

HpEnv *hp_env_open(const char *spec, GError **error)
{
    return hp_env_open_with(spec, NULL, error);
}

HpEnv *hp_env_open_with(const char *spec, const HpEnvSettings *settings, GError **error)
{
    const char *argument = NULL;
    if (!hp_secrets_check_unmasked(spec, error))
        return NULL;
    const HpEnvOps *ops = find_ops(spec, &argument, error);
    return ops ? hp_env_new_with(ops, argument, settings, error) : NULL;
}

char *hp_env_spec_absolute_dup(const char *spec)
{
    const char *path = NULL;
    const HpEnvOps *ops = find_ops(spec, &path, NULL);
    if (ops && ops->absolute_dup && path && *path) {
        g_autofree char *argument = ops->absolute_dup(path);
        return g_strconcat(ops->name, ":", argument, NULL);
    }
    if (!ops || !ops->takes_path || !path || !*path || g_path_is_absolute(path))
        return g_strdup(spec);
    g_autofree char *folder = g_get_current_dir();
    return g_strdup_printf("%s:%s/%s", ops->name, folder, path);
}
