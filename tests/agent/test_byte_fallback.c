/* Agents whose tokenizers are SentencePiece's, and so may put a space before a text. */
#include "agent/rig.h"
#include "chat/calls.h"
#include "support/files.h"
#include "support/support.h"

static void test_replies_have_no_stray_space(gconstpointer tokenizer)
{
    static const char *const styles[] = {"action", "react"};
    for (size_t i = 0; i < G_N_ELEMENTS(styles); i++) {
        g_autoptr(Rig) rig =
            rig_new((RigOptions){.tokenizer = tokenizer, .style = styles[i], .max_context = 2048});
        g_autoptr(GPtrArray) trees = rig_play(rig, 2, 2, 1);
        g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
        g_assert_cmpuint(turns->len, >=, 4);
        for (guint j = 0; j < turns->len; j++) {
            const HpTurn *turn = turns->pdata[j];
            g_assert_true(
                g_strv_contains((const char *const *)turn->parent->actions, turn->action));
            g_autofree char *last_line = g_strconcat("\nAction: ", turn->action, NULL);
            if (i == 0)
                g_assert_cmpstr(turn->text, ==, turn->action);
            else
                g_assert_true(g_str_has_prefix(turn->text, "Thought:") &&
                              g_str_has_suffix(turn->text, last_line));
        }
    }
}

static void test_stripping_token_keeps_its_line_end(void)
{
    g_autofree char *source = hp_test_source_path("tests/fixtures/text/mistral.json");
    g_autoptr(json_t) description = hp_json_load(source, 0, NULL);
    json_t *added = json_object_get(description, "added_tokens");
    json_t *hold = json_array_get(added, json_array_size(added) - 1);
    g_assert_cmpstr(hp_json_get_string(hold, "content"), ==, "<hold>");
    json_object_set_new(hold, "rstrip", json_true());
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "tokenizer.json", NULL);
    g_assert_true(hp_json_save(description, path, NULL));

    g_autoptr(Rig) rig = rig_new((RigOptions){.tokenizer = path, .style = "react"});
    g_autoptr(HpTree) tree = rig_script(rig, (const char *const[]){"<hold>", NULL});
    const HpEpisode *episode = tree->episodes->pdata[tree->episodes->len - 1];
    const HpTurn *turn = episode->turns->pdata[0];
    g_assert_cmpstr(turn->text, ==, "Thought: I will <hold>\nAction: <hold>");
}

static bool allows(HpGuide *guide, HpToken id)
{
    size_t n_allowed = 0;
    const HpToken *allowed = guide->allow(guide, &n_allowed);
    bool is_listed = n_allowed == 0; /* then the model draws freely */
    for (size_t i = 0; i < n_allowed; i++)
        is_listed |= allowed[i] == id;
    return is_listed;
}

#define CALL(note)                                                                                 \
    HP_CALL_OPEN "\n{\"name\": \"say\", \"arguments\": {\"note\": \"" note "\"}}\n" HP_CALL_CLOSE

/* Otherwise a model would be kept from writing the very ids that it was trained on. */
static void test_guide_allows_a_rendered_reply(gconstpointer tokenizer)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.tokenizer = tokenizer});
    g_autoptr(HpSortedVocab) vocab = hp_sorted_vocab_new(rig->model, hp_call_syntax_at(0));
    g_autoptr(json_t) tools =
        hp_test_json("[{'function': {'name': 'say', 'parameters': {'properties': {'note': {'enum': "
                     "['<hold>on', '<hold> on  \u9f8d']}}}}}]");
    const char *text = CALL("<hold>on") "\n" CALL("<hold> on  \u9f8d");
    g_autoptr(json_t) message = hp_reply_parse(text);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_chat_render_answer(rig->model->chat, message, ids, NULL);
    HpGuide *guide = hp_call_guide_new(vocab, tools, true);
    for (guint i = 0; i < ids->len; i++) {
        g_assert_true(allows(guide, g_array_index(ids, HpToken, i)));
        g_assert_true(guide->take(guide, g_array_index(ids, HpToken, i)));
    }
    hp_call_guide_free(guide);
    g_autofree char *back = rig_decode(rig, g_array_set_size(ids, ids->len - 1));
    g_assert_cmpstr(back, ==, text);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    static const char *const tokenizers[] = {"llama2.json", "mistral.json", "gemma.json"};
    for (size_t i = 0; i < G_N_ELEMENTS(tokenizers); i++) {
        g_autofree char *play = g_strconcat("/byte-fallback/no-stray-space/", tokenizers[i], NULL);
        g_test_add_data_func(play, tokenizers[i], test_replies_have_no_stray_space);
        g_autofree char *guide = g_strconcat("/byte-fallback/guide/", tokenizers[i], NULL);
        g_test_add_data_func(guide, tokenizers[i], test_guide_allows_a_rendered_reply);
    }
    g_test_add_func("/byte-fallback/stripping-token-keeps-its-line-end",
                    test_stripping_token_keeps_its_line_end);
    return g_test_run();
}
