/* Paths and scratch folders for tests. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A path under the source tree, such as "tests/fixtures/llama". */
char *hp_test_source_path(const char *relative);

/* The hairpin program of this build. */
const char *hp_test_program(void);

/* A path under $HAIRPIN_DATA. Without it, marks the test as skipped and returns NULL. */
char *hp_test_data_path(const char *relative);
/* Under sanitizers, marks a long test as skipped and returns true. `shorter` names a test that runs
 * the same code there. */
bool hp_test_skip_if_sanitized(const char *shorter);

/* A new empty folder, removed with its contents when the test program exits. */
char *hp_test_scratch_dir(void);

/* A socket on a free port of the loopback interface. It refuses connections until it listens. */
int hp_test_bind(int *port);

/* Adds a test for each row of a table, whose path is the prefix and the row's `name`. */
#define HP_TEST_ADD_EACH(prefix, table, test)                                                      \
    for (size_t row = 0; row < G_N_ELEMENTS(table); row++) {                                       \
        g_autofree char *path = g_strconcat(prefix, (table)[row].name, NULL);                      \
        g_test_add_data_func(path, &(table)[row], test);                                           \
    }
