/* Splits that share problems under other ids, and splits that only seem to. */
#include "env/backend.h"
#include "env/overlap.h"
#include "support/files.h"

/* Tasks are numbered from 0 through all splits. */
static const struct Case {
    const char *name;
    size_t n_train, n_held_out;
    size_t n_starts,
        n_answers;  /* a task's start and its hidden answer are its number modulo these */
    bool is_seeded; /* the seed adds to the answer */
    bool is_vouched_for;
    const char *refusal;
} cases[] =
    {
        {"apart", 100, 10, 1000, 1000, .refusal = NULL},
        {"same-problems-in-each-split", 20, 20, 20, 20,
         .refusal = "the splits overlap: 20 of 20 tasks of test"},
        {"each-problem-ten-times", 160, 20, 20, 20,
         .refusal = "8 such pairs that were played, 8 also"},
        {"more-tasks-than-are-read", 50000, 5000, 500, 500, .refusal = "also went on alike"},
        {"one-start", 160, 20, 1, 1000, .refusal = NULL},
        {"hidden-differences", 160, 20, 20, 1000, .refusal = NULL},
        {"seeded-differences", 160, 20, 20, 20, .is_seeded = true},
        {"vouched-for", 20, 20, 20, 1000, .is_vouched_for = true},
},
  *chosen;

typedef struct {
    char start[32], answer[32];
} Game;

static void *open_games(HpEnv *env, G_GNUC_UNUSED const char *argument,
                        G_GNUC_UNUSED GError **error)
{
    hp_env_describe(env, "", 3);
    hp_env_add_traits(env, chosen->is_vouched_for ? HP_ENV_HAS_DISTINCT_TASKS : 0);
    for (size_t i = 0; i < chosen->n_train + 2 * chosen->n_held_out; i++) {
        g_autofree char *id = g_strdup_printf("%zu", i);
        size_t split = i < chosen->n_train ? 0 : 1 + (i - chosen->n_train) / chosen->n_held_out;
        hp_env_add_task(env, hp_env_get_splits(env)[split], id, "game", NULL);
    }
    return g_new0(char, 1);
}

static void *game_new(G_GNUC_UNUSED const void *world, const char *task,
                      G_GNUC_UNUSED const void *data, uint64_t seed, HpStep *first,
                      G_GNUC_UNUSED GError **error)
{
    size_t number = g_ascii_strtoull(task, NULL, 10);
    Game *game = g_new(Game, 1);
    g_snprintf(game->start, sizeof game->start, "Room %zu", number % chosen->n_starts);
    g_snprintf(game->answer, sizeof game->answer, "It was %zu",
               number % chosen->n_answers + (chosen->is_seeded ? (size_t)seed : 0));
    first->observation = game->start;
    return game;
}

static bool reveal(void *game, G_GNUC_UNUSED const char *action, HpStep *step,
                   G_GNUC_UNUSED GError **error)
{
    *step = (HpStep){((Game *)game)->answer, .done = true};
    return true;
}

static const HpEnvOps games = {"games",         .open = open_games,
                               .close = g_free, .state_new = game_new,
                               .step = reveal,  .state_free = g_free};

static void check(const void *data)
{
    chosen = data;
    g_autoptr(HpEnv) env = hp_env_new(&games, NULL, NULL);
    g_autoptr(GError) error = NULL;
    g_autofree char *warning = NULL;
    g_assert_cmpint(hp_overlap_refuse(env, NULL, 60, &warning, &error), ==, !chosen->refusal);
    g_assert_cmpstr(warning, ==, NULL);
    if (chosen->refusal)
        hp_test_assert_says(error, chosen->refusal);
    g_autoptr(json_t) report = hp_test_json("{'faults': [], 'warnings': [], 'notes': []}");
    hp_overlap_check(env, NULL, 60, report);
    g_assert_cmpuint(json_array_size(json_object_get(report, "faults")), ==,
                     chosen->refusal ? 2 : 0);
}

static void test_evaluating_on_train(void)
{
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    g_autofree char *warning = NULL;
    g_autoptr(GError) error = NULL;
    g_assert_true(hp_overlap_refuse(env, "test", 60, &warning, NULL));
    g_assert_false(hp_overlap_refuse(env, "train", 60, &warning, &error));
    hp_test_assert_says(error, "tasks of train are also trained on");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/overlap/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], check);
    }
    g_test_add_func("/overlap/evaluating-on-train", test_evaluating_on_train);
    return g_test_run();
}
