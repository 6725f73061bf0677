#include "train/probe.h"

#include "learn/dataset.h"
#include "learn/shared_keys.h"
#include "learn/tasks.h"
#include "run/evaluation.h"
#include "run/records.h"
#include "train/backward_time.h"
#include "train/replies.h"

#include <math.h>

/* The size of a trial. Two attempts are the fewest that can be told apart. */
enum {
    N_EXAMPLES = 2,
    N_ATTEMPTS = 2,
    N_ROLLOUTS = 4,
    N_SEARCH_TOKENS = 1000,
    N_TIMED_TOKENS = 128
};

typedef struct {
    HpDriver *driver;
    HpStore *store;
    json_t *report;
    double limit_seconds;
    GTimer *timer; /* of the trial under way */
    bool is_late;
    HpEngineInfo engine; /* this and the next two are as it began */
    HpBill bill;
    double stored_bytes;
    const GPtrArray *trees; /* that a stage's trial has played */
    /* The work of that trial which was left undone, since it would have taken too long. */
    double undone_seconds, n_undone;
    double timing_seconds, n_timed; /* spent on finding that out, which is no part of the trial */
} Probe;

/* ---- Trials ---- */

static bool goes_on(void *data, GError **error)
{
    Probe *probe = data;
    probe->is_late = g_timer_elapsed(probe->timer, NULL) > probe->limit_seconds;
    return !probe->is_late ||
           hp_fail(error, HP_ERROR_LIMIT, "it was not done after %g seconds", probe->limit_seconds);
}

/* For each tree, the tokens of its longest prompt and reply. Training computes at least those. */
static GArray *lengths_new(const GPtrArray *trees)
{
    GArray *lengths = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t i = 0; i < trees->len; i++) {
        const GPtrArray *episodes = ((const HpTree *)trees->pdata[i])->episodes;
        size_t longest = 0;
        for (size_t j = 0; j < episodes->len; j++) {
            const HpTurn *last = hp_episode_get_last(episodes->pdata[j]);
            if (last->parent)
                longest = MAX(longest, (size_t)last->prompt->len + last->reply->ids->len);
        }
        g_array_append_val(lengths, longest);
    }
    return lengths;
}

/* A pass through the model can't be stopped, so one that would overrun the trial is not begun.
 * `n_passes` is the work in units of a backward pass. */
static bool check_time_to_train(Probe *probe, const GPtrArray *trees, double n_passes,
                                GError **error)
{
    HpEngine *engine = probe->driver->policy->engine;
    g_autoptr(GArray) lengths = lengths_new(trees);
    size_t longest = 0, n_tokens = 0;
    for (size_t i = 0; i < lengths->len; i++) {
        longest = MAX(longest, g_array_index(lengths, size_t, i));
        n_tokens += g_array_index(lengths, size_t, i);
    }
    if (longest <= N_TIMED_TOKENS)
        return true;
    uint64_t n_before = hp_engine_info(engine).forward_tokens;
    double start = g_timer_elapsed(probe->timer, NULL), seconds = 0;
    HpBackwardTime time = hp_backward_time_measure(engine, longest / 2, probe->limit_seconds / 4);
    probe->timing_seconds = g_timer_elapsed(probe->timer, NULL) - start;
    probe->n_timed = (double)(hp_engine_info(engine).forward_tokens - n_before);
    probe->engine.backward_tokens = hp_engine_info(engine).backward_tokens;
    for (size_t i = 0; i < lengths->len; i++)
        seconds += n_passes * hp_backward_seconds(time, g_array_index(lengths, size_t, i));
    probe->is_late = start + probe->timing_seconds + seconds > probe->limit_seconds;
    if (!probe->is_late)
        return true;
    probe->undone_seconds = seconds;
    probe->n_undone = (double)n_tokens;
    return hp_fail(error, HP_ERROR_LIMIT,
                   "training on its %zu tokens would not be done after %g seconds, so its time is "
                   "worked out from shorter ones",
                   n_tokens, probe->limit_seconds);
}

static bool watch(void *data, const char *phase, G_GNUC_UNUSED const HpTally *through,
                  G_GNUC_UNUSED size_t n_episodes, GError **error)
{
    Probe *probe = data;
    bool trains = probe->trees && g_str_equal(phase, "update");
    if (!goes_on(probe, error))
        return false;
    if (!trains)
        return true;
    return check_time_to_train(probe, probe->trees, 1, error);
}

static double count_stored_bytes(const Probe *probe)
{
    g_autoptr(json_t) rows = hp_database_query_take(
        hp_store_get_database(probe->store),
        "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size",
        json_array(), NULL);
    return hp_json_get_number(json_array_get(rows, 0), "bytes");
}

static void begin(Probe *probe)
{
    probe->is_late = false;
    probe->trees = NULL;
    probe->undone_seconds = probe->n_undone = probe->timing_seconds = probe->n_timed = 0;
    probe->engine = hp_policy_info(probe->driver->policy);
    probe->bill = probe->driver->teacher_factory->account->bill;
    probe->stored_bytes = count_stored_bytes(probe);
    g_timer_start(probe->timer);
}

/* Adds the error to the report: as a warning if the trial only ran out of time, and else as a
 * fault. Returns whether it is a fault. */
static bool report_failure(const Probe *probe, const char *subject, const GError *error)
{
    g_autofree char *sentence =
        g_strdup_printf(probe->is_late ? "%s was not tried in full: %s." : "%s failed: %s.",
                        subject, error->message);
    json_array_append_new(json_object_get(probe->report, probe->is_late ? "warnings" : "faults"),
                          hp_json_string_new(sentence));
    return !probe->is_late;
}

static void warn_of_endings(const Probe *probe, const char *subject, const GPtrArray *trees)
{
    for (size_t i = 0; trees && i < trees->len; i++) {
        const HpTree *tree = trees->pdata[i];
        for (size_t j = 0; j < tree->episodes->len; j++) {
            const char *cause = ((const HpEpisode *)tree->episodes->pdata[j])->error;
            if (!cause)
                continue;
            g_autofree char *sentence = g_strdup_printf("%s had an episode cut short, in %s: %s.",
                                                        subject, tree->task, cause);
            json_array_append_new(json_object_get(probe->report, "warnings"),
                                  hp_json_string_new(sentence));
            return;
        }
    }
}

static void warn_of_cut_replies(const Probe *probe, const char *subject, const GPtrArray *trees)
{
    HpReplyCounts counts = trees ? hp_replies_count(trees) : (HpReplyCounts){0};
    if (counts.n_cut > 0)
        json_array_append_new(
            json_object_get(probe->report, "warnings"),
            json_sprintf("%s had %zu of %zu replies cut off at their token limit. "
                         "Unless a warm start shortens them, raise max_reply_tokens.",
                         subject, counts.n_cut, counts.n_replies));
}

/* What a trial cost. */
typedef struct {
    double seconds, n_computed, n_hosted, stored_bytes;
} Cost;

static Cost measure(const Probe *probe)
{
    const HpDriver *driver = probe->driver;
    uint64_t n_computed = hp_policy_info(driver->policy).forward_tokens;
    return (Cost){
        g_timer_elapsed(probe->timer, NULL) - probe->timing_seconds + probe->undone_seconds,
        (double)(n_computed - probe->engine.forward_tokens) - probe->n_timed + probe->n_undone,
        (double)(driver->teacher_factory->account->bill.tokens - probe->bill.tokens),
        count_stored_bytes(probe) - probe->stored_bytes};
}

static void add_part(const Probe *probe, const char *name, Cost cost, double scale)
{
    bool is_partial = probe->is_late && probe->n_undone == 0;
    json_array_append_new(json_object_get(probe->report, "parts"),
                          json_pack("{s:s, s:f, s:f, s:f, s:f, s:b}", "name", name, "seconds",
                                    scale * cost.seconds, "computed_tokens",
                                    round(scale * cost.n_computed), "hosted_tokens",
                                    round(scale * cost.n_hosted), "stored_bytes",
                                    round(scale * cost.stored_bytes), "at_least", is_partial));
}

/* ---- Teachers ---- */

static bool ask(const HpTeacher *teacher, bool judges, const GPtrArray *episodes, bool *answered,
                GError **error)
{
    if (judges) {
        g_autoptr(GArray) verdicts = hp_teacher_judge(teacher, episodes, error);
        *answered = verdicts && g_array_index(verdicts, HpVerdict, 0).answered;
        return verdicts;
    }
    g_autoptr(GArray) advice = hp_advice_array_new();
    HpAdvice question = {.turn = ((HpEpisode *)episodes->pdata[0])->from};
    g_array_append_val(advice, question);
    bool ok = hp_teacher_advise(teacher, advice, error);
    *answered = g_array_index(advice, HpAdvice, 0).actions;
    return ok;
}

static bool try_teacher(Probe *probe, const char *role, const HpTeacher *teacher,
                        const GPtrArray *episodes)
{
    if (!teacher)
        return true;
    g_autoptr(GError) error = NULL;
    g_autofree char *subject = g_strdup_printf("The %s, %s,", role, teacher->name);
    const HpBill *bill = &probe->driver->teacher_factory->account->bill;
    bool answered = false;
    begin(probe);
    if (ask(teacher, teacher == probe->driver->judge, episodes, &answered, &error) &&
        bill->failed > probe->bill.failed)
        g_set_error(&error, HP_ERROR, HP_ERROR_SERVICE, "it did not answer a question");
    /* With a hosted teacher, running out of time is a fault, since its server may never answer. */
    probe->is_late &= !teacher->client;
    if (error)
        return !report_failure(probe, subject, error);
    if (!answered)
        json_array_append_new(json_object_get(probe->report, "warnings"),
                              json_sprintf("%s gave an answer that could not be read.", subject));
    return true;
}

/* Lets the student play one turn, and asks each teacher about it. */
static bool try_teachers(Probe *probe)
{
    const HpDriver *driver = probe->driver;
    const char *const *tasks =
        driver->env ? hp_env_get_tasks(driver->env, "train", NULL, NULL) : NULL;
    if (!tasks)
        return true;
    g_autoptr(HpTree) tree =
        hp_tree_new(driver->env, tasks[0], hp_random_seed(driver->recipe->seed));
    HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT);
    HpAgent unjudged = *driver->agent;
    unjudged.reward_model = (HpRewardModel){0};
    HpRollout rollout = {"probe", unjudged.settings.temperature, 1, .watcher = {watch, probe}};
    g_autoptr(GError) error = NULL;
    begin(probe);
    if (hp_rollout(&unjudged, tree->episodes, &rollout, &error) && episode->error)
        g_set_error(&error, HP_ERROR, HP_ERROR_INPUT, "in %s: %s", tree->task, episode->error);
    if (error)
        return !report_failure(probe, "The first turn", error);
    return try_teacher(probe, "teacher", driver->teacher, tree->episodes) &&
           try_teacher(probe, "critic", driver->critic == driver->teacher ? NULL : driver->critic,
                       tree->episodes) &&
           try_teacher(probe, "judge", driver->judge, tree->episodes);
}

/* ---- Stages ---- */

/* Lowers a count to `most`, and returns how many times larger it was. */
static double cap(size_t *count, size_t most)
{
    double before = (double)*count;
    *count = MIN(*count, most);
    return before / (double)*count;
}

/* Makes the stage small, and returns how many of its steps are then the work of the whole. */
static double shrink(HpStageSettings *stage, HpSearchSettings *search)
{
    HpStageSettings whole = *stage;
    stage->updates = 1;
    stage->budget_tokens = 0;
    /* The first step and the last would measure all the lines that are held out. */
    stage->steps = 3;
    if (stage->data.path) {
        stage->tasks = N_EXAMPLES;
        return (double)hp_stage_count_drawn(&whole) / N_EXAMPLES;
    }
    if (stage->method->length) {
        size_t *n_episodes = hp_stage_find_count(stage, stage->method->length->key);
        double scale = (double)*n_episodes / N_EXAMPLES;
        *n_episodes = N_EXAMPLES * stage->steps;
        return scale;
    }

    stage->tasks = 1;
    double n_tasks = (double)hp_stage_n_steps(&whole) * (double)whole.tasks;
    if (hp_stage_needs(stage).search) {
        double by_rollouts = cap(&search->rollouts, N_ROLLOUTS);
        return n_tasks * (search->tokens ? cap(&search->tokens, N_SEARCH_TOKENS) : by_rollouts);
    }
    size_t *group = hp_stage_find_count(stage, hp_group_key->name);
    return group ? n_tasks * cap(group, N_ATTEMPTS) : n_tasks;
}

/* A step on a log plays nothing, so all of its work is known before it starts. */
static bool check_time_for_data(Probe *probe, const HpStepContext *context, GError **error)
{
    g_autoptr(HpStepResult) unused = hp_step_result_new();
    g_autoptr(GArray) examples = hp_dataset_draw(context, unused, error);
    g_autoptr(GPtrArray) trees = hp_trees_new();
    for (size_t i = 0; examples && i < examples->len; i++) {
        const HpExample *example = &g_array_index(examples, HpExample, i);
        for (HpSide side = 0; side < HP_N_SIDES && example->sides[side]; side++)
            g_array_unref(
                hp_example_script(example, side, context->agent, hp_random_seed(0), trees));
    }
    /* dpo also scores each pair twice, and scoring is about a third of a backward pass. */
    return examples && check_time_to_train(probe, trees, context->reference ? 5.0 / 3 : 1, error);
}

static bool take_step(Probe *probe, size_t index, const HpStageSettings *stage,
                      const HpSearchSettings *search, HpStepResult *result, GError **error)
{
    g_autofree float *reference = hp_driver_reference_dup(probe->driver, stage);
    uint64_t n_updates = 0;
    size_t n_untrainable = HP_MAX_FAILING_STEPS; /* so that a step with nothing to train on fails */
    HpStepContext context = hp_driver_step_context(probe->driver, index);
    context.settings = stage;
    context.search = search;
    context.reference = reference;
    context.store = probe->store;
    context.watcher = (HpWatcher){watch, probe};
    context.step = 1;
    context.n_updates = &n_updates;
    context.n_untrainable = &n_untrainable;

    probe->trees = context.dataset ? NULL : result->trees;
    if (context.dataset && !check_time_for_data(probe, &context, error))
        return false;
    HpStepRecord record = {.stage = (int)index, .step = 1};
    return hp_store_begin_step(probe->store, error) && hp_take_step(&context, result, error) &&
           hp_record_step(probe->store, &record, result->trees, error);
}

/* The share of the tokens played for one step that its training computes again. */
static double share_computed_again(const HpEngineInfo *engine, double n_played, size_t n_updates)
{
    return 1 - fmin((double)engine->kept_tokens / fmax(n_played, 1), 1) / (double)n_updates;
}

/* Makes the cost of a trial that played that of a part of a real step, which has `n_parts` such.
 * The trial's few attempts often have equal rewards, and then it trains nothing. And it is so small
 * that its activations are kept where a real step's may not be. */
static void add_real_training(const Probe *probe, const HpStageSettings *whole, double n_parts,
                              Cost *cost)
{
    HpEngine *engine = probe->driver->policy->engine;
    HpEngineInfo after = hp_engine_info(engine);
    double n_trained = (double)(after.backward_tokens - probe->engine.backward_tokens);
    bool has_trained = n_trained > 0;
    double n = has_trained ? n_trained : cost->n_computed;
    double n_again = n * (share_computed_again(&after, n * n_parts, whole->updates) -
                          (has_trained ? share_computed_again(&after, n, 1) : 0));
    double n_untimed = n_again + (has_trained ? 0 : n);
    if (n_untimed == 0)
        return;
    /* A token takes about as long forward as backward. */
    double seconds_each =
        hp_backward_time_measure(engine, N_TIMED_TOKENS, probe->limit_seconds / 4).per_token / 2;
    cost->seconds += seconds_each * n_untimed;
    cost->n_computed += n_again;
}

static bool try_stage(Probe *probe, size_t index)
{
    const HpStageSettings *whole = &probe->driver->recipe->stages[index];
    HpStageSettings stage = *whole;
    HpSearchSettings search = probe->driver->recipe->search;
    double scale = shrink(&stage, &search);
    g_autofree char *subject = g_strdup_printf("Stage %zu, %s,", index, stage.method->name);
    g_autoptr(HpStepResult) result = hp_step_result_new();
    g_autoptr(GError) error = NULL;
    begin(probe);
    if (!take_step(probe, index, &stage, &search, result, &error) &&
        report_failure(probe, subject, error))
        return false;
    Cost cost = measure(probe);
    warn_of_endings(probe, subject, result->trees);
    warn_of_cut_replies(probe, subject, result->trees);

    const HpPolicy *policy = probe->driver->policy;
    HpEngineInfo after = hp_policy_info(policy);
    /* An update costs the same however large its batch is. */
    double n_updates = (double)hp_stage_n_steps(whole) * (double)whole->updates;
    cost.seconds += (n_updates / scale - 1) *
                    (after.seconds[HP_PHASE_UPDATE] - probe->engine.seconds[HP_PHASE_UPDATE]);
    bool plays = !whole->data.path && !hp_stage_needs(whole).only_demonstrations;
    if (policy->ops->has_weights && plays && !error)
        add_real_training(probe, whole, scale / (double)hp_stage_n_steps(whole), &cost);
    if (whole->budget_tokens)
        scale = fmin(scale, (double)whole->budget_tokens / fmax(cost.n_computed, 1));
    add_part(probe, stage.method->name, cost, scale);
    return true;
}

/* ---- Evaluation ---- */

static void try_evaluation(Probe *probe)
{
    const HpDriver *driver = probe->driver;
    size_t n_stages = driver->recipe->n_stages, n_validations = 0;
    for (size_t i = 0; i < n_stages; i++)
        n_validations += driver->recipe->stages[i].validations;
    g_autoptr(GPtrArray) validated =
        n_validations && driver->env
            ? hp_sample_tasks(driver->env, "validation", driver->recipe->validation_tasks, NULL)
            : NULL;
    const GPtrArray *tasks = driver->eval_tasks ? driver->eval_tasks : validated;
    if (!tasks)
        return;
    size_t n_tried = MIN(tasks->len, N_EXAMPLES);
    double n_played = driver->eval_tasks ? (double)tasks->len * (double)(n_stages + 1) : 0;
    /* Close calls about double the tasks of a validation. */
    n_played += validated ? 2.0 * (double)(n_validations + 1) * validated->len : 0;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) evaluation = json_pack("{s:s, s:[]}", "decoding", "", "outcomes");
    begin(probe);
    g_autoptr(GPtrArray) trees =
        hp_evaluate(driver->agent, (const char *const *)tasks->pdata, n_tried,
                    driver->recipe->eval_seed, (HpWatcher){watch, probe}, &error);
    bool is_done =
        trees && hp_record_evaluation(probe->store, HP_STAGE_START, evaluation, trees, &error);
    if (!is_done && report_failure(probe, "The evaluation", error))
        return;
    warn_of_endings(probe, "The evaluation", trees);
    warn_of_cut_replies(probe, "The evaluation", trees);
    add_part(probe, "evaluation", measure(probe), n_played / (double)n_tried);
}

void hp_driver_probe(HpDriver *driver, HpStore *scratch, double seconds, json_t *report)
{
    g_autoptr(GTimer) timer = g_timer_new();
    Probe probe = {driver, scratch, report, seconds, .timer = timer};
    HpAccount *account = driver->teacher_factory->account;
    account->goes_on = goes_on;
    account->data = &probe;
    account->settings.retries = MIN(account->settings.retries, 1);
    json_object_set_new(report, "parts", json_array());
    bool ok = try_teachers(&probe);
    for (size_t i = 0; ok && i < driver->recipe->n_stages; i++)
        ok = try_stage(&probe, i);
    if (ok)
        try_evaluation(&probe);
    account->goes_on = NULL;
    account->data = NULL;
}
