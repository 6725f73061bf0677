#include "env/checkup.h"

#include "env/conformance.h"

#include <math.h>

enum { PLAYS_PER_CHECKED_EPISODE = 6 };

/* Of episodes in which the expert plays if there is one, and otherwise chance. */
typedef struct {
    size_t n_episodes, n_ended, n_won;
    double least, most; /* of their rewards */
    bool has_expert, has_actions;
} Tally;

static bool play(const HpEnv *env, const char *task, unsigned max_turns, HpRandom random,
                 Tally *tally, GError **error)
{
    HpStep step;
    g_autoptr(HpEnvState) state =
        hp_env_reset(env, task, hp_random_next(&random) >> 33, &step, error);
    if (!state)
        return false;
    double reward = step.reward;
    for (unsigned turn = 0; turn < max_turns && !step.done; turn++) {
        const char *const *advice = hp_env_get_expert(state);
        tally->has_expert |= advice != NULL;
        tally->has_actions |= hp_env_get_actions(state) != NULL;
        g_autofree char *action =
            g_strdup(advice ? *advice : hp_env_get_random_action(state, &random));
        if (!hp_env_step(state, action, &step, error))
            return false;
        reward += step.reward;
    }
    tally->n_episodes++;
    tally->n_ended += step.done;
    tally->n_won += step.success;
    tally->least = fmin(tally->least, reward);
    tally->most = fmax(tally->most, reward);
    return true;
}

/* Each task at most once, unless actions may be repeated. */
static bool play_many(const HpEnv *env, size_t n_episodes, unsigned max_turns, uint64_t seed,
                      Tally *tally, GError **error)
{
    size_t n_tasks = 0;
    const char *const *listed = hp_env_get_tasks(env, "train", &n_tasks, error);
    if (!listed)
        return false;
    g_autofree const char **tasks = g_memdup2(listed, n_tasks * sizeof *tasks);
    HpRandom random = hp_random_fork_text(hp_random_seed(seed), "checkup");
    hp_random_shuffle(&random, tasks, n_tasks, sizeof *tasks);
    if (!hp_env_check_branching(env, NULL))
        n_episodes = MIN(n_episodes, n_tasks);
    for (size_t i = 0; i < n_episodes; i++) {
        if (!play(env, tasks[i % n_tasks], max_turns, hp_random_fork(random, i), tally, error)) {
            g_prefix_error(error, "task %s: ", tasks[i % n_tasks]);
            return false;
        }
    }
    return true;
}

static const char *player_of(const Tally *tally)
{
    return tally->has_expert    ? "its expert"
           : tally->has_actions ? "random actions"
                                : "senseless text";
}

/* Only an expert's failure proves a fault. Chance may just never find the way. */
static void weigh(const Tally *tally, unsigned max_turns, json_t *faults, json_t *warnings)
{
    json_t *findings = tally->has_expert ? faults : warnings;
    g_autofree char *trial = g_strdup_printf("in %zu episode%s played by %s", tally->n_episodes,
                                             tally->n_episodes == 1 ? "" : "s", player_of(tally));
    if (tally->n_ended == 0)
        json_array_append_new(
            findings, json_sprintf("It never ends: %s, \"done\" was not true once within %u turns.",
                                   trial, max_turns));
    if (tally->least == 0 && tally->most == 0)
        json_array_append_new(findings,
                              json_sprintf("It always gives 0: %s, none earned a reward. A model "
                                           "learns only from rewards that it reaches.",
                                           trial));
    else if (tally->n_won == 0 && tally->has_expert)
        json_array_append_new(
            faults,
            json_sprintf(
                "It is never won: %s, none was a success. Give \"success\", or a reward of 1.",
                trial));
    else if (tally->least == tally->most && !tally->has_expert)
        json_array_append_new(
            warnings,
            json_sprintf("It always gives %g, %s. A model learns only from rewards that differ.",
                         tally->most, trial));
}

/* With snapshots, attempts at a task share all that was drawn at its reset. */
static void check_seed(const HpEnv *env, unsigned max_turns, uint64_t seed, json_t *faults,
                       json_t *warnings)
{
    hp_env_probe_seed(env, max_turns, seed);
    g_autofree char *divergence = hp_env_divergence_dup(env);
    if (divergence)
        json_array_append_new(hp_env_can_dup(env) ? warnings : faults,
                              hp_json_string_new(divergence));
}

json_t *hp_env_checkup_new(const HpEnv *env, size_t n_episodes, unsigned max_turns, uint64_t seed)
{
    json_t *faults = json_array(), *warnings = json_array();
    g_autoptr(GPtrArray) remarks = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) broken = NULL, stopped = NULL;
    if (!hp_env_check_leniently(env, n_episodes, seed, remarks, &broken))
        json_array_append_new(faults, hp_json_string_new(broken->message));
    for (size_t i = 0; i < remarks->len; i++)
        json_array_append_new(warnings, hp_json_string_new(remarks->pdata[i]));

    Tally tally = {.least = INFINITY, .most = -INFINITY};
    /* One that hangs has had its wait. */
    if (!g_error_matches(broken, HP_ERROR, HP_ERROR_LIMIT) &&
        play_many(env, PLAYS_PER_CHECKED_EPISODE * n_episodes, max_turns, seed, &tally, &stopped))
        weigh(&tally, max_turns, faults, warnings);
    if (stopped && !broken)
        json_array_append_new(faults, hp_json_string_new(stopped->message));

    if (!broken && !stopped && remarks->len == 0)
        check_seed(env, max_turns, seed, faults, warnings);

    g_autoptr(GError) refusal = NULL;
    if (!hp_env_check_branching(env, &refusal))
        json_array_append_new(warnings,
                              json_sprintf("Replays were not checked, so it may ignore its seed, "
                                           "and methods that branch will refuse: %s.",
                                           refusal->message));
    return json_pack("{s:o, s:o, s:{s:s, s:I, s:I, s:I}}", "faults", faults, "warnings", warnings,
                     "play", "player", player_of(&tally), "episodes", (json_int_t)tally.n_episodes,
                     "ended", (json_int_t)tally.n_ended, "won", (json_int_t)tally.n_won);
}
