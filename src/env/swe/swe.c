#include "env/swe/swe.h"

#include "env/argument.h"
#include "env/swe/expert.h"
#include "env/swe/grade.h"
#include "env/swe/turn.h"

#include <pthread.h>
#include <string.h>

#define INSTRUCTION                                                                                \
    "Fix the issue in the repository at /testbed. Each action is one bash command, run there in "  \
    "a new shell with no network. When you are done: " HP_SWE_SUBMIT
#define SUBMITTED "Submitted. "

enum { TURN_LIMIT = 250 };

typedef struct {
    char *path, *runtime;
    pthread_mutex_t lock; /* of is_checked */
    bool is_checked;
} Tree;

typedef struct {
    HpSweWorkspace workspace; /* without a tree */
    size_t max_chars, memory_mb;
    GPtrArray *instances;
    GHashTable *trees; /* name -> Tree */
} World;

typedef struct {
    const World *world;
    const HpSweInstance *instance;
    HpSweWorkspace workspace;
    GBytes *changes;
    bool is_fixed;       /* the files are as the expert's fix left them */
    unsigned looks_made; /* a bit for each of the expert's */
    char *observation;
    char **advice; /* NULL until it is asked for */
} Episode;

/* ---- The world ---- */

static void tree_free(void *data)
{
    Tree *tree = data;
    g_free(tree->path);
    g_free(tree->runtime);
    pthread_mutex_destroy(&tree->lock);
    g_free(tree);
}

static void world_free(void *data)
{
    World *world = data;
    hp_sandbox_free(world->workspace.sandbox);
    g_clear_pointer(&world->trees, g_hash_table_unref);
    g_clear_pointer(&world->instances, g_ptr_array_unref);
    g_free(world);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(World, world_free)

static bool add_tree(World *world, const char *folder, const char *name, const char *records,
                     GError **error)
{
    Tree *tree = g_new0(Tree, 1);
    pthread_mutex_init(&tree->lock, NULL);
    g_hash_table_insert(world->trees, (char *)name, tree);
    tree->path = g_build_filename(folder, name, NULL);
    tree->runtime = g_strconcat(tree->path, ".runtime", NULL);
    if (!g_file_test(tree->runtime, G_FILE_TEST_IS_DIR)) {
        g_free(tree->runtime);
        tree->runtime = g_build_filename(folder, "runtime", NULL);
    }
    const char *needed[] = {tree->path, tree->runtime};
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        if (!g_file_test(needed[i], G_FILE_TEST_IS_DIR))
            return hp_fail(error, HP_ERROR_INPUT,
                           "%s needs the folder %s. For published releases, run "
                           "tools/install-swe.sh %s; otherwise see docs/environments.md",
                           records, needed[i], records);
    const char *secrets[] = {records, folder, g_get_home_dir()};
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++)
        if (hp_sandbox_shows(tree->path, tree->runtime, secrets[i]))
            return hp_fail(error, HP_ERROR_USAGE,
                           "the agent could read %s, since it lies in a "
                           "tree, a runtime or a folder of the system: move it",
                           secrets[i]);
    return true;
}

/* A tree is checked when it is first used, as a file may name hundreds. */
static bool find_workspace(const World *world, const HpSweInstance *instance,
                           HpSweWorkspace *workspace, GError **error)
{
    Tree *tree = g_hash_table_lookup(world->trees, instance->tree_name);
    *workspace = world->workspace;
    workspace->tree = tree->path;
    workspace->runtime = tree->runtime;
    pthread_mutex_lock(&tree->lock);
    bool ok = tree->is_checked || hp_swe_check_tree(workspace, instance->runner, error);
    tree->is_checked = ok;
    pthread_mutex_unlock(&tree->lock);
    return ok;
}

static bool add_tasks(HpEnv *env, World *world, const char *records, const char *trees,
                      GError **error)
{
    /* Relative to the records, so that a run's spec means the same in any folder. */
    g_autofree char *absolute = g_canonicalize_filename(records, NULL);
    g_autofree char *beside = g_path_get_dirname(absolute);
    g_autofree char *cached = g_build_filename(g_get_user_cache_dir(), "hairpin", "swe", NULL);
    g_autofree char *folder = g_canonicalize_filename(trees ? trees : cached, beside);
    world->trees = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, tree_free);
    size_t n_drawn = 0;
    for (unsigned i = 0; i < world->instances->len; i++) {
        const HpSweInstance *instance = world->instances->pdata[i];
        n_drawn += instance->is_drawn;
        if (!g_hash_table_contains(world->trees, instance->tree_name) &&
            !add_tree(world, folder, instance->tree_name, records, error))
            return false;
        hp_env_add_task(env, instance->split, instance->id, instance->repo, instance);
        hp_env_add_task(env, "all", instance->id, instance->repo, instance);
    }
    if (n_drawn)
        hp_env_add_note(env, "%zu instances name no split, so a hash of their ids chose one.",
                        n_drawn);
    return true;
}

static void *world_open(HpEnv *env, const char *argument, GError **error)
{
    g_autoptr(World) world = g_new(World, 1);
    *world = (World){
        {.command_seconds = hp_env_get_settings(env)->timeout_seconds, .test_seconds = 1800},
        .max_chars = 10000,
        .memory_mb = 2048};
    HpSweWorkspace *workspace = &world->workspace;
    g_autofree char *trees = NULL;
    size_t disk_mb = 1024;
    const HpArgumentSetting settings[] = {
        {"trees", .text = &trees},
        {"chars", .count = &world->max_chars, .low = 2, .high = 1e6},
        {"seconds", .number = &workspace->command_seconds, .low = 0.01, .high = 86400},
        {"test_seconds", .number = &workspace->test_seconds, .low = 0.01, .high = 86400},
        {"memory_mb", .count = &world->memory_mb, .low = 32, .high = 1e6},
        {"disk_mb", .count = &disk_mb, .low = 1, .high = 1e6},
        {0},
    };
    g_autofree char *path = hp_argument_read(&hp_swe_ops, argument, settings, error);
    workspace->sandbox = path ? hp_sandbox_new(world->memory_mb, disk_mb, error) : NULL;
    world->instances = workspace->sandbox ? hp_swe_instances_load(path, error) : NULL;
    if (!world->instances || !add_tasks(env, world, path, trees, error) ||
        !find_workspace(world, world->instances->pdata[0], &(HpSweWorkspace){0}, error))
        return NULL;
    hp_env_add_traits(env, HP_ENV_WAITS);
    hp_env_describe(env, INSTRUCTION, TURN_LIMIT);
    return g_steal_pointer(&world);
}

/* ---- Episodes ---- */

static void observe_take(Episode *episode, char *observation, HpStep *step)
{
    g_clear_pointer(&episode->advice, g_strfreev);
    g_free(episode->observation);
    step->observation = episode->observation = observation;
}

static void *episode_new(const void *world, G_GNUC_UNUSED const char *task, const void *task_data,
                         G_GNUC_UNUSED uint64_t seed, HpStep *first, GError **error)
{
    Episode episode = {world, .instance = task_data};
    if (!find_workspace(world, episode.instance, &episode.workspace, error))
        return NULL;
    episode.changes = g_bytes_new(NULL, 0);
    observe_take(&episode, g_strdup(episode.instance->issue), first);
    return g_memdup2(&episode, sizeof episode);
}

/* Ends the sentence "The command ..." or "The tests ...". */
static char *cause_dup(const World *world, HpSandboxEnd end, double seconds)
{
    if (end == HP_SANDBOX_TIMED_OUT)
        return g_strdup_printf("timed out after %g seconds", seconds);
    if (end == HP_SANDBOX_FLOODED)
        return g_strdup("printed too much");
    if (end == HP_SANDBOX_OUT_OF_MEMORY)
        return g_strdup_printf("used over %zu MiB of memory", world->memory_mb);
    if (end == HP_SANDBOX_CROWDED)
        return g_strdup_printf("ran over %d processes", HP_SANDBOX_MAX_PROCESSES);
    return g_strdup_printf("killed the shell, or left files that are unreadable or over %d MiB",
                           HP_SANDBOX_PRODUCT_MB);
}

static char *verdict_dup(const Episode *episode, HpSweGrade grade)
{
    if (grade.end == HP_SANDBOX_FAILED)
        return g_strdup("The tests could not be run with this patch.");
    if (grade.has_tampered)
        return g_strdup("The patch keeps tests from failing, so none of them counts.");
    if (grade.end == HP_SANDBOX_DONE)
        return g_strdup_printf("Tests fixed: %zu of %u. Tests still passing: %zu of %u.",
                               grade.n_fixed, g_strv_length(episode->instance->must_fix),
                               grade.n_kept, g_strv_length(episode->instance->must_keep));
    g_autofree char *cause = cause_dup(episode->world, grade.end, episode->workspace.test_seconds);
    return g_strdup_printf("The tests %s.", cause);
}

static bool submit(Episode *episode, HpStep *step, GError **error)
{
    const HpSweInstance *instance = episode->instance;
    g_autofree char *patch = hp_swe_patch_dup(&episode->workspace, episode->changes, error);
    HpSweGrade grade = {0};
    if (!patch || (*patch && !hp_swe_grade(&episode->workspace, instance, patch, &grade, error)))
        return false;
    g_autofree char *verdict =
        *patch ? verdict_dup(episode, grade) : g_strdup("The patch is empty, or too large.");
    observe_take(episode, g_strconcat(SUBMITTED, verdict, "\n", patch, NULL), step);
    step->done = true;
    step->success = grade.n_fixed == g_strv_length(instance->must_fix) &&
                    grade.n_kept == g_strv_length(instance->must_keep);
    step->reward = step->success;
    return true;
}

/* No command's observation starts as a submission's does. */
const char *hp_swe_get_submitted_patch(const char *observation)
{
    const char *end = g_str_has_prefix(observation, SUBMITTED) ? strchr(observation, '\n') : NULL;
    return end ? end + 1 : NULL;
}

static void note_progress(Episode *episode, const char *command, GBytes *before, int status)
{
    const char *patch = episode->instance->patch;
    g_auto(GStrv) looks = hp_swe_looks_new(patch);
    for (unsigned i = 0; looks[i]; i++)
        episode->looks_made |= (unsigned)g_str_equal(command, looks[i]) << i;
    g_autofree char *fix = hp_swe_fix_dup(patch, g_bytes_get_size(before));
    if (g_str_equal(command, fix) && status == 0)
        episode->is_fixed = true;
    else if (before != episode->changes)
        episode->is_fixed = false;
}

static bool episode_step(void *state, const char *action, HpStep *step, GError **error)
{
    Episode *episode = state;
    size_t n_blocks;
    g_autofree char *command = hp_swe_command_dup(action, &n_blocks);
    if (!command) {
        observe_take(episode,
                     g_strdup_printf("Nothing ran: the reply has %zu blocks of commands. Give one "
                                     "line, or one block that starts with ```bash.",
                                     n_blocks),
                     step);
        return true;
    }
    int status = -1;
    g_autoptr(GBytes) before = g_bytes_ref(episode->changes);
    g_autoptr(HpSandboxResult) result =
        hp_swe_run(&episode->workspace, command, &episode->changes, &status, error);
    if (!result)
        return false;
    if (hp_swe_is_submission(status, result->output))
        return submit(episode, step, error);
    note_progress(episode, command, before, status);
    g_autofree char *cause =
        cause_dup(episode->world, result->end, episode->workspace.command_seconds);
    g_autofree char *exception =
        g_strdup_printf("The command %s. It was cut off, and its changes are undone.", cause);
    observe_take(episode,
                 hp_swe_observation_dup(result->end == HP_SANDBOX_DONE ? NULL : exception, status,
                                        result->output, episode->world->max_chars),
                 step);
    return true;
}

static void *episode_dup(const void *state, G_GNUC_UNUSED GError **error)
{
    Episode *copy = g_memdup2(state, sizeof *copy);
    g_bytes_ref(copy->changes);
    copy->observation = NULL;
    copy->advice = NULL;
    return copy;
}

static void episode_free(void *state)
{
    Episode *episode = state;
    observe_take(episode, NULL, &(HpStep){0});
    g_bytes_unref(episode->changes);
    g_free(episode);
}

static const char *episode_get_goal(const void *state)
{
    return ((const Episode *)state)->instance->issue;
}

static const char *const *episode_get_expert(void *state)
{
    Episode *episode = state;
    if (!episode->advice) {
        g_autoptr(GStrvBuilder) advice = g_strv_builder_new();
        g_auto(GStrv) looks = hp_swe_looks_new(episode->instance->patch);
        for (unsigned i = 0; looks[i] && !episode->is_fixed; i++)
            if (!(episode->looks_made >> i & 1))
                g_strv_builder_add(advice, looks[i]);
        g_autofree char *fix =
            hp_swe_fix_dup(episode->instance->patch, g_bytes_get_size(episode->changes));
        g_strv_builder_add(advice, episode->is_fixed ? HP_SWE_SUBMIT : fix);
        episode->advice = g_strv_builder_end(advice);
    }
    return (const char *const *)episode->advice;
}

const HpEnvOps hp_swe_ops = {
    .name = "swe",
    .usage = "swe:PATH[,SETTING=VALUE...]",
    .takes_path = true,
    .open = world_open,
    .close = world_free,
    .state_new = episode_new,
    .step = episode_step,
    .state_free = episode_free,
    .get_goal = episode_get_goal,
    .state_dup = episode_dup,
    .get_expert = episode_get_expert,
};
