/* Recipes by name, and completion, from a folder outside the source tree. */
#include "cli/program.h"
#include "support/support.h"

static const struct Completion {
    const char *name, *words, *lines;
} completions[] = {
    {"command", "res", "resume\n"},
    {"version", "--v", "--version\n"},
    {"unknown-command", "fly ''", ""},
    {"recipe-or-path", "train qu", "quickstart\n\n"},
    {"recipe-after-a-flag", "train --out x qu", "quickstart\n\n"},
    {"environment", "play hou", "household\n"},
    {"environment-with-a-path", "play alf", "alfworld:\n"},
    {"its-path", "play alfworld:ga", "\n"},
    {"flag", "export run --for", "--format\n"},
    {"flag-value", "export run --dtype ''", "bf16\nfp32\nq8_0\n"},
    {"joined-flag-value", "export run --dtype=b", "--dtype=bf16\n"},
    {"number", "eval run --tasks ''", ""},
    {"key", "train r.yaml lora_r", "lora_rank=\n"},
    {"key-of-another-command", "resume run lora_r", ""},
    {"choice", "train r.yaml device=c", "device=cpu\ndevice=cuda\n"},
    {"switch", "train r.yaml replay=t", "replay=true\n"},
    {"stages", "train r.yaml stag", "stages.\n"},
    {"stage-choice", "train r.yaml stages.12.method=piv",
     "stages.12.method=pivotopd\nstages.12.method=pivotq\n"},
};

static void check_completion(gconstpointer data)
{
    const struct Completion *c = data;
    g_autofree char *line = g_strconcat("hairpin --complete ", c->words, NULL);
    g_autofree char *lines = shell_text("/", line);
    g_assert_cmpstr(lines, ==, c->lines);
}

/* A key that is refused after the recipe was read shows which file that was. */
static void test_which_file(void)
{
    g_autofree char *desk = desk_new("");
    static const char *const lines[][2] = {
        {"hairpin train quickstrat", "did you mean quickstart?"},
        {"hairpin train quickstart.yaml", "cannot read quickstart.yaml"},
        {"mkdir quickstart; hairpin train quickstart stages.3.steps=1", "stages.2 has no method"},
        {"rmdir quickstart; echo 'mine: 1' > quickstart; hairpin train quickstart", "\"mine\""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(Outcome) outcome = shell(desk, lines[i][0]);
        assert_refused(outcome, 2, lines[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(completions); i++) {
        g_autofree char *path = g_strconcat("/complete/", completions[i].name, NULL);
        g_test_add_data_func(path, &completions[i], check_completion);
    }
    g_test_add_func("/shipped/which-file", test_which_file);
    return g_test_run();
}
