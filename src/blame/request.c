#include "blame/request.h"

#include "blame/blame.h"
#include "blame/logged_episodes.h"
#include "run/records.h"
#include "teacher/judge.h"
#include "train/meter.h"
#include "train/model_pool.h"

enum { SKIPS_SHOWN = 20 };

typedef struct {
    const char *source;
    const HpEnv *env; /* NULL if nothing is replayed */
    uint64_t seed;
    HpBlame *blame;
    HpLoggedEpisodes *log; /* NULL for a run */
    size_t n_used;
    json_t *skipped;
    HpMeter meter;
} Reading;

/* ---- Reading episodes ---- */

static void skip(Reading *reading, size_t number, const char *unit, const char *cause)
{
    if (json_array_size(reading->skipped) < SKIPS_SHOWN)
        hp_progress_note("%s, %s %zu is skipped: %s", reading->source, unit, number, cause);
    json_array_append_new(reading->skipped, json_pack("{s:I, s:o}", "line", (json_int_t)number,
                                                      "error", hp_json_string_new(cause)));
}

/* Consumes the trace, or else `fault`, which says why there is none. */
static bool add_trace_take(Reading *reading, HpTrace *trace, GError *fault, size_t number,
                           const char *unit, GError **error)
{
    if (!trace) {
        skip(reading, number, unit, fault->message);
        g_error_free(fault);
        return true;
    }
    reading->n_used++;
    g_autofree char *phase = g_strdup_printf("%s %zu", unit, number);
    hp_meter_report(&reading->meter, phase, &(HpTally){0}, 0, NULL);
    return hp_blame_add_take(reading->blame, trace, number, error);
}

static bool add_log(Reading *reading, GError **error)
{
    const char *unit = hp_log_get_unit(reading->log->log);
    size_t number = 0;
    HpTrace *trace = NULL;
    for (GError *fault = NULL;
         hp_logged_episodes_next(reading->log, reading->seed, &trace, &number, &fault);
         fault = NULL)
        if (!add_trace_take(reading, trace, fault, number, unit, error))
            return false;
    return true;
}

static bool add_run(Reading *reading, const HpTarget *run, size_t step, GError **error)
{
    g_autoptr(json_t) episodes =
        hp_list_rollouts(run->store, hp_target_episodes_stage(run, step), step, error);
    for (size_t i = 0; i < json_array_size(episodes); i++) {
        json_t *episode = json_array_get(episodes, i);
        json_t *turns = hp_read_turns(
            run->store, json_integer_value(json_object_get(episode, "last_turn")), error);
        if (!turns)
            return false;
        json_object_set(episode, "start", json_object_get(json_array_get(turns, 0), "observation"));
        json_object_set_new(episode, "stored", json_true());
        json_array_remove(turns, 0);
        json_object_set_new(episode, "turns", turns);
        GError *fault = NULL;
        HpTrace *trace = hp_trace_new(reading->env, episode, reading->seed, i + 1, &fault);
        if (!reading->env) {
            hp_episode_get_last(trace->episode)->success = hp_json_get_number(episode, "success");
            trace->has_outcome = true;
        }
        if (!add_trace_take(reading, trace, fault, i + 1, "episode", error))
            return false;
        json_object_clear(episode);
    }
    return episodes;
}

static bool read_episodes(Reading *reading, const HpTarget *source, size_t step, GError **error)
{
    if (source->store ? !add_run(reading, source, step, error) : !add_log(reading, error))
        return false;
    size_t n_skipped = json_array_size(reading->skipped);
    if (n_skipped > SKIPS_SHOWN)
        hp_progress_note("%zu were skipped in all; --json lists them", n_skipped);
    if (reading->n_used > 0)
        return hp_blame_flush(reading->blame, error);
    return hp_fail(error, HP_ERROR_INPUT, "%s holds no episode %s", reading->source,
                   n_skipped       ? "that can be used"
                   : source->store ? "there: name an evaluated stage, or a --step that played"
                                   : "at all");
}

/* ---- Opening ---- */

/* Leaves *env NULL where nothing is replayed: for a log, unless an environment is named, and for a
 * run of the user's own agent, unless it has `replay`. */
static bool open_env(const HpBlameRequest *request, const HpTarget *source, HpEnv **env,
                     GError **error)
{
    const char *spec = source->recipe.env;
    if (!source->store && !g_file_test(request->source, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_USAGE, "%s is neither a run nor a file",
                       hp_is_hosted(request->source) ? "a URL" : request->source);
    if (!source->store && request->step)
        return hp_fail(error, HP_ERROR_USAGE, "--step is for a run");
    if (source->store && (request->tools || request->min_reward))
        return hp_fail(error, HP_ERROR_USAGE, "--tools and --min-reward are for a log");
    if (!spec)
        return !source->store || hp_fail(error, HP_ERROR_USAGE,
                                         "%s played no episodes: blame its logs", request->source);
    HpEnvSettings settings = source->recipe.env_settings;
    hp_env_settings_withhold_keys(&settings, request->teacher);
    hp_env_settings_withhold_keys(&settings, request->policy);
    *env = hp_env_open_with(spec, &settings, error);
    if (*env && source->store && hp_env_has(*env, HP_ENV_OWNS_LOOP) && !settings.replay) {
        hp_progress_note("The agent is not run again, so the teacher's findings go unproven. If "
                         "its tools are safe to repeat, replay=true tests each by replays.");
        g_clear_pointer(env, hp_env_free);
        return true;
    }
    if (!*env || !hp_env_check_branching(*env, error))
        return false;
    return !request->pairs || hp_env_has(*env, HP_ENV_CHATS) ||
           hp_fail(error, HP_ERROR_USAGE,
                   "--pairs is for conversations: leave out --env, or name one that gives "
                   "\"system\" or \"tools\"");
}

/* Who takes part, by name. Each may be NULL. */
typedef struct {
    const char *policy, *teacher, *judge;
    bool replays;
} Roles;

static bool is_named(const char *spec, const char *word)
{
    return g_strcmp0(spec, word) == 0;
}

/* The log's own outcomes are used unless the user names a judge. For episodes that have none, the
 * teacher stands in for the judge, as the judge does for a missing teacher. */
static bool settle_roles_of_log(HpLoggedEpisodes *log, const char *name, Roles *roles,
                                GError **error)
{
    const char *judge = is_named(roles->judge, "none") ? NULL : roles->judge;
    const char *teacher = is_named(roles->teacher, "expert") ? NULL : roles->teacher;
    roles->teacher = roles->teacher ? teacher : judge;
    roles->judge = roles->judge ? judge : teacher;
    if (judge) {
        log->uses_outcomes = false;
        return true;
    }
    if (log->survey.unknown_scale && roles->judge)
        hp_progress_note("%s: %s, so the teacher judges; --min-reward would use them instead", name,
                         log->survey.unknown_scale);
    else if (log->survey.unknown_scale)
        return hp_fail(error, HP_ERROR_USAGE,
                       "%s: %s, and nothing says which are wins: give the least reward of a win as "
                       "--min-reward, or name a judge",
                       name, log->survey.unknown_scale);
    if (log->survey.rows->len == 0)
        return hp_fail(error, HP_ERROR_INPUT, "%s holds no episode at all", name);
    return roles->judge || log->survey.has_outcomes ||
           hp_fail(
               error, HP_ERROR_USAGE,
               "%s is not a run and has no \"reward\" or \"success\", so blame needs --env, or a "
               "model to judge it as --teacher",
               name);
}

/* Whether the environment gives no distance, as far as the start of its first task shows. */
static bool lacks_distance(const HpEnv *env)
{
    const char *const *tasks = hp_env_get_tasks(env, "train", NULL, NULL);
    HpStep first;
    g_autoptr(HpEnvState) state = tasks ? hp_env_reset(env, tasks[0], 0, &first, NULL) : NULL;
    return !state || hp_env_distance(state) == HP_DISTANCE_UNKNOWN;
}

static bool read_roles(const HpBlameRequest *request, const HpTarget *source, const HpEnv *env,
                       HpLoggedEpisodes *log, Roles *roles, GError **error)
{
    *roles = (Roles){request->policy || !source->store ? request->policy : request->source,
                     request->teacher, .judge = source->recipe.teacher_settings.judge};
    /* A run's teacher is opened only where it has work, since that may load a model. */
    if (source->store && !roles->teacher && !is_named(source->recipe.teacher, "expert") &&
        (!env || lacks_distance(env)))
        roles->teacher = source->recipe.teacher;
    if (source->store && !env &&
        (!roles->teacher || is_named(roles->teacher, "expert") || is_named(roles->teacher, "none")))
        return hp_fail(error, HP_ERROR_USAGE,
                       "name a model to read the episodes, as --teacher URL#MODEL");
    if (log && !env && !settle_roles_of_log(log, request->source, roles, error))
        return false;
    if (!roles->policy && (is_named(roles->teacher, "self") || is_named(roles->judge, "self")))
        return hp_fail(error, HP_ERROR_USAGE, "%sself needs --policy",
                       is_named(roles->teacher, "self") ? "--teacher " : "judge=");
    return true;
}

/* Without a policy, an agent that has no model stands for the student. */
static HpAgent *open_student(HpModelPool *pool, const HpBlameRequest *request, Roles roles,
                             const HpEnv *env, GError **error)
{
    if (!roles.replays && !is_named(roles.teacher, "self") && !is_named(roles.judge, "self")) {
        HpAgent *agent = hp_agent_new_with(NULL, env, &pool->recipe->agent, error);
        g_ptr_array_add(pool->agents, agent);
        return agent;
    }
    g_autoptr(HpTarget) target =
        hp_target_open(roles.policy, request->overrides, HP_KEYS_OF_BLAME, error);
    if (!target)
        return NULL;
    /* Every policy gets the turns that the blamed agent had. */
    target->recipe.agent.max_turns = pool->recipe->agent.max_turns;
    return hp_model_pool_open_agent(pool, target, env, error);
}

/* What was read before the work stopped has been paid for, so it is reported all the same. */
static json_t *blame_all(Reading *reading, const HpTarget *source, size_t step,
                         const HpReplayPlan *plan, GError **error)
{
    g_autoptr(GError) stop = NULL;
    bool is_whole = read_episodes(reading, source, step, &stop);
    g_autoptr(json_t) report = hp_blame_report_new(reading->blame, is_whole ? plan : NULL);
    if (!is_whole &&
        (stop->code == HP_ERROR_IO || json_array_size(json_object_get(report, "episodes")) == 0)) {
        g_propagate_error(error, g_steal_pointer(&stop));
        return NULL;
    }
    if (!is_whole)
        json_object_set_new(report, "stopped", hp_json_string_new(stop->message));
    json_object_set(report, "skipped", reading->skipped);
    if (reading->log)
        json_object_update_new(report, hp_logged_episodes_report_new(reading->log));
    return g_steal_pointer(&report);
}

static json_t *report_new(HpModelPool *pool, const HpBlameRequest *request, const HpTarget *source,
                          const HpEnv *env, HpWriter *pairs, GError **error)
{
    Roles roles;
    g_autoptr(HpLoggedEpisodes) log =
        source->store ? NULL
                      : hp_logged_episodes_open(request->source, request->tools,
                                                request->min_reward, env, error);
    if ((!source->store && !log) || !read_roles(request, source, env, log, &roles, error))
        return NULL;
    roles.replays = env && roles.policy && request->n_replays > 0;
    pool->teacher_factory.settings.judge = roles.judge;
    HpAgent *student = open_student(pool, request, roles, env, error);
    if (!student || !hp_judge_appoint(student, &pool->teacher_factory, &pool->judge, error))
        return NULL;
    g_autoptr(HpTeacher) teacher = hp_teacher_open(roles.teacher ? roles.teacher : "expert",
                                                   student, &pool->teacher_factory, error);
    if (!teacher)
        return NULL;
    uint64_t seed = pool->recipe->eval_seed;
    g_autoptr(HpBlame) blame = hp_blame_new(
        (HpBlameSettings){teacher, request->teacher != NULL, request->n_candidates,
                          roles.replays ? request->n_mistakes : 0, student->settings.max_turns,
                          seed, pool->judge, pairs, log ? log->known_tools : NULL});
    g_autoptr(json_t) skipped = json_array();
    Reading reading = {request->source, env, seed, blame, log, .skipped = skipped};
    hp_meter_start(&reading.meter, student->engine, "blame", 0, 0);
    size_t n_kinds = request->only_recovery ? 1 : HP_N_REPLAYS;
    HpReplayPlan plan = {
        student, teacher, request->n_replays, n_kinds, {hp_meter_report, &reading.meter}};
    return blame_all(&reading, source, request->step, roles.replays ? &plan : NULL, error);
}

static bool open_pairs(const HpBlameRequest *request, HpWriter **pairs, GError **error)
{
    const char *path = request->pairs;
    if (!path)
        return true;
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_USAGE, "%s exists: name a new file", path);
    *pairs = hp_writer_new(path, error);
    return *pairs;
}

json_t *hp_blame_request_run(const HpBlameRequest *request, bool *chats, GError **error)
{
    g_autoptr(HpTarget) source =
        hp_target_open(request->source, request->overrides, HP_KEYS_OF_BLAME, error);
    if (!source)
        return NULL;
    if (request->env)
        source->recipe.env = request->env;
    source->recipe.agent = hp_target_agent_settings(source, source->recipe.env);
    g_autoptr(HpEnv) env = NULL;
    g_autoptr(HpWriter) pairs = NULL;
    if (!open_env(request, source, &env, error) || !open_pairs(request, &pairs, error))
        return NULL;
    *chats = !env || hp_env_has(env, HP_ENV_CHATS);

    g_autoptr(HpModelPool) pool = hp_model_pool_new(&source->recipe);
    g_autoptr(json_t) report = report_new(pool, request, source, env, pairs, error);
    hp_model_pool_report_bill(pool, report);
    hp_progress_clear();
    if (hp_json_get_number(report, "pairs") > 0 && !hp_writer_commit(pairs, error))
        return NULL;
    return g_steal_pointer(&report);
}

bool hp_blame_check_whole(const json_t *report, GError **error)
{
    const json_t *rows = json_object_get(report, "episodes");
    if (json_object_get(report, "stopped"))
        return hp_fail(error, HP_ERROR_SERVICE, "stopped after %zu episodes: %s",
                       json_array_size(rows), hp_json_get_string(report, "stopped"));
    if (json_object_get(report, "replays_stopped"))
        return hp_fail(error, HP_ERROR_SERVICE, "the replays stopped: %s",
                       hp_json_get_string(report, "replays_stopped"));
    return hp_json_get_number(report, "unjudged") < (double)json_array_size(rows) ||
           hp_fail(error, HP_ERROR_SERVICE, "the judge gave no answer on any episode: %s",
                   hp_json_get_string(json_array_get(rows, 0), "reason"));
}
