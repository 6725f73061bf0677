/* An outside environment for tests: the test program itself, run again to speak the protocol.
 *
 * A task is a number, and is won by going "up" 1 + task % 2 times. "wait" does nothing. Some other
 * actions, such as "crash", make it misbehave. Its quirks are words, which climb.c lists. */
#pragma once

/* For the start of main. Doesn't return if this program was run as the environment. */
void hp_test_climb_if_asked(int argc, char **argv);

/* "exec:..." */
char *hp_test_climb_spec(const char *words);
