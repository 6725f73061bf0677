#include "eval/result.h"

#include "base/secrets.h"
#include "model/identity.h"
#include "recipe/public.h"
#include "recipe/recipe.h"
#include "run/checkpoint.h"
#include "run/evaluation.h"
#include "run/records.h"

#include <glib/gstdio.h>
#include <math.h>

enum { MAX_FILE_MB = 512, MAX_ANCESTORS = 32 };

/* ---- Settings ---- */

/* One spelling for each value; NULL for NULL. `key` is NULL if it is not known. */
static json_t *text_new(const HpKey *key, const char *text)
{
    g_autofree char *respelt = key && text ? hp_key_respell_dup(key, text, NULL) : NULL;
    return text ? hp_json_string_new(respelt ? respelt : text) : NULL;
}

/* Whether a key bears on a result. eval_tasks doesn't, since the tasks themselves are compared. */
static bool bears(const HpRecipeKey *row, unsigned groups)
{
    return g_str_equal(row->key.name, "hosted.max_tokens") ||
           ((row->group & groups) && !g_str_equal(row->key.name, "eval_tasks"));
}

/* A path is spelt as a run would have it, so that it compares as text. */
static char *env_name_dup(const char *spec)
{
    if (hp_has_withheld(spec))
        return g_strdup(spec);
    g_autofree char *absolute = hp_env_spec_absolute_dup(spec);
    GString *name = g_string_new(absolute);
    g_string_replace(name, "/./", "/", 0);
    g_string_replace(name, "/,", ",", 0);
    if (g_str_has_suffix(name->str, "/"))
        g_string_truncate(name, name->len - 1);
    return g_string_free(name, FALSE);
}

static void add_recipe(json_t *settings, const HpRecipe *recipe, unsigned groups)
{
    const HpRecipeKey *row = NULL;
    for (size_t i = 0; (row = hp_recipe_key_at(i)); i++) {
        g_autofree char *text = bears(row, groups) ? hp_key_get_dup(&row->key, recipe) : NULL;
        if (!text)
            continue;
        g_autofree char *env = row->key.type == HP_KEY_ENV ? env_name_dup(text) : NULL;
        json_object_set_new(settings, row->key.name, hp_json_string_new(env ? env : text));
    }
    json_object_set_new(settings, "model", hp_json_string_new(recipe->policy.model));
}

/* A stored setting, spelt as add_recipe would have it; NULL if the run has none. */
static char *planned_text_dup(const json_t *planned, const HpKey *key)
{
    const char *stored = hp_json_get_string(planned, key->name);
    g_autofree char *text = stored ? hp_secrets_unmask_dup(stored) : NULL;
    return text && key->type == HP_KEY_ENV ? env_name_dup(text) : g_steal_pointer(&text);
}

static void add_changed(json_t *settings, const json_t *planned)
{
    for (size_t i = 0; hp_recipe_key_at(i); i++) {
        const HpRecipeKey *row = hp_recipe_key_at(i);
        if (!(row->group & (HP_KEYS_PLAY | HP_KEYS_SEARCH | HP_KEYS_OWN_MODEL)))
            continue;
        g_autofree char *text = planned_text_dup(planned, &row->key);
        g_autoptr(json_t) then = text_new(&row->key, text ? text : row->key.default_text);
        const json_t *now = json_object_get(settings, row->key.name);
        g_autofree char *key = g_strconcat(HP_TRAINED_PREFIX, row->key.name, NULL);
        if ((then || now) && !json_equal(then, now))
            json_object_set_new(settings, key, then ? json_incref(then) : json_string("none"));
    }
}

/* Adds a stage's settings. For a run of format 2, they include the values that stand in for later
 * keys (hp_plan_upgrade). */
static void add_stage(json_t *settings, json_t *digests, const HpStore *store, int stage)
{
    g_autofree char *prefix = g_strdup_printf("stages.%d.", stage);
    g_autoptr(GPtrArray) entries = hp_entries_new();
    hp_entries_inherit(entries, store, HP_KEYS_STAGE);
    for (size_t i = 0; i < entries->len; i++) {
        const HpEntry *entry = entries->pdata[i];
        if (g_str_has_prefix(entry->key, prefix))
            json_object_set_new(settings, entry->key,
                                text_new(hp_setting_find_key(entry->key), entry->value));
    }
    g_autofree char *data = g_strconcat(prefix, "data", NULL);
    const json_t *plan = hp_store_get_plan(store);
    const json_t *row = json_array_get(json_object_get(plan, "stages"), (size_t)stage);
    json_object_set(digests, data, json_object_get(row, "data_digest"));
}

/* What results must share to be seeds of one recipe. Defaults are left out, since a run has none of
 * the keys that came after it. */
static json_t *traits_new(const json_t *result, const char *seed_key)
{
    json_t *traits = json_object(), *settings = json_object_get(result, "settings");
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at);
        const HpKey *known = hp_setting_find_key(key);
        g_autoptr(json_t) fallback = known ? text_new(known, known->default_text) : NULL;
        /* Validations change no weight, and only choose the best. */
        bool is_idle = strstr(key, "validation") && !json_object_get(settings, "weights");
        if (!is_idle && !g_str_equal(key, seed_key) &&
            !json_equal(json_object_iter_value(at), fallback))
            json_object_set(traits, key, json_object_iter_value(at));
    }
    json_object_update(traits, json_object_get(result, "digests"));
    return traits;
}

/* ---- Origins ---- */

/* The end of the training that was spent on the weights. Validation's choices in two seeds may be
 * from different steps and stages. Both still count as the same recipe, at the cost of all its
 * training. */
static const HpPosition *last_position(const HpTarget *target)
{
    return target->is_validations_choice ? hp_store_last_checkpoint(target->store)
                                         : target->position;
}

static json_t *describe_new(const HpTarget *target, unsigned groups, size_t depth);

static json_t *start_checksum_new(const HpStore *store)
{
    HpPosition start = {HP_STAGE_START, .finished = true};
    g_autofree char *folder = hp_store_checkpoint_folder_dup(store, &start);
    return hp_checkpoint_checksum_new(folder);
}

/* Warm starts that differ only in their seeds have one digest. If the run is gone, or another has
 * taken its name, there is only the checksum of the weights that it gave, or NULL. */
static json_t *source_digest_new(const HpTarget *target, size_t depth)
{
    const char *from = target->recipe.from;
    g_autoptr(HpTarget) source = depth < MAX_ANCESTORS ? hp_target_open_run(from, NULL) : NULL;
    g_autoptr(json_t) taken = start_checksum_new(target->store);
    g_autoptr(json_t) there =
        source && source->checkpoint ? hp_checkpoint_checksum_new(source->checkpoint) : NULL;
    if (!source || (taken && there && !json_equal(taken, there)))
        return g_steal_pointer(&taken);
    g_autoptr(json_t) origin = describe_new(source, 0, depth + 1);
    g_autoptr(json_t) traits = traits_new(origin, "seed");
    g_autofree char *text = json_dumps(traits, JSON_SORT_KEYS);
    g_autofree char *masked = hp_secrets_mask_dup(text); /* a new key makes no new recipe */
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, masked, -1);
    return json_string(digest);
}

/* "settings" and "digests", of the keys that made the weights and of `groups`. */
static json_t *describe_new(const HpTarget *target, unsigned groups, size_t depth)
{
    json_t *settings = json_object(), *digests = json_object();
    const json_t *plan = target->store ? hp_store_get_plan(target->store) : NULL;
    bool is_trained =
        target->checkpoint && (last_position(target)->stage >= 0 || target->recipe.from);
    groups |= HP_KEYS_OWN_MODEL | HP_KEYS_PLAY;
    if (is_trained)
        groups |= HP_KEYS_WEIGHTS | HP_KEYS_TRAINING | HP_KEYS_SEARCH;
    add_recipe(settings, &target->recipe, groups);
    if (plan && !hp_is_hosted(target->recipe.policy.model))
        json_object_set(digests, "model", json_object_get(plan, "model_identity"));
    if (is_trained) {
        add_changed(settings, json_object_get(plan, "settings"));
        const HpPosition *last = last_position(target);
        for (int stage = 0; stage <= last->stage; stage++)
            add_stage(settings, digests, target->store, stage);
        if (target->is_validations_choice)
            json_object_set_new(settings, "weights", json_string("best"));
        if (!last->finished)
            json_object_set_new(settings, "stopped_at_step", json_sprintf("%zu", last->n_steps));
        if (target->recipe.from)
            json_object_set_new(digests, "from", source_digest_new(target, depth));
    }
    return json_pack("{s:o, s:o}", "settings", settings, "digests", digests);
}

static json_t *training_new(const HpTarget *target, int last, GError **error)
{
    double seconds = 0, computed = 0, hosted = 0, calls = 0;
    for (int stage = 0; stage <= last; stage++) {
        g_autoptr(json_t) steps = hp_read_steps(target->store, stage, error);
        if (!steps)
            return NULL;
        /* A run that is under way may have gone on since these weights. */
        const HpPosition *position = hp_store_find_checkpoint(target->store, stage);
        for (size_t i = 0; i < MIN(json_array_size(steps), position ? position->n_steps : SIZE_MAX);
             i++) {
            HpStepRecord step = hp_history_step(steps, i);
            seconds += step.seconds;
            computed += (double)step.forward_tokens;
            hosted += hp_step_record_count(&step, HP_METRIC_HOSTED_TOKENS);
            calls += hp_step_record_get(&step, HP_METRIC_TEACHER_CALLS);
        }
    }
    return json_pack("{s:I, s:f, s:o, s:I}", "computed_tokens", (json_int_t)computed, "seconds",
                     seconds, "teacher_calls",
                     isnan(calls) ? json_null() : json_integer((json_int_t)calls), "hosted_tokens",
                     (json_int_t)hosted);
}

json_t *hp_result_origin_new(const HpTarget *target, const HpModel *model, bool searches,
                             GError **error)
{
    g_autoptr(json_t) origin =
        describe_new(target, HP_KEYS_EVALUATION | (searches ? HP_KEYS_SEARCH : 0), 0);
    /* A run's model has been checked against the identity that the run stores. */
    if (model && !target->store) {
        g_autofree char *identity = hp_model_identity_dup(model, error);
        if (!identity)
            return NULL;
        json_object_set_new(json_object_get(origin, "digests"), "model", json_string(identity));
    }
    if (target->checkpoint && last_position(target)->stage >= 0 &&
        json_object_set_new(origin, "training",
                            training_new(target, last_position(target)->stage, error)))
        return NULL;
    return g_steal_pointer(&origin);
}

/* ---- Reading ---- */

static json_t *read_run(const char *operand, GError **error)
{
    g_autoptr(HpTarget) target = hp_target_open(operand, NULL, 0, error);
    if (!target)
        return NULL;
    if (!target->store) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "%s is neither a run nor a file; to compare a model, first save what "
                    "`hairpin eval MODEL --json` prints",
                    hp_is_hosted(operand) ? "a URL" : operand);
        return NULL;
    }
    g_autoptr(json_t) result =
        hp_read_evaluation(target->store, hp_target_evaluation_stage(target), error);
    if (!result)
        return NULL;
    const HpPosition *last = last_position(target);
    bool is_under_way = !target->names_stage && (!last || last->stage < 0 || !last->finished);
    if (json_is_null(result) || is_under_way) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s has no evaluation of those weights: name a finished stage as RUN@STAGE, or "
                    "save what `hairpin eval %s --json` prints",
                    operand, operand);
        return NULL;
    }
    json_object_set_new(result, "env", hp_json_nullable_new(target->recipe.env));
    json_object_set_new(result, "split", hp_json_string_new(target->recipe.eval_split));
    if (json_object_update_new(result, hp_result_origin_new(target, NULL, false, error)))
        return NULL;
    return g_steal_pointer(&result);
}

static json_t *read_file(const char *path, GError **error)
{
    GStatBuf status;
    if (g_stat(path, &status) == 0 && status.st_size > (goffset)MAX_FILE_MB << 20) {
        g_set_error(error, HP_ERROR, HP_ERROR_LIMIT,
                    "%s: a saved evaluation may have %d MiB at most", path, MAX_FILE_MB);
        return NULL;
    }
    json_t *result = hp_json_load(path, 0, error);
    if (!result)
        g_prefix_error(error, "not what `hairpin eval --json` prints: ");
    return result;
}

static bool is_outcome(const json_t *outcome)
{
    static const char *const numbers[] = {"reward", "turns", "invalid", "tokens"};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (fabs(hp_json_get_number(outcome, numbers[i])) > 1e100)
            return false;
    return hp_json_get_string(outcome, "task") &&
           json_is_boolean(json_object_get(outcome, "success"));
}

static bool holds_texts(json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!json_is_string(json_object_iter_value(at)))
            return false;
    return !object || json_is_object(object);
}

static bool check_result(const json_t *result, const char *name, GError **error)
{
    const json_t *outcomes = json_object_get(result, "outcomes");
    if (!json_array_size(outcomes) || !hp_json_get_string(result, "env"))
        return hp_fail(error, HP_ERROR_INPUT,
                       "%s is not what `hairpin eval --json` prints: it has no \"%s\"", name,
                       json_array_size(outcomes) ? "env" : "outcomes");
    for (size_t i = 0; i < json_array_size(outcomes); i++)
        if (!is_outcome(json_array_get(outcomes, i)))
            return hp_fail(error, HP_ERROR_INPUT,
                           "%s: outcome %zu lacks its \"task\" or \"success\", or has a number out "
                           "of range",
                           name, i + 1);
    return (holds_texts(json_object_get(result, "settings")) &&
            holds_texts(json_object_get(result, "digests"))) ||
           hp_fail(error, HP_ERROR_INPUT, "%s: \"settings\" and \"digests\" must map keys to text",
                   name);
}

/* A saved evaluation holds only the public form of its settings and tasks, so all are compared in
 * that form. */
static json_t *public_result_new(json_t *result)
{
    json_t *settings = json_object_get(result, "settings");
    const char *spec = hp_json_get_string(settings, "env");
    g_autofree char *env = env_name_dup(spec ? spec : hp_json_get_string(result, "env"));
    json_object_set_new(result, "env", hp_json_string_new(env));
    json_object_set(settings, "env", json_object_get(result, "env"));
    return hp_public_json_new(result);
}

/* Adds what comparison.h asks for. Results of untrained weights differ only by eval_seed, so that
 * counts as their seed. */
static void prepare_for_comparison(json_t *result, const char *name)
{
    json_t *settings = json_object_get(result, "settings");
    json_object_set_new(result, "name", hp_json_string_new(name));
    bool is_trained = json_object_get(settings, "seed");
    json_object_set_new(result, "trained", json_boolean(is_trained));
    json_object_del(result, "traits");
    if (!settings)
        return;
    if (json_object_get(result, "best_of_n")) {
        /* A saved search that names no selection was by UCB1. */
        const char *selection = hp_json_get_string(result, "selection");
        json_object_set_new(settings, "--search", json_string(selection ? selection : "ucb"));
    }
    const char *seed_key = is_trained ? "seed" : "eval_seed";
    json_object_set_new(result, "seed",
                        hp_json_nullable_new(hp_json_get_string(settings, seed_key)));
    json_object_set_new(result, "traits", traits_new(result, seed_key));
}

json_t *hp_result_load(const char *operand, GError **error)
{
    bool is_file =
        g_file_test(operand, G_FILE_TEST_EXISTS) && !g_file_test(operand, G_FILE_TEST_IS_DIR);
    g_autoptr(json_t) result = is_file ? read_file(operand, error) : read_run(operand, error);
    if (!result || !check_result(result, operand, error))
        return NULL;
    json_t *entrant = public_result_new(result);
    prepare_for_comparison(entrant, operand);
    return entrant;
}
