/* hairpin blame: the turn at which each episode of a run or a log went wrong. It changes no run. */
#include "blame/request.h"
#include "cli/command.h"
#include "cli/print.h"

enum { MAX_COUNT = 1000000, MAX_REPLAYS = 1000 };

static bool run_blame(const HpArguments *arguments, GError **error)
{
    uint64_t n_replays = 4, n_mistakes = 32, n_candidates = 5, n_listed = 10, step = 0;
    if (!hp_flag_count(arguments, "replays", 0, MAX_REPLAYS, &n_replays, error) ||
        !hp_flag_count(arguments, "mistakes", 1, MAX_REPLAYS, &n_mistakes, error) ||
        !hp_flag_count(arguments, "candidates", 1, MAX_REPLAYS, &n_candidates, error) ||
        !hp_flag_count(arguments, "episodes", 0, MAX_COUNT, &n_listed, error) ||
        !hp_flag_count(arguments, "step", 1, MAX_COUNT, &step, error))
        return false;
    HpBlameRequest request = {
        .source = arguments->operand,
        .overrides = arguments->overrides,
        .env = hp_flag_text(arguments, "env", NULL),
        .pairs = hp_flag_text(arguments, "pairs", NULL),
        .tools = hp_flag_text(arguments, "tools", NULL),
        .min_reward = hp_flag_text(arguments, "min-reward", NULL),
        .policy = hp_flag_text(arguments, "policy", NULL),
        .teacher = hp_flag_text(arguments, "teacher", NULL),
        .step = step,
        .n_replays = n_replays,
        .n_mistakes = n_mistakes,
        .n_candidates = n_candidates,
        .only_recovery = hp_flag_text(arguments, "recovery", NULL),
    };

    bool chats = false;
    g_autoptr(json_t) report = hp_blame_request_run(&request, &chats, error);
    if (!report)
        return false;
    if (arguments->json)
        hp_print_json_take(json_incref(report));
    else
        hp_print_blame(report, chats, n_listed);
    return hp_blame_check_whole(report, error);
}

const HpCommand hp_command_blame = {
    .name = "blame",
    .operand = "RUN|LOG",
    .keys = HP_KEYS_OF_BLAME,
    .summary = "Find the turn at which each episode went wrong, and prove it by replay.",
    .flags =
        (const HpFlag[]){
            {"env", "ENV",
             "the environment (default: the run's; for a log, none, so nothing is replayed)"},
            {"pairs", "FILE",
             "write each conversation's first mistake and its correction there, for dpo"},
            {"tools", "FILE", "a JSON list of tools, for a log's lines that have none"},
            {"min-reward", "X",
             "the least reward of a won episode in a log (default: its success, or 1 where all "
             "rewards are 0 or 1)"},
            {"step", "N", "a run's episodes of this training step (default: its evaluation's)"},
            {"policy", "MODEL|RUN", "who plays the replays (default: the run; for a log, nobody)"},
            {"replays", "N", "of each mistake, in each of five ways; 0 for none (default: 4)"},
            {"mistakes", "N", "the most mistakes to replay, drawn at random (default: 32)"},
            {"recovery", NULL, "replay in one way only, for the recovery rate"},
            {"teacher", "TEACHER",
             "finds mistakes where the environment has no distance, and else is checked against "
             "that (default: the run's or expert, unchecked; with no environment, any judge)"},
            {"candidates", "N", "the most turns that the teacher may name (default: 5)"},
            {"episodes", "N", "the most lost episodes to print (default: 10)"},
            {0}},
    .run = run_blame,
};
