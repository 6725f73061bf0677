/* A hosted model as a run's policy. It has no weights, so its checkpoints only mark how far the run
 * has come. */
#include "run/checkpoint.h"
#include "run/policy.h"

static HpAgent *agent_new(const HpPolicy *policy, const HpEnv *env, const HpAgentSettings *settings,
                          GError **error)
{
    return hp_agent_new_hosted(policy->address, policy->account, env, settings, error);
}

static char *identity_dup(G_GNUC_UNUSED const HpPolicy *policy, G_GNUC_UNUSED GError **error)
{
    return g_strdup("hosted");
}

static HpEngineInfo info(G_GNUC_UNUSED const HpPolicy *policy)
{
    return (HpEngineInfo){0};
}

static void do_nothing(G_GNUC_UNUSED HpPolicy *policy)
{
}

/* Such a run has one rank, so there is always a folder. */
static bool save(G_GNUC_UNUSED const HpPolicy *policy, const char *folder,
                 G_GNUC_UNUSED bool with_moments, GError **error)
{
    return hp_checkpoint_save_empty(folder, error);
}

static bool load(G_GNUC_UNUSED HpPolicy *policy, G_GNUC_UNUSED const char *folder,
                 G_GNUC_UNUSED bool with_moments, G_GNUC_UNUSED GError **error)
{
    return true;
}

static const HpPolicyOps hosted_ops = {
    .agent_new = agent_new,
    .identity_dup = identity_dup,
    .info = info,
    .clear_cache = do_nothing,
    .reset_optimiser = do_nothing,
    .save = save,
    .load = load,
};

HpPolicy *hp_hosted_policy_new(const char *address, HpAccount *account)
{
    HpPolicy *policy = g_new(HpPolicy, 1);
    *policy = (HpPolicy){&hosted_ops, .address = address, .account = account};
    return policy;
}
