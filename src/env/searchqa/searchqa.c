/* Question answering with a search engine, in Search-R1's protocol. See docs/environments.md. */
#include "env/builtin.h"

#include "env/argument.h"
#include "env/searchqa/action.h"
#include "env/searchqa/answer.h"
#include "env/searchqa/expert.h"

#define REMINDER "Act with <search>words</search> or <answer>a few words</answer>."
#define INSTRUCTION                                                                                \
    "Answer the question. You may reason inside <think></think>. To look something up, write "     \
    "<search>words</search>, and passages come back inside <information></information>. You have " \
    "four searches. End with <answer>a few words</answer>."

typedef struct {
    HpQaLibrary library;
    GPtrArray *questions;
} World;

typedef struct {
    HpQaSession session;
    char *observation;
    char **actions, **advice; /* NULL until they are asked for */
} Episode;

static void world_free(void *data)
{
    World *world = data;
    hp_qa_corpus_free(world->library.corpus);
    hp_qa_server_free(world->library.server);
    g_clear_pointer(&world->questions, g_ptr_array_unref);
    g_free(world);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(World, world_free)

static bool add_tasks(HpEnv *env, const World *world, bool needs_evidence, GError **error)
{
    size_t n_drawn = 0;
    for (unsigned i = 0; i < world->questions->len; i++) {
        const HpQaQuestion *question = world->questions->pdata[i];
        n_drawn += question->is_drawn;
        bool is_kept = true;
        if (needs_evidence && g_str_equal(question->split, "train") &&
            !hp_qa_expert_finds_evidence(&world->library, question, &is_kept, error))
            return false;
        hp_env_add_task(env, is_kept ? question->split : "unsupported", question->id,
                        question->kind, question);
    }
    if (n_drawn)
        hp_env_add_note(env, "%zu training questions are held out, for a split that has no file.",
                        n_drawn);
    return true;
}

static void *world_open(HpEnv *env, const char *argument, GError **error)
{
    g_autoptr(World) world = g_new0(World, 1);
    HpQaLibrary *library = &world->library;
    library->n_results = 3;
    g_autofree char *url = NULL;
    double k1 = 0.9, b = 0.4;
    bool needs_evidence = false, is_stemmed = false;
    const HpArgumentSetting settings[] = {
        {"results", .count = &library->n_results, .low = 1, .high = 100},
        {"words", .count = &library->n_words, .low = 1, .high = 1000},
        {"answers", .choice = &library->lists_answers, .words = {"free", "listed"}},
        {"train", .choice = &needs_evidence, .words = {"all", "supported"}},
        {"server", .text = &url},
        {"terms", .choice = &is_stemmed, .words = {"plain", "stemmed"}},
        {"k1", .number = &k1, .low = 0.01, .high = 100},
        {"b", .number = &b, .low = 0, .high = 1},
        {0},
    };
    g_autofree char *path = hp_argument_read(&hp_searchqa_ops, argument, settings, error);
    g_autoptr(HpQaSource) source = path ? hp_qa_source_new(path, error) : NULL;
    world->questions = source ? hp_qa_questions_load(source, error) : NULL;
    if (!world->questions)
        return NULL;
    if (url)
        library->server = hp_qa_server_new(url, hp_env_get_settings(env)->timeout_seconds, error);
    else
        library->corpus =
            hp_qa_corpus_open(source, is_stemmed, (HpBm25Settings){(float)k1, (float)b}, error);
    if ((!library->server && !library->corpus) || !add_tasks(env, world, needs_evidence, error))
        return NULL;
    hp_env_add_traits(env, url ? HP_ENV_WAITS : 0);
    hp_env_describe(env, library->n_words ? REMINDER : INSTRUCTION, HP_QA_MAX_SEARCHES + 1);
    return g_steal_pointer(&world);
}

static void observe_take(Episode *episode, char *observation, HpStep *step)
{
    g_clear_pointer(&episode->actions, g_strfreev);
    g_clear_pointer(&episode->advice, g_strfreev);
    g_free(episode->observation);
    step->observation = episode->observation = observation;
}

static void *episode_new(const void *world, G_GNUC_UNUSED const char *task, const void *task_data,
                         G_GNUC_UNUSED uint64_t seed, HpStep *first, G_GNUC_UNUSED GError **error)
{
    const HpQaQuestion *question = task_data;
    Episode *episode = g_new0(Episode, 1);
    episode->session = (HpQaSession){&((const World *)world)->library, .question = question};
    observe_take(episode, g_strconcat("Question: ", question->text, NULL), first);
    return episode;
}

static bool episode_step(void *state, const char *action, HpStep *step, GError **error)
{
    Episode *episode = state;
    HpQaSession *session = &episode->session;
    g_autofree char *content = NULL;
    HpQaVerb verb = hp_qa_action_parse(action, &content);
    step->done = session->n_turns++ == HP_QA_MAX_SEARCHES || verb == HP_QA_ANSWER;
    step->success = verb == HP_QA_ANSWER && hp_qa_is_right(content, session->question->golden);
    step->reward = step->success;
    if (verb == HP_QA_ANSWER)
        observe_take(episode, g_strdup(step->success ? "That is right." : "That is wrong."), step);
    else if (step->done)
        observe_take(episode, g_strdup("No answer was given."), step);
    else if (verb == HP_QA_INVALID)
        observe_take(episode, g_strdup(REMINDER), step);
    else if (hp_qa_session_search(session, content, error))
        observe_take(episode, hp_qa_session_results_dup(session), step);
    return step->observation;
}

static void *episode_dup(const void *state, G_GNUC_UNUSED GError **error)
{
    Episode *copy = g_new0(Episode, 1);
    copy->session = hp_qa_session_copy(&((const Episode *)state)->session);
    return copy;
}

static void episode_free(void *state)
{
    Episode *episode = state;
    observe_take(episode, NULL, &(HpStep){0});
    hp_qa_session_clear(&episode->session);
    g_free(episode);
}

static const char *episode_get_goal(const void *state)
{
    return ((const Episode *)state)->session.question->text;
}

static const char *const *episode_get_actions(void *state)
{
    Episode *episode = state;
    if (!episode->actions)
        episode->actions = hp_qa_actions_new(&episode->session);
    return (const char *const *)episode->actions;
}

static const char *const *episode_get_expert(void *state)
{
    Episode *episode = state;
    if (!episode->advice)
        episode->advice = hp_qa_expert_new(&episode->session, (char **)episode_get_actions(state));
    return (const char *const *)episode->advice;
}

const HpEnvOps hp_searchqa_ops = {
    .name = "searchqa",
    .usage = "searchqa:PATH[,SETTING=VALUE...]",
    .takes_path = true,
    .has_unlisted_actions = true,
    .has_distinct_tasks = true,
    .open = world_open,
    .close = world_free,
    .state_new = episode_new,
    .step = episode_step,
    .state_free = episode_free,
    .get_goal = episode_get_goal,
    .state_dup = episode_dup,
    .get_actions = episode_get_actions,
    .get_expert = episode_get_expert,
};
