#include "run/feed.h"

#include "base/file.h"
#include "run/evaluation.h"
#include "run/records.h"
#include "run/summary.h"
#include "run/tensorboard.h"

#include <glib/gstdio.h>
#include <unistd.h>

#define EVENTS_PREFIX "events.out.tfevents."
#define EVENTS_SUFFIX ".hairpin"

struct HpFeed {
    const json_t *stages; /* the plan's */
    char *lines_path, *events_path;
    GString *lines, *events;      /* yet to be written */
    json_int_t n_steps, n_tokens; /* of all stages so far */
    double unix_seconds;          /* of what is being added */
};

void hp_feed_free(HpFeed *feed)
{
    if (!feed)
        return;
    g_free(feed->lines_path);
    g_free(feed->events_path);
    g_string_free(feed->lines, TRUE);
    g_string_free(feed->events, TRUE);
    g_free(feed);
}

/* ---- Entries ---- */

/* Copies the numbers that `from` has under those keys, or under any if `keys` is NULL. */
static void copy_numbers(json_t *to, const char *prefix, const json_t *from,
                         const char *const *keys)
{
    json_t *all = (json_t *)from;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        const char *key = json_object_iter_key(at);
        g_autofree char *name = g_strconcat(prefix, key, NULL);
        if (json_is_number(json_object_iter_value(at)) && (!keys || g_strv_contains(keys, key)))
            json_object_set(to, name, json_object_iter_value(at));
    }
}

/* `step` may be NULL. */
static void add_entry(HpFeed *feed, const char *kind, int stage, json_t *step, json_t *figures)
{
    const char *method = hp_json_get_string(json_array_get(feed->stages, (size_t)stage), "method");
    g_autoptr(json_t) line =
        json_pack("{s:s, s:i, s:s?, s:O?, s:I, s:I}", "kind", kind, "stage", stage, "method",
                  method, "step", step, "run_step", feed->n_steps, "run_tokens", feed->n_tokens);
    json_object_update_missing(line, figures);
    g_autofree char *text = json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(15));
    g_string_append_printf(feed->lines, "%s\n", text);

    g_autofree char *group = g_strconcat(kind, "/", NULL);
    g_autoptr(json_t) scalars = json_object();
    copy_numbers(scalars, group, figures, NULL);
    copy_numbers(scalars, group, line, (const char *const[]){"stage", "run_tokens", NULL});
    hp_events_add_scalars(feed->events, feed->unix_seconds, (size_t)feed->n_steps, scalars);
}

static void add_step(HpFeed *feed, const HpStepRecord *record)
{
    feed->n_steps++;
    feed->n_tokens += (json_int_t)record->forward_tokens;
    g_autoptr(json_t) figures = json_object();
    copy_numbers(figures, "", record->metrics, NULL);
    json_object_update_new(
        figures,
        json_pack("{s:I, s:I, s:I, s:f}", "requested_tokens", (json_int_t)record->requested_tokens,
                  "forward_tokens", (json_int_t)record->forward_tokens, "backward_tokens",
                  (json_int_t)record->backward_tokens, "seconds", record->seconds));
    g_autoptr(json_t) step = json_integer((json_int_t)record->step);
    add_entry(feed, "train", record->stage, step, figures);
}

static void add_totals(HpFeed *feed, const char *kind, int stage, const json_t *totals)
{
    g_autoptr(json_t) figures = json_object();
    copy_numbers(figures, "", totals,
                 (const char *const[]){"tasks", "success", "reward", "turns", "truncated", "errors",
                                       "unjudged", NULL});
    json_object_set(figures, "held_out_loss",
                    json_object_get(json_object_get(totals, "decision"), "loss"));
    const json_t *interval =
        json_object_get(figures, "success") ? json_object_get(totals, "interval") : NULL;
    json_object_set(figures, "success_low", json_array_get(interval, 0));
    json_object_set(figures, "success_high", json_array_get(interval, 1));
    add_entry(feed, kind, stage, json_object_get(totals, "step"), figures);
}

static bool flush(HpFeed *feed, GError **error)
{
    bool written = hp_append_file(feed->lines_path, feed->lines->str, feed->lines->len, error) &&
                   hp_append_file(feed->events_path, feed->events->str, feed->events->len, error);
    g_string_truncate(feed->lines, 0);
    g_string_truncate(feed->events, 0);
    return written;
}

static double now_unix_seconds(void)
{
    return (double)g_get_real_time() / G_USEC_PER_SEC;
}

bool hp_feed_step(HpFeed *feed, const HpStepRecord *record, GError **error)
{
    if (!feed)
        return true;
    feed->unix_seconds = now_unix_seconds();
    add_step(feed, record);
    return flush(feed, error);
}

bool hp_feed_validation(HpFeed *feed, const json_t *validation, GError **error)
{
    if (!feed || !hp_validation_has_figures(validation))
        return true;
    feed->unix_seconds = now_unix_seconds();
    add_totals(feed, "validation", (int)hp_json_get_number(validation, "stage"), validation);
    return flush(feed, error);
}

bool hp_feed_evaluation(HpFeed *feed, int stage, const json_t *evaluation, GError **error)
{
    if (!feed)
        return true;
    feed->unix_seconds = now_unix_seconds();
    g_autoptr(json_t) totals = hp_evaluation_summary_new(evaluation);
    add_totals(feed, "evaluation", stage, totals);
    return flush(feed, error);
}

/* ---- Starting afresh ---- */

static void add_stage(HpFeed *feed, int index, const json_t *stage)
{
    const json_t *history = json_object_get(stage, "history");
    const json_t *validations = json_object_get(stage, "validations");
    for (size_t i = 0, next = 0; i < json_array_size(history); i++) {
        HpStepRecord record = hp_history_step(history, i);
        feed->unix_seconds += record.seconds;
        add_step(feed, &record);
        const json_t *validation = json_array_get(validations, next);
        if (validation && hp_json_get_number(validation, "step") == (double)record.step) {
            add_totals(feed, "validation", index, validation);
            next++;
        }
    }
    if (json_is_object(json_object_get(stage, "evaluation")))
        add_totals(feed, "evaluation", index, json_object_get(stage, "evaluation"));
}

/* The store keeps no clock times, so its steps are laid end to end up to now. */
static void add_past(HpFeed *feed, const json_t *summary)
{
    const json_t *stages = json_object_get(summary, "stages");
    feed->unix_seconds = now_unix_seconds();
    for (size_t i = 0; i < json_array_size(stages); i++)
        feed->unix_seconds -=
            hp_json_get_number(json_object_get(json_array_get(stages, i), "cost"), "seconds");
    hp_events_add_header(feed->events, feed->unix_seconds);
    if (json_is_object(json_object_get(summary, "before")))
        add_totals(feed, "evaluation", HP_STAGE_START, json_object_get(summary, "before"));
    if (json_is_object(json_object_get(summary, "start_validation")))
        add_totals(feed, "validation", HP_STAGE_START,
                   json_object_get(summary, "start_validation"));
    for (size_t i = 0; i < json_array_size(stages); i++)
        add_stage(feed, (int)i, json_array_get(stages, i));
}

/* A TensorBoard that is running moves on to a new file only if the one that it was reading is still
 * there. So that is emptied, and removed the next time. */
static bool retire_events(const char *folder, GError **error)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, error);
    for (const char *name = NULL; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        GStatBuf status;
        if (!g_str_has_prefix(name, EVENTS_PREFIX) || !g_str_has_suffix(name, EVENTS_SUFFIX) ||
            g_lstat(path, &status) != 0)
            continue;
        bool stays = S_ISREG(status.st_mode) && status.st_size > 0 && status.st_nlink == 1 &&
                     truncate(path, 0) == 0;
        if (!stays && !hp_remove_tree(path, error))
            return false;
    }
    return dir;
}

HpFeed *hp_feed_new(HpStore *store, GError **error)
{
    const char *folder = hp_store_get_folder(store);
    gint64 now_us = g_get_real_time();
    g_autoptr(HpFeed) feed = g_new(HpFeed, 1);
    *feed = (HpFeed){.stages = json_object_get(hp_store_get_plan(store), "stages"),
                     .lines_path = g_build_filename(folder, "metrics.jsonl", NULL),
                     .events_path = g_strdup_printf(
                         "%s/" EVENTS_PREFIX "%010lld.%06d" EVENTS_SUFFIX, folder,
                         (long long)(now_us / G_USEC_PER_SEC), (int)(now_us % G_USEC_PER_SEC)),
                     .lines = g_string_new(NULL),
                     .events = g_string_new(NULL)};
    g_autoptr(json_t) summary = hp_run_summary_new(store, error);
    if (!summary || !retire_events(folder, error) || !hp_remove_tree(feed->lines_path, error))
        return NULL;
    add_past(feed, summary);
    return flush(feed, error) ? g_steal_pointer(&feed) : NULL;
}
