/* hairpin show: a run's results so far, and its stored episodes. */
#include "cli/command.h"
#include "cli/print.h"
#include "recipe/target.h"
#include "run/records.h"
#include "run/summary.h"

enum { MAX_COUNT = 1000000 };

static void print_cost(const json_t *cost)
{
    double seconds = hp_json_get_number(cost, "seconds");
    double requested = hp_json_get_number(cost, "requested_tokens");
    double computed = hp_json_get_number(cost, "forward_tokens");
    if (seconds == 0 || requested == 0)
        return;
    const json_t *phases = json_object_get(cost, "phases");
    printf("  %.1f s:", seconds);
    for (size_t i = 0; i < HP_N_PHASES; i++)
        printf(" %s %.0f%%,", hp_phase_names[i],
               100 * hp_json_get_number(phases, hp_phase_names[i]) / seconds);
    printf(" other %.0f%%\n", 100 * hp_json_get_number(phases, "other") / seconds);
    printf("  %.0f tokens computed, of %.0f without sharing\n", computed, requested);
    double n_reviews = hp_json_get_number(cost, "teacher_reviews");
    double n_actions = hp_json_get_number(cost, "teacher_actions");
    double n_rankings = hp_json_get_number(cost, "teacher_rankings");
    if (n_reviews + n_actions + n_rankings > 0)
        printf("  asked of teachers: %.0f reviews, %.0f actions and %.0f rankings\n", n_reviews,
               n_actions, n_rankings);
}

static void print_validations(const json_t *validations)
{
    if (json_array_size(validations))
        printf("  on the validation split:\n");
    for (size_t i = 0; i < json_array_size(validations); i++) {
        const json_t *validation = json_array_get(validations, i);
        g_autofree char *label =
            g_strdup_printf("  step %.0f", hp_json_get_number(validation, "step"));
        hp_print_success(label, validation, NULL);
    }
}

static void print_run(const json_t *summary)
{
    const json_t *stages = json_object_get(summary, "stages");
    for (size_t i = 0; i < json_array_size(stages); i++) {
        const json_t *stage = json_array_get(stages, i);
        hp_printf("Stage %zu: %s, %zu of %lld steps saved\n", i,
                  hp_json_get_string(stage, "method"),
                  json_array_size(json_object_get(stage, "history")),
                  json_integer_value(json_object_get(stage, "steps")));
        print_cost(json_object_get(stage, "cost"));
        print_validations(json_object_get(stage, "validations"));
    }
    for (int stage = HP_STAGE_START; stage < (int)json_array_size(stages); stage++)
        hp_print_stage(summary, stage);
    hp_print_verdict(summary);
    const json_t *episodes = json_object_get(summary, "episodes");
    for (size_t i = 0; i < json_array_size(episodes); i++)
        hp_print_episode(json_array_get(episodes, i));
}

static bool run_show(const HpArguments *arguments, GError **error)
{
    uint64_t n_episodes = 1, step = 0;
    if (!hp_flag_count(arguments, "episodes", 0, MAX_COUNT, &n_episodes, error) ||
        !hp_flag_count(arguments, "step", 1, MAX_COUNT, &step, error))
        return false;
    g_autoptr(HpTarget) target = hp_target_open_run(arguments->operand, error);
    g_autoptr(json_t) summary = target ? hp_run_summary_new(target->store, error) : NULL;
    if (!summary)
        return false;
    HpEpisodeQuery query = {hp_target_episodes_stage(target, step), step,
                            hp_flag_text(arguments, "task", NULL), n_episodes};
    g_autoptr(json_t) episodes = hp_read_episodes(target->store, query, error);
    if (!episodes)
        return false;
    if ((hp_flag_text(arguments, "step", NULL) || query.task) && n_episodes &&
        !json_array_size(episodes))
        return hp_fail(error, HP_ERROR_INPUT, "%s holds no such episode", arguments->operand);
    json_object_set(summary, "episodes", episodes);
    if (arguments->json)
        hp_print_json_take(g_steal_pointer(&summary));
    else
        print_run(summary);
    return true;
}

const HpCommand hp_command_show = {
    .name = "show",
    .operand = "RUN",
    .summary = "Print a run's results so far, and episodes of one of its stages.",
    .flags = (const HpFlag[]){{"episodes", "N", "the most episodes to print (default: 1)"},
                              {"step", "N",
                               "those of this training step, from 1 (default: the evaluation's)"},
                              {"task", "ID", "those of this task alone"},
                              {0}},
    .run = run_show,
};
