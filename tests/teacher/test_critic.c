/* The critics, and the account of their answers. */
#include "agent/prompt.h"
#include "agent/rig.h"
#include "support/files.h"
#include "teacher/critic.h"
#include "teacher/factory.h"

enum { N_TASKS = 12 };

typedef struct {
    Rig *rig;
    HpCritic critic; /* its teacher is owned */
    GPtrArray *trees, *searches;
    GError *error;
} Ranked;

static void ranked_clear(Ranked *ranked)
{
    g_clear_error(&ranked->error);
    g_clear_pointer(&ranked->searches, g_ptr_array_unref);
    g_ptr_array_unref(ranked->trees);
    hp_teacher_free((HpTeacher *)ranked->critic.teacher);
    rig_free(ranked->rig);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ranked, ranked_clear)

/* With one rollout, a search ranks the children of its root and no others. */
static Ranked rank_roots(const char *critic, RigOptions options, size_t picks)
{
    Ranked ranked = {.rig = rig_new(options)};
    ranked.critic.teacher = hp_teacher_open(critic, ranked.rig->agent, NULL, NULL);
    ranked.trees = rig_play(ranked.rig, N_TASKS, 0, 1);
    HpSearchSettings settings = {.proposals = 3, .rollouts = 1, .picks = picks, .live_tasks = 5};
    HpSearchPlan plan = {&settings, .ranker = hp_critic_ranker(&ranked.critic)};
    ranked.searches = hp_search(ranked.rig->agent, ranked.trees, &plan, &ranked.error);
    return ranked;
}

static const HpNode *get_root(const Ranked *ranked, size_t index)
{
    return ((const HpSearch *)ranked->searches->pdata[index])->nodes->pdata[0];
}

static bool is_right(const HpNode *node)
{
    return g_str_equal(node->turn->action, cues_right_action(node->parent->turn->observation));
}

static size_t count_scores(const HpNode *root, double score)
{
    size_t n = 0;
    for (size_t i = 0; i < root->children->len; i++)
        n += ((const HpNode *)root->children->pdata[i])->score == score;
    return n;
}

static void test_expert(void)
{
    g_auto(Ranked) ranked = rank_roots("expert", (RigOptions){.quirks = "replay"}, 0);
    for (size_t i = 0; i < N_TASKS; i++) {
        for (size_t j = 0; j < 3; j++) {
            const HpNode *child = get_root(&ranked, i)->children->pdata[j];
            g_assert_cmpfloat(child->score, ==, is_right(child) ? 1 : 0.25);
        }
    }
}

static void test_no_expert(void)
{
    g_auto(Ranked) ranked = rank_roots("expert", (RigOptions){.quirks = "untaught"}, 0);
    g_assert_null(ranked.searches);
    hp_test_assert_says(ranked.error, "expert");

    g_auto(Ranked) unaided = rank_roots("self", (RigOptions){.quirks = "untaught"}, 0);
    g_assert_cmpuint(unaided.critic.n_asked, ==, N_TASKS);
    g_assert_cmpuint(unaided.critic.n_compared, ==, 0);
}

static void test_self_and_its_agreement(void)
{
    g_auto(Ranked) ranked = rank_roots("self", (RigOptions){0}, 0);
    size_t n_agreed = 0;
    for (size_t i = 0; i < N_TASKS; i++) {
        const HpNode *root = get_root(&ranked, i);
        for (size_t j = 0; j < 3; j++) {
            g_assert_cmpuint(count_scores(root, j / 2.0), ==, 1);
            const HpNode *child = root->children->pdata[j];
            n_agreed += child->score == 1 && is_right(child);
        }
    }
    g_assert_cmpuint(ranked.critic.n_unanswered, ==, 0);
    g_assert_cmpuint(ranked.critic.n_compared, ==, N_TASKS);
    g_assert_cmpuint(ranked.critic.n_agreed, ==, n_agreed);
    g_assert_cmpfloat_with_epsilon(ranked.critic.n_by_chance, N_TASKS / 3.0, 1e-9);
}

/* Scores the model's answers to the question, as the critic words it, for three candidates. */
static size_t likeliest_answer(const Rig *rig, const HpRanking *ranking)
{
    g_autoptr(GString) note = g_string_new("\nCandidates:");
    for (size_t i = 0; i < 3; i++)
        g_string_append_printf(note, "\n%s", ((HpTurn *)ranking->candidates->pdata[i])->action);
    g_string_append(note, "\nRepeat the best one.");
    g_autoptr(GArray) prompt = hp_prompt_new_with_note(rig->agent, ranking->turn, note->str);
    size_t best = 0;
    float logp[3];
    for (size_t i = 0; i < 3; i++) {
        g_autofree float *scored =
            rig_score(rig, prompt, ((HpTurn *)ranking->candidates->pdata[i])->reply);
        logp[i] = scored[0];
        if (logp[i] > logp[best])
            best = i;
    }
    return best;
}

static bool rank_and_check(void *data, GArray *rankings, GError **error)
{
    Ranked *ranked = data;
    g_assert_true(ranked->critic.teacher->ops->rank(ranked->critic.teacher, rankings, error));
    for (size_t i = 0; i < rankings->len; i++) {
        const HpRanking *ranking = &g_array_index(rankings, HpRanking, i);
        g_assert_cmpuint(ranking->places[likeliest_answer(ranked->rig, ranking)], ==, 0);
        ranked->critic.n_asked++;
    }
    return true;
}

static void test_self_gives_the_models_choice(void)
{
    g_auto(Ranked) ranked = {.rig = rig_new((RigOptions){0})};
    ranked.critic.teacher = hp_teacher_open("self", ranked.rig->agent, NULL, NULL);
    ranked.trees = rig_play(ranked.rig, N_TASKS, 0, 1);
    HpSearchSettings settings = {.proposals = 3, .rollouts = 1, .live_tasks = 5};
    HpSearchPlan plan = {&settings, .ranker = {rank_and_check, &ranked}};
    ranked.searches = hp_search(ranked.rig->agent, ranked.trees, &plan, NULL);
    g_assert_cmpuint(ranked.critic.n_asked, ==, N_TASKS);
}

static void test_one_pick_ties_the_rest(void)
{
    g_auto(Ranked) ranked = rank_roots("self", (RigOptions){0}, 1);
    for (size_t i = 0; i < N_TASKS; i++) {
        g_assert_cmpuint(count_scores(get_root(&ranked, i), 1), ==, 1);
        g_assert_cmpuint(count_scores(get_root(&ranked, i), 0.25), ==, 2);
    }
}

static void test_no_room_to_answer(void)
{
    g_auto(Ranked) ranked = rank_roots("self", (RigOptions){.max_context = 40}, 0);
    g_assert_cmpuint(ranked.critic.n_asked, ==, N_TASKS);
    g_assert_cmpuint(ranked.critic.n_unanswered, ==, N_TASKS);
    g_assert_cmpuint(ranked.critic.n_compared, ==, 0);
    for (size_t i = 0; i < N_TASKS; i++) {
        const HpNode *root = get_root(&ranked, i);
        g_assert_false(root->ranked);
        g_assert_cmpuint(count_scores(root, 0.5), ==, root->children->len);
    }
}

/* A random model that plays freely is still held to the candidates as a critic. */
static void test_always_readable(void)
{
    g_auto(Ranked) ranked = rank_roots("self", (RigOptions){.unconstrained = true}, 0);
    g_assert_cmpuint(ranked.critic.n_asked, ==, N_TASKS);
    g_assert_cmpuint(ranked.critic.n_unanswered, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/critic/expert", test_expert);
    g_test_add_func("/critic/no-expert", test_no_expert);
    g_test_add_func("/critic/self/agreement", test_self_and_its_agreement);
    g_test_add_func("/critic/self/the-models-choice", test_self_gives_the_models_choice);
    g_test_add_func("/critic/self/one-pick", test_one_pick_ties_the_rest);
    g_test_add_func("/critic/self/always-readable", test_always_readable);
    g_test_add_func("/critic/self/no-room", test_no_room_to_answer);
    return g_test_run();
}
