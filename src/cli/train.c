/* hairpin train: reads a recipe, starts a run's folder, and trains. */
#include "cli/command.h"
#include "cli/training.h"
#include "train/launch.h"

/* runs/NAME-1, or the next number that is free. */
static char *default_folder_dup(const char *recipe_path)
{
    g_autofree char *name = g_path_get_basename(recipe_path ? recipe_path : "run");
    char *dot = strrchr(name, '.');
    if (dot)
        *dot = '\0';
    for (unsigned number = 1;; number++) {
        g_autofree char *folder = g_strdup_printf("runs/%s-%u", name, number);
        if (!g_file_test(folder, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&folder);
    }
}

static bool run_train(const HpArguments *arguments, GError **error)
{
    const char *out = hp_flag_text(arguments, "out", NULL);
    g_auto(HpLaunch) launch = {0};
    if (!arguments->operand && !*arguments->overrides)
        return hp_fail(error, HP_ERROR_USAGE,
                       "train needs RECIPE, or model=M env=E; see hairpin train --help");
    if (!hp_launch_open(&launch, arguments->operand, arguments->overrides, out, error))
        return false;
    g_autofree char *folder = out ? g_strdup(out) : default_folder_dup(arguments->operand);
    return hp_launch_create_run(&launch, folder, error) &&
           hp_train_and_print(launch.driver, launch.store, arguments->json, error);
}

const HpCommand hp_command_train = {
    .name = "train",
    .operand = "RECIPE",
    .operand_optional = true,
    .keys = HP_KEYS_ALL,
    .summary = "Train an agent by a recipe, or by keys alone, as in: train model=M env=E.",
    .flags =
        (const HpFlag[]){{"out", "RUN",
                          "the run's folder, which must be new or empty (default: runs/NAME-1, "
                          "after the recipe, or the next free number)"},
                         {0}},
    .uses_ranks = true,
    .run = run_train,
};
