/* Teaches a model the form of an allowed action, so that it writes one without the constraint. The
 * stage's first weights play under the constraint, and the model imitates them over the whole
 * vocabulary. Lost episodes count as much as won ones, so its odds among the allowed actions stay
 * as they were. If the model imitated its own latest replies, nothing would hold those odds, and
 * it would collapse on its first habit. */
#include "learn/groups.h"
#include "learn/reference.h"

typedef struct {
    size_t group;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {0},
};

static bool play_as_reference(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    G_GNUC_UNUSED g_auto(HpSwap) swap = hp_reference_swap_in(context);
    return hp_groups_play(context, settings->group, false, result, error);
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    if (!play_as_reference(context, result, error))
        return false;
    g_autoptr(GPtrArray) episodes = hp_groups_list_unbroken(result->trees);
    g_autoptr(HpBatch) batch = hp_batch_new_imitation(context);
    for (size_t i = 0; i < episodes->len; i++)
        hp_batch_add_episode(batch, episodes->pdata[i], 1);
    return hp_batch_update(batch, result, error);
}

static HpNeeds needs(G_GNUC_UNUSED const HpStageSettings *stage)
{
    return (HpNeeds){.reference = true};
}

const HpMethod hp_form = {
    .name = "form",
    .purpose = "learn to write an allowed action without the constraint",
    .lr = 3e-4, /* at sft's rate, the model loses what little it makes of the observations */
    .step = step,
    .keys = keys,
    .needs = needs,
    HP_DEFAULTS({"steps", "20"}, {"group", "2"}),
};
