/* Replies that start with a thought: how they are sampled, closed, scripted and shown again. */
#include "agent/prompt.h"
#include "agent/rig.h"
#include "agent/script.h"
#include "agent/thought.h"
#include "chat/reasoning.h"
#include "support/files.h"
#include "support/support.h"

#include <string.h>

#define OPEN "<think>\n"
#define CLOSE "\n</think>\n\n"

enum { BUDGET = 6 };

static Rig *thinker_new(const char *chat_format, const char *style, const char *thinking)
{
    return rig_new((RigOptions){.chat_format = chat_format,
                                .style = style,
                                .thinking = thinking,
                                .thinking_tokens = BUDGET,
                                .max_turns = 2});
}

static const struct Case {
    const char *name, *chat_format, *style, *thinking;
    const char *prompt_end, *reply_start; /* the second is NULL where replies have no thought */
} cases[] = {
    {"no-notion", "chatml", "action", "true", "assistant\n", OPEN},
    {"no-notion-auto", "chatml", "action", NULL, "assistant\n", NULL},
    {"lines", "chatml", "react", "true", "assistant\n", OPEN},
    {"switch-on", "qwen3", "action", "true", "assistant\n", OPEN},
    {"switch-auto", "qwen3", "action", "auto", "assistant\n" OPEN CLOSE, NULL},
    {"always-auto", "qwen3-thinking", "action", "auto", "assistant\n" OPEN, ""},
    {"always-off", "qwen3-thinking", "action", "false", "assistant\n" OPEN CLOSE, NULL},
};

/* Every drawn token, of the thought too, has the log-prob that training gives it. */
static size_t check_drawn(const Rig *rig, const HpTurn *turn)
{
    g_autofree float *scored = rig_score(rig, turn->prompt, turn->reply);
    g_assert_cmpmem(scored, turn->reply->ids->len * sizeof(float), turn->reply->logp->data,
                    turn->reply->logp->len * sizeof(float));
    const uint32_t *starts = hp_reply_masks(turn->reply).starts;
    size_t n_free = 0;
    for (size_t i = 0; i < turn->reply->ids->len; i++)
        n_free += starts[i + 1] == starts[i];
    return n_free;
}

static void test_sampled(gconstpointer data)
{
    const struct Case *c = data;
    g_autoptr(Rig) rig = thinker_new(c->chat_format, c->style, c->thinking);
    g_autoptr(GPtrArray) trees = rig_play(rig, 2, 3, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    size_t n_reasoned = 0, most_free = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        size_t n_free = check_drawn(rig, turn);
        most_free = MAX(most_free, n_free);
        g_assert_true(g_strv_contains((const char *const *)turn->parent->actions, turn->action));
        g_assert_true(g_str_has_suffix(hp_message_get_content(turn->message), turn->action));
        g_assert_cmpint(strstr(turn->text, CLOSE) != NULL, ==, c->reply_start != NULL);
        g_assert_true(!c->reply_start || g_str_has_prefix(turn->text, c->reply_start));
        const char *reasoning = hp_json_get_string(turn->message, HP_REASONING);
        g_assert_true(!reasoning || strstr(turn->text, reasoning));
        g_assert_cmpstr(hp_json_get_string(turn->marks, "reasoning"), ==, reasoning);
        n_reasoned += reasoning != NULL;

        /* No earlier reply keeps its thought, even an empty one. */
        g_autofree char *prompt = rig_decode(rig, turn->prompt);
        g_assert_true(g_str_has_suffix(prompt, c->prompt_end));
        prompt[strlen(prompt) - strlen(c->prompt_end)] = '\0';
        g_assert_null(strstr(prompt, "think>"));
    }
    g_assert_cmpint(n_reasoned > 0, ==, c->reply_start != NULL);
    if (g_str_equal(c->style, "action"))
        g_assert_cmpuint(most_free, ==, c->reply_start ? BUDGET : 0);
}

/* What the model has written of a thought, and the text once that is closed. */
static const struct Ending {
    const char *name, *written;
    bool ends_turn, has_ended;
    const char *closed, *reasoning;
} endings[] = {
    {"out-of-budget", "so the", false, false, "so the" CLOSE, "so the"},
    {"by-the-model", "so\n</think>", false, true, "so" CLOSE, "so"},
    {"with-its-gap", "so</think>\n", false, true, "so</think>\n", "so"},
    {"half-a-tag", "so</thi", false, false, "so</thi" CLOSE, "so</thi"},
    {"end-of-turn", "so", true, false, "so" CLOSE, "so"},
    {"empty", "", true, false, CLOSE, NULL},
};

static void test_ending(gconstpointer data)
{
    const struct Ending *ending = data;
    g_autoptr(Rig) rig = thinker_new("chatml", "action", "true");
    g_autoptr(HpReply) reply = hp_reply_new();
    hp_thought_open(rig->model, reply);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode(rig->model->tokenizer, ending->written, ids);
    g_array_append_vals(ids, rig->model->stop_ids, ending->ends_turn);
    for (guint i = 0; i < ids->len; i++)
        hp_reply_add(reply, g_array_index(ids, HpToken, i), -1, NULL, 0);
    g_assert_cmpint(hp_thought_has_ended(rig->model, reply), ==, ending->has_ended);
    hp_thought_close(rig->model, reply);
    g_autofree char *text = rig_decode(rig, reply->ids);
    g_assert_cmpstr(text + strlen(OPEN), ==, ending->closed);
    g_autofree char *reasoning = hp_thought_text_dup(rig->model, reply, reply->ids->len);
    g_assert_cmpstr(reasoning, ==, ending->reasoning);
}

/* A logged reply with reasoning, and what is trained of it. */
static const struct Logged {
    const char *name, *chat_format, *thinking, *text;
} logged[] = {
    {"as-it-is", "chatml", "auto", OPEN "why" CLOSE "go"},
    {"turned-off", "chatml", "false", "go"},
    {"switch-auto", "qwen3", "auto", "go"},
    {"switch-on", "qwen3", "true", OPEN "why" CLOSE "go"},
    {"always", "qwen3-thinking", "auto", "why" CLOSE "go"},
};

static void test_logged(gconstpointer data)
{
    const struct Logged *c = data;
    g_autoptr(Rig) rig = thinker_new(c->chat_format, "action", NULL);
    HpAgentSettings settings = {
        .context = "transcript", .thinking = c->thinking, .live_episodes = 1};
    g_autoptr(HpAgent) agent = hp_agent_new(rig->engine, rig->model, NULL, &settings, NULL);
    static const char *const spellings[] = {
        "{'role': 'assistant', 'reasoning_content': 'why\\n', 'content': 'go'}",
        "{'role': 'assistant', 'content': '<think>why</think>\\ngo'}",
        "{'role': 'assistant', 'content': 'why\\n</think>\\n\\ngo'}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autoptr(HpTree) tree = hp_tree_new(NULL, "", hp_random_seed(1));
        tree->root->observation =
            g_strdup("{\"messages\": [{\"role\": \"user\", \"content\": \"?\"}]}");
        g_autoptr(json_t) spelt = hp_test_json(spellings[i]);
        g_autoptr(json_t) message = hp_message_read(spelt, NULL);
        HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_DEMONSTRATION);
        HpTurn *turn = hp_script_message(agent, episode, message);
        hp_turn_keep(turn, NULL);
        g_assert_cmpstr(turn->text, ==, c->text);
        g_assert_cmpstr(turn->action, ==, "go");
        g_assert_cmpuint(turn->n_untrained, ==, 0);
    }
}

static void test_scripted_thought_is_not_trained(void)
{
    g_autoptr(Rig) rig = thinker_new("qwen3", "action", "true");
    g_autoptr(HpTree) tree = rig_script(rig, (const char *const[]){"take", NULL});
    const HpTurn *turn = hp_episode_get_last(tree->episodes->pdata[0]);
    g_assert_cmpstr(turn->text, ==, OPEN CLOSE "take");
    g_assert_cmpuint(turn->n_untrained, ==, hp_thought_count_markup(rig->model));
    g_autofree float *logp = rig_score(rig, turn->prompt, turn->reply);
    for (size_t i = 0; i < turn->reply->ids->len; i++) {
        g_assert_cmpint(logp[i] == 0, ==, i < turn->n_untrained);
        g_assert_cmpint(hp_reply_is_filler(turn->reply, i), ==, i < turn->n_untrained);
    }
}

static void test_split(void)
{
    static const char *const cases_of_text[][3] = {
        {"go", NULL, "go"},
        {" <think>\n\n</think>\n\ngo", NULL, "go"},
        {"<think>a\n\nb\n</think> go</think>", "a\n\nb", " go</think>"},
        {"<think>cut sho", "cut sho", ""},
        {"Write <think>this</think> first.", NULL, "Write <think>this</think> first."},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases_of_text); i++) {
        g_autofree char *reasoning = NULL;
        const char *answer =
            hp_reasoning_split(cases_of_text[i][0], HP_THINK_OPEN, HP_THINK_CLOSE, &reasoning);
        g_assert_cmpstr(reasoning, ==, cases_of_text[i][1]);
        g_assert_cmpstr(answer, ==, cases_of_text[i][2]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    HP_TEST_ADD_EACH("/thinking/sampled/", cases, test_sampled);
    HP_TEST_ADD_EACH("/thinking/ending/", endings, test_ending);
    HP_TEST_ADD_EACH("/thinking/logged/", logged, test_logged);
    g_test_add_func("/thinking/scripted-thought-is-not-trained",
                    test_scripted_thought_is_not_trained);
    g_test_add_func("/thinking/inline-tags", test_split);
    return g_test_run();
}
