/* The engine works while a hosted teacher or judge answers, and what is learnt doesn't depend on
 * when the answers come. */
#include "learn/stored.h"
#include "support/files.h"
#include "support/mock_chat.h"
#include "teacher/judge.h"

#include <pthread.h>
#include <string.h>

enum { N_TASKS = 16, N_REPAIRS = 3, STUCK_SECONDS = 120 };

typedef struct {
    const char *path, *method, *quirks;
    bool is_judged;
    size_t n_reviews; /* that must have come before the slow episode takes its second turn */
} Case;

/* With one of the tasks held up, N_TASKS reviews mean that a repair has been played. */
static const Case cases[] = {
    {"/waiting/pivotq/listed", "pivotq", "long hooked", .n_reviews = N_TASKS},
    {"/waiting/pivotq/free", "pivotq", "long hooked free replay", true, N_TASKS},
    {"/waiting/pivotq/judged", "pivotq", "long hooked", true, N_TASKS},
    {"/waiting/pivotopd", "pivotopd", .quirks = "hooked"},
    {"/waiting/opsd", "opsd", .quirks = "hooked"},
    {"/waiting/dagger", "dagger", .quirks = "hooked"},
    {"/waiting/judge", "rft", "hooked", .is_judged = true},
};

/* ---- The game and the teacher, which wait for each other ---- */

static struct Meeting {
    const Case *gated; /* NULL lets all run freely */
    unsigned delay_salt;
    int status;
    size_t slow_task; /* plus 1, once it is known */
    size_t n_slow_turns, n_questions, n_reviews;
} meeting;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* With the lock held. The time limit only turns a deadlock into a failure. */
static void await_count(const size_t *count, size_t least)
{
    pthread_cond_broadcast(&changed);
    struct timespec until = {g_get_real_time() / G_USEC_PER_SEC + STUCK_SECONDS, 0};
    while (*count < least)
        g_assert_cmpint(pthread_cond_timedwait(&changed, &lock, &until), ==, 0);
}

/* The first episode to act is the slow one. Its first turn lasts until a question has gone out. */
static void before_step(size_t task)
{
    pthread_mutex_lock(&lock);
    if (!meeting.slow_task)
        meeting.slow_task = task + 1;
    if (meeting.gated && meeting.slow_task == task + 1) {
        if (++meeting.n_slow_turns == 1)
            await_count(&meeting.n_questions, 1);
        else
            await_count(&meeting.n_reviews, meeting.gated->n_reviews);
    }
    pthread_mutex_unlock(&lock);
}

/* No answer is given until the engine has written the slow episode's second turn. What it says
 * depends on the question alone. Some reviews name no allowed action, and so lead to a question. */
static void answer(G_GNUC_UNUSED void *data, const MockRequest *request, MockResponse *response)
{
    /* Its last line has an id, which depends on the server's port. */
    const char *message = mock_last_message(request);
    g_autofree char *question = g_strndup(message, (gsize)(strrchr(message, '\n') - message));
    pthread_mutex_lock(&lock);
    meeting.n_questions++;
    meeting.n_reviews += strstr(question, "\"mistakes\"") != NULL;
    await_count(&meeting.n_slow_turns, meeting.gated ? 2 : 0);
    HpRandom random = hp_random_fork_text(hp_random_seed(0), question);
    HpRandom timing = hp_random_fork(random, meeting.delay_salt);
    response->delay_ms = meeting.delay_salt ? (unsigned)hp_random_below(&timing, 8) : 0;
    response->status = meeting.status ? meeting.status : response->status;
    pthread_mutex_unlock(&lock);

    const char *action = CUES_ACTIONS[hp_random_below(&random, CUES_N_ACTIONS)];
    int turn = 1 + (int)hp_random_below(&random, 2);
    bool is_allowed = hp_random_below(&random, 4) > 0, is_done = hp_random_below(&random, 6) == 0;
    mock_reply_tagged_take(request, response,
                           json_pack("{s:[{s:i, s:s}], s:s, s:s, s:b}", "mistakes", "turn", turn,
                                     "action", is_allowed ? action : "fly", "lesson", action,
                                     "action", action, "done", is_done));
}

/* ---- A stage with that teacher ---- */

typedef struct {
    Stage *stage;
    HpStore *store;
    HpAccount account;
    HpTeacher *judge;
} Scene;

static MockChat *chat;

static Scene *scene_new(const Case *c, struct Meeting how)
{
    pthread_mutex_lock(&lock);
    meeting = how;
    pthread_mutex_unlock(&lock);
    Scene *scene = g_new(Scene, 1);
    Stage *stage = stage_new(c->method, (RigOptions){.quirks = c->quirks, .max_reply_tokens = 2});
    *scene = (Scene){stage, stage_store_new(stage),
                     .account = {.settings = {4, 0, STUCK_SECONDS, .max_tokens = 99}}};
    stage->settings.tasks = N_TASKS;
    stage_set(stage, "group", 1);
    stage_set(stage, "candidates", 1);
    stage_set(stage, "repairs", N_REPAIRS);
    stage_set(stage, "trials", 1);
    stage_set(stage, "w_wins", 1);
    const char *spec = mock_chat_get_spec(chat);
    HpTeacherFactory factory = {.account = &scene->account,
                                .settings = {.judge = c->is_judged ? spec : NULL}};
    hp_teacher_free(stage->context.teacher);
    stage->context.teacher = hp_teacher_open(spec, stage->rig->agent, &factory, NULL);
    g_assert_true(hp_judge_appoint(stage->rig->agent, &factory, &scene->judge, NULL));
    return scene;
}

static void scene_free(Scene *scene)
{
    hp_teacher_free(scene->judge);
    hp_store_free(scene->store);
    stage_free(scene->stage);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

/* Takes a step, which must change the weights, and returns them. */
static GArray *learn(const Scene *scene)
{
    g_autoptr(GArray) before = rig_read(scene->stage->rig, HP_STATE_WEIGHTS);
    hp_step_result_free(stage_step_stored(scene->stage));
    GArray *after = rig_read(scene->stage->rig, HP_STATE_WEIGHTS);
    g_assert_false(arrays_equal(before, after));
    return after;
}

/* A teacher that seems to share its client is asked in batches, while nothing plays. */
static GArray *learn_in_batches(const Scene *scene)
{
    HpTeacher *teacher = scene->stage->context.teacher;
    HpTeacher *judge = scene->judge ? scene->judge : teacher;
    teacher->owns_client = judge->owns_client = false;
    GArray *weights = learn(scene);
    teacher->owns_client = judge->owns_client = true;
    return weights;
}

static size_t count_calls(const Scene *scene)
{
    const HpTeacher *teacher = scene->stage->context.teacher;
    return teacher->max_calls - hp_teacher_count_calls_left(teacher);
}

static void test_overlaps_and_learns_alike(const void *data)
{
    const Case *c = data;
    g_autoptr(Scene) batched = scene_new(c, (struct Meeting){0});
    g_autoptr(GArray) expected = learn_in_batches(batched);
    /* The other tasks give enough reviews, whichever is the slow one. */
    size_t n_reviews = hp_duty_count_calls(batched->stage->context.teacher->spent, HP_DUTY_REVIEW);
    g_assert_cmpuint(n_reviews, >=, c->n_reviews ? c->n_reviews + N_REPAIRS : 0);
    g_autoptr(Scene) gated = scene_new(c, (struct Meeting){c, .delay_salt = 1});
    g_autoptr(GArray) weights = learn(gated);
    g_assert_true(arrays_equal(weights, expected));
    g_assert_cmpuint(gated->account.bill.questions, ==, batched->account.bill.questions);
    g_assert_cmpuint(count_calls(gated), ==, count_calls(batched));
}

/* The limit falls within the second round, where some tasks would be ahead of others. */
static void test_limit_is_kept_alike(void)
{
    enum { MAX_CALLS = N_TASKS + 9 };
    g_autoptr(GArray) expected = NULL;
    for (unsigned salt = 0; salt < 3; salt++) {
        g_autoptr(Scene) scene = scene_new(&cases[0], (struct Meeting){.delay_salt = salt});
        scene->stage->context.teacher->max_calls = MAX_CALLS;
        g_autoptr(GArray) weights = salt ? learn(scene) : learn_in_batches(scene);
        g_assert_cmpuint(scene->account.bill.questions, ==, MAX_CALLS);
        expected = expected ? expected : g_array_ref(weights);
        g_assert_true(arrays_equal(weights, expected));
    }
}

/* ---- Stopping halfway ---- */

static void assert_step_fails(const Scene *scene, const char *cause)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(stage_try_step(scene->stage, &error));
    hp_test_assert_says(error, cause);
    g_assert_null(hp_engine_poll(scene->stage->rig->engine));
    const HpTeacher *teachers[] = {scene->stage->context.teacher, scene->judge};
    for (size_t i = 0; i < G_N_ELEMENTS(teachers); i++) {
        HpAnswer *left = NULL;
        g_assert_true(hp_client_wait(teachers[i]->client, &left, NULL));
        g_assert_null(left);
    }
}

static bool cancel_once_reviewing(void *data, G_GNUC_UNUSED const char *phase,
                                  G_GNUC_UNUSED const HpTally *through,
                                  G_GNUC_UNUSED size_t n_episodes, GError **error)
{
    return count_calls(data) == 0 || hp_fail(error, HP_ERROR_IO, "interrupted");
}

static bool cancel_wait(void *data, GError **error)
{
    return cancel_once_reviewing(data, NULL, NULL, 0, error);
}

static void test_stops_with_questions_under_way(void)
{
    g_autoptr(Scene) cancelled = scene_new(&cases[2], (struct Meeting){.delay_salt = 1});
    cancelled->stage->context.watcher = (HpWatcher){cancel_once_reviewing, cancelled};
    cancelled->account.goes_on = cancel_wait;
    cancelled->account.data = cancelled;
    assert_step_fails(cancelled, "interrupted");

    g_autoptr(Scene) refused = scene_new(&cases[2], (struct Meeting){.status = 401});
    assert_step_fails(refused, "status 401");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    cues_before_step = before_step;
    g_autoptr(MockChat) server = chat = mock_chat_new(answer, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].path, &cases[i], test_overlaps_and_learns_alike);
    g_test_add_func("/waiting/limit-is-kept-alike", test_limit_is_kept_alike);
    g_test_add_func("/waiting/stops-with-questions-under-way", test_stops_with_questions_under_way);
    return g_test_run();
}
