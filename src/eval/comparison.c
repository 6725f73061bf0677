#include "eval/comparison.h"

#include "run/evaluation.h"
#include "run/statistics.h"

#include <math.h>

typedef struct {
    const json_t *result;
    const char *name;
    json_t *tasks; /* the outcomes of each */
    size_t n_tries;
} Entrant;

typedef struct {
    GArray *entrants;  /* Entrant */
    GPtrArray *tasks;  /* the ids that every entrant has scores for */
    GPtrArray *groups; /* for each, an array that lends its entrants */
    json_t *notes;
} Field;

static void field_clear(Field *field)
{
    for (size_t i = 0; i < field->entrants->len; i++)
        json_decref(g_array_index(field->entrants, Entrant, i).tasks);
    g_array_unref(field->entrants);
    g_ptr_array_unref(field->tasks);
    g_ptr_array_unref(field->groups);
    json_decref(field->notes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Field, field_clear)

static const json_t *get(const Entrant *entrant, const char *key)
{
    return json_object_get(entrant->result, key);
}

/* ---- Pairing ---- */

/* A task of `own` that `other` lacks, or NULL. */
static const char *find_unpaired(const Entrant *own, const Entrant *other)
{
    for (void *at = json_object_iter(own->tasks); at; at = json_object_iter_next(own->tasks, at))
        if (!json_object_get(other->tasks, json_object_iter_key(at)))
            return json_object_iter_key(at);
    return NULL;
}

static bool check_pairs(const Entrant *first, const Entrant *own, bool any_env, GError **error)
{
    if (!any_env && !json_equal(get(first, "env"), get(own, "env")))
        return hp_fail(error, HP_ERROR_INPUT,
                       "%s played %.300s and %s played %.300s, so their tasks don't pair; if those "
                       "are one environment, say --same-env",
                       first->name, json_string_value(get(first, "env")), own->name,
                       json_string_value(get(own, "env")));
    const char *lacked = find_unpaired(first, own), *extra = find_unpaired(own, first);
    if (lacked || extra)
        return hp_fail(error, HP_ERROR_INPUT,
                       "%s and %s played different tasks (%zu and %zu, and only the %s played "
                       "\"%.200s\"); evaluate both with the same --split and --tasks",
                       first->name, own->name, json_object_size(first->tasks),
                       json_object_size(own->tasks), lacked ? "first" : "second",
                       lacked ? lacked : extra);
    for (void *at = json_object_iter(own->tasks); at; at = json_object_iter_next(own->tasks, at))
        if (json_array_size(json_object_iter_value(at)) != own->n_tries)
            return hp_fail(error, HP_ERROR_INPUT,
                           "%s has more tries at some tasks than at others, such as \"%.200s\"",
                           own->name, json_object_iter_key(at));
    return true;
}

static bool enter(Field *field, const json_t *result, bool any_env, GError **error)
{
    json_t *tasks = hp_outcomes_group_new(json_object_get(result, "outcomes"), "task");
    Entrant own = {result, hp_json_get_string(result, "name"), tasks,
                   json_array_size(json_object_iter_value(json_object_iter(tasks)))};
    g_array_append_val(field->entrants, own);
    return check_pairs(&g_array_index(field->entrants, Entrant, 0), &own, any_env, error);
}

static bool choose_tasks(Field *field, GError **error)
{
    json_t *all = g_array_index(field->entrants, Entrant, 0).tasks;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        const char *task = json_object_iter_key(at);
        bool is_scored = true;
        for (size_t i = 0; i < field->entrants->len; i++)
            is_scored &= !isnan(hp_tries_share_won(
                json_object_get(g_array_index(field->entrants, Entrant, i).tasks, task)));
        if (is_scored)
            g_ptr_array_add(field->tasks, (char *)task);
    }
    if (field->tasks->len < json_object_size(all))
        json_array_append_new(field->notes,
                              json_sprintf("Tasks that are left out of all, since a judge gave no "
                                           "answer on them: %zu.",
                                           json_object_size(all) - field->tasks->len));
    return field->tasks->len > 0 ||
           hp_fail(error, HP_ERROR_INPUT, "no task was scored in every evaluation");
}

/* ---- Groups ---- */

static bool is_alike(const Entrant *first, const Entrant *second)
{
    return json_equal(get(first, "traits"), get(second, "traits")) &&
           first->n_tries == second->n_tries;
}

static const Entrant *find_same_seed(const GPtrArray *group, const Entrant *entrant)
{
    for (size_t i = 0; i < group->len; i++)
        if (json_equal(get(group->pdata[i], "seed"), get(entrant, "seed")))
            return group->pdata[i];
    return NULL;
}

/* A group may not hold one seed twice, since its interval would then be too narrow. */
static void join_group(Field *field, Entrant *entrant)
{
    const Entrant *twin = NULL;
    size_t index = 0;
    for (; index < field->groups->len; index++) {
        const GPtrArray *group = field->groups->pdata[index];
        if (!is_alike(group->pdata[0], entrant))
            continue;
        if (!find_same_seed(group, entrant))
            break;
        twin = find_same_seed(group, entrant);
    }
    if (index == field->groups->len)
        g_ptr_array_add(field->groups, g_ptr_array_new());
    g_ptr_array_add(field->groups->pdata[index], entrant);
    if (twin)
        json_array_append_new(
            field->notes, json_sprintf("%s has the settings and the seed of %s, so the two are not "
                                       "pooled.",
                                       entrant->name, twin->name));
    if (!get(entrant, "traits"))
        json_array_append_new(field->notes,
                              json_sprintf("%s records no settings, so it is not pooled. Evaluate "
                                           "it again to record them.",
                                           entrant->name));
}

/* ---- Figures ---- */

/* With `sweeps`, a task counts as won only if every try was. The caller frees the shares. */
static HpScores scores_new(const Field *field, const GPtrArray *group, bool sweeps)
{
    size_t n = field->tasks->len;
    double *shares = g_new(double, n * group->len);
    const Entrant *entrant = group->pdata[0];
    HpScores scores = {shares, group->len, n, sweeps ? 1 : entrant->n_tries};
    for (size_t i = 0; i < n * group->len; i++) {
        entrant = group->pdata[i / n];
        shares[i] = hp_tries_share_won(json_object_get(entrant->tasks, field->tasks->pdata[i % n]));
        shares[i] = sweeps ? floor(shares[i]) : shares[i];
    }
    return scores;
}

/* A saved file that records no settings may come from a trained run, whose seed is then unknown. */
static bool covers_seeds(const GPtrArray *group)
{
    const Entrant *first = group->pdata[0];
    return group->len > 1 || (get(first, "traits") && !json_is_true(get(first, "trained")));
}

/* "success" and "interval", and the "gain" over the baseline, unless that is NULL. */
static json_t *success_new(const Field *field, const GPtrArray *group, const GPtrArray *baseline,
                           bool sweeps)
{
    HpScores own = scores_new(field, group, sweeps);
    HpEstimate rate = hp_estimate_pooled(own);
    json_t *figures = json_pack("{s:f, s:[f, f], s:n}", "success", rate.value, "interval", rate.low,
                                rate.high, "gain");
    if (baseline) {
        HpScores before = scores_new(field, baseline, sweeps);
        HpEstimate gain = hp_estimate_pooled_gain(before, own);
        json_object_set_new(figures, "gain",
                            json_pack("{s:f, s:[f, f], s:b, s:b}", "gain", gain.value, "interval",
                                      gain.low, gain.high, "within_noise",
                                      gain.low <= 0 && gain.high >= 0, "covers_seeds",
                                      covers_seeds(group) && covers_seeds(baseline)));
        g_free((double *)before.shares);
    }
    g_free((double *)own.shares);
    return figures;
}

static json_t *run_new(const Field *field, const Entrant *entrant)
{
    static const char *const kept[] = {"name", "seed", "decoding", "training", "cost"};
    g_autoptr(json_t) outcomes = json_array();
    for (size_t i = 0; i < field->tasks->len; i++)
        json_array_extend(outcomes, json_object_get(entrant->tasks, field->tasks->pdata[i]));
    json_t *run = json_pack("{s:n, s:n}", "invalid", "episode_tokens");
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
        json_object_set(run, kept[i],
                        get(entrant, kept[i]) ? (json_t *)get(entrant, kept[i]) : json_null());
    json_object_update_new(run, hp_outcomes_totals_new(outcomes));
    return run;
}

/* Null unless every run has the number. */
static json_t *mean_new(const json_t *runs, const char *key)
{
    double sum = 0;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        if (!json_is_number(json_object_get(json_array_get(runs, i), key)))
            return json_null();
        sum += hp_json_get_number(json_array_get(runs, i), key);
    }
    return json_real(sum / (double)json_array_size(runs));
}

static json_t *group_new(const Field *field, size_t index)
{
    static const char *const means[] = {"reward", "turns", "invalid", "episode_tokens"};
    const GPtrArray *group = field->groups->pdata[index], *baseline = field->groups->pdata[0];
    const Entrant *first = group->pdata[0], *rival = baseline->pdata[0];
    json_t *figures = success_new(field, group, index ? baseline : NULL, false);
    json_t *runs = json_array(), *all = json_null();
    for (size_t i = 0; i < group->len; i++)
        json_array_append_new(runs, run_new(field, group->pdata[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(means); i++)
        json_object_set_new(figures, means[i], mean_new(runs, means[i]));
    if (first->n_tries > 1) {
        bool pairs = index && rival->n_tries == first->n_tries;
        all = success_new(field, group, pairs ? baseline : NULL, true);
        json_object_set_new(all, "tries", json_integer((json_int_t)first->n_tries));
    }
    json_object_update_new(figures, json_pack("{s:o, s:I, s:b, s:o}", "all_tries", all, "seeds",
                                              (json_int_t)group->len, "covers_seeds",
                                              covers_seeds(group), "runs", runs));
    return figures;
}

/* ---- Settings ---- */

static const Entrant *first_of(const Field *field, size_t group)
{
    return ((const GPtrArray *)field->groups->pdata[group])->pdata[0];
}

/* Whether some group differs from `own` in a trait of `own`. A group that has the same setting, and
 * only doesn't count it as a trait, does not. */
static bool differs(const Field *field, const Entrant *own, const char *key)
{
    for (size_t i = 0; i < field->groups->len; i++) {
        const Entrant *other = first_of(field, i);
        const json_t *traits = get(other, "traits"), *value = json_object_get(traits, key);
        if (!value)
            value = json_object_get(get(other, "settings"), key);
        if (traits && !json_equal(value, json_object_get(get(own, "traits"), key)))
            return true;
    }
    return false;
}

/* Each group's text for the key. Where those are all alike, what they name has changed. */
static json_t *values_new(const Field *field, const char *key)
{
    json_t *texts = json_array();
    g_autoptr(json_t) digests = json_array();
    bool look_alike = true;
    for (size_t i = 0; i < field->groups->len; i++) {
        const char *text = hp_json_get_string(get(first_of(field, i), "settings"), key);
        const char *trait = hp_json_get_string(get(first_of(field, i), "traits"), key);
        g_autofree char *told = g_strdup_printf("%s (%.8s)", text ? text : "", trait ? trait : "");
        json_array_append_new(texts, hp_json_nullable_new(text));
        json_array_append_new(digests, hp_json_string_new(told));
        look_alike &= json_equal(json_array_get(texts, 0), json_array_get(texts, i));
    }
    if (look_alike) {
        json_array_clear(texts);
        json_array_extend(texts, digests);
    }
    return texts;
}

static json_t *differences_new(const Field *field)
{
    json_t *differences = json_object();
    for (size_t i = 0; i < field->groups->len; i++) {
        json_t *traits = (json_t *)get(first_of(field, i), "traits");
        for (void *at = json_object_iter(traits); at; at = json_object_iter_next(traits, at)) {
            const char *key = json_object_iter_key(at);
            if (!json_object_get(differences, key) && differs(field, first_of(field, i), key))
                json_object_set_new(differences, key, values_new(field, key));
        }
    }
    return differences;
}

json_t *hp_comparison_new(const json_t *entrants, bool any_env, GError **error)
{
    g_assert(json_array_size(entrants) > 0);
    g_auto(Field)
        field = {g_array_new(FALSE, FALSE, sizeof(Entrant)), g_ptr_array_new(),
                 g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref), json_array()};
    for (size_t i = 0; i < json_array_size(entrants); i++)
        if (!enter(&field, json_array_get(entrants, i), any_env, error))
            return NULL;
    if (!choose_tasks(&field, error))
        return NULL;
    for (size_t i = 0; i < field.entrants->len; i++)
        join_group(&field, &g_array_index(field.entrants, Entrant, i));
    json_t *groups = json_array();
    for (size_t i = 0; i < field.groups->len; i++)
        json_array_append_new(groups, group_new(&field, i));
    const Entrant *first = first_of(&field, 0);
    return json_pack("{s:O, s:O?, s:I, s:o, s:o, s:O}", "env", get(first, "env"), "split",
                     get(first, "split"), "tasks", (json_int_t)field.tasks->len, "groups", groups,
                     "differences", differences_new(&field), "notes", field.notes);
}
