#include "agent/rig.h"

#include "agent/script.h"
#include "support/support.h"

#include <string.h>
#include <unistd.h>

#define OR(value, fallback) ((value) ? (value) : (fallback))

static HpEngine *engine_new(HpModel *model, const RigOptions *options)
{
    HpEngineOptions engine_options = {.kernels = options->kernels,
                                      .n_threads = OR(options->n_threads, 1),
                                      .max_context = OR(options->max_context, 512),
                                      .chunk_tokens = options->chunk_tokens,
                                      .memory_bytes = options->memory_bytes,
                                      .n_tokens = model->n_tokens,
                                      .train = options->lora ? HP_TRAIN_LORA : HP_TRAIN_FULL,
                                      .lora_rank = 8,
                                      .lora_alpha = 16};
    g_autoptr(GError) error = NULL;
    HpEngine *engine = hp_engine_new(&model->config, (HpWeightSource){hp_model_read_rows, model},
                                     &engine_options, &error);
    g_assert_no_error(error);
    return engine;
}

/* A scratch folder with the tiny Llama checkpoint and another tokenizer. */
static char *retokenized_folder_dup(const char *fixtures, const char *tokenizer)
{
    char *folder = hp_test_scratch_dir();
    g_autofree char *texts = g_build_filename(fixtures, "text", NULL);
    static const char *const files[] = {"tokenizer.json", "tokenizer_config.json", "config.json",
                                        "model.safetensors"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *target = i == 0 ? g_canonicalize_filename(tokenizer, texts)
                                         : g_build_filename(fixtures, "llama", files[i], NULL);
        g_autofree char *link = g_build_filename(folder, files[i], NULL);
        g_assert_no_errno(symlink(target, link));
    }
    return folder;
}

Rig *rig_new(RigOptions options)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *fixtures = hp_test_source_path("tests/fixtures");
    g_autofree char *folder = options.tokenizer
                                  ? retokenized_folder_dup(fixtures, options.tokenizer)
                                  : g_canonicalize_filename(OR(options.model, "llama"), fixtures);
    Rig *rig = g_new0(Rig, 1);
    rig->model = hp_model_open_as(folder, options.chat_format, (HpProgress){0}, &error);
    g_assert_no_error(error);
    rig->engine = engine_new(rig->model, &options);
    rig->env = cues_new(OR(options.quirks, ""));
    HpAgentSettings settings = {.style = OR(options.style, "action"),
                                .context = OR(options.context, "transcript"),
                                .window = OR(options.window, 1),
                                .max_turns = options.max_turns,
                                .max_reply_tokens = OR(options.max_reply_tokens, 9),
                                .thinking = options.thinking,
                                .thinking_tokens = options.thinking_tokens,
                                .constrain = !options.unconstrained,
                                .list_actions = options.list_actions,
                                .live_episodes = OR(options.live_episodes, 64),
                                .temperature = options.temperature > 0 ? options.temperature : 1,
                                .eval_temperature = 0.4};
    rig->agent = hp_agent_new(rig->engine, rig->model, rig->env, &settings, &error);
    g_assert_no_error(error);
    return rig;
}

void rig_free(Rig *rig)
{
    hp_agent_free(rig->agent);
    hp_env_free(rig->env);
    hp_engine_free(rig->engine);
    hp_model_free(rig->model);
    g_free(rig);
}

GPtrArray *rig_play(const Rig *rig, size_t n_tasks, size_t n_attempts, uint64_t seed)
{
    const char *const *tasks = hp_env_get_tasks(rig->env, "train", NULL, NULL);
    GPtrArray *trees = hp_trees_new();
    for (size_t i = 0; i < n_tasks; i++) {
        HpTree *tree = hp_tree_new(rig->env, tasks[i], hp_random_seed(seed));
        for (size_t j = 0; j < n_attempts; j++)
            hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT);
        g_ptr_array_add(trees, tree);
    }
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    HpRollout rollout = {.phase = "rollout", .temperature = rig->agent->settings.temperature};
    g_assert_true(hp_rollout(rig->agent, episodes, &rollout, NULL));
    return trees;
}

HpTree *rig_script(const Rig *rig, const char *const *actions)
{
    HpTree *tree = hp_tree_new(rig->env, "cues-02", hp_random_seed(1));
    HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_DEMONSTRATION);
    g_autoptr(HpEnvState) state = hp_turn_restore(tree->root, NULL);
    for (; *actions; actions++)
        g_assert_true(hp_turn_play(hp_script_turn(rig->agent, episode, *actions), state, false));
    return tree;
}

double rig_success(const Rig *rig)
{
    const char *const *tasks = hp_env_get_tasks(rig->env, "test", NULL, NULL);
    double n_won = 0, n_played = 0;
    for (uint64_t seed = 0; seed < 3; seed++) {
        g_autoptr(GPtrArray) trees =
            hp_evaluate(rig->agent, tasks, CUES_N_TASKS, seed, (HpWatcher){0}, NULL);
        g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
        n_won += (double)hp_tally(episodes).successes;
        n_played += episodes->len;
    }
    return n_won / n_played;
}

GPtrArray *rig_list_turns(const GPtrArray *trees, HpEpisodeKind kind)
{
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, kind);
    GPtrArray *turns = g_ptr_array_new();
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        g_ptr_array_extend(turns, episode->turns, NULL, NULL);
    }
    return turns;
}

float *rig_score(const Rig *rig, const GArray *prompt, const HpReply *reply)
{
    HpSequence sequence = {.prompt = (const HpToken *)prompt->data,
                           .response = (const HpToken *)reply->ids->data,
                           .n_prompt = prompt->len,
                           .n_response = reply->ids->len,
                           .masks = hp_reply_masks(reply),
                           .temperature = (float)rig->agent->settings.temperature,
                           .logp = g_new(float, reply->ids->len)};
    hp_engine_clear_cache(rig->engine);
    hp_engine_score(rig->engine, &sequence, 1);
    return sequence.logp;
}

char *rig_decode(const Rig *rig, const GArray *ids)
{
    return hp_tokenizer_decode(rig->model->tokenizer, (const HpToken *)ids->data, ids->len);
}

GArray *rig_read(const Rig *rig, HpState state)
{
    GArray *values = g_array_new(FALSE, FALSE, sizeof(float));
    g_array_set_size(values, (guint)hp_engine_n_trained(rig->engine));
    hp_engine_read(rig->engine, state, 0, values->len, (float *)values->data);
    return values;
}

bool arrays_equal(GArray *a, GArray *b)
{
    return a->len == b->len &&
           memcmp(a->data, b->data, (size_t)a->len * g_array_get_element_size(a)) == 0;
}
