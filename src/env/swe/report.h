/* The results that a test driver reports (runner.h), under the names that SWE-bench gives tests.
 *
 * A report's first line is a random key, which the driver writes before any code of the tree has
 * run. Each result is a line "KEY STATUS NAME", with a status of P, X, S or F. No other line
 * counts. */
#pragma once

#include <glib.h>

/* From best to worst. */
typedef enum {
    HP_TEST_PASSED,
    HP_TEST_EXPECTED_FAILURE,
    HP_TEST_SKIPPED, /* or passed where it was expected to fail */
    HP_TEST_FAILED,
    HP_TEST_MISSING,
} HpTestStatus;

typedef struct HpSweReport HpSweReport;

/* `output` is valid UTF-8. */
HpSweReport *hp_swe_report_new(const char *output);
void hp_swe_report_free(HpSweReport *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSweReport, hp_swe_report_free)

/* The worst status of the tests that a record's name stands for. */
HpTestStatus hp_swe_report_get(const HpSweReport *report, const char *name);
/* How many tests with `part` in their names have that status. */
size_t hp_swe_report_count(const HpSweReport *report, const char *part, HpTestStatus status);
