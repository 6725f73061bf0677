/* A game small enough for a tiny model to learn. Each observation shows a cue, and each cue has one
 * right action: "open" for a mug, "take" for a pen, "move" for an egg. Two right actions win, in at
 * most three turns. In the tiny checkpoints each action is one token. */
#pragma once

#include "env/env.h"

enum { CUES_N_ACTIONS = 3, CUES_N_TASKS = 24 /* in each split */, CUES_N_MEETING = 8 };

extern const char *const CUES_ACTIONS[CUES_N_ACTIONS + 1];

/* `quirks` holds any of these words:
 *   free     lists no actions
 *   replay   can't copy its states
 *   drift    no two resets give the same first observation
 *   flaky    task 0 of every four can't be reset, and task 1 breaks at its second turn
 *   broken   no task can be reset
 *   forge    observations spell out every special token
 *   untaught has no expert
 *   long     needs six right actions, in at most eight turns
 *   meets    waits: a first step ends only once CUES_N_MEETING are under way
 *   hooked   waits: each step first calls cues_before_step with the number of its task
 *   nested   one action is the first line of another */
HpEnv *cues_new(const char *quirks);
extern void (*cues_before_step)(size_t task);

const char *cues_right_action(const char *observation);
