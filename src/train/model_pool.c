#include "train/model_pool.h"

#include "base/cluster.h"
#include "base/progress.h"
#include "recipe/pin.h"

HpAgent *hp_model_pool_open_agent(HpModelPool *pool, HpTarget *target, const HpEnv *env,
                                  GError **error)
{
    const char *model = target->recipe.policy.model;
    HpPolicy *policy = hp_is_hosted(model) ? hp_hosted_policy_new(model, &pool->account)
                                           : hp_target_open_policy(target, error);
    if (!policy)
        return NULL;
    g_ptr_array_add(pool->policies, policy);
    HpAgentSettings settings = hp_target_agent_settings(target, pool->recipe->env);
    HpAgent *agent = policy->ops->agent_new(policy, env, &settings, error);
    g_ptr_array_add(pool->agents, agent);
    return agent;
}

static void record_teacher_precision(HpModelPool *pool, const HpPolicy *teacher)
{
    const char *name = hp_precision_name(hp_policy_info(teacher).precision);
    bool differs = pool->teacher_precision && !g_str_equal(pool->teacher_precision, name);
    pool->teacher_precision = differs ? hp_precision_name(HP_PRECISION_AUTO) : name;
}

/* A run plays as it was trained to. A bare model knows nothing of the task, so it is shown the
 * actions. Either gets its whole context, since it must read whatever the student could. */
static HpAgent *open_teacher(HpModelPool *pool, const char *spec, const HpAgent *student,
                             GError **error)
{
    g_autofree char *pinned = hp_teacher_pin_dup(spec, false, error);
    g_autoptr(HpTarget) target = pinned ? hp_target_open(pinned, NULL, 0, error) : NULL;
    if (!target)
        return NULL;
    HpRecipe *recipe = &target->recipe;
    if (hp_is_hosted(recipe->policy.model)) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "%s has no weights to teach with: name its hosted model", spec);
        return NULL;
    }
    if (!target->store) {
        recipe->agent = student->settings;
        recipe->agent.list_actions = true;
        recipe->policy.precision = pool->recipe->teacher_precision;
    }
    recipe->policy.max_context = 0;
    recipe->policy.threads = pool->recipe->policy.threads;
    recipe->policy.device = pool->recipe->policy.device;
    recipe->policy.kernels = pool->recipe->policy.kernels;
    recipe->policy.memory_mb = pool->recipe->policy.memory_mb;
    HpAgent *agent = hp_model_pool_open_agent(pool, target, student->env, error);
    if (agent && !target->store)
        record_teacher_precision(pool, pool->policies->pdata[pool->policies->len - 1]);
    return agent;
}

/* A model that is both teacher and judge takes its memory once. A pool has one student. */
static const HpAgent *find_teacher(void *data, const char *spec, const HpAgent *student,
                                   GError **error)
{
    HpModelPool *pool = data;
    if (!g_hash_table_lookup(pool->locals, spec))
        g_hash_table_insert(pool->locals, g_strdup(spec), open_teacher(pool, spec, student, error));
    return g_hash_table_lookup(pool->locals, spec);
}

HpModelPool *hp_model_pool_new(const HpRecipe *recipe)
{
    HpModelPool *pool = g_new(HpModelPool, 1);
    *pool = (HpModelPool){recipe,
                          {.settings = recipe->hosted, .note = hp_progress_note},
                          {&pool->account, find_teacher, pool, recipe->teacher_settings},
                          g_ptr_array_new_with_free_func((GDestroyNotify)hp_policy_free),
                          g_ptr_array_new_with_free_func((GDestroyNotify)hp_agent_free),
                          .locals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    size_t n_ranks = hp_cluster()->n_ranks;
    pool->account.settings.budget_tokens = (recipe->hosted.budget_tokens + n_ranks - 1) / n_ranks;
    return pool;
}

void hp_model_pool_free(HpModelPool *pool)
{
    if (!pool)
        return;
    hp_teacher_free(pool->judge);
    g_hash_table_unref(pool->locals);
    g_ptr_array_unref(pool->agents);
    g_ptr_array_unref(pool->policies);
    g_free(pool);
}

void hp_model_pool_report_bill(const HpModelPool *pool, json_t *result)
{
    if (!pool->account.is_used)
        return;
    /* Without a result this rank has failed, and must not enter a collective call. */
    json_t *bill = hp_bill_json_new(pool->account.bill);
    bill = result ? hp_cluster_merge_take(bill) : bill;
    hp_progress_note(
        "hosted models: %.0f tokens for %.0f questions, with %.0f retries and %.0f failures",
        hp_json_get_number(bill, "tokens"), hp_json_get_number(bill, "questions"),
        hp_json_get_number(bill, "retries"), hp_json_get_number(bill, "failed"));
    json_object_set_new(result, "hosted", bill);
}
