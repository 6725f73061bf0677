/* The published ALFWorld games, against episodes recorded on the official engine. */
#include "base/random.h"
#include "env/backend.h"
#include "env/conformance.h"
#include "play.h"
#include "records.h"
#include "support/support.h"

#include <string.h>

static HpEnv *published; /* opened once, since that takes seconds */

static const HpEnv *get_games(void)
{
    g_autofree char *path = hp_test_data_path("alfworld/games.tar.xz");
    if (path && !published) {
        g_autofree char *spec = g_strconcat("alfworld:", path, NULL);
        published = hp_test_env_open(spec);
    }
    return published;
}

/* Records name a game as json_2.1.1/ID/game.tw-pddl. */
static HpEnvState *reset_game(const char *path, HpStep *first)
{
    g_autofree char *id = g_path_get_dirname(strchr(path, '/') + 1);
    return hp_test_reset(published, id, first);
}

static void expect_actions(HpEnvState *state, const json_t *recorded)
{
    if (recorded)
        hp_test_expect_list(hp_env_get_actions(state), recorded);
}

static void replay(const json_t *episode)
{
    HpStep step;
    g_autoptr(HpEnvState) state = reset_game(hp_json_get_string(episode, "game"), &step);
    g_assert_cmpstr(step.observation, ==, hp_json_get_string(episode, "initial"));
    expect_actions(state, json_object_get(episode, "initial_admissible"));
    const json_t *turns = json_object_get(episode, "steps");
    for (size_t i = 0; i < json_array_size(turns); i++) {
        const json_t *turn = json_array_get(turns, i);
        step = hp_test_step(state, hp_json_get_string(turn, "action"));
        g_assert_cmpstr(step.observation, ==, hp_json_get_string(turn, "observation"));
        expect_actions(state, json_object_get(turn, "admissible"));
    }
    g_assert_cmpint(step.success, ==, json_is_true(json_object_get(episode, "won")));
}

static void test_transcripts(void)
{
    if (hp_test_skip_if_sanitized("conformance") || !get_games())
        return;
    g_assert_cmpuint(hp_test_check_records("alfworld/transcripts.jsonl.xz", replay), ==, 3065);
}

static void test_shortest_plans(void)
{
    if (hp_test_skip_if_sanitized("expert-takes-over") || !get_games())
        return;
    g_autoptr(GString) text = hp_test_load_data("alfworld/shortest-plans.tsv");
    unsigned n_games = 0;
    char *rest = strchr(text->str, '\n') + 1;
    for (char *line; (line = strsep(&rest, "\n")) && *line; n_games++) {
        HpStep first;
        g_autoptr(HpEnvState) state = reset_game(strsep(&line, "\t"), &first);
        g_assert_cmpint(hp_env_distance(state), ==, g_ascii_strtoll(line, NULL, 10));
    }
    g_assert_cmpuint(n_games, ==, 3032);
}

static size_t count_tasks(const char *split)
{
    size_t n_tasks = 0;
    hp_env_get_tasks(published, split, &n_tasks, NULL);
    return n_tasks;
}

static void test_splits(void)
{
    if (!get_games())
        return;
    g_assert_cmpuint(count_tasks("train") + count_tasks("validation"), ==, 3553);
    g_assert_cmpuint(count_tasks("validation"), ==, 186);
    g_assert_cmpuint(count_tasks("valid_seen"), ==, 140);
    g_assert_cmpuint(count_tasks("test"), ==, 134);
    g_autoptr(GHashTable) held_out = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const char *const *id = hp_env_get_tasks(published, "validation", NULL, NULL); *id; id++)
        g_hash_table_add(held_out, g_path_get_dirname(*id));
    for (const char *const *id = hp_env_get_tasks(published, "train", NULL, NULL); *id; id++) {
        g_autofree char *folder = g_path_get_dirname(*id);
        g_assert_false(g_hash_table_contains(held_out, folder));
    }
}

static void test_expert_wins(void)
{
    if (!get_games())
        return;
    static const char *const splits[] = {"valid_seen", "valid_unseen"};
    unsigned n_won = 0;
    for (size_t s = 0; s < G_N_ELEMENTS(splits); s++) {
        for (const char *const *id = hp_env_get_tasks(published, splits[s], NULL, NULL); *id;
             id++) {
            HpStep first;
            g_autoptr(HpEnvState) state = hp_test_reset(published, *id, &first);
            n_won += hp_test_follow_expert(state, 30) > 0;
        }
    }
    g_test_message("the expert wins %u of 274", n_won);
    g_assert_cmpfloat(n_won / 274.0, >=, 0.98);
}

/* Half of the student's moves are the expert's, so that it gets far enough to do real harm. */
static void test_expert_takes_over(void)
{
    if (!get_games())
        return;
    HpRandom random = hp_random_seed(1);
    unsigned n_rescued = 0;
    for (const char *const *id = hp_env_get_tasks(published, "valid_seen", NULL, NULL); *id; id++) {
        HpStep step;
        g_autoptr(HpEnvState) state = hp_test_reset(published, *id, &step);
        for (int turn = 0; turn < 20 && !step.done; turn++) {
            const char *const *actions = hp_env_get_actions(state);
            size_t pick = hp_random_below(&random, g_strv_length((char **)actions));
            step = hp_test_step(state, turn % 2 ? actions[pick] : hp_env_get_expert(state)[0]);
        }
        if (step.done || hp_env_distance(state) == HP_DISTANCE_DEAD_END)
            continue;
        g_assert_cmpuint(hp_test_follow_expert(state, 100), >, 0);
        n_rescued++;
    }
    g_assert_cmpuint(n_rescued, >, 50);
}

static void test_conformance(void)
{
    if (!get_games())
        return;
    g_autoptr(GError) error = NULL;
    hp_env_check(published, 10, 1, &error);
    g_assert_no_error(error);
}

/* The sorted names in an official list: "you see a mug 2, and a mug 1." */
static char *official_names_dup(const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new("\\ba (\\w+ \\d+)", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        g_ptr_array_add(names, g_match_info_fetch(match, 1));
    g_ptr_array_sort(names, hp_compare_strings);
    return g_strjoinv(",", (char **)names->pdata);
}

/* The same from a short one: "See bowl mug 1-2 4". */
static char *short_names_dup(const char *text)
{
    g_autofree char *line = g_strndup(text, strcspn(text, "\n"));
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    const char *type = "";
    for (char **word = words + 1; *word && !g_str_equal(*word, "nothing"); word++) {
        long first = 1, last = !word[1] || !g_ascii_isdigit(*word[1]);
        if (g_ascii_isdigit(**word)) {
            char *end;
            first = strtol(*word, &end, 10);
            last = *end ? strtol(end + 1, NULL, 10) : first;
        } else {
            type = *word;
        }
        for (long number = first; number <= last; number++)
            g_ptr_array_add(names, g_strdup_printf("%s %ld", type, number));
    }
    g_ptr_array_sort(names, hp_compare_strings);
    return g_strjoinv(",", (char **)names->pdata);
}

static void test_short_text_says_the_same(void)
{
    if (hp_test_skip_if_sanitized("alfworld/short-text") || !get_games())
        return;
    g_autofree char *path = hp_test_data_path("alfworld/games.tar.xz");
    g_autofree char *spec = g_strconcat("alfworld:", path, ",text=short", NULL);
    g_autoptr(HpEnv) brief = hp_test_env_open(spec);
    size_t n_lists = 0;
    size_t n_tasks = 0;
    const char *const *tasks = hp_env_get_tasks(brief, "validation", &n_tasks, NULL);
    for (const char *const *task = tasks; task < tasks + n_tasks; task++) {
        HpStep official, own;
        g_autoptr(HpEnvState) one = hp_test_reset(published, *task, &official);
        g_autoptr(HpEnvState) other = hp_test_reset(brief, *task, &own);
        for (int turn = 0; turn < 30 && !official.done; turn++) {
            g_assert_true(g_strv_equal(hp_env_get_actions(one), hp_env_get_actions(other)));
            g_assert_cmpint(g_str_has_suffix(official.observation, "closed."), ==,
                            g_str_equal(own.observation, "closed"));
            if (strstr(official.observation, "you see")) {
                g_autofree char *wanted = official_names_dup(official.observation);
                g_autofree char *got = short_names_dup(own.observation);
                g_assert_cmpstr(got, ==, wanted);
                n_lists++;
            }
            g_autofree char *action = g_strdup(hp_env_get_expert(one)[0]);
            official = hp_test_step(one, action);
            own = hp_test_step(other, action);
        }
        g_assert_cmpint(own.success, ==, official.success);
    }
    g_assert_cmpuint(n_lists, >, 500);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/alfworld-published/transcripts-replay-exactly", test_transcripts);
    g_test_add_func("/alfworld-published/distance-is-the-shortest-plan", test_shortest_plans);
    g_test_add_func("/alfworld-published/splits-keep-trials-together", test_splits);
    g_test_add_func("/alfworld-published/expert-wins", test_expert_wins);
    g_test_add_func("/alfworld-published/expert-takes-over", test_expert_takes_over);
    g_test_add_func("/alfworld-published/conformance", test_conformance);
    g_test_add_func("/alfworld-published/short-text-says-the-same", test_short_text_says_the_same);
    int status = g_test_run();
    hp_env_free(published);
    return status;
}
