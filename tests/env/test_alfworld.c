/* Reading ALFWorld game files, sound and broken. None of this needs the published games. */
#include "kitchen.h"
#include "play.h"
#include "support/support.h"

static const char TASK[] = "valid_unseen/heat-1/trial";

/* Opens a folder that holds the kitchen, with `from` replaced by `to` in its file. */
static HpEnv *open_edited(const char *from, const char *to, GError **error)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(GString) game = hp_test_kitchen_new();
    if (from)
        g_assert_cmpuint(g_string_replace(game, from, to, 0), >, 0);
    hp_test_write_game(folder, TASK, game);
    g_autofree char *spec = g_strconcat("alfworld:", folder, NULL);
    return hp_env_open(spec, error);
}

static void expect(HpEnvState *state, const char *action, const char *reply, int distance)
{
    HpStep step = hp_test_step(state, action);
    g_assert_cmpstr(step.observation, ==, reply);
    g_assert_cmpint(hp_env_distance(state), ==, distance);
    g_assert_cmpfloat(step.reward, ==, distance == 0);
    g_assert_true(step.done == (distance == 0));
}

static const struct Edit {
    const char *path, *from, *to;
    const char *message;
} harmless[] = {
    {"/alfworld/plays/as-written", NULL, NULL, NULL},
    {"/alfworld/plays/byte-order-mark", "{\"solvable", "\xef\xbb\xbf{\"solvable", NULL},
    {"/alfworld/plays/crlf", "\n", "\r\n\r\n", NULL},
    {"/alfworld/plays/crlf-in-the-problem", "\\n", "\\r\\n", NULL},
    {"/alfworld/plays/other-keys", "true,", "true, \"walkthrough\": [],", NULL},
};

static void check_plays(gconstpointer data)
{
    const struct Edit *edit = data;
    g_autoptr(HpEnv) env = open_edited(edit->from, edit->to, NULL);
    g_assert_cmpstr(hp_env_get_kind(env, TASK), ==, "heat");
    HpStep first;
    g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &first);
    g_assert_true(g_str_has_suffix(
        first.observation, "you see a countertop 1, a drawer 2, a drawer 1, a fridge 1, and "
                           "a microwave 1.\n\nYour task is to: put a hot apple in countertop."));
    expect(state, "go to fridge 1\xe2\x82", "Nothing happens.", 7); /* half a character */
    expect(state, " go to fridge 1\n", "You arrive at fridge 1. The fridge 1 is closed.", 6);
    expect(state, "take apple 1 from fridge 1", "Nothing happens.", 6);
    expect(state, "open fridge 1",
           "You open the fridge 1. The fridge 1 is open. In it, you see a apple 1.", 5);
    expect(state, "take apple 1 from fridge 1", "You pick up the apple 1 from the fridge 1.", 4);
    expect(state, "put apple 1 in/on fridge 1", "Nothing happens.", 4);
    hp_test_step(state, "go to microwave 1");
    expect(state, "heat apple 1 with microwave 1", "You heat the apple 1 using the microwave 1.",
           2);
    expect(state, "go to drawer 2", "You arrive at drawer 2. On the drawer 2, you see nothing.", 1);
    expect(state, "go to countertop 1", "Nothing happens.", 1);
    expect(state, "move apple 1 to countertop 1", "You move the apple 1 to the countertop 1.", 0);
}

static void test_old_wording(void)
{
    g_autoptr(HpEnv) env = open_edited("move {o} to {r}", "put {o} in/on {r}", NULL);
    HpStep first;
    g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &first);
    expect(state, "help", "Nothing happens.", 7);
    expect(state, "go to fridge 1", "You arrive at loc 4. The fridge 1 is closed.", 6);
    hp_test_step(state, "open fridge 1");
    hp_test_step(state, "take apple 1 from fridge 1");
    expect(state, "move apple 1 to fridge 1", "Nothing happens.", 4);
    expect(state, "put apple 1 in/on fridge 1", "You put the apple 1 in/on the fridge 1.", 5);
    g_assert_cmpuint(hp_test_follow_expert(state, 30), ==, 5);
}

static void test_short_text(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(GString) game = hp_test_kitchen_new();
    hp_test_write_game(folder, TASK, game);
    g_autofree char *spec = g_strconcat("alfworld:", folder, ",text=short", NULL);
    g_autoptr(HpEnv) env = hp_test_env_open(spec);
    HpStep first;
    g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &first);
    g_assert_cmpstr(first.observation, ==,
                    "Room: countertop drawer 1-2 fridge microwave\n"
                    "Task: put a hot apple in countertop.");
    expect(state, "go to fridge 1", "closed", 6);
    expect(state, "open fridge 1", "See apple", 5);
    expect(state, "take apple 1 from fridge 1", "taken", 4);
    expect(state, "examine fridge 1", "See nothing", 4);
}

static void test_dead_end(void)
{
    g_autoptr(HpEnv) env = open_edited(NULL, NULL, NULL);
    HpStep first;
    g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &first);
    hp_test_step(state, "go to countertop 1");
    expect(state, "take fork 1 from countertop 1", "You pick up the fork 1 from the countertop 1.",
           HP_DISTANCE_DEAD_END);
    g_assert_nonnull(hp_env_get_expert(state)[0]);
}

static void test_search_order_ignores_the_apple(void)
{
    static const char *const places[] = {"Fridge_bar_1)", "Drawer_bar_2)", "Microwave_bar_1)"};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *moved = g_strconcat("Apple_bar_1 ", places[i], NULL);
        g_autoptr(HpEnv) env = open_edited("Apple_bar_1 Fridge_bar_1)", moved, NULL);
        HpStep first;
        g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &first);
        g_autofree char *advice = g_strjoinv(", ", (char **)hp_env_get_expert(state));
        g_assert_cmpstr(advice, ==, "go to fridge 1, go to countertop 1, go to microwave 1");
        g_assert_cmpuint(hp_test_follow_expert(state, 30), >, 0);
    }
}

static const struct Edit broken[] = {
    {"/alfworld/refuses/cut-short", ")))\"}\n", "", "line 3, column *: premature end of input*"},
    {"/alfworld/refuses/no-problem", "pddl_problem", "other", "\"pddl_problem\" is missing*"},
    {"/alfworld/refuses/no-sentence", "Your task", "A task", "grammar: no \"Your task is to: \""},
    {"/alfworld/refuses/unclosed", "(isHot ?o)", "(isHot ?o", "*line 18: *1 \"(\" still open"},
    {"/alfworld/refuses/unopened", "(isHot ?o)", "isHot ?o)", "*line 18: \")\" closes nothing"},
    {"/alfworld/refuses/no-goal", ":goal", ":aim", "*(:goal ...) is missing or empty"},
    {"/alfworld/refuses/short-fact", "Fork_bar_1 ForkType", "Fork_bar_1",
     "pddl_problem: line 13: objecttype takes 2 arguments, not 1"},
    {"/alfworld/refuses/unknown-receptacle", "Apple_bar_1 Fridge_bar_1", "Apple_bar_1 Box_bar_1",
     "pddl_problem: line 12: inreceptacle names box_bar_1, which has no receptacletype"},
    {"/alfworld/refuses/nowhere", "(receptacleAtLocation Fridge_bar_1 loc_bar_1)", "",
     "*fridge 1 has no receptacleatlocation"},
    {"/alfworld/refuses/other-goal", "isHot", "isSliced", "*line 17: a goal with issliced*"},
    {"/alfworld/refuses/goal-without-place", "(receptacleType ?r CounterTopType)", "",
     "*the goal lacks a receptacletype"},
};

static void check_refuses(gconstpointer data)
{
    const struct Edit *edit = data;
    g_autoptr(GError) error = NULL;
    g_assert_null(open_edited(edit->from, edit->to, &error));
    g_autofree char *pattern = g_strdup_printf("/*: %s/game.tw-pddl: %s", TASK, edit->message);
    if (!g_pattern_match_simple(pattern, error->message))
        g_test_fail_printf("got: %s", error->message);
}

static void test_too_many_receptacles(void)
{
    g_autoptr(GString) facts = g_string_new("(:init");
    for (int i = 0; i < 60; i++)
        g_string_append_printf(facts, " (receptacleType Shelf_bar_%d ShelfType)", i);
    g_autoptr(GError) error = NULL;
    g_assert_null(open_edited("(:init", facts->str, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_LIMIT);
}

static void test_unsolvable_is_skipped(void)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(open_edited("true", "false", &error));
    g_assert_true(g_str_has_suffix(error->message, "holds no solvable game.tw-pddl"));
}

static void test_ids_do_not_depend_on_the_root(void)
{
    g_autofree char *spec = hp_test_kitchens_spec();
    g_autofree char *inner = g_strconcat(spec, "/valid_unseen/heat-3/", NULL);
    g_autoptr(HpEnv) env = hp_test_env_open(inner);
    const char *const ids[] = {"valid_unseen/heat-3/trial", NULL};
    g_assert_cmpstrv(hp_env_get_tasks(env, "test", NULL, NULL), ids);
    g_assert_cmpstrv(hp_env_get_tasks(env, "valid_unseen", NULL, NULL), ids);
    g_assert_null(hp_env_get_tasks(env, "train", NULL, NULL));
}

static void test_second_copy(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(GString) game = hp_test_kitchen_new();
    hp_test_write_game(folder, "new/train/heat/trial", game);
    hp_test_write_game(folder, "old/train/heat/trial", game);
    g_autofree char *spec = g_strconcat("alfworld:", folder, NULL);
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_env_open(spec, &error));
    g_assert_true(g_str_has_suffix(error->message, "a second copy of the game train/heat/trial"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(harmless); i++)
        g_test_add_data_func(harmless[i].path, &harmless[i], check_plays);
    for (size_t i = 0; i < G_N_ELEMENTS(broken); i++)
        g_test_add_data_func(broken[i].path, &broken[i], check_refuses);
    g_test_add_func("/alfworld/refuses/too-many-receptacles", test_too_many_receptacles);
    g_test_add_func("/alfworld/refuses/second-copy", test_second_copy);
    g_test_add_func("/alfworld/old-wording", test_old_wording);
    g_test_add_func("/alfworld/short-text", test_short_text);
    g_test_add_func("/alfworld/dead-end", test_dead_end);
    g_test_add_func("/alfworld/search-order-ignores-the-apple",
                    test_search_order_ignores_the_apple);
    g_test_add_func("/alfworld/unsolvable-is-skipped", test_unsolvable_is_skipped);
    g_test_add_func("/alfworld/ids-do-not-depend-on-the-root", test_ids_do_not_depend_on_the_root);
    return g_test_run();
}
