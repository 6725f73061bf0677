/* hairpin resume: goes on from a run's last checkpoint, with the settings that it stored. */
#include "cli/command.h"
#include "cli/training.h"
#include "train/launch.h"

static bool run_resume(const HpArguments *arguments, GError **error)
{
    g_auto(HpLaunch) launch = {0};
    return hp_launch_resume(&launch, arguments->operand, arguments->overrides, error) &&
           hp_train_and_print(launch.driver, launch.store, arguments->json, error);
}

const HpCommand hp_command_resume = {
    .name = "resume",
    .operand = "RUN",
    .keys = HP_KEYS_OF_RESUME,
    .summary = "Go on with a run that was stopped, to the weights that it would have reached.",
    .uses_ranks = true,
    .run = run_resume,
};
