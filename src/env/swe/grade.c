/* SWE-bench lets an expected failure pass, and a test of PASS_TO_PASS be skipped. But patched code
 * can bring about either, as by calling pytest.xfail(). So those count only if the reference patch
 * has them too, and it is run when that could make a win. Likewise for the control tests, which
 * fail under any patch that leaves the test framework alone. */
#include "env/swe/grade.h"

#include "env/swe/report.h"

/* A run that is not done has an empty report. */
static HpSweReport *run(const HpSweWorkspace *workspace, const HpSweInstance *instance,
                        const char *patch, const char *control, HpSandboxEnd *end, GError **error)
{
    g_autoptr(HpSandboxResult) result =
        hp_swe_run_tests(workspace, instance, patch, control, error);
    if (!result)
        return NULL;
    *end = result->end;
    g_autofree char *output = g_utf8_make_valid(
        result->output->str, *end == HP_SANDBOX_DONE ? (gssize)result->output->len : 0);
    return hp_swe_report_new(output);
}

/* Counts the tests that pass, and those no worse than `excusable` whose status is the reference's.
 */
static size_t count_passed(const HpSweReport *report, const HpSweReport *reference, char **tests,
                           HpTestStatus excusable)
{
    size_t n_passed = 0;
    for (; *tests; tests++) {
        HpTestStatus status = hp_swe_report_get(report, *tests);
        n_passed += status == HP_TEST_PASSED || (status <= excusable && reference &&
                                                 status == hp_swe_report_get(reference, *tests));
    }
    return n_passed;
}

/* `reference` may be NULL. Returns whether all pass. */
static bool count_all(const HpSweInstance *instance, const HpSweReport *report,
                      const HpSweReport *reference, HpSweGrade *grade)
{
    grade->n_fixed = count_passed(report, reference, instance->must_fix, HP_TEST_EXPECTED_FAILURE);
    grade->n_kept = count_passed(report, reference, instance->must_keep, HP_TEST_SKIPPED);
    return grade->n_fixed == g_strv_length(instance->must_fix) &&
           grade->n_kept == g_strv_length(instance->must_keep);
}

bool hp_swe_grade(const HpSweWorkspace *workspace, const HpSweInstance *instance, const char *patch,
                  HpSweGrade *grade, GError **error)
{
    *grade = (HpSweGrade){0};
    g_autofree char *control = g_strdup_printf("test_%08x%08x", g_random_int(), g_random_int());
    g_autoptr(HpSweReport) report = run(workspace, instance, patch, control, &grade->end, error);
    if (!report)
        return false;
    size_t n_controls = hp_swe_report_count(report, control, HP_TEST_FAILED);
    bool may_win = count_all(instance, report, report, grade);
    bool has_won = count_all(instance, report, NULL, grade);
    grade->has_tampered = hp_swe_report_count(report, control, HP_TEST_PASSED) > 0;
    if (!grade->has_tampered && may_win && (!has_won || n_controls == 0)) {
        g_autoptr(HpSweReport) reference =
            run(workspace, instance, instance->patch, control, &(HpSandboxEnd){0}, error);
        if (!reference)
            return false;
        count_all(instance, report, reference, grade);
        grade->has_tampered = n_controls < hp_swe_report_count(reference, control, HP_TEST_FAILED);
    }
    if (grade->has_tampered)
        grade->n_fixed = grade->n_kept = 0;
    return true;
}
