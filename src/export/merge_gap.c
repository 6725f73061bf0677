#include "export/merge_gap.h"

#include "run/ids.h"
#include "run/records.h"

#include <math.h>

enum { N_EPISODES = 4 };

/* The ids of each episode's last prompt and reply. An episode with no turn is left out. */
static GPtrArray *texts_new(const json_t *episodes)
{
    GPtrArray *texts = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (size_t i = 0; i < json_array_size(episodes); i++) {
        const json_t *turns = json_object_get(json_array_get(episodes, i), "turns");
        const json_t *last = json_array_get(turns, json_array_size(turns) - 1);
        g_autoptr(GArray) ids = hp_ids_new(json_object_get(last, "prompt"));
        hp_ids_append_list(ids, json_object_get(last, "reply"));
        if (ids->len > 1)
            g_ptr_array_add(texts, g_steal_pointer(&ids));
    }
    return texts;
}

/* The log-probs of each text after its first token, end to end. */
static GArray *score_texts(HpPolicySettings settings, HpOrigin origin, const GPtrArray *texts,
                           GError **error)
{
    /* Left to itself, the engine would choose a context that fits this machine, not the texts. */
    settings.max_context = 1;
    for (size_t i = 0; i < texts->len; i++)
        settings.max_context = MAX(settings.max_context, ((const GArray *)texts->pdata[i])->len);
    g_autoptr(HpPolicy) policy = hp_policy_open(&settings, origin, 0, (HpProgress){0}, error);
    if (!policy)
        return NULL;
    GArray *logp = g_array_new(FALSE, FALSE, sizeof(float));
    for (size_t i = 0; i < texts->len; i++) {
        const GArray *ids = texts->pdata[i];
        const HpToken *first = &g_array_index(ids, HpToken, 0);
        size_t n_before = logp->len;
        g_array_set_size(logp, logp->len + ids->len - 1);
        HpSequence sequence = {first, first + 1, 1, ids->len - 1,
                               .logp = &g_array_index(logp, float, n_before)};
        hp_engine_score(policy->engine, &sequence, 1);
    }
    return logp;
}

bool hp_measure_merge_gap(const HpTarget *target, const char *merged, json_t *result,
                          GError **error)
{
    const HpPosition *position = target->position;
    HpEpisodeQuery query = {target->stage, position->n_steps, .n = N_EPISODES};
    g_autoptr(json_t) episodes = hp_read_episodes(target->store, query, error);
    if (!episodes)
        return false;
    g_autoptr(GPtrArray) texts = texts_new(episodes);
    g_autoptr(GArray) before =
        score_texts(target->recipe.policy, hp_target_get_origin(target), texts, error);
    HpPolicySettings settings = {.model = merged, .chat_format = target->recipe.policy.chat_format};
    g_autoptr(GArray) after = before ? score_texts(settings, (HpOrigin){0}, texts, error) : NULL;
    if (!after || after->len == 0)
        return after;
    double sum = 0, largest = 0;
    for (size_t i = 0; i < after->len; i++) {
        double gap = fabsf(g_array_index(after, float, i) - g_array_index(before, float, i));
        sum += gap;
        largest = fmax(largest, gap);
    }
    json_object_set_new(result, "mean_logprob_gap", json_real(sum / after->len));
    json_object_set_new(result, "max_logprob_gap", json_real(largest));
    return true;
}
