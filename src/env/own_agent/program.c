#include "env/own_agent/program.h"

#include "base/halt.h"
#include "env/outside/links.h"

#include <string.h>
#include <sys/wait.h>

/* A longer line is no result, so only its start is kept. */
enum { MAX_LINE_BYTES = 1 << 20, CHUNK_BYTES = 1 << 14 };
/* A call wakes us at once. Output is looked for between pauses, which double up to the longest. */
enum { FIRST_PAUSE_US = 500, LONGEST_PAUSE_US = 16 * 1000 };

/* ---- Starting ---- */

static GStrv set_all(GStrv variables, const char *const *names, const char *value)
{
    for (; *names; names++)
        variables = g_environ_setenv(variables, *names, value, TRUE);
    return variables;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The SDKs would send even a request to loopback through the user's proxy. */
static GStrv bypass_proxy(GStrv variables)
{
    const char *own = g_getenv("no_proxy") ? g_getenv("no_proxy") : g_getenv("NO_PROXY");
    if (g_strcmp0(own, "*") == 0)
        return variables;
    g_autofree char *hosts = g_strjoin(",", "127.0.0.1", own && *own ? own : NULL, NULL);
    return set_all(variables, NAMES("no_proxy", "NO_PROXY"), hosts);
}

static GStrv variables_new(const char *origin, const char *key, const char *withheld)
{
    GStrv variables = g_environ_unsetenv(g_get_environ(), "ANTHROPIC_AUTH_TOKEN");
    g_auto(GStrv) names = g_strsplit(withheld ? withheld : "", " ", -1);
    for (char **name = names; *name; name++)
        variables = g_environ_unsetenv(variables, *name);

    /* After the SDKs' own names come those that LangChain and LiteLLM read first. */
    g_autofree char *base = g_strconcat(origin, "/v1", NULL);
    variables = set_all(variables, NAMES("OPENAI_BASE_URL", "OPENAI_API_BASE"), base);
    variables = set_all(
        variables, NAMES("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), origin);
    variables = set_all(variables, NAMES("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), key);
    /* OpenAI's Agents SDK would upload every episode to OpenAI, under our key. */
    variables = g_environ_setenv(variables, "OPENAI_AGENTS_DISABLE_TRACING", "1", FALSE);
    /* Python holds back what it prints to a pipe, and orders a set differently in each process. */
    variables = g_environ_setenv(variables, "PYTHONUNBUFFERED", "1", FALSE);
    variables = g_environ_setenv(variables, "PYTHONHASHSEED", "0", FALSE);
    return bypass_proxy(variables);
}

HpProgram *hp_program_start(const char *command, GPtrArray *other_models, const char *withheld,
                            GError **error)
{
    g_autoptr(HpProgram) program = g_new0(HpProgram, 1);
    program->calls = g_ptr_array_new_with_free_func((GDestroyNotify)hp_model_call_unref);
    program->line = g_string_new(NULL);
    program->inbox = hp_inbox_open(other_models, error);
    if (!program->inbox)
        return NULL;
    g_auto(GStrv) variables = variables_new(hp_inbox_get_origin(program->inbox),
                                            hp_inbox_get_key(program->inbox), withheld);
    const char *argv[] = {"/bin/sh", "-c", command, NULL};
    program->child =
        hp_child_start(&(HpChildSetup){argv, .environment = (const char **)variables}, error);
    return program->child ? g_steal_pointer(&program) : NULL;
}

void hp_program_free(HpProgram *program)
{
    if (!program)
        return;
    hp_child_free(program->child);
    hp_inbox_close(program->inbox);
    g_ptr_array_unref(program->calls);
    json_decref(program->result);
    g_free(program->result_line);
    g_string_free(program->line, TRUE);
    g_free(program);
}

/* ---- Output ---- */

static bool read_line(HpProgram *program, GError **error)
{
    g_autofree char *line = g_strstrip(g_strdup(program->line->str));
    g_string_truncate(program->line, 0);
    if (program->result)
        return true;
    if (g_str_has_prefix(line, "{'reward':")) {
        g_autofree char *excerpt = hp_excerpt_dup(line);
        return hp_fail(error, HP_ERROR_INPUT, "printed %s, which is not JSON: use json.dumps",
                       excerpt);
    }
    g_autoptr(json_t) object = *line == '{' && strstr(line, "\"reward\"")
                                   ? hp_json_parse_with(line, strlen(line), HP_JSON_PYTHON, NULL)
                                   : NULL;
    if (json_object_get(object, "reward")) {
        program->result = g_steal_pointer(&object);
        program->result_line = g_steal_pointer(&line);
    }
    return true;
}

static bool read_exit(HpProgram *program, GError **error)
{
    int status = 0;
    if (!hp_child_wait(program->child, hp_deadline_in(5), &status, NULL))
        return hp_fail(error, HP_ERROR_IO, "closed its output");
    if (!WIFEXITED(status))
        return hp_fail(error, HP_ERROR_IO, "was ended by signal %d (%s)", WTERMSIG(status),
                       g_strsignal(WTERMSIG(status)));
    program->has_exited = WEXITSTATUS(status) == 0;
    return program->has_exited ||
           hp_fail(error, HP_ERROR_IO, "exited with status %d", WEXITSTATUS(status));
}

/* There is some, or its end. */
static bool read_output(HpProgram *program, GError **error)
{
    char chunk[CHUNK_BYTES];
    ssize_t size = hp_child_read(program->child, chunk, sizeof chunk, 0, NULL);
    if (size <= 0)
        return read_line(program, error) && (program->result || read_exit(program, error));
    for (const char *at = chunk, *end = chunk + size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at)), *stop = newline ? newline : end;
        if (program->line->len < MAX_LINE_BYTES)
            g_string_append_len(program->line, at, stop - at);
        if (!newline)
            break;
        if (!read_line(program, error))
            return false;
        at = newline + 1;
    }
    return true;
}

/* ---- An episode ---- */

void hp_program_give_task(HpProgram *program, const char *task_line, int64_t deadline)
{
    /* A new process may have called already, and that belongs to its first task. */
    if (hp_program_is_through(program)) {
        hp_inbox_clear(program->inbox);
        g_ptr_array_set_size(program->calls, 0);
    }
    g_clear_pointer(&program->result, json_decref);
    g_clear_pointer(&program->result_line, g_free);
    g_autofree char *line = g_strconcat(task_line, "\n", NULL);
    /* If it has ended, the way that it did says more than the failed write. */
    hp_child_write(program->child, line, strlen(line), deadline, NULL);
}

bool hp_program_is_through(const HpProgram *program)
{
    return program->result || program->has_exited;
}

void hp_program_take_calls(HpProgram *program)
{
    for (HpModelCall *call = NULL; (call = hp_inbox_take(program->inbox, 0));)
        g_ptr_array_add(program->calls, call);
}

bool hp_program_wait(HpProgram *program, int64_t deadline, GError **error)
{
    for (int64_t pause_us = 0;;) {
        HpModelCall *call =
            hp_inbox_take(program->inbox, MIN(g_get_monotonic_time() + pause_us, deadline));
        if (call) {
            g_ptr_array_add(program->calls, call);
            return true;
        }
        bool has_output = hp_child_has_output(program->child);
        if (has_output && !read_output(program, error))
            return false;
        if (hp_program_is_through(program))
            return true;
        if (hp_halt_cuts())
            return hp_fail(error, HP_ERROR_IO, "was interrupted");
        if (g_get_monotonic_time() >= deadline)
            return hp_fail(error, HP_ERROR_LIMIT, "was silent");
        if (pause_us == LONGEST_PAUSE_US)
            g_free(hp_child_errors_dup(program->child)); /* a full pipe would stall it */
        pause_us = has_output ? 0 : CLAMP(2 * pause_us, FIRST_PAUSE_US, LONGEST_PAUSE_US);
    }
}

void hp_program_answer_take(HpProgram *program, HpModelCall *call, json_t *answer)
{
    hp_inbox_answer_take(program->inbox, call, answer);
    g_ptr_array_remove(program->calls, call);
}

bool hp_program_explain(HpProgram *program, GError **error)
{
    if (!error)
        return false;
    g_autofree char *tail = hp_child_errors_dup(program->child);
    g_autoptr(GString) errors = g_string_new(tail);
    g_string_replace(errors, hp_inbox_get_key(program->inbox), "[key]", 0);
    g_autofree char *message = (*error)->message;
    (*error)->message =
        g_strconcat("the agent ", message, *tail ? HP_CHILD_ERRORS_HEADING : "", errors->str, NULL);
    return false;
}
