/* A blame report as text for people. */

#include "blame/replays.h"
#include "cli/print.h"
#include "run/evaluation.h"

static void print_text(const char *prefix, const char *text)
{
    hp_print_text(stdout, prefix, text ? text : "(nothing)");
}

static void print_action(const char *prefix, const char *action, bool chats)
{
    if (action && chats)
        hp_print_reply(prefix, action);
    else
        print_text(prefix, action);
}

static void print_score(const json_t *row)
{
    const char *reason = hp_json_get_string(row, "reason");
    g_autofree char *prefix =
        g_strdup_printf("   scored %.2f%s", hp_json_get_number(row, "score"), reason ? ": " : "");
    if (reason || hp_json_get_number(row, "score") > 0)
        print_text(prefix, reason ? reason : "");
}

static bool is_by_trials(const json_t *row)
{
    return g_strcmp0(hp_json_get_string(row, "by"), "trials") == 0;
}

static const char *why_no_pivot(const json_t *row)
{
    if (is_by_trials(row))
        return "it parts from no won trial of its task";
    return json_is_null(json_object_get(row, "teacher_turns")) ? "the teacher gave no answer"
                                                               : "no turn set it back";
}

static void print_divergence(const json_t *row)
{
    const json_t *divergence = json_object_get(row, "parting");
    if (divergence)
        printf("   parts from the won trial %.0f at turn %.0f of %.0f%s\n",
               hp_json_get_number(divergence, "won_line"), hp_json_get_number(divergence, "turn"),
               hp_json_get_number(row, "turns"),
               json_is_true(json_object_get(divergence, "exact")) ? "" : ", going by their calls");
}

static void print_pivot(const json_t *row)
{
    printf("   went wrong at turn %.0f of %.0f", hp_json_get_number(row, "pivot"),
           hp_json_get_number(row, "turns"));
    const json_t *distance = json_object_get(row, "distance");
    json_int_t after = json_integer_value(json_array_get(distance, 1));
    if (!distance)
        printf(", says the teacher\n");
    else if (after == HP_DISTANCE_DEAD_END)
        printf(", after which it could not be won\n");
    else
        printf(", which left %lld turns to go in place of %lld\n", after,
               json_integer_value(json_array_get(distance, 0)) - 1);
}

static void print_episode(const json_t *row, bool chats)
{
    g_autofree char *title = g_strdup_printf("%.0f. ", hp_json_get_number(row, "line"));
    const char *task = hp_json_get_string(row, "task");
    print_text(title, task ? task : "a conversation");
    print_score(row);
    print_divergence(row);
    double n_turns = hp_json_get_number(row, "turns");
    if (!json_is_integer(json_object_get(row, "pivot"))) {
        printf("   %s; %.0f of its %.0f turns repeated an earlier one\n", why_no_pivot(row),
               hp_json_get_number(row, "loops"), n_turns);
        return;
    }
    if (!is_by_trials(row))
        print_pivot(row);
    if (json_object_get(row, "after"))
        hp_print_message("   ", json_object_get(row, "after"));
    print_action("   did:  ", hp_json_get_string(row, "action"), chats);
    print_action(is_by_trials(row) ? "   won:  " : "   best: ", hp_json_get_string(row, "best"),
                 chats);
    if (json_object_get(row, "bad_correction"))
        print_text("   no pair, since ", hp_json_get_string(row, "bad_correction"));
    const json_t *replays = json_object_get(row, "replays");
    const char *replaced = hp_replay_names[HP_REPLAY_REPLACED];
    if (json_object_get(replays, replaced) &&
        json_object_get(replays, hp_replay_names[HP_REPLAY_KEPT]))
        printf("   replays won: %.0f%% with the mistake, %.0f%% with it corrected\n",
               100 * hp_json_get_number(replays, hp_replay_names[HP_REPLAY_KEPT]),
               100 * hp_json_get_number(replays, replaced));
}

static void print_episodes(const json_t *report, bool chats, size_t n_listed)
{
    const json_t *rows = json_object_get(report, "episodes");
    size_t n = 0;
    for (int has_evidence = 1; has_evidence >= 0; has_evidence--) {
        for (size_t i = 0; i < json_array_size(rows) && n < n_listed; i++) {
            const json_t *row = json_array_get(rows, i);
            if (!json_is_false(json_object_get(row, "success")) ||
                (json_object_get(row, "replays") || json_object_get(row, "parting")) !=
                    has_evidence)
                continue;
            print_episode(row, chats);
            n++;
        }
    }
    if ((double)n < hp_json_get_number(report, "failed"))
        printf("(%.0f more: see --episodes and --json)\n",
               hp_json_get_number(report, "failed") - (double)n);
}

static void print_share(const char *label, const json_t *share)
{
    if (share)
        printf("  %-44s %5.1f%% [%.1f, %.1f] of %.0f\n", label,
               100 * hp_json_get_number(share, "share"), hp_interval_percent(share, 0),
               hp_interval_percent(share, 1), hp_json_get_number(share, "of"));
}

static void print_percent(const char *label, double share)
{
    printf("  %-44s %5.1f%%\n", label, 100 * share);
}

static void print_kinds(const json_t *kinds, bool by_trials)
{
    if (json_array_size(kinds) > 0)
        printf("The commonest %s:\n", by_trials ? "partings" : "first mistakes");
    for (size_t i = 0; i < json_array_size(kinds); i++) {
        const json_t *kind = json_array_get(kinds, i);
        g_autofree char *text = g_strdup_printf(
            "%5.0f  %s, where %s %s (as in %.0f)", hp_json_get_number(kind, "count"),
            hp_json_get_string(kind, "action"), hp_json_get_string(kind, "best"),
            by_trials ? "won" : "was best", hp_json_get_number(kind, "example_line"));
        print_text("", text);
    }
}

static void print_replays(const json_t *replays)
{
    static const char *const labels[HP_N_REPLAYS] = {
        [HP_REPLAY_KEPT] = "mistake kept (the recovery rate)",
        [HP_REPLAY_RESAMPLED] = "turn resampled",
        [HP_REPLAY_LATER] = "a later turn corrected",
        [HP_REPLAY_REPLACED] = "mistake replaced by the best action",
        [HP_REPLAY_GUIDED] = "mistake kept, and the next two turns guided",
    };
    if (json_object_size(replays) > 0)
        printf("Success when the policy plays on from the first mistake:\n");
    for (size_t i = 0; i < HP_N_REPLAYS; i++)
        print_share(labels[i], json_object_get(replays, hp_replay_names[i]));
}

static void print_agreement(const json_t *teacher)
{
    if (!teacher)
        return;
    printf("The teacher is within one turn of the true first mistake:\n");
    print_share("with its first turn", json_object_get(teacher, "first"));
    print_percent("a random turn", hp_json_get_number(teacher, "first_by_chance"));
    print_share("with any of its turns", json_object_get(teacher, "any"));
    print_percent("as many random turns", hp_json_get_number(teacher, "any_by_chance"));
}

static void print_gaps(const json_t *report)
{
    static const char *const gaps[][2] = {
        {"late_mistakes", "Mistakes that come after max_turns, and were not replayed"},
        {"broken_replays", "Replays that broke, and are left out"},
        {"failed_reviews", "Episodes that the teacher could not review"},
        {"bad_corrections", "Corrections with a wrong call, which are not written"},
        {"inexact_partings", "Partings that give no pair, since the trials differ before them (dpo "
                             "can read the log itself)"},
        {"misplaced_turns", "Turns that the teacher named, and the episode lacks"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++)
        if (hp_json_get_number(report, gaps[i][0]) > 0)
            printf("%s: %.0f\n", gaps[i][1], hp_json_get_number(report, gaps[i][0]));
}

static const char *get_basis(const json_t *report, bool by_trials)
{
    if (by_trials)
        return "outcomes are the log's, and the turn where trials part need not be the mistake";
    return json_is_true(json_object_get(report, "logged_outcomes"))
               ? "outcomes are the log's, and the rest is the word of the teacher"
               : "all of this is the word of the judge and the teacher";
}

void hp_print_blame(const json_t *report, bool chats, size_t n_listed)
{
    print_episodes(report, chats, n_listed);
    double n_unjudged = hp_json_get_number(report, "unjudged");
    bool replayed = json_is_true(json_object_get(report, "replayed"));
    printf("\n%.0f of %.0f episodes were lost. Brackets are 95%% intervals.\n",
           hp_json_get_number(report, "failed"),
           (double)json_array_size(json_object_get(report, "episodes")) - n_unjudged);
    bool by_trials = is_by_trials(json_array_get(json_object_get(report, "episodes"), 0));
    if (!replayed)
        printf("Not replayed: %s.\n", get_basis(report, by_trials));
    if (n_unjudged > 0)
        printf("Episodes that %s, and are left out: %.0f\n",
               by_trials ? "have no outcome" : "the judge gave no answer on", n_unjudged);
    const json_t *notes = json_object_get(report, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        print_text("In the log, ", json_string_value(json_array_get(notes, i)));
    if (json_object_get(report, "pairs"))
        printf("Corrections written as pairs: %.0f\n", hp_json_get_number(report, "pairs"));
    if (hp_json_get_number(report, "failed") == 0)
        return;
    print_share(by_trials ? "lost episodes that part from a won trial"
                          : "lost episodes with a pivotal mistake",
                json_object_get(report, "with_pivot"));
    if (replayed)
        print_percent("their turns that got no nearer or further",
                      hp_json_get_number(report, "stalls"));
    print_percent("their turns that repeated an earlier one", hp_json_get_number(report, "loops"));
    print_kinds(json_object_get(report, "kinds"), by_trials);
    print_replays(json_object_get(report, "replays"));
    print_agreement(json_object_get(report, "teacher"));
    print_gaps(report);
}
