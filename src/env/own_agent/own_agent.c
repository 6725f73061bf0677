/* agent:COMMAND, the user's own agent, which owns its loop and calls us as it would a provider. */
#include "env/builtin.h"

#include "base/machine.h"
#include "env/exec/exec.h"
#include "env/own_agent/other_models.h"
#include "env/own_agent/task_file.h"
#include "env/own_agent/world.h"

#include <string.h>

enum { TURN_LIMIT = 50 };
/* Each episode under way is a process. Python with a framework takes 100 to 200 MB, and the
 * processes get half of the memory. The endpoint has four threads for each of the most. */
enum { BYTES_PER_PROCESS = 200 << 20, MOST_PROCESSES = 128 };

static void close_world(void *data)
{
    HpOwnAgent *world = data;
    hp_program_pool_free(world->pool);
    g_clear_pointer(&world->other_models, g_ptr_array_unref);
    g_string_chunk_free(world->task_lines);
    g_free(world->command);
    g_free(world);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpOwnAgent, close_world)

/* No process is started yet, since even the beginning of a task may do something real. */
static void *open_world(HpEnv *env, const char *command, GError **error)
{
    const HpEnvSettings *settings = hp_env_get_settings(env);
    if (!command || !command[strspn(command, " \t")] || !settings->task_file) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "agent needs a command and a file of tasks, as in "
                    "env=\"agent:python3 my_agent.py\" task_file=tasks.jsonl");
        return NULL;
    }
    g_autoptr(HpOwnAgent) world = g_new0(HpOwnAgent, 1);
    world->settings = settings;
    world->command = g_strdup(command);
    world->task_lines = g_string_chunk_new(1 << 16);
    if (!hp_task_file_read(env, settings->task_file, world->task_lines, error))
        return NULL;
    world->other_models = hp_other_models_new(settings->other_models, error);
    if (!world->other_models)
        return NULL;
    world->pool = hp_program_pool_new(world->command, world->other_models, settings);
    hp_env_describe(env, "Complete the task that you are given.", TURN_LIMIT);
    hp_env_add_traits(env, HP_ENV_CHATS | HP_ENV_WAITS | HP_ENV_HAS_EFFECTS | HP_ENV_OWNS_LOOP);
    return g_steal_pointer(&world);
}

static void *state_new(const void *world, const char *task, const void *task_line,
                       G_GNUC_UNUSED uint64_t seed, HpStep *first, GError **error)
{
    return hp_own_agent_reset(world, task, task_line, NULL, first, error);
}

static bool step(void *state, const char *action, HpStep *outcome, GError **error)
{
    return hp_own_agent_step(state, action, NULL, outcome, error);
}

static size_t max_states(void *world)
{
    size_t by_memory = CLAMP(hp_usable_memory_bytes() / 2 / BYTES_PER_PROCESS, 1, MOST_PROCESSES);
    return MIN(by_memory, MAX(hp_exec_max_states(world) / 2, 1));
}

const HpEnvOps hp_own_agent_ops = {
    .name = "agent",
    .usage = "agent:COMMAND",
    .has_distinct_tasks = true,
    .open = open_world,
    .close = close_world,
    .state_new = state_new,
    .step = step,
    .state_free = hp_own_agent_state_free,
    .get_goal = hp_own_agent_get_goal,
    .max_states = max_states,
    .absolute_dup = hp_exec_absolute_dup,
    .reset_again = hp_own_agent_reset,
    .step_again = hp_own_agent_step,
};
