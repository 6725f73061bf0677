/* The text of a turn, after mini-swe-agent's. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define HP_SWE_MARKER "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
#define HP_SWE_SUBMIT "echo " HP_SWE_MARKER

/* A reply of one line is the command, and a longer one must hold just one fenced block. Otherwise
 * returns NULL. *n_blocks is their number. */
char *hp_swe_command_dup(const char *reply, size_t *n_blocks);

bool hp_swe_is_submission(int status, const GString *output);

/* `exception` says why the command was cut off, or is NULL. From max_chars on, the middle of the
 * output is left out. */
char *hp_swe_observation_dup(const char *exception, int status, const GString *output,
                             size_t max_chars);
