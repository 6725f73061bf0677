/* Where two trials part. */
#include "chat/trials.h"

/* A trial is spelt as words: "?text" from the user, "!text" from the assistant, and
 * "tool,argument,result" for a call and its result. */
static json_t *trial_new(const char *words)
{
    json_t *messages = json_array();
    g_auto(GStrv) list = g_strsplit(words, " ", -1);
    for (char **word = list; *word; word++) {
        g_auto(GStrv) call = g_strsplit(*word, ",", -1);
        if (!call[1]) {
            json_array_append_new(messages,
                                  hp_json_message_new(**word == '?' ? "user" : "assistant", *word));
            continue;
        }
        json_array_append_new(messages,
                              json_pack("{s:s, s:s, s:[{s:{s:s, s:{s:s}}}]}", "role", "assistant",
                                        "content", "", "tool_calls", "function", "name", call[0],
                                        "arguments", "a", call[1]));
        json_array_append_new(messages, hp_json_message_new("tool", call[2]));
    }
    return messages;
}

static const struct Case {
    const char *name, *lost, *won;
    int lost_at, won_at; /* indices of messages; -1 if they don't part */
    bool is_exact;
} cases[] = {
    {"at-a-call", "?a look,1,x pay,1,ok", "?a look,1,x pay,2,ok", 3, 3, true},
    {"at-words", "?a !no ?b pay,1,ok", "?a !yes ?b pay,2,ok", 1, 1, true},
    {"customers-differ", "?a !who ?b look,1,x pay,1,paid", "?c look,1,x pay,2,more", 5, 3, false},
    {"calls-in-another-order", "?a look,1,x look,2,y wipe,1,z", "?b look,2,y look,1,x pay,1,z", 5,
     5, false},
    {"free-wording-is-passed-over", "?a think,p, pass,p,ok pay,1,x",
     "?b think,q, pass,q,ok pay,2,y", 5, 5, false},
    {"results-say-nothing", "?a look,1,x pay,1,ok", "?b look,1,x pay,2,ok", 3, 3, false},
    {"a-call-left-out", "?a look,1,x !sure ?yes !bye ?b !end", "?b look,1,x !ok ?go pay,1,y", 5, 5,
     false},
    {"a-call-too-many", "?a look,1,x pay,1,y !done", "?b look,1,x !no", 3, 3, false},
    {"no-calls", "?a !x ?b !y", "?a !x ?c !z", 3, 3, false},
    {"the-same", "?a !x", "?a !x", -1, -1, false},
    {"stops-short", "?a look,1,x", "?a look,1,x !done", -1, -1, false},
};

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autoptr(json_t) lost = trial_new(c->lost), won = trial_new(c->won);
    HpDivergence divergence;
    g_assert_cmpint(hp_trials_part(lost, won, &divergence), ==, c->lost_at >= 0);
    if (c->lost_at < 0)
        return;
    g_assert_cmpuint(divergence.lost_at, ==, c->lost_at);
    g_assert_cmpuint(divergence.won_at, ==, c->won_at);
    g_assert_cmpint(divergence.is_exact, ==, c->is_exact);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/trials/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    return g_test_run();
}
