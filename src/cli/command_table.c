/* The table of commands. */
#include "cli/command.h"

static const HpCommand *const commands[] = {
    &hp_command_train, &hp_command_resume, &hp_command_eval,   &hp_command_compare,
    &hp_command_blame, &hp_command_show,   &hp_command_report, &hp_command_export,
    &hp_command_play,  &hp_command_check,  &hp_command_score,  &hp_command_serve,
    &hp_command_bench,
};

const HpCommand *hp_command_at(size_t index)
{
    return index < G_N_ELEMENTS(commands) ? commands[index] : NULL;
}
