#include "support/browser.h"

#include <glib.h>

bool hp_test_has_chromium(void)
{
    g_autofree char *program = g_find_program_in_path("chromium-headless-shell");
    if (program || g_getenv("HAIRPIN_CHROMIUM"))
        return true;
    g_test_skip("there is no chromium-headless-shell; `make optional` installs it");
    return false;
}

char *hp_test_miniwob_path(void)
{
    const char *named = g_getenv("HAIRPIN_MINIWOB");
    g_autofree char *path =
        named ? g_strdup(named)
              : g_strconcat(g_get_home_dir(), "/.cache/hairpin/miniwob.whl", NULL);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return hp_test_has_chromium() ? g_steal_pointer(&path) : NULL;
    g_test_skip("the miniwob package is missing; `make optional` saves it");
    return NULL;
}
