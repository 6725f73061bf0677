#include "engine/preview.h"

#include "model/hub.h"

bool hp_engine_preview(const char *name, const HpEngineOptions *options, HpProgress progress,
                       GError **error)
{
    if (!hp_hub_is_name(name) || g_file_test(name, G_FILE_TEST_EXISTS))
        return true;
    HpModelConfig config;
    bool is_due = false;
    if (!hp_hub_preview(name, progress, &config, &is_due, error))
        return false;
    if (!is_due || hp_engine_check(&config, options, error))
        return true;
    g_prefix_error(error, "the weights of %s were not downloaded: ", name);
    return false;
}
