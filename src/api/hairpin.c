#include "api/hairpin.h"

#include "api/native.h"
#include "base/progress.h"
#include "cli/dispatch.h"

bool hairpin_register(const HairpinEnv *env)
{
    g_autoptr(GError) error = NULL;
    if (hp_native_register(env, &error))
        return true;
    hp_progress_note("hairpin_register: %s", error->message);
    return false;
}

int hairpin_main(int argc, char **argv)
{
    /* A caller's own array need not end with NULL. */
    g_autofree char **words = g_new0(char *, MAX(argc, 1));
    for (int i = 1; i < argc; i++)
        words[i - 1] = argv[i];
    return hp_dispatch(words);
}
