/* Rollouts of tiny random models, whose replies hold every kind of awkward token. */
#include "agent/prompt.h"
#include "agent/rig.h"
#include "agent/style.h"
#include "support/files.h"
#include "support/support.h"

#include <string.h>
#include <unistd.h>

static bool holds_ids(const GArray *whole, const GArray *part)
{
    return memmem(whole->data, whole->len * sizeof(HpToken), part->data,
                  part->len * sizeof(HpToken)) != NULL;
}

/* ---- Every style, context and way of decoding ---- */

static void check_logp(const Rig *rig, const HpTurn *turn)
{
    g_autofree float *logp = rig_score(rig, turn->prompt, turn->reply);
    size_t n_bytes = turn->reply->ids->len * sizeof(float);
    g_assert_cmpmem(logp, n_bytes, turn->reply->logp->data, n_bytes);
}

static void check_constrained(const Rig *rig, const HpTurn *turn)
{
    g_assert_true(g_strv_contains(CUES_ACTIONS, turn->action));
    g_autofree char *parsed = hp_style_parse(rig->agent->style, turn->text);
    g_assert_cmpstr(parsed, ==, turn->action);
    bool plans = g_str_equal(rig->agent->settings.style, "agentq") && turn->depth == 1;
    g_assert_cmpint(g_str_has_prefix(turn->text, "Plan:"), ==, plans);
    const GArray *ids = turn->reply->ids;
    g_assert_cmpint(g_array_index(ids, HpToken, ids->len - 1), ==,
                    hp_chat_end_of_turn(rig->model->chat));
}

static void test_setting(gconstpointer data)
{
    const RigOptions *options = data;
    g_autoptr(Rig) rig = rig_new(*options);
    g_autoptr(GPtrArray) trees = rig_play(rig, 2, 2, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    size_t deepest = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        deepest = MAX(deepest, turn->depth);
        check_logp(rig, turn);
        if (!options->unconstrained)
            check_constrained(rig, turn);
        g_autofree char *prompt = rig_decode(rig, turn->prompt);
        if (turn->depth > 1) {
            /* As a tokenizer that normalises gives it back. */
            g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
            hp_tokenizer_encode(rig->model->tokenizer, turn->parent->text, ids);
            g_autofree char *earlier = rig_decode(rig, ids);
            g_assert_nonnull(strstr(prompt, earlier));
        }
        if (turn->depth > 1 && g_str_equal(options->context, "transcript"))
            g_assert_true(holds_ids(turn->prompt, turn->parent->prompt));
    }
    g_assert_cmpuint(deepest, ==, 3);
}

static void add_settings(const char *style, const char *context, RigOptions pair[2])
{
    for (int is_free = 0; is_free < 2; is_free++) {
        RigOptions *options = &pair[is_free];
        *options = (RigOptions){.model = is_free ? "qwen3" : "llama",
                                .style = style,
                                .context = context,
                                .unconstrained = is_free,
                                .temperature = 0.7};
        g_autofree char *path = g_strjoin("/", "/rollout/sampled-equals-scored", style, context,
                                          is_free ? "free" : "constrained", NULL);
        g_test_add_data_func(path, options, test_setting);
    }
}

/* ---- Tokens ---- */

/* A reply is trained with the ids that were sampled, and later prompts get those of its text. */
static void test_ids_are_kept(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "free"});
    g_autoptr(GPtrArray) trees = rig_play(rig, 4, 4, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    size_t n_split_otherwise = 0, n_broken = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        g_autoptr(GArray) again = g_array_new(FALSE, FALSE, sizeof(HpToken));
        hp_tokenizer_encode(rig->model->tokenizer, turn->text, again);
        n_split_otherwise += turn->stop == HP_STOP_LENGTH && !arrays_equal(again, turn->reply->ids);
        g_autoptr(GArray) next = hp_prompt_new(rig->agent, turn, NULL);
        g_assert_true(holds_ids(next, again) || g_ascii_isspace(*turn->text));
        check_logp(rig, turn);

        g_assert_true(g_utf8_validate(turn->text, -1, NULL));
        n_broken += turn->action && g_str_has_suffix(turn->action, "\xEF\xBF\xBD");
    }
    g_assert_cmpuint(n_split_otherwise, >, 0);
    g_assert_cmpuint(n_broken, >, 0);
}

/* The tiny Llama, with more end ids in its generation config. */
static char *model_with_end_ids(const char *config)
{
    static const char *const files[] = {"config.json", "model.safetensors", "tokenizer.json",
                                        "tokenizer_config.json"};
    char *folder = hp_test_scratch_dir();
    g_autofree char *source = hp_test_source_path("tests/fixtures/llama");
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *from = g_build_filename(source, files[i], NULL);
        g_autofree char *to = g_build_filename(folder, files[i], NULL);
        g_assert_no_errno(symlink(from, to));
    }
    g_autofree char *path = g_build_filename(folder, "generation_config.json", NULL);
    g_assert_true(g_file_set_contents(path, config, -1, NULL));
    return folder;
}

static void test_every_end_id(void)
{
    g_autofree char *folder = model_with_end_ids("{\"eos_token_id\": [0, 1]}");
    g_autoptr(Rig) rig = rig_new((RigOptions){.model = folder,
                                              .quirks = "free",
                                              .max_turns = 1,
                                              .max_reply_tokens = 40,
                                              .temperature = 5});
    g_autoptr(GPtrArray) trees = rig_play(rig, 1, 100, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    size_t n_ended[3] = {0}, n_cut = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        const GArray *ids = turn->reply->ids;
        for (size_t j = 0; j + 1 < ids->len; j++)
            g_assert_cmpint(g_array_index(ids, HpToken, j), >, 2);
        HpToken last = g_array_index(ids, HpToken, ids->len - 1);
        g_assert_cmpint(turn->stop, ==, last <= 2 ? HP_STOP_END : HP_STOP_LENGTH);
        g_assert_null(strstr(turn->text, "<|"));
        (*(last <= 2 ? &n_ended[last] : &n_cut))++;
    }
    g_assert_true(n_ended[0] && n_ended[1] && n_ended[2] && n_cut);
}

/* With so many end ids, free lines often try to end the turn before its action. */
static void test_lines_outlast_end_ids(void)
{
    g_autoptr(GString) config = g_string_new("{\"eos_token_id\": [0");
    for (int id = 150; id < 250; id++)
        g_string_append_printf(config, ", %d", id);
    g_autofree char *folder = model_with_end_ids(g_string_append(config, "]}")->str);
    g_autoptr(Rig) rig = rig_new((RigOptions){.model = folder, .style = "react"});
    g_autoptr(GPtrArray) trees = rig_play(rig, 2, 3, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    for (size_t i = 0; i < turns->len; i++) {
        check_constrained(rig, turns->pdata[i]);
        check_logp(rig, turns->pdata[i]);
    }
}

static void test_action_within_another(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "nested",
                                              .style = "agentq",
                                              .max_turns = 1,
                                              .max_reply_tokens = 3,
                                              .temperature = 5});
    g_autoptr(GPtrArray) trees = rig_play(rig, 1, 24, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < turns->len; i++)
        g_hash_table_add(taken, ((HpTurn *)turns->pdata[i])->action);
    g_assert_cmpuint(g_hash_table_size(taken), ==, 3);
}

/* ---- Random streams ---- */

static bool same_play(const GPtrArray *a_trees, const GPtrArray *b_trees)
{
    g_autoptr(GPtrArray) a = rig_list_turns(a_trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) b = rig_list_turns(b_trees, HP_EPISODE_ROLLOUT);
    bool same = a->len == b->len;
    for (size_t i = 0; same && i < a->len; i++) {
        const HpTurn *x = a->pdata[i], *y = b->pdata[i];
        same = arrays_equal(x->reply->ids, y->reply->ids) &&
               arrays_equal(x->reply->logp, y->reply->logp);
    }
    return same;
}

static void test_streams(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.style = "react"});
    g_autoptr(Rig) other = rig_new(
        (RigOptions){.style = "react", .n_threads = 2, .live_episodes = 3, .chunk_tokens = 16});
    g_autoptr(GPtrArray) trees = rig_play(rig, 2, 4, 1);
    g_autoptr(GPtrArray) repeated = rig_play(other, 2, 4, 1);
    g_autoptr(GPtrArray) reseeded = rig_play(rig, 2, 4, 2);
    g_assert_true(same_play(trees, repeated));
    g_assert_false(same_play(trees, reseeded));

    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GHashTable) texts = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < turns->len; i++)
        g_assert_true(g_hash_table_add(texts, ((HpTurn *)turns->pdata[i])->text));
}

/* One after another, these steps would never end. */
static void test_slow_steps_overlap(void)
{
    g_autoptr(Rig) quick = rig_new((RigOptions){0});
    g_autoptr(Rig) slow = rig_new((RigOptions){.quirks = "meets", .live_episodes = CUES_N_MEETING});
    g_autoptr(GPtrArray) expected = rig_play(quick, CUES_N_MEETING, 3, 1);
    g_autoptr(GPtrArray) played = rig_play(slow, CUES_N_MEETING, 3, 1);
    g_assert_true(same_play(played, expected));
}

static void test_evaluations_pair_up(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.style = "react"});
    const char *const *tasks = hp_env_get_tasks(rig->env, "test", NULL, NULL);
    g_autoptr(GPtrArray) all = hp_evaluate(rig->agent, tasks, 4, 1, (HpWatcher){0}, NULL);
    g_autoptr(GPtrArray) some = hp_evaluate(rig->agent, tasks + 2, 2, 1, (HpWatcher){0}, NULL);
    g_assert_true(same_play(g_ptr_array_remove_range(all, 0, 2), some));
}

/* ---- Trouble ---- */

static void test_truncation(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "long", .max_context = 64});
    g_autoptr(GPtrArray) trees = rig_play(rig, 2, 2, 1);
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_assert_cmpuint(hp_tally(episodes).truncated, ==, 4);
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        const HpTurn *last = hp_episode_get_last(episode);
        g_assert_nonnull(strstr(episode->error, "the context holds 64"));
        g_assert_cmpuint(last->prompt->len + last->reply->ids->len, <=, 64);
        g_autoptr(GArray) next = hp_prompt_new(rig->agent, last, NULL);
        g_assert_cmpuint(next->len + 2, >, 64);
    }

    g_autoptr(Rig) windowed =
        rig_new((RigOptions){.quirks = "long", .context = "window", .max_context = 64});
    g_autoptr(GPtrArray) whole_trees = rig_play(windowed, 2, 2, 1);
    g_autoptr(GPtrArray) whole = hp_trees_list(whole_trees, HP_EPISODE_ROLLOUT);
    g_assert_cmpuint(hp_tally(whole).truncated, ==, 0);
}

static void test_broken_episodes_count(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "flaky", .live_episodes = 1});
    const char *const *tasks = hp_env_get_tasks(rig->env, "test", NULL, NULL);
    g_autoptr(GPtrArray) trees = hp_evaluate(rig->agent, tasks, 12, 1, (HpWatcher){0}, NULL);
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_assert_cmpuint(hp_tally(episodes).episodes, ==, 12);
    g_assert_cmpuint(hp_tally(episodes).errors, ==, 6);
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (i % 4 < 2)
            g_assert_nonnull(strstr(episode->error, i % 4 ? "crashed" : "won't start"));
        else
            g_assert_true(episode->end == HP_END_DONE || episode->end == HP_END_TURNS);
    }
}

static bool cancel_soon(void *data, G_GNUC_UNUSED const char *phase,
                        G_GNUC_UNUSED const HpTally *through, G_GNUC_UNUSED size_t n_episodes,
                        GError **error)
{
    int *n_calls = data;
    return ++*n_calls < 3 || hp_fail(error, HP_ERROR_IO, "cancelled");
}

static void test_cancel(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){0});
    const char *const *tasks = hp_env_get_tasks(rig->env, "test", NULL, NULL);
    g_autoptr(GError) error = NULL;
    int n_calls = 0;
    g_assert_null(hp_evaluate(rig->agent, tasks, 8, 1, (HpWatcher){cancel_soon, &n_calls}, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_IO);
    g_assert_null(hp_engine_poll(rig->engine));
}

/* ---- Restoring a state ---- */

static void test_restore(gconstpointer quirks)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = quirks});
    g_autoptr(HpTree) tree = rig_script(rig, (const char *const[]){"a", "b", "open", NULL});
    const HpTurn *last = hp_episode_get_last(tree->episodes->pdata[0]);
    g_autoptr(HpEnvState) state = hp_turn_restore(last->parent, NULL);
    HpStep step;
    g_assert_true(hp_env_step(state, "open", &step, NULL));
    g_assert_cmpstr(step.observation, ==, last->observation);
}

static void test_replay_is_checked(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "replay"});
    g_autoptr(HpTree) tree = rig_script(rig, (const char *const[]){"a", "b", NULL});
    HpTurn *last = hp_episode_get_last(tree->episodes->pdata[0]);
    last->observation[0] = '?';
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_turn_restore(last, &error));
    g_assert_cmpstr(error->message, ==,
                    "a replay of cues-02 left the record at turn 2: it gave "
                    "\"Nothing egg\" and reward 0, not \"?othing egg\" and 0");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    static RigOptions settings[8][8][2];
    for (size_t i = 0; !hp_style_find(hp_style_name(i))->chats; i++)
        for (size_t j = 0; hp_context_name(j); j++)
            add_settings(hp_style_name(i), hp_context_name(j), settings[i][j]);
    for (size_t i = 0; hp_context_name(i); i++) {
        g_autofree char *path = g_strconcat("/rollout/qwen3-template/", hp_context_name(i), NULL);
    }
    g_test_add_func("/rollout/ids-are-kept-and-text-is-repaired", test_ids_are_kept);
    g_test_add_func("/rollout/every-end-id-stops", test_every_end_id);
    g_test_add_func("/rollout/lines-outlast-end-ids", test_lines_outlast_end_ids);
    g_test_add_func("/rollout/action-within-another", test_action_within_another);
    g_test_add_func("/rollout/streams", test_streams);
    g_test_add_func("/rollout/slow-steps-overlap", test_slow_steps_overlap);
    g_test_add_func("/rollout/evaluations-pair-up", test_evaluations_pair_up);
    g_test_add_func("/rollout/truncation", test_truncation);
    g_test_add_func("/rollout/broken-episodes-count", test_broken_episodes_count);
    g_test_add_func("/rollout/cancel", test_cancel);
    g_test_add_data_func("/episode/restore/clone", "", test_restore);
    g_test_add_data_func("/episode/restore/replay", "replay", test_restore);
    g_test_add_func("/episode/replay-is-checked", test_replay_is_checked);
    return g_test_run();
}
