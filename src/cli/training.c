#include "cli/training.h"

#include "base/cluster.h"
#include "base/halt.h"
#include "cli/command.h"
#include "cli/print.h"
#include "run/evaluation.h"
#include "run/records.h"
#include "run/summary.h"
#include "train/meter.h"
#include "train/stages.h"

#include <signal.h>

typedef struct {
    HpStore *store;
    const HpEngine *engine;
    HpMeter meter;
    bool json;
} View;

static void interrupt(G_GNUC_UNUSED int number)
{
    hp_halt();
}

static void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static bool report(void *data, const char *phase, const HpTally *through, size_t n_episodes,
                   GError **error)
{
    View *view = data;
    if (!hp_halt_is_asked())
        return hp_meter_report(&view->meter, phase, through, n_episodes, error);
    g_autofree char *folder = g_shell_quote(hp_store_get_folder(view->store));
    return hp_fail(error, HP_ERROR_IO, "interrupted; go on with: hairpin resume %s", folder);
}

static void went_back(void *data, const char *damage)
{
    const HpPosition *last = hp_store_last_checkpoint(((const View *)data)->store);
    if (last && last->stage != HP_STAGE_START)
        hp_progress_note("%s; going back to step %zu of stage %d", damage, last->n_steps,
                         last->stage);
    else
        hp_progress_note("%s; going back to the start", damage);
}

static void began(void *data, int stage, HpStageProgress progress)
{
    View *view = data;
    const json_t *stages = json_object_get(hp_store_get_plan(view->store), "stages");
    const char *method = hp_json_get_string(json_array_get(stages, (size_t)stage), "method");
    hp_meter_start(&view->meter, view->engine,
                   method                    ? method
                   : stage == HP_STAGE_START ? "first"
                                             : "accepted",
                   progress.n_done, progress.n_steps);
    hp_meter_follow_limits(&view->meter, progress.spent, progress.allowed, progress.end_step);
}

static void stepped(void *data, const HpStepRecord *record, const GPtrArray *notes)
{
    View *view = data;
    for (size_t i = 0; i < notes->len; i++)
        hp_progress_note("%s step %zu: %s", view->meter.label, view->meter.n_done + 1,
                         (const char *)notes->pdata[i]);
    hp_meter_step(&view->meter, record);
}

static void validated(void *data, const json_t *validation)
{
    const View *view = data;
    const json_t *decision = json_object_get(validation, "decision");
    if (!hp_validation_has_figures(validation))
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    if (hp_json_get_number(validation, "stage") == HP_STAGE_START)
        g_string_append(text, "validation of the start:");
    else
        g_string_append_printf(text, "%s validation after step %zu:", view->meter.label,
                               view->meter.n_done);
    if (json_object_get(decision, "loss"))
        g_string_append_printf(text, " held-out loss %.4f;", hp_json_get_number(decision, "loss"));
    if (json_is_number(json_object_get(validation, "success")))
        g_string_append_printf(
            text, " success %.1f%% [%.1f, %.1f] of %.0f tasks%s;",
            100 * hp_json_get_number(validation, "success"), hp_interval_percent(validation, 0),
            hp_interval_percent(validation, 1), hp_json_get_number(validation, "tasks"),
            hp_json_get_number(validation, "errors") > 0 ? ", some with errors" : "");
    hp_progress_note("%s %s", text->str,
                     json_is_true(json_object_get(decision, "accepted"))
                         ? "accepted"
                         : "earlier weights are better");
}

static bool finished(void *data, int stage, GError **error)
{
    const View *view = data;
    hp_progress_clear();
    if (view->json || !hp_is_leader())
        return true;
    g_autoptr(json_t) summary = hp_run_summary_new(view->store, error);
    if (summary)
        hp_print_stage(summary, stage);
    fflush(stdout);
    return summary;
}

/* The episode is the first in the evaluation of the run's weights, won or lost. */
static bool print_ending(HpStore *store, bool json, GError **error)
{
    const HpPosition *chosen = hp_store_chosen_checkpoint(store);
    HpEpisodeQuery query = {.stage = chosen->finished ? chosen->stage : HP_STAGE_ACCEPTED, .n = 1};
    g_autoptr(json_t) episodes = hp_read_episodes(store, query, error);
    g_autoptr(json_t) summary = episodes ? hp_run_summary_new(store, error) : NULL;
    if (!summary)
        return false;
    if (json) {
        json_object_set(summary, "episodes", episodes);
        hp_print_json_take(g_steal_pointer(&summary));
        return true;
    }
    if (json_array_size(episodes))
        hp_print_episode(json_array_get(episodes, 0));
    hp_print_verdict(summary);
    hp_printf("The run is in %s\n", hp_store_get_folder(store));
    return true;
}

bool hp_train_and_print(HpDriver *driver, HpStore *store, bool json, GError **error)
{
    View view = {.store = store, .engine = driver->policy->engine, .json = json};
    HpEngineInfo info = hp_policy_info(driver->policy);
    catch_interrupts();
    if (info.gpu_obstacle)
        hp_progress_note("not using the GPU: %s", info.gpu_obstacle);
    hp_progress_env_notes(driver->env);
    if (driver->policy->ops->has_weights)
        hp_progress_note("training %s with %s kernels on %zu thread(s)", hp_store_get_folder(store),
                         info.kernels, info.n_threads);
    if (hp_cluster()->n_ranks > 1)
        hp_progress_note("%zu ranks share the work; progress within a step is that of the first",
                         hp_cluster()->n_ranks);
    HpRunCallbacks callbacks = {{report, &view}, went_back, began, stepped, validated, finished};
    if (!hp_driver_run(driver, store, callbacks, error))
        return false;
    if (!hp_is_leader())
        return true;
    return print_ending(store, json, error);
}
