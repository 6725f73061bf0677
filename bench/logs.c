/* Times an sft stage on some lines of a log, through the code that `hairpin train` uses. It leaves
 * the first weights and each step's token ids in a folder, from which bench/peers gives PyTorch the
 * same work. */
#include "cli/command.h"
#include "learn/dataset.h"
#include "run/checkpoint.h"
#include "run/ids.h"
#include "timed_step.h"

/* ---- Choosing the lines ---- */

/* The trained turns of an example, as a new list; NULL if it outgrows the context. */
static json_t *turns_json_new(const HpExample *example, const HpAgent *agent)
{
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(GArray) turns =
        hp_example_script(example, HP_CHOSEN, agent, hp_random_seed(0), trees);
    const HpTree *tree = trees->pdata[0];
    if (((const HpEpisode *)tree->episodes->pdata[0])->end == HP_END_TRUNCATED)
        return NULL;
    json_t *list = json_array();
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = g_array_index(turns, HpLoggedTurn, i).turn;
        const GArray *reply = turn->reply->ids;
        json_array_append_new(list, json_pack("{so so si}", "prompt",
                                              hp_ids_list_new(turn->prompt, 0, turn->prompt->len),
                                              "reply", hp_ids_list_new(reply, 0, reply->len),
                                              "n_untrained", (int)turn->n_untrained));
    }
    return list;
}

static HpDataset *dataset_open(HpStageSettings *stage, const HpAgent *agent, GError **error)
{
    stage->data.held_out = 0;
    HpDataset *dataset = hp_dataset_open(&stage->data, HP_DATA_CONVERSATIONS, agent, error);
    if (dataset)
        stage->data.n_examples = hp_dataset_count_trained(dataset);
    return dataset;
}

static GArray *draw(const HpStepContext *context, GError **error)
{
    g_autoptr(HpStepResult) notes = hp_step_result_new();
    return hp_dataset_draw(context, notes, error);
}

/* Writes a log of the first n_lines that the stage would draw, of those that fit the context. */
static bool choose_lines(HpStageSettings stage, const HpAgent *agent, size_t n_lines,
                         const char *path, GError **error)
{
    HpDataset *dataset = dataset_open(&stage, agent, error);
    if (!dataset)
        return false;
    stage.tasks = MAX(stage.data.n_examples, 1);
    stage.steps = 0;
    HpStepContext context = {.agent = agent, .settings = &stage, .dataset = dataset};
    g_autoptr(GArray) examples = stage.data.n_examples
                                     ? draw(&context, error)
                                     : g_array_new(FALSE, FALSE, sizeof(HpExample));
    hp_dataset_free(dataset);
    if (!examples)
        return false;

    g_autoptr(json_t) lines = json_array();
    for (size_t i = 0; i < examples->len && json_array_size(lines) < n_lines; i++) {
        const HpExample *example = &g_array_index(examples, HpExample, i);
        g_autoptr(json_t) turns = turns_json_new(example, agent);
        if (turns)
            json_array_append_new(lines,
                                  json_pack("{sO sO*}", "messages", example->sides[HP_CHOSEN],
                                            "tools", example->tools));
    }
    if (json_array_size(lines) < n_lines)
        return hp_fail(error, HP_ERROR_INPUT, "only %zu lines of %s fit the context",
                       json_array_size(lines), stage.data.path);
    return hp_json_save(lines, path, error);
}

/* ---- The stage ---- */

/* Appends the step's conversations to `record`, and its figures to `figures`. */
static bool time_step(const HpStepContext *context, json_t *record, json_t *figures, GError **error)
{
    g_autoptr(GArray) examples = draw(context, error);
    if (!examples)
        return false;
    json_t *conversations = json_array();
    json_array_append_new(record, conversations);
    for (size_t i = 0; i < examples->len; i++)
        json_array_append_new(
            conversations, turns_json_new(&g_array_index(examples, HpExample, i), context->agent));

    g_autoptr(HpStepResult) result = hp_step_result_new();
    Mark start = mark(context->agent->engine);
    if (!hp_take_step(context, result, error))
        return false;
    json_t *step = phase_json_new(start, mark(context->agent->engine));
    json_object_set_new(step, "loss", json_real(metric(result, "loss")));
    json_object_set_new(step, "grad_norm", json_real(metric(result, "grad_norm")));
    json_array_append_new(figures, step);
    return true;
}

static bool time_stage(const HpRecipe *recipe, HpStageSettings stage, const HpAgent *agent,
                       const char *folder, GError **error)
{
    HpDataset *dataset = dataset_open(&stage, agent, error);
    uint64_t n_updates = 0;
    size_t n_untrainable = 0;
    HpStepContext context = {.agent = agent,
                             .settings = &stage,
                             .dataset = dataset,
                             .n_updates = &n_updates,
                             .n_untrainable = &n_untrainable};
    g_autoptr(json_t) steps = json_array();
    g_autoptr(json_t) figures = json_array();
    bool ok = dataset != NULL;
    for (; ok && context.step < hp_stage_n_steps(&stage); context.step++)
        ok = time_step(&context, steps, figures, error);
    hp_dataset_free(dataset);

    g_autoptr(json_t) record =
        json_pack("{so si si sf sO}", "model", hp_json_string_new(agent->model->folder), "n_tokens",
                  (int)agent->model->n_tokens, "lora_rank", (int)recipe->policy.lora_rank,
                  "lora_alpha", recipe->policy.lora_alpha, "steps", steps);
    g_autofree char *path = g_build_filename(folder, "conversations.json", NULL);
    if (!ok || !hp_json_save(record, path, error))
        return false;
    HpEngineInfo info = hp_engine_info(agent->engine);
    hp_print_json_take(json_pack("{ss si sO}", "kernels", info.kernels, "threads",
                                 (int)info.n_threads, "steps", figures));
    return true;
}

static bool run(const char *folder, size_t n_lines, GStrv overrides, GError **error)
{
    g_auto(HpRecipe) recipe = {0};
    if (!read_recipe(&recipe, "sft", overrides, error))
        return false;
    HpStageSettings stage = recipe.stages[0];
    if (!stage.data.path)
        return hp_fail(error, HP_ERROR_USAGE, "stages.0.data must name a log");
    g_autoptr(HpPolicy) policy =
        hp_policy_open(&recipe.policy, (HpOrigin){0}, recipe.seed, (HpProgress){0}, error);
    HpAgentSettings plain = {.context = "transcript", .live_episodes = 1, .temperature = 1};
    g_autoptr(HpAgent) agent =
        policy ? hp_agent_new(policy->engine, policy->model, NULL, &plain, error) : NULL;
    g_autofree char *start = g_build_filename(folder, "start", NULL);
    g_autofree char *chosen = g_build_filename(folder, "chosen.json", NULL);
    if (!agent || !hp_checkpoint_save(agent->engine, start, false, error) ||
        !choose_lines(stage, agent, n_lines, chosen, error))
        return false;
    stage.data.path = chosen;
    return time_stage(&recipe, stage, agent, folder, error);
}

int main(int argc, char **argv)
{
    guint64 n_lines = 0;
    if (argc < 5 || !g_ascii_string_to_unsigned(argv[2], 10, 1, G_MAXINT32, &n_lines, NULL)) {
        fprintf(stderr, "usage: %s FOLDER LINES model=MODEL stages.0.data=LOG [key=value ...]\n",
                argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    return run(argv[1], n_lines, argv + 3, &error) ? 0 : report_error(error);
}
