/* Whether a patch passes an instance's tests. */
#pragma once

#include "env/swe/workspace.h"

typedef struct {
    HpSandboxEnd end;
    bool has_tampered;      /* it has disabled the test framework's checks */
    size_t n_fixed, n_kept; /* both 0 if it is rigged, or the run is not done */
} HpSweGrade;

bool hp_swe_grade(const HpSweWorkspace *workspace, const HpSweInstance *instance, const char *patch,
                  HpSweGrade *grade, GError **error);
