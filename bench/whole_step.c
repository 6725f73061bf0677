/* Times one step of GRPO, through the code that `hairpin train` uses. It leaves the first weights
 * and the episodes in a folder, from which bench/peers gives PyTorch the same work. */
#include "cli/command.h"
#include "learn/groups.h"
#include "run/checkpoint.h"
#include "run/ids.h"
#include "timed_step.h"

static double clip_of(const HpStageSettings *stage)
{
    HpKey key;
    hp_method_find_key(stage->method, "clip", &key);
    g_autofree char *text = hp_key_get_dup(&key, stage);
    return g_ascii_strtod(text, NULL);
}

/* An untrained model fails every attempt, and true advantages of 0 would leave nothing to train. */
static double fixed_advantage(const HpEpisode *episode)
{
    return episode->index % 2 ? -0.5 : 1;
}

/* ---- The record ---- */

static json_t *turn_json_new(const HpTurn *turn)
{
    const HpReply *reply = turn->reply;
    HpMasks masks = hp_reply_masks(reply);
    json_t *allowed = json_array(), *logp = json_array();
    for (size_t i = 0; i < reply->ids->len; i++) {
        json_array_append_new(
            allowed, hp_ids_list_new(reply->mask_ids, masks.starts[i], masks.starts[i + 1]));
        json_array_append_new(logp, json_real(g_array_index(reply->logp, float, i)));
    }
    json_t *prompt_ids = hp_ids_list_new(turn->prompt, 0, turn->prompt->len);
    json_t *reply_ids = hp_ids_list_new(reply->ids, 0, reply->ids->len);
    return json_pack("{so so so so}", "prompt", prompt_ids, "reply", reply_ids, "allowed", allowed,
                     "logp", logp);
}

static json_t *group_json_new(const HpTree *tree)
{
    json_t *group = json_array();
    for (size_t i = 0; i < tree->episodes->len; i++) {
        const HpEpisode *episode = tree->episodes->pdata[i];
        json_t *turns = json_array();
        for (size_t j = 0; j < episode->turns->len; j++)
            json_array_append_new(turns, turn_json_new(episode->turns->pdata[j]));
        json_array_append_new(
            group, json_pack("{sf so}", "advantage", fixed_advantage(episode), "turns", turns));
    }
    return group;
}

static bool save_record(const HpRecipe *recipe, const HpModel *model, const HpStepResult *result,
                        const char *folder, GError **error)
{
    json_t *groups = json_array();
    for (size_t i = 0; i < result->trees->len; i++)
        json_array_append_new(groups, group_json_new(result->trees->pdata[i]));
    g_autoptr(json_t) record =
        json_pack("{so si si sf sf sf so}", "model", hp_json_string_new(model->folder), "n_tokens",
                  (int)model->n_tokens, "lora_rank", (int)recipe->policy.lora_rank, "lora_alpha",
                  recipe->policy.lora_alpha, "temperature", recipe->agent.temperature, "clip",
                  clip_of(recipe->stages), "groups", groups);
    g_autofree char *path = g_build_filename(folder, "episodes.json", NULL);
    return hp_json_save(record, path, error);
}

/* ---- The step ---- */

static bool learn(const HpStepContext *context, HpStepResult *result, GError **error)
{
    g_autoptr(HpBatch) batch =
        hp_batch_new_policy(context, (HpPpoSettings){.clip = clip_of(context->settings)});
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_ROLLOUT);
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (episode->error)
            return hp_fail(error, HP_ERROR_INPUT, "an episode broke off: %s", episode->error);
        hp_batch_add_episode(batch, episode, fixed_advantage(episode));
    }
    return hp_batch_update(batch, result, error);
}

static bool time_step(const HpRecipe *recipe, const HpAgent *agent, const char *folder,
                      GError **error)
{
    uint64_t n_updates = 0;
    size_t n_untrainable = 0;
    HpStepContext context = {.agent = agent,
                             .settings = &recipe->stages[0],
                             .seed = recipe->seed,
                             .n_updates = &n_updates,
                             .n_untrainable = &n_untrainable};
    g_autoptr(HpStepResult) result = hp_step_result_new();
    hp_engine_expect_backward(agent->engine, true); /* as hp_take_step does */
    Mark start = mark(agent->engine);
    if (!hp_groups_play(&context, *hp_stage_find_count(context.settings, "group"), false, result,
                        error))
        return false;
    Mark played = mark(agent->engine);
    if (!learn(&context, result, error))
        return false;
    Mark end = mark(agent->engine);
    if (!save_record(recipe, agent->model, result, folder, error))
        return false;
    hp_print_json_take(json_pack(
        "{ss si sf sf s{so so}}", "kernels", end.info.kernels, "threads", (int)end.info.n_threads,
        "turns", metric(result, "turns"), "grad_norm", metric(result, "grad_norm"), "phases",
        "rollout", phase_json_new(start, played), "train", phase_json_new(played, end)));
    return true;
}

static bool run(const char *folder, GStrv overrides, GError **error)
{
    g_auto(HpRecipe) recipe = {0};
    if (!read_recipe(&recipe, "grpo", overrides, error))
        return false;
    g_autoptr(HpEnv) env = hp_env_open(recipe.env, error);
    g_autoptr(HpPolicy) policy =
        env ? hp_policy_open(&recipe.policy, (HpOrigin){0}, recipe.seed, (HpProgress){0}, error)
            : NULL;
    g_autoptr(HpAgent) agent =
        policy ? hp_agent_new(policy->engine, policy->model, env, &recipe.agent, error) : NULL;
    g_autofree char *start = g_build_filename(folder, "start", NULL);
    return agent && hp_checkpoint_save(agent->engine, start, false, error) &&
           time_step(&recipe, agent, folder, error);
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fprintf(stderr, "usage: %s FOLDER model=MODEL env=ENV [key=value ...]\n", argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    return run(argv[1], argv + 2, &error) ? 0 : report_error(error);
}
