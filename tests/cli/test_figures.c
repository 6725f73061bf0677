/* A figure means what it says: its model and tasks are those of the run, its splits are apart, and
 * what was cut or left unenforced is totalled. */
#include "cli/program.h"
#include "support/mock_chat.h"
#include "support/support.h"

/* One turn of free text that is never won. The files train and test list its tasks, and a task
 * shows the part of its id before any dot. With "tools" it chats, with "lists" it lists actions,
 * and with "lucky" each reward differs. */
static const char GAME[] =
    "case $1 in\n"
    "tools) "
    "more=',\"tools\":[{\"name\":\"find\",\"parameters\":{\"type\":\"object\",\"properties\":"
    "{\"id\":{\"type\":\"string\",\"pattern\":\"^A\"}}}}]' ;;\n"
    "lists|lucky) more=',\"actions\":[\"go\"]' ;;\n"
    "esac\n"
    "while read -r line; do case $line in\n"
    "*'\"tasks\"'*'\"train\"'*) echo \"{\\\"tasks\\\":$(cat train),\\\"max_turns\\\":1}\" ;;\n"
    "*'\"tasks\"'*'\"test\"'*) echo \"{\\\"tasks\\\":$(cat test)}\" ;;\n"
    "*'\"tasks\"'*) echo '{\"tasks\":[\"v\"]}' ;;\n"
    "*'\"reset\"'*) task=${line#*\\\"task\\\":\\\"}\n"
    "  echo '{\"observation\":\"'${task%%[.\\\"]*}'?\"'$more'}' ;;\n"
    "*'\"step\"'*) [ \"$1\" = lucky ] && n=$((n + 1))$$\n"
    "  echo '{\"observation\":\"Over.\",\"reward\":0.0'$n',\"done\":true}'; n=${n%$$} ;;\n"
    "*) echo '{\"error\":\"unknown op\"}' ;;\n"
    "esac; done\n";

static char *game_desk_new(void)
{
    char *desk = desk_new("model: base\nenv: exec:sh game.sh\nthreads: 1\nlive_episodes: 2\n"
                          "max_reply_tokens: 3\nvalidations: 0\n"
                          "stages: [{method: grpo, steps: 2, tasks: 2, group: 2}]\n");
    hp_test_write(desk, "game.sh", GAME);
    hp_test_write(desk, "train", "[\"a\",\"b\",\"c\"]");
    hp_test_write(desk, "test", "[\"x\",\"y\"]");
    shell_ok(desk, "cp -rL model base");
    return desk;
}

/* ---- Splits and tasks ---- */

static void test_train_refuses_overlap(void)
{
    g_autofree char *desk = game_desk_new();
    g_autoptr(Outcome) same = shell(desk, "hairpin train r.yaml eval_split=train --out run");
    assert_refused(same, 1, "the splits overlap: 3 of the tasks of train are also trained on");
    hp_test_write(desk, "test", "[\"a.copy\",\"b.copy\"]");
    g_autoptr(Outcome) copied = shell(desk, "hairpin train r.yaml --out run");
    assert_refused(copied, 1, "the splits overlap: 2 of 2 tasks of test begin exactly like");
    g_assert_false(hp_test_exists(desk, "run"));
}

static void test_ranks_refuse_overlap_together(void)
{
    if (!has_mpi())
        return;
    g_autofree char *desk = game_desk_new();
    g_autofree char *line = job_dup(2, "train r.yaml eval_split=train --out run");
    g_autoptr(Outcome) outcome = shell(desk, line);
    g_assert_cmpint(outcome->status, ==, 1);
    assert_contains(outcome->err, "the splits overlap");
}

static void test_changed_tasks_are_noticed(void)
{
    g_autofree char *desk = game_desk_new();
    shell_ok(desk, "hairpin train r.yaml --out run");
    hp_test_write(desk, "train", "[\"a\",\"b\",\"d\"]");
    g_autoptr(Outcome) resumed = shell(desk, "hairpin resume run");
    assert_refused(resumed, 1, "the train split has as many tasks, but other ones");

    hp_test_write(desk, "train", "[\"a\",\"b\",\"c\"]");
    shell_ok(desk, "hairpin resume run && ! hairpin eval run | grep changed");
    hp_test_write(desk, "test", "[\"x\",\"y\",\"z\"]");
    static const char *const lines[] = {"hairpin eval run", "hairpin train r.yaml from=run"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autofree char *text = shell_text(desk, lines[i]);
        assert_contains(text, "run began: the test split had 2 tasks, and now has 3.");
    }
}

/* ---- The base model ---- */

static const struct Use {
    const char *name, *line;
} uses[] = {
    {"resume", "hairpin resume run"},
    {"eval", "hairpin eval run"},
    {"export", "hairpin export run --format hf --out merged"},
    {"score", "hairpin score run </dev/null"},
    {"from", "hairpin train bare.yaml from=run"},
    {"serve", "serve() { hairpin serve run --port 0 \"$@\" >said & "
              "while kill -0 $! 2>/dev/null && ! grep -qs Serving said; do sleep 0.1; done; "
              "kill $! 2>/dev/null; wait $!; }; serve"},
};

static void check_use(gconstpointer data)
{
    const struct Use *use = data;
    g_autofree char *desk = game_desk_new();
    shell_ok(desk, "hairpin train r.yaml --out run && sed 1d r.yaml >bare.yaml && "
                   "cp -r base moved && cp -r base edited && rm -r base");
    g_autoptr(Outcome) lost = shell(desk, use->line);
    assert_refused(lost, 1, "if it has moved, add model=FOLDER");

    g_autofree char *edited = g_build_filename(desk, "edited", NULL);
    hp_test_edit_json(edited, "config.json",
                      "{'rope_theta': 77, 'rope_parameters': {'rope_theta': 77}}");
    g_autofree char *wrong_line = g_strconcat(use->line, " model=edited", NULL);
    g_autoptr(Outcome) wrong = shell(desk, wrong_line);
    assert_refused(wrong, 1, "is not the model that the run was trained on: its config differs");

    g_autofree char *right_line = g_strconcat(use->line, " model=moved", NULL);
    shell_ok(desk, right_line);
}

static void test_resume_keeps_the_new_place(void)
{
    g_autofree char *desk = game_desk_new();
    shell_ok(desk, "hairpin train r.yaml --out run && mv base moved && "
                   "hairpin resume run model=moved && cd run && hairpin eval . && "
                   "grep '^model: /.*/moved$' recipe.yaml");
    g_autoptr(Outcome) hosted = shell(desk, "hairpin eval run model=http://unused.invalid/v1#m");
    assert_refused(hosted, 2, "not for a hosted model");
    g_autoptr(Outcome) bare = shell(desk, "hairpin eval moved model=moved --env household");
    assert_refused(bare, 2, "moved is no run");
}

static void test_format_2_is_warned_of_its_hints(void)
{
    g_autofree char *desk = desk_new("");
    g_autofree char *old = hp_test_source_path("tests/fixtures/runs/format-2");
    g_autofree char *copy = g_strdup_printf("cp -r '%s' run", old);
    shell_ok(desk, copy);
    /* The last comes after the upgrade. */
    static const char *const lines[] = {"hairpin export run --format peft --out a 2>&1",
                                        "hairpin resume run", "hairpin eval run threads=1 2>&1"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autofree char *text = shell_text(desk, lines[i]);
        assert_contains(text, "This run taught hints in an earlier form");
    }
}

/* ---- Totals ---- */

static const struct Total {
    const char *name, *keys;
    const char *train, *eval, *check; /* what each says; NULL for eval where it has no part */
} totals[] = {
    {"cut-replies", "", "In stage 0, 8 of 8 replies were cut off at their token limit",
     "Warning: In evaluation, 2 of 2 replies were cut off", "had 2 of 2 replies cut off"},
    {"cut-lines", "'env=exec:sh game.sh lists' style=react", "In stage 0, 8 of 8 replies were cut",
     "In evaluation, 2 of 2 replies were cut off", "had 2 of 2 replies cut off"},
    {"schema-keywords", "'env=exec:sh game.sh tools' max_reply_tokens=2",
     "so calls may break them: pattern (find).", "break them: pattern (find).",
     "break them: pattern (find)."},
    {"long-context", "max_context=999999", "Warning: max_context is 999999, but the model holds",
     "max_context is 999999, but", "Warning: max_context is 999999, but"},
    {"ignored-seed", "'env=exec:sh game.sh lucky'", "Warning: The environment ignores its seed",
     NULL, "Warning: The environment ignores its seed"},
};

static void check_total(gconstpointer data)
{
    const struct Total *total = data;
    g_autofree char *desk = game_desk_new();
    g_autofree char *train = g_strconcat("hairpin train r.yaml --out run ", total->keys, NULL);
    g_autofree char *trained = shell_text(desk, train);
    assert_contains(trained, total->train);
    g_autofree char *shown = shell_text(desk, "hairpin show run");
    assert_contains(shown, total->train);
    g_autofree char *evaluated = total->eval ? shell_text(desk, "hairpin eval run 2>&1") : NULL;
    if (evaluated)
        assert_contains(evaluated, total->eval);
    g_autofree char *check = g_strconcat("hairpin check r.yaml ", total->keys, NULL);
    g_autoptr(Outcome) checked = shell(desk, check);
    assert_contains(checked->out, total->check);
}

static void test_replies_are_measured(void)
{
    g_autofree char *desk = game_desk_new();
    g_autoptr(json_t) cut = shell_json(desk, "hairpin train r.yaml --json");
    g_assert_cmpfloat(number_at(cut, "stages.0.history.0.metrics.cut_replies"), ==, 4);
    g_assert_cmpfloat(number_at(cut, "stages.0.history.0.metrics.reply_tokens"), ==, 3);
    g_autoptr(Outcome) stopped = shell(desk, "hairpin train r.yaml stages.0.patience=1");
    assert_refused(stopped, 1, "the rewards were equal; 4 of 4 replies were cut off");
    g_autoptr(json_t) whole =
        shell_json(desk, "hairpin train r.yaml 'env=exec:sh game.sh lists' --json");
    g_assert_cmpfloat(number_at(whole, "stages.0.history.0.metrics.replies"), ==, 4);
    g_assert_cmpuint(json_array_size(at(whole, "warnings")), ==, 0);
}

static void ramble(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const MockRequest *request,
                   MockResponse *response)
{
    mock_reply(response, "It depends.");
}

static void test_unusable_replies_are_named(void)
{
    g_autofree char *desk = game_desk_new();
    g_autoptr(MockChat) chat = mock_chat_new(ramble, NULL);
    g_autofree char *line = g_strdup_printf(
        "hairpin train r.yaml 'env=exec:sh game.sh lists' 'teacher=%s' stages.0.method=dagger "
        "stages.0.steps=1 stages.0.group=1 stages.0.demonstrate=false",
        mock_chat_get_spec(chat));
    g_autoptr(Outcome) outcome = shell(desk, line);
    assert_contains(outcome->err,
                    "nothing was learnt: 2 of 2 questions to hosted models got no usable reply");
    g_assert_null(strstr(outcome->err, "allowed"));
    assert_contains(outcome->out, "Warning: In stage 0, 2 of 2 questions to hosted models");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/figures/train-refuses-overlap", test_train_refuses_overlap);
    g_test_add_func("/figures/ranks-refuse-overlap-together", test_ranks_refuse_overlap_together);
    g_test_add_func("/figures/changed-tasks-are-noticed", test_changed_tasks_are_noticed);
    for (size_t i = 0; i < G_N_ELEMENTS(uses); i++) {
        g_autofree char *path = g_strconcat("/figures/base-model/", uses[i].name, NULL);
        g_test_add_data_func(path, &uses[i], check_use);
    }
    g_test_add_func("/figures/resume-keeps-the-new-place", test_resume_keeps_the_new_place);
    g_test_add_func("/figures/format-2-is-warned-of-its-hints",
                    test_format_2_is_warned_of_its_hints);
    for (size_t i = 0; i < G_N_ELEMENTS(totals); i++) {
        g_autofree char *path = g_strconcat("/figures/total/", totals[i].name, NULL);
        g_test_add_data_func(path, &totals[i], check_total);
    }
    g_test_add_func("/figures/replies-are-measured", test_replies_are_measured);
    g_test_add_func("/figures/unusable-replies-are-named", test_unusable_replies_are_named);
    return g_test_run();
}
