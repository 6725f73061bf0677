#include "learn/stored.h"

#include "run/records.h"
#include "support/files.h"
#include "support/support.h"

#include <string.h>

HpStore *stage_store_new(Stage *stage)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(json_t) plan =
        hp_test_json("{'model_identity': '', 'settings': {}, 'stages': [], 'earlier_stages': []}");
    g_autoptr(GError) error = NULL;
    stage->context.store = hp_store_create(folder, plan, &error);
    g_assert_no_error(error);
    return stage->context.store;
}

HpStepResult *stage_step_stored(Stage *stage)
{
    HpStepRecord record = {.stage = (int)stage->context.stage, .step = stage->context.step};
    HpStepResult *result = stage_step(stage);
    g_assert_true(hp_record_step(stage->context.store, &record, result->trees, NULL));
    return result;
}

void assert_note(const HpStepResult *result, const char *part)
{
    g_assert_cmpuint(result->notes->len, ==, 1);
    if (!strstr(result->notes->pdata[0], part))
        g_error("\"%s\" lacks \"%s\"", (const char *)result->notes->pdata[0], part);
}
