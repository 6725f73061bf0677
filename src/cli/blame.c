/* hairpin blame: the turn at which each episode of a run or a log went wrong. It stores nothing. */
#include "analysis/blame.h"
#include "analysis/log.h"
#include "base/lines.h"
#include "cli/blame_print.h"
#include "cli/cast.h"
#include "cli/command.h"
#include "cli/progress.h"
#include "run/records.h"

enum { MAX_COUNT = 1000000, MAX_REPLAYS = 1000, SKIPS_SHOWN = 20 };

typedef struct {
    uint64_t n_replays, n_mistakes, n_candidates, n_listed, step;
} Counts;

typedef struct {
    const char *source;
    const HpEnv *env;
    uint64_t seed;
    HpBlame *blame;
    size_t n_used;
    json_t *skipped;
} Reading;

/* ---- Reading episodes ---- */

static void skip(Reading *reading, size_t number, const char *unit, const char *cause)
{
    if (json_array_size(reading->skipped) < SKIPS_SHOWN)
        hp_progress_note("%s, %s %zu is skipped: %s", reading->source, unit, number, cause);
    json_array_append_new(reading->skipped, json_pack("{s:I, s:o}", "line", (json_int_t)number,
                                                      "error", hp_json_string_new(cause)));
}

static bool add_script(Reading *reading, const json_t *script, size_t number, const char *unit,
                       GError **error)
{
    g_autoptr(GError) fault = NULL;
    HpTrace *trace = hp_trace_new(reading->env, script, reading->seed, number, &fault);
    if (!trace) {
        skip(reading, number, unit, fault->message);
        return true;
    }
    reading->n_used++;
    return hp_blame_add_take(reading->blame, trace, number, error);
}

static bool add_line(void *data, const GString *line, size_t number, GError **error)
{
    json_error_t syntax;
    g_autoptr(GError) fault = NULL;
    g_autoptr(json_t) value = json_loadb(line->str, line->len, 0, &syntax);
    g_autoptr(json_t) script = value ? hp_script_from_log_new(value, &fault) : NULL;
    if (script)
        return add_script(data, script, number, "line", error);
    g_autofree char *cause = value ? g_strdup(fault->message)
                                   : g_strconcat("it is not one JSON object: ", syntax.text, NULL);
    skip(data, number, "line", cause);
    return true;
}

static bool add_run(Reading *reading, const HpTarget *run, size_t step, GError **error)
{
    g_autoptr(json_t) episodes = hp_list_rollouts(run->store, run->stage, step, error);
    for (size_t i = 0; i < json_array_size(episodes); i++) {
        json_t *episode = json_array_get(episodes, i);
        json_t *turns = hp_read_turns(
            run->store, json_integer_value(json_object_get(episode, "last_turn")), error);
        if (!turns)
            return false;
        json_array_remove(turns, 0);
        json_object_set_new(episode, "turns", turns);
        if (!add_script(reading, episode, i + 1, "episode", error))
            return false;
        json_object_clear(episode);
    }
    return episodes;
}

static bool read_episodes(Reading *reading, const HpTarget *source, size_t step, GError **error)
{
    if (source->store ? !add_run(reading, source, step, error)
                      : !hp_lines_read_file(reading->source, add_line, reading, error))
        return false;
    size_t n_skipped = json_array_size(reading->skipped);
    if (n_skipped > SKIPS_SHOWN)
        hp_progress_note("%zu were skipped in all; --json lists them", n_skipped);
    if (reading->n_used > 0)
        return true;
    return hp_fail(error, HP_ERROR_INPUT, "%s holds no episode %s", reading->source,
                   n_skipped       ? "that can be used"
                   : source->store ? "there: name an evaluated stage, or a --step that played"
                                   : "at all");
}

/* ---- The command ---- */

static bool read_counts(const HpArguments *arguments, Counts *counts, GError **error)
{
    *counts = (Counts){.n_replays = 4, .n_mistakes = 32, .n_candidates = 5, .n_listed = 10};
    return hp_flag_count(arguments, "replays", 0, MAX_REPLAYS, &counts->n_replays, error) &&
           hp_flag_count(arguments, "mistakes", 1, MAX_REPLAYS, &counts->n_mistakes, error) &&
           hp_flag_count(arguments, "candidates", 1, MAX_REPLAYS, &counts->n_candidates, error) &&
           hp_flag_count(arguments, "episodes", 0, MAX_COUNT, &counts->n_listed, error) &&
           hp_flag_count(arguments, "step", 1, MAX_COUNT, &counts->step, error);
}

static HpEnv *open_env(const HpArguments *arguments, const HpTarget *source, GError **error)
{
    const char *spec = hp_flag_text(arguments, "env", source->recipe.env);
    if (!source->store && !g_file_test(arguments->operand, G_FILE_TEST_EXISTS))
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s is neither a run nor a file",
                    hp_is_hosted(arguments->operand) ? "a URL" : arguments->operand);
    else if (!spec)
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s is not a run, so blame needs --env",
                    arguments->operand);
    else if (!source->store && hp_flag_text(arguments, "step", NULL))
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "--step is for a run");
    else
        return hp_env_open(spec, error);
    return NULL;
}

/* Without a policy, an agent that has no model stands for the student. */
static const HpAgent *open_student(HpCast *cast, const HpArguments *arguments, const char *policy,
                                   const HpEnv *env, GError **error)
{
    if (!policy) {
        HpAgent *agent = hp_agent_new(NULL, NULL, env, &cast->recipe->agent, error);
        g_ptr_array_add(cast->agents, agent);
        return agent;
    }
    g_autoptr(HpTarget) target =
        hp_target_open(policy, arguments->overrides, hp_command_blame.keys, error);
    if (!target)
        return NULL;
    /* Every policy gets the turns that the blamed agent had. */
    target->recipe.agent.max_turns = cast->recipe->agent.max_turns;
    return hp_cast_open_agent(cast, target, env, error);
}

static json_t *report_new(HpCast *cast, const HpArguments *arguments, const HpTarget *source,
                          const HpEnv *env, Counts counts, GError **error)
{
    const char *policy =
        hp_flag_text(arguments, "policy", source->store ? arguments->operand : NULL);
    const char *named = hp_flag_text(arguments, "teacher", NULL);
    bool replays = policy && counts.n_replays > 0, teaches_itself = g_strcmp0(named, "self") == 0;
    if (teaches_itself && !policy) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "--teacher self needs --policy");
        return NULL;
    }
    const HpAgent *student =
        open_student(cast, arguments, replays || teaches_itself ? policy : NULL, env, error);
    g_autoptr(HpTeacher) teacher =
        student ? hp_teacher_open(named ? named : "expert", student, &cast->faculty, error) : NULL;
    if (!teacher)
        return NULL;
    uint64_t seed = cast->recipe->eval_seed;
    g_autoptr(HpBlame) blame = hp_blame_new(
        (HpBlameSettings){teacher, named != NULL, counts.n_candidates,
                          replays ? counts.n_mistakes : 0, student->settings.max_turns, seed});
    g_autoptr(json_t) skipped = json_array();
    Reading reading = {arguments->operand, env, seed, blame, .skipped = skipped};
    if (!read_episodes(&reading, source, counts.step, error))
        return NULL;
    HpMeter meter;
    hp_meter_start(&meter, student->engine, "blame", 0, 0);
    size_t n_kinds = hp_flag_text(arguments, "recovery", NULL) ? 1 : HP_N_REPLAYS;
    HpReplayPlan plan = {student, teacher, counts.n_replays, n_kinds, {hp_meter_report, &meter}};
    json_t *report = hp_blame_report_new(blame, replays ? &plan : NULL, error);
    json_object_set(report, "skipped", skipped);
    return report;
}

static bool run_blame(const HpArguments *arguments, GError **error)
{
    Counts counts;
    if (!read_counts(arguments, &counts, error))
        return false;
    g_autoptr(HpTarget) source =
        hp_target_open(arguments->operand, arguments->overrides, hp_command_blame.keys, error);
    g_autoptr(HpEnv) env = source ? open_env(arguments, source, error) : NULL;
    if (!env)
        return false;
    g_autoptr(HpCast) cast = hp_cast_new(&source->recipe);
    g_autoptr(json_t) report = report_new(cast, arguments, source, env, counts, error);
    hp_cast_report_bill(cast, report);
    hp_progress_clear();
    if (!report)
        return false;
    const char *stopped = hp_json_get_string(report, "replays_stopped");
    bool is_whole =
        !stopped || hp_fail(error, HP_ERROR_SERVICE, "the replays stopped: %s", stopped);
    if (arguments->json)
        hp_print_json_take(g_steal_pointer(&report));
    else
        hp_print_blame(report, counts.n_listed);
    return is_whole;
}

const HpCommand hp_command_blame = {
    .name = "blame",
    .operand = "RUN|LOG.jsonl",
    .keys = HP_KEYS_PLAY | HP_KEYS_EVALUATION | HP_KEYS_MACHINE | HP_KEYS_HOSTED,
    .summary = "Find the turn at which each episode went wrong, and prove it by replay.",
    .flags =
        (const HpFlag[]){
            {"env", "ENV", "the environment (default: the run's)"},
            {"step", "N", "a run's episodes of this training step (default: its evaluation's)"},
            {"policy", "MODEL|RUN", "who plays the replays (default: the run; for a log, nobody)"},
            {"replays", "N", "of each mistake, in each of five ways; 0 for none (default: 4)"},
            {"mistakes", "N", "the most mistakes to replay, drawn at random (default: 32)"},
            {"recovery", NULL, "replay in one way only, for the recovery rate"},
            {"teacher", "TEACHER",
             "finds mistakes where the environment has no distance, and else is checked against "
             "that (default: expert, unchecked)"},
            {"candidates", "N", "the most turns that the teacher may name (default: 5)"},
            {"episodes", "N", "the most lost episodes to print (default: 10)"},
            {0}},
    .run = run_blame,
};
