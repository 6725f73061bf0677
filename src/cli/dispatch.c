#include "cli/dispatch.h"

#include "base/cluster.h"
#include "base/progress.h"
#include "base/spelling.h"
#include "cli/command.h"
#include "cli/help.h"
#include "train/ranks.h"

#include <signal.h>
#include <stdio.h>

static bool print_take(char *text)
{
    fputs(text, stdout);
    g_free(text);
    return true;
}

static bool run_command(const HpCommand *command, char **words, GError **error)
{
    g_auto(HpArguments) arguments = {0};
    if (!hp_arguments_parse(&arguments, command, words, error))
        return false;
    if (arguments.help)
        return print_take(hp_help_dup(command));
    if (command->uses_ranks && !hp_ranks_join(error))
        return false;
    return command->run(&arguments, error);
}

static bool run(char **words, GError **error)
{
    if (!*words) {
        g_autofree char *help = hp_help_dup(NULL);
        return hp_fail(error, HP_ERROR_USAGE, "a command is missing\n\n%s", help);
    }
    if (g_strv_contains((const char *const[]){"--help", "-h", "help", NULL}, *words))
        return print_take(hp_help_dup(NULL));
    if (g_str_equal(*words, "--reference"))
        return print_take(hp_reference_dup());
    if (g_str_equal(*words, "--man"))
        return print_take(hp_man_page_dup());
    if (g_str_equal(*words, "--complete"))
        return print_take(hp_completions_dup(words + 1));
    if (g_str_equal(*words, "--version"))
        return print_take(g_strdup("hairpin " HAIRPIN_VERSION "\n"));

    HpSpelling spelling = {.word = *words};
    for (size_t i = 0; hp_command_at(i); i++) {
        if (g_str_equal(*words, hp_command_at(i)->name))
            return run_command(hp_command_at(i), words + 1, error);
        hp_spelling_offer(&spelling, hp_command_at(i)->name);
    }
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "");
    return hp_fail(error, HP_ERROR_USAGE, "unknown command \"%s\"%s", *words,
                   *hint ? hint : "; hairpin --help lists them");
}

int hp_dispatch(char **words)
{
    /* A limit on the size of files is then an error to report, like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    g_autoptr(GError) error = NULL;
    bool ok = hp_cluster_leave(run(words, &error) && hp_flush_results(&error), &error);
    fflush(stdout);
    if (!ok)
        hp_progress_note("hairpin: %s", error->message);
    hp_ranks_finish();
    if (ok)
        return 0;
    return g_error_matches(error, HP_ERROR, HP_ERROR_USAGE) ? 2 : 1;
}
