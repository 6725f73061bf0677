/* What a recipe will take of the machine and of hosted models, and whether there is that much. */
#include "train/check.h"

#include "base/file.h"
#include "base/machine.h"
#include "train/probe.h"

#include <sys/statvfs.h>

static double sum_parts(const json_t *report, const char *key)
{
    const json_t *parts = json_object_get(report, "parts");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *value = json_object_get(json_array_get(parts, i), key);
        sum += json_number_value(value) + json_is_true(value);
    }
    return sum;
}

static double trained_bytes(const HpPolicy *policy)
{
    if (!policy->ops->has_weights)
        return 0;
    return (double)hp_engine_n_trained(policy->engine) * sizeof(float);
}

/* The student's engine, its reference weights, and local teachers. */
static double memory_bytes(const HpLaunch *launch, const HpPolicy *policy)
{
    double bytes = (double)hp_policy_info(policy).memory_bytes + trained_bytes(policy);
    const GPtrArray *teachers = launch->pool->policies;
    for (size_t i = 0; i < teachers->len; i++)
        bytes += (double)hp_policy_info(teachers->pdata[i]).memory_bytes;
    return bytes;
}

/* The most at any time: the finished stages', and with AdamW's two moments each, the latest two,
 * the one being written and any best. */
static double checkpoint_bytes(const HpLaunch *launch, const HpPolicy *policy)
{
    const HpRecipe *recipe = &launch->recipe;
    bool has_best = false;
    for (size_t i = 0; i < recipe->n_stages; i++)
        has_best |= recipe->stages[i].validations > 0;
    size_t n_finished = recipe->n_stages - 1 + (has_best || recipe->from || recipe->policy.adapter);
    return trained_bytes(policy) * (double)(n_finished + 3 * (3 + (size_t)has_best));
}

static void warn_if_over(json_t *report, const char *key, double limit, const char *sentence)
{
    if (limit > 0 && hp_json_get_number(json_object_get(report, "estimate"), key) > limit)
        json_array_append_new(json_object_get(report, "warnings"), json_string(sentence));
}

static void estimate(const HpLaunch *launch, json_t *report)
{
    const HpPolicy *policy = launch->driver->policy;
    double disk = sum_parts(report, "stored_bytes") + checkpoint_bytes(launch, policy);
    json_object_set_new(report, "estimate",
                        json_pack("{s:f, s:f, s:f, s:f, s:b}", "seconds",
                                  sum_parts(report, "seconds"), "hosted_tokens",
                                  sum_parts(report, "hosted_tokens"), "memory_bytes",
                                  memory_bytes(launch, policy), "disk_bytes", disk, "at_least",
                                  sum_parts(report, "at_least") > 0));
    struct statvfs here;
    if (statvfs(".", &here) == 0)
        warn_if_over(report, "disk_bytes", (double)here.f_bavail * (double)here.f_frsize + 1,
                     "The run may not fit on the disk of this folder.");
    if (!hp_policy_info(policy).is_gpu)
        warn_if_over(report, "memory_bytes", (double)hp_usable_memory_bytes(),
                     "The models together may not fit in memory: set memory_mb.");
    warn_if_over(report, "hosted_tokens", (double)launch->recipe.hosted.budget_tokens,
                 "The run may stop at hosted.budget_tokens before its end.");
}

bool hp_forecast(HpLaunch *launch, double seconds, json_t *report, GError **error)
{
    g_autofree char *folder = g_dir_make_tmp("hairpin-check-XXXXXX", error);
    if (!folder)
        return false;
    HpStore *scratch = hp_store_create(folder, launch->plan, error);
    bool ok = scratch;
    size_t n_faults = json_array_size(json_object_get(report, "faults"));
    if (ok)
        hp_driver_probe(launch->driver, scratch, seconds, report);
    hp_store_free(scratch);
    if (ok && json_array_size(json_object_get(report, "faults")) == n_faults)
        estimate(launch, report);
    return hp_remove_tree(folder, ok ? error : NULL) && ok;
}
