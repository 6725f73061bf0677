/* What a run stores and what its commands share, given an environment that leaks all it can. */
#include "cli/program.h"
#include "support/mock_chat.h"

#define KEY "sk-live-0123456789"
#define WITH_KEY "export SHOP_KEY=" KEY "; "

/* Its first argument must be the key. It shows the key in each observation, and on a task that ends
 * in 0 it crashes with a traceback. */
static const char SHOP[] =
    "[ \"$1\" = \"$SHOP_KEY\" ] || exit 3\n"
    "while read -r line; do case $line in\n"
    "*'\"tasks\"'*'\"train\"'*) echo '{\"tasks\":[11,12,13,10],\"max_turns\":1}' ;;\n"
    "*'\"tasks\"'*'\"test\"'*) echo '{\"tasks\":[21,22,23,20]}' ;;\n"
    "*'\"tasks\"'*) echo '{\"tasks\":[30]}' ;;\n"
    "*'\"reset\"'*) task=${line#*task\\\":}; task=${task%%,*}\n"
    "  echo '{\"observation\":\"'$task $SHOP_KEY'\",\"actions\":[\"a\",\"b\"],\"expert\":[\"a\"]}' "
    ";;\n"
    "*'\"step\"'*) case $task in *0) echo \"Traceback in $PWD: $SHOP_KEY\" >&2; exit 1 ;; esac\n"
    "  echo '{\"observation\":\"ok\",\"reward\":1,\"done\":true}' ;;\n"
    "*) echo '{\"error\":\"unknown op\"}' ;;\n"
    "esac; done\n";

#define ENV "\"env=exec:sh shop.sh $SHOP_KEY --tenant=acme\""
#define TRAIN WITH_KEY "hairpin train r.yaml " ENV

static char *desk;

static void assert_private_parts_absent(const char *text)
{
    const char *const parts[] = {KEY, "acme", "Traceback", desk};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (strstr(text, parts[i]))
            g_error("\"%s\" is in: %.300s", parts[i], strstr(text, parts[i]));
}

static void test_the_folder_is_private_and_holds_no_secret(void)
{
    g_autofree char *modes = shell_text(desk, "mkdir -m 755 made; " TRAIN
                                              " --out made >/dev/null && stat -c %a run made");
    g_assert_cmpstr(modes, ==, "700\n700\n");
    shell_ok(desk, "! grep -r " KEY " run && grep -F 'shop.sh [secret:SHOP_KEY]' run/recipe.yaml");
    /* The owner still learns why an episode broke. */
    g_autofree char *shown = shell_text(desk, "hairpin show run --task 20");
    assert_contains(shown, "Traceback in ");
    /* An export decodes the stored ids of prompts, and needs no key. */
    g_autofree char *lines =
        shell_text(desk, "hairpin export run --format sft --out lines >&2 && cat lines");
    assert_contains(lines, "[secret:SHOP_KEY]");
    assert_private_parts_absent(lines);
}

static const struct Share {
    const char *name, *line, *says;
} shares[] = {
    {"resume", "hairpin resume $PWD/run --json", "exited with status 1"},
    {"show", "hairpin show $PWD/run --episodes 9 --json", "\"stages.1.tools\":\"<withheld:"},
    {"eval", "hairpin eval $PWD/run --json", "\"env\":\"exec:<withheld:"},
    {"from", TRAIN " from=$PWD/run --out $PWD/second --json", ">/run@1\""},
    {"check", "! hairpin check r.yaml " ENV " --json", "exited with status 1"},
    {"blame", "hairpin blame $PWD/run replay=true --replays 0 --json", "\"episodes\""},
    {"compare", "hairpin compare $PWD/run@0 $PWD/run@1 --json", ">/d.jsonl"},
    {"compare-as-text", "hairpin compare run@0 run@1", ">/d.jsonl"},
    {"report", "hairpin report $PWD/run --json && cat run/report.html", "exited with status 1"},
    {"metrics", "cat run/metrics.jsonl", "\"errors\":1"},
    {"peft",
     "hairpin export run --format peft --out $PWD/peft --json && cat peft/*.md peft/*_config.json",
     "\"base_model_name_or_path\": null"},
    {"hf", "hairpin export run --format hf --out $PWD/hf --json && cat hf/*.md hf/*config.json",
     "\"name_or_path\": null"},
};

static void check_share(gconstpointer data)
{
    const struct Share *share = data;
    g_autofree char *line = g_strconcat(WITH_KEY, share->line, NULL);
    g_autofree char *text = shell_text(desk, line);
    assert_contains(text, share->says);
    assert_private_parts_absent(text);
}

static void test_a_masked_setting_needs_its_variable(void)
{
    g_autoptr(Outcome) unset = shell(desk, "hairpin resume run");
    assert_refused(unset, 2, "the value of $SHOP_KEY");
    /* The program exits unless it is given the new key. */
    shell_ok(desk, "export SHOP_KEY=sk-next-9876543210; hairpin resume run && "
                   "hairpin train run/recipe.yaml --out again");
    g_assert_true(same_weights(desk, "run/checkpoints/stage-1", "again/checkpoints/stage-1"));
}

static void test_compare_pools_and_tells_apart(void)
{
    shell_ok(desk, TRAIN
             " seed=2 --out two && hairpin eval two --json >two.json && mkdir other && "
             "cp tools.json other && hairpin train r.yaml " ENV
             " stages.1.tools=other/tools.json --out three && "
             "hairpin eval run --env \"exec:sh shop.sh $SHOP_KEY --tenant=b\" --json >b.json");
    g_autoptr(json_t) pooled = shell_json(desk, "hairpin compare run two.json three --json");
    g_assert_cmpuint(json_array_size(at(pooled, "groups")), ==, 2);
    g_assert_cmpfloat(number_at(pooled, "groups.0.seeds"), ==, 2);
    g_assert_cmpuint(json_object_size(at(pooled, "differences")), ==, 1);
    g_assert_nonnull(json_object_get(at(pooled, "differences"), "stages.1.tools"));
    g_autoptr(Outcome) other = shell(desk, "hairpin compare run b.json");
    assert_refused(other, 1, "their tasks don't pair");
}

static void refuse(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const MockRequest *request,
                   MockResponse *response)
{
    response->status = 404;
}

static void test_a_urls_path_is_withheld(void)
{
    g_autoptr(MockChat) chat = mock_chat_new(refuse, NULL);
    g_autoptr(GString) url = g_string_new(mock_chat_get_spec(chat));
    g_assert_cmpuint(g_string_replace(url, "/v1", "/acme/v1", 1), ==, 1);
    g_autofree char *line = g_strdup_printf(
        "! hairpin check quickstart model=base max_turns=1 eval_tasks=1 'judge=%s' --json",
        url->str);
    g_autofree char *text = shell_text(desk, line);
    assert_contains(text, "The judge, http://127.0.0.1:");
    assert_private_parts_absent(text);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    desk = desk_new("model: base\nthreads: 1\nlive_episodes: 2\nvalidations: 0\nstages:\n"
                    "  - {method: sft, episodes: 4, steps: 1}\n"
                    "  - {method: sft, data: d.jsonl, tools: tools.json, steps: 1}\n");
    hp_test_write(desk, "shop.sh", SHOP);
    hp_test_write(desk, "tools.json", "[{\"name\": \"find\"}]");
    hp_test_write(desk, "d.jsonl",
                  "{\"messages\":[{\"role\":\"user\",\"content\":\"go\"},"
                  "{\"role\":\"assistant\",\"content\":\"a\"}]}\n");
    shell_ok(desk, "cp -rL model base && sed -i \"1s|{|{\\\"_name_or_path\\\": \\\"$PWD\\\",|\" "
                   "base/config.json && sed -i \"1s|{|{\\\"name_or_path\\\": \\\"$PWD\\\",|\" "
                   "base/tokenizer_config.json; " TRAIN " --out run");
    g_test_add_func("/privacy/the-folder-is-private-and-holds-no-secret",
                    test_the_folder_is_private_and_holds_no_secret);
    for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
        g_autofree char *path = g_strconcat("/privacy/shared/", shares[i].name, NULL);
        g_test_add_data_func(path, &shares[i], check_share);
    }
    g_test_add_func("/privacy/a-masked-setting-needs-its-variable",
                    test_a_masked_setting_needs_its_variable);
    g_test_add_func("/privacy/compare-pools-and-tells-apart", test_compare_pools_and_tells_apart);
    g_test_add_func("/privacy/a-urls-path-is-withheld", test_a_urls_path_is_withheld);
    return g_test_run();
}
