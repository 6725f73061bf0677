/* Tests on the shapes of tests/fixtures/published, at their real size, with random weights. */
#pragma once

/* Adds /published/NAME under `-m thorough`, since each takes gigabytes. */
void published_add_tests(void);
