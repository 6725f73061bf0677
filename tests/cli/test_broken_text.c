/* Replies that end inside a character, as a tiny random model's often do, on their way through an
 * environment in another process, the store, the terminal and the report. */
#include "cli/program.h"

#define RECIPE                                                                                     \
    "model: model\nenv: exec:tee -a requests | hairpin play household:easy --json\nthreads: 1\n"   \
    "constrain: false\nmax_turns: 2\nmax_reply_tokens: 2\neval_tasks: 0\nlive_episodes: 1\n"       \
    "stages: [{method: grpo, steps: 1, tasks: 2, group: 8}]\n"

static void assert_repaired(const char *text)
{
    g_assert_true(g_utf8_validate(text, -1, NULL));
    g_assert_true(strstr(text, "\ufffd") || strstr(text, "\\uFFFD"));
}

static void test_half_a_character(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --out run --json");
    g_assert_cmpfloat(number_at(run, "stages.0.history.0.metrics.errors"), ==, 0);
    static const char *const lines[] = {
        "cat requests",
        "hairpin show run --step 1 --episodes 16",
        "hairpin show run --step 1 --episodes 16 --json",
        "hairpin report run >&2 && cat run/report.html",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autofree char *text = shell_text(desk, lines[i]);
        assert_repaired(text);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/broken-text/half-a-character", test_half_a_character);
    return g_test_run();
}
