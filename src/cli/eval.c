/* hairpin eval: plays a split's tasks. It stores nothing. */
#include "cli/command.h"
#include "cli/print.h"
#include "eval/evaluate.h"
#include "eval/search_evaluation.h"
#include "run/evaluation.h"

enum { MAX_TRIES = 1000 };

static void print_summary(json_t *summary)
{
    hp_printf("The %s split, with %s decoding and 95%% intervals:\n",
              hp_json_get_string(summary, "split"), hp_json_get_string(summary, "decoding"));
    hp_print_judge(hp_json_get_string(summary, "scored_by"));
    hp_print_success("all", summary, NULL);
    json_t *kinds = json_object_get(summary, "by_kind");
    for (void *at = json_object_iter(kinds); at && json_object_size(kinds) > 1;
         at = json_object_iter_next(kinds, at))
        hp_print_success(json_object_iter_key(at), json_object_iter_value(at), NULL);
    const json_t *all = json_object_get(summary, "all_tries");
    if (all)
        printf("Won in all of %.0f tries: %.1f%% [%.1f, %.1f] of the tasks\n",
               hp_json_get_number(all, "tries"), 100 * hp_json_get_number(all, "success"),
               hp_interval_percent(all, 0), hp_interval_percent(all, 1));
    printf("On average: reward %.3f, %.1f turns, of which %.1f%% were invalid, and %.0f tokens\n",
           hp_json_get_number(summary, "reward"), hp_json_get_number(summary, "turns"),
           100 * hp_json_get_number(summary, "invalid"),
           hp_json_get_number(summary, "episode_tokens"));
    const json_t *judge = json_object_get(summary, "judge");
    if (judge)
        printf("The judge was right on %.0f episodes, took %.0f losses for wins and %.0f wins for "
               "losses, and gave no verdict on %.0f\n",
               hp_json_get_number(judge, "right"), hp_json_get_number(judge, "false_wins"),
               hp_json_get_number(judge, "false_losses"), hp_json_get_number(judge, "unanswered"));
    hp_print_first_cause(summary);
    hp_print_warnings(summary);
}

static void print_search(json_t *summary)
{
    g_autofree char *text = hp_search_table_new(summary);
    hp_print_text(stdout, "", text);
    hp_print_judge(hp_json_get_string(summary, "scored_by"));
    hp_print_first_cause(summary);
    hp_print_warnings(summary);
}

static bool check_selection(const HpEvalRequest *request, GError **error)
{
    if (!request->searches)
        return hp_fail(error, HP_ERROR_USAGE, "--selection is for an evaluation with --search");
    return g_str_equal(request->selection, "unsure") || g_str_equal(request->selection, "ucb") ||
           hp_fail(error, HP_ERROR_USAGE, "--selection is unsure or ucb, not \"%.80s\"",
                   request->selection);
}

static bool run_eval(const HpArguments *arguments, GError **error)
{
    uint64_t n_tasks = 0, n_tries = 1, max_tasks = (uint64_t)hp_setting_find_key("eval_tasks")->max;
    if (!hp_flag_count(arguments, "tries", 1, MAX_TRIES, &n_tries, error) ||
        !hp_flag_count(arguments, "tasks", 1, max_tasks, &n_tasks, error))
        return false;
    HpEvalRequest request = {
        .target = arguments->operand,
        .overrides = arguments->overrides,
        .env = hp_flag_text(arguments, "env", NULL),
        .split = hp_flag_text(arguments, "split", NULL),
        .n_tasks = n_tasks,
        .n_tries = n_tries,
        .judge = hp_flag_text(arguments, "judge", NULL),
        .searches = hp_flag_text(arguments, "search", NULL),
        .selection = hp_flag_text(arguments, "selection", NULL),
    };
    if (request.searches && (request.judge || n_tries > 1))
        return hp_fail(error, HP_ERROR_USAGE, "--%s is for an evaluation without --search",
                       request.judge ? "judge" : "tries");
    if (request.selection && !check_selection(&request, error))
        return false;

    g_autoptr(json_t) summary = hp_eval_new(&request, error);
    if (!summary)
        return false;
    if (arguments->json)
        hp_print_json_take(g_steal_pointer(&summary));
    else
        (request.searches ? print_search : print_summary)(summary);
    return true;
}

const HpCommand hp_command_eval = {
    .name = "eval",
    .operand = "MODEL|RUN",
    .keys = HP_KEYS_OF_EVAL,
    .summary = "Play held-out tasks, and print success with its interval.",
    .flags =
        (const HpFlag[]){
            {"env", "ENV", "the environment (default: the run's)"},
            {"split", "SPLIT", "the split (default: eval_split)"},
            {"tasks", "N", "the most tasks to play (default: eval_tasks)"},
            {"tries", "K",
             "play each task K times, and also give the share won in all (default: 1)"},
            {"search", NULL, "play by tree search, beside best-of-n sampling at the same cost"},
            {"selection", "HOW",
             "where the search branches: unsure or ucb, as in agentq (default: unsure; for a "
             "hosted model, ucb)"},
            {"judge", "TEACHER",
             "also have it say which episodes were won, and print how often it is right"},
            {0}},
    .uses_ranks = true,
    .run = run_eval,
};
