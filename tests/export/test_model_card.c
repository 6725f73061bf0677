/* What a card says, and what it must not. tests/peers has huggingface_hub read one. */
#include "export/model_card.h"
#include "support/files.h"

#define TOTALS(success)                                                                            \
    "'tasks': 10, 'success': " success ", 'interval': [0.1, 0.9], 'decoding': 'free'"

static char *card_dup(const char *key, const char *value, HpPosition position)
{
    g_autoptr(json_t) summary = hp_test_json(
        "{'run': '/home/secret', 'program_version': '1', 'model_identity': 'abc',"
        " 'settings': {'model': 'org/base', 'env': 'household:easy', 'eval_split': 'test',"
        "   'stages.0.method': 'sft', 'stages.0.lr': '1e-4', 'stages.1.method': 'grpo'},"
        " 'before': {" TOTALS(
            "0.2") "}, 'stages': ["
                   "  {'method': 'sft', 'evaluation': {" TOTALS(
                       "0.5") "}, 'validations': [{'step': 2, " TOTALS("0.6") "}]},"
                                                                              "  {'method': "
                                                                              "'grpo', "
                                                                              "'evaluation': "
                                                                              "{" TOTALS(
                                                                                  "0.7") "}}]}");
    if (key)
        json_object_set_new(json_object_get(summary, "settings"), key, json_string(value));
    return hp_model_card_dup(summary, &position, true);
}

static void test_results_are_those_of_the_weights(void)
{
    g_autofree char *ended = card_dup(NULL, NULL, (HpPosition){0, 4, .finished = true});
    g_assert_nonnull(strstr(ended, "base_model: \"org/base\"\n"));
    g_assert_nonnull(strstr(ended, "value: 0.5000}"));
    g_assert_nonnull(strstr(ended, "| Before training | `test` | 10 | 20.0% | 10.0 to 90.0 | free "
                                   "|\n| **These** | `test` | 10 | 50.0% |"));
    g_assert_nonnull(strstr(ended, "- method: sft\n  lr: 1e-4\n"));
    g_assert_null(strstr(ended, "70.0%"));

    g_autofree char *inside = card_dup(NULL, NULL, (HpPosition){.n_steps = 2});
    g_assert_nonnull(strstr(inside, "| `validation` | 10 | 60.0% |"));
    g_assert_null(strstr(inside, "50.0%"));
    g_assert_null(strstr(inside, "model-index"));
}

static void test_nothing_private(void)
{
    static const char *const settings[][2] = {
        {"model", "/home/secret/model"},
        {"adapter", "/secret"},
        {"from", "/home/secret@0"},
        {"teacher", "https://secret.example/v1#gpt,key=SECRET"},
        {"judge", "/secret/run@best"},
        {"env", "exec:env TOKEN=secret python3 shop.py"},
        {"env", "exec:secret"},
        {"env", "openenv:https://user:secret@host"},
        {"stages.0.data", "secret.jsonl"},
        {"rubric_text", "secret"},
        {"instructions_text", "```\n---\n<script>secret</script>"},
        {"eval_split", "a | b\n# secret`"},
        {"a_later_key", "/secret"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autofree char *card =
            card_dup(settings[i][0], settings[i][1], (HpPosition){1, 4, .finished = true});
        g_assert_nonnull(strstr(card, "70.0%"));
        g_assert_false(g_regex_match_simple("secret", card, G_REGEX_CASELESS, 0));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/card/results-are-those-of-the-weights",
                    test_results_are_those_of_the_weights);
    g_test_add_func("/card/nothing-private", test_nothing_private);
    return g_test_run();
}
