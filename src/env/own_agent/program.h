/* One process of the user's agent: it is handed a task, calls the endpoint, and prints a reward.
 * One thread uses it at a time. Messages of errors start with a verb, as those of base/child.h. */
#pragma once

#include "base/child.h"
#include "env/own_agent/endpoint.h"

typedef struct {
    GPtrArray *calls; /* HpModelCall: those that wait for an answer, the oldest first */
    json_t *result;   /* the object that it printed, with "reward"; else NULL */
    char *result_line;
    bool has_exited; /* with status 0, since any other end is an error */

    /* The rest is program.c's. */
    HpChild *child;
    HpInbox *inbox;
    GString *line; /* of output, so far */
} HpProgram;

/* `withheld` names the variables of ours that it doesn't get, with spaces between; or is NULL. */
HpProgram *hp_program_start(const char *command, GPtrArray *other_models, const char *withheld,
                            GError **error);
/* Kills it. */
void hp_program_free(HpProgram *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpProgram, hp_program_free)

/* Refuses what is left of the last task, and writes the next. */
void hp_program_give_task(HpProgram *program, const char *task_line, int64_t deadline);
/* Waits until it has another call, or a result, or has exited. Passing the deadline is an
 * HP_ERROR_LIMIT, after which it can be waited for again. */
bool hp_program_wait(HpProgram *program, int64_t deadline, GError **error);
/* Adds the calls that have come by now to its list. */
void hp_program_take_calls(HpProgram *program);
/* Whether it has printed its result or exited. */
bool hp_program_is_through(const HpProgram *program);
/* As hp_inbox_answer_take. The call leaves the list, and is no longer valid. */
void hp_program_answer_take(HpProgram *program, HpModelCall *call, json_t *answer);

/* Names the agent in the message of *error, and adds its last error output. Returns false. */
bool hp_program_explain(HpProgram *program, GError **error);
