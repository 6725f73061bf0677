/* What the tests of the browser's environments share. */
#pragma once

#include "env/backend.h"

HpEnv *hp_test_web_open(const HpEnvOps *ops, const char *argument);
/* Opening fails, with a message that contains `part`. */
void hp_test_assert_refused(const HpEnvOps *ops, const char *argument, const char *part);

void hp_test_assert_step(HpEnvState *state, const char *action, const char *observation);
/* `joined` has "; " between the items. */
void hp_test_assert_list(const char *const *items, const char *joined);

/* Runs the conformance suite. Unless the test runs with -m slow, episodes stop after n_turns and
 * are not copied, since each copy that is stepped costs a replay. */
void hp_test_check_web(const HpEnvOps *ops, const char *argument, unsigned n_turns);

/* The ids of the living processes below `root` whose command line contains `part`. */
GArray *hp_test_list_processes(int root, const char *part);
/* Kills those below this process, and waits until they have ended. Returns how many there were. */
unsigned hp_test_kill_processes(const char *part);
/* Fails the test unless they all end soon. */
void hp_test_await_end(const GArray *pids);
