#include "env/own_agent/pool.h"

#include "base/halt.h"
#include "base/machine.h"
#include "env/own_agent/pace.h"

#include <pthread.h>
#include <time.h>

enum { FEWEST_STARTING = 4, MOST_FAILED_TASKS = 3, SHUTDOWN_SECONDS = 2 };
#define LOOK_AGAIN_SECONDS 0.1
enum { LEAST_WIND_DOWN_SECONDS = 2, MOST_WIND_DOWN_CALLS = 64 };

struct HpProgramPool {
    const char *command;
    GPtrArray *other_models;
    const HpEnvSettings *settings;
    size_t most_starting;
    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t changed;
    GQueue idle; /* those that are through come before those that were left in an episode */
    size_t n_starting;
    double start_seconds;    /* that the first process to make a call took; 0 until then */
    size_t n_failed_tasks;   /* until then */
    const char *failed_task; /* the last of those */
    HpPace pace;
};

HpProgramPool *hp_program_pool_new(const char *command, GPtrArray *other_models,
                                   const HpEnvSettings *settings)
{
    HpProgramPool *pool = g_new(HpProgramPool, 1);
    *pool = (HpProgramPool){command,
                            other_models,
                            settings,
                            MAX(hp_usable_cores(), FEWEST_STARTING),
                            PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .pace.n_cores = hp_usable_cores()};
    return pool;
}

void hp_program_pool_free(HpProgramPool *pool)
{
    if (!pool)
        return;
    for (const GList *at = pool->idle.head; at; at = at->next)
        hp_child_close_input(((HpProgram *)at->data)->child);
    int64_t deadline = hp_deadline_in(SHUTDOWN_SECONDS);
    for (HpProgram *program = NULL; (program = g_queue_pop_head(&pool->idle));) {
        if (hp_program_is_through(program))
            hp_child_wait(program->child, deadline, NULL, NULL);
        hp_program_free(program);
    }
    g_free(pool);
}

void hp_program_pool_give_back(HpProgramPool *pool, HpProgram *program)
{
    /* To finish an episode, it would have to act on replies that no model gave. Only `replay` says
     * that this does no harm. */
    if (program->has_exited || (!program->result && !pool->settings->replay)) {
        hp_program_free(program);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    if (program->result)
        g_queue_push_head(&pool->idle, program);
    else
        g_queue_push_tail(&pool->idle, program);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

bool hp_program_fail_silent(double seconds, GError **error)
{
    return hp_fail(
        error, HP_ERROR_LIMIT,
        "neither called the model nor printed a reward for %.3g s (it must read its task "
        "as one line, and flush {\"reward\": ...} on a line of its own; "
        "env_timeout_seconds sets the wait)",
        seconds);
}

/* ---- A process that has been used ---- */

/* Brings a program that was left in an episode to its end, by replies that call no tool. It gives
 * up where a new process would be quicker. */
static bool wind_down(HpProgram *program, double start_seconds)
{
    int64_t deadline = hp_deadline_in(MAX(start_seconds, LEAST_WIND_DOWN_SECONDS));
    for (size_t n_calls = 0; !hp_program_is_through(program);) {
        while (program->calls->len > 0) {
            HpModelCall *call = program->calls->pdata[0];
            /* Another model would cost money. */
            if (call->other || ++n_calls > MOST_WIND_DOWN_CALLS)
                return false;
            hp_program_answer_take(program, call, hp_json_message_new("assistant", "Done."));
        }
        if (g_get_monotonic_time() > deadline || !hp_program_wait(program, deadline, NULL))
            return false;
    }
    return !program->has_exited;
}

static bool await_first_call(HpProgram *program, const char *task_line, double seconds,
                             GError **error)
{
    int64_t deadline = hp_deadline_in(seconds);
    hp_program_give_task(program, task_line, deadline);
    g_autoptr(GError) fault = NULL;
    if (hp_program_wait(program, deadline, &fault) && program->calls->len > 0)
        return true;
    if (!fault)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s before it called the model. It must take the model's address and key from "
                    "OPENAI_BASE_URL and OPENAI_API_KEY, or from ANTHROPIC_BASE_URL and "
                    "ANTHROPIC_API_KEY",
                    program->result ? "printed a reward" : "exited");
    else if (fault->code == HP_ERROR_LIMIT)
        hp_program_fail_silent(seconds, error);
    else
        g_propagate_error(error, g_steal_pointer(&fault));
    return hp_program_explain(program, error);
}

/* ---- A new process ---- */

/* Processes that start together share the processors, so each gets time for the others. */
static HpProgram *begin_new(HpProgramPool *pool, const char *task_line, double start_seconds,
                            GError **error)
{
    g_autoptr(GTimer) timer = g_timer_new();
    g_autoptr(HpProgram) program = hp_program_start(pool->command, pool->other_models,
                                                    pool->settings->withheld_variables, error);
    double seconds = pool->settings->timeout_seconds + start_seconds * (double)pool->most_starting;
    bool has_called = program && await_first_call(program, task_line, seconds, error);

    pthread_mutex_lock(&pool->lock);
    pool->n_starting--;
    if (has_called)
        hp_pace_note_start(&pool->pace, hp_moment_now(), g_timer_elapsed(timer, NULL));
    if (pool->start_seconds == 0 && has_called) {
        pool->start_seconds = g_timer_elapsed(timer, NULL);
    } else if (pool->start_seconds == 0) {
        pool->n_failed_tasks += task_line != pool->failed_task;
        pool->failed_task = task_line;
        if (pool->n_failed_tasks >= MOST_FAILED_TASKS && error)
            (*error)->code = HP_ERROR_UNSUPPORTED;
    }
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return has_called ? g_steal_pointer(&program) : NULL;
}

/* With the lock held. Until one has shown that the command works, processes start singly. */
static bool may_start(HpProgramPool *pool)
{
    return hp_pace_allows_start(&pool->pace, hp_moment_now()) &&
           pool->n_starting < (pool->start_seconds > 0 ? pool->most_starting : 1);
}

/* Waits for an idle program, or else for leave to start one, which leaves *idle NULL. */
static bool await_turn(HpProgramPool *pool, bool takes_idle, HpProgram **idle,
                       double *start_seconds, GError **error)
{
    bool has_turn = false, is_hopeless = false;
    pthread_mutex_lock(&pool->lock);
    while (!hp_halt_cuts()) {
        *start_seconds = pool->start_seconds;
        *idle = takes_idle ? g_queue_pop_head(&pool->idle) : NULL;
        is_hopeless = pool->start_seconds == 0 && pool->n_failed_tasks >= MOST_FAILED_TASKS;
        has_turn = *idle || may_start(pool);
        if (has_turn || is_hopeless)
            break;
        int64_t deadline = hp_deadline_in(LOOK_AGAIN_SECONDS);
        struct timespec until = {deadline / G_USEC_PER_SEC, deadline % G_USEC_PER_SEC * 1000};
        pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &until);
    }
    pool->n_starting += has_turn && !is_hopeless && !*idle;
    pthread_mutex_unlock(&pool->lock);
    if (is_hopeless)
        return hp_fail(error, HP_ERROR_IO, "the agent failed to start on %d tasks in a row",
                       MOST_FAILED_TASKS);
    return has_turn || hp_fail(error, HP_ERROR_IO, "interrupted");
}

/* A used process may have exited after its task, so its failure is no fault of this one. The next
 * try is then a new process, or a task that crashes them all would empty the pool. */
HpProgram *hp_program_pool_begin(HpProgramPool *pool, const char *task_line, GError **error)
{
    for (bool takes_idle = true;;) {
        g_autoptr(HpProgram) idle = NULL;
        double start_seconds = 0;
        if (!await_turn(pool, takes_idle, &idle, &start_seconds, error))
            return NULL;
        if (!idle)
            return begin_new(pool, task_line, start_seconds, error);
        if (!wind_down(idle, start_seconds))
            continue;
        g_autoptr(GError) fault = NULL;
        if (await_first_call(idle, task_line, pool->settings->timeout_seconds, &fault))
            return g_steal_pointer(&idle);
        if (fault->code == HP_ERROR_LIMIT) {
            g_propagate_error(error, g_steal_pointer(&fault));
            return NULL;
        }
        takes_idle = false;
    }
}
