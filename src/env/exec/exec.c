/* exec:COMMAND, any program that speaks the environment protocol on its standard streams. Each link
 * to it is a process, which answers one line of JSON with another. */
#include "env/exec/exec.h"

#include "base/child.h"
#include "env/builtin.h"
#include "env/outside/outside.h"

#include <sys/resource.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define STRAY "wrote a line that is no reply, and belongs on standard error: %s"
#define AFTER_FOLDER " || exit; "

enum { MAX_REPLY_BYTES = 64 << 20, DESCRIPTORS_EACH = 4, DESCRIPTORS_KEPT = 256 };

static void *start(void *command, G_GNUC_UNUSED double timeout_seconds, GError **error)
{
    /* Python holds back what it prints to a pipe, so a plain print would never arrive. */
    g_auto(GStrv) variables = g_environ_setenv(g_get_environ(), "PYTHONUNBUFFERED", "1", FALSE);
    /* And it orders a set differently in each process, which would spoil replays. */
    variables = g_environ_setenv(variables, "PYTHONHASHSEED", "0", FALSE);
    const char *argv[] = {"/bin/sh", "-c", command, NULL};
    return hp_child_start(&(HpChildSetup){argv, .environment = (const char **)variables}, error);
}

static bool read_line(HpChild *child, int64_t deadline, GString *line, GError **error)
{
    do {
        if (!hp_child_read_until(child, '\n', MAX_REPLY_BYTES, deadline, line, error))
            return false;
        if (g_str_has_prefix(line->str, BYTE_ORDER_MARK))
            g_string_erase(line, 0, strlen(BYTE_ORDER_MARK));
    } while (strspn(line->str, " \t\r") == line->len);
    return true;
}

static json_t *parse(GString *line, GError **error)
{
    g_autoptr(GError) fault = NULL;
    g_autoptr(json_t) reply = hp_json_parse(line->str, line->len, &fault);
    if (json_is_object(reply))
        return g_steal_pointer(&reply);
    g_autofree char *excerpt = hp_excerpt_dup(g_strstrip(line->str));
    if (fault && g_str_has_prefix(excerpt, "{\""))
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "wrote a line that is not JSON (%s): %s",
                    fault->message, excerpt);
    else
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, STRAY, excerpt);
    return NULL;
}

/* Taken for the next reply, a spare line would leave every later one a turn behind. */
static bool check_quiet(HpChild *child, GError **error)
{
    if (!hp_child_has_output(child))
        return true;
    g_autoptr(GString) line = g_string_new(NULL);
    if (!read_line(child, 0, line, NULL))
        return true;
    g_autofree char *excerpt = hp_excerpt_dup(line->str);
    return hp_fail(error, HP_ERROR_INPUT, STRAY, excerpt);
}

static json_t *ask(void *child, const json_t *request, double timeout_seconds, GError **error)
{
    if (!check_quiet(child, error))
        return NULL;
    g_autofree char *text = json_dumps(request, JSON_COMPACT | JSON_ENSURE_ASCII);
    g_autoptr(GString) line = g_string_append_c(g_string_new(text), '\n');
    int64_t deadline = hp_deadline_in(timeout_seconds);
    /* If it has ended, its last line or the way that it ended says more than the failed write. */
    hp_child_write(child, line->str, line->len, deadline, NULL);
    g_autoptr(GError) fault = NULL;
    if (read_line(child, deadline, line, &fault))
        return parse(line, error);
    if (fault->code == HP_ERROR_LIMIT)
        g_set_error(error, HP_ERROR, HP_ERROR_LIMIT,
                    "gave no answer in %.3g s (it must end each with a newline and flush it; "
                    "env_timeout_seconds sets the wait)",
                    timeout_seconds);
    else
        g_propagate_error(error, g_steal_pointer(&fault));
    return NULL;
}

static void explain(void *child, GError *error)
{
    g_autofree char *errors = hp_child_errors_dup(child);
    if (!*errors)
        return;
    g_autofree char *message = error->message;
    error->message = g_strconcat(message, HP_CHILD_ERRORS_HEADING, errors, NULL);
}

static void hang_up(void *child)
{
    hp_child_close_input(child);
}

static void stop(void *child, int64_t deadline)
{
    hp_child_wait(child, deadline, NULL, NULL);
    hp_child_free(child);
}

static const HpLinkOps PROCESSES = {start, ask, explain, hang_up, stop, g_free};

static void *open_exec(HpEnv *env, const char *command, GError **error)
{
    if (!command || !command[strspn(command, " \t")]) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "exec needs a command, as in \"exec:python3 my_env.py\"");
        return NULL;
    }
    HpOutside *outside = hp_outside_open(env, &PROCESSES, g_strdup(command), error);
    if (!outside)
        g_prefix_error(error, "exec:%s: ", command);
    return outside;
}

size_t hp_exec_max_states(G_GNUC_UNUSED void *world)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return MAX((files.rlim_cur - MIN(files.rlim_cur / 2, DESCRIPTORS_KEPT)) / DESCRIPTORS_EACH, 1);
}

char *hp_exec_absolute_dup(const char *command)
{
    if (g_pattern_match_simple("cd '/*'" AFTER_FOLDER "*", command))
        return g_strdup(command);
    g_autofree char *folder = g_get_current_dir(), *quoted = g_shell_quote(folder);
    return g_strconcat("cd ", quoted, AFTER_FOLDER, command, NULL);
}

const HpEnvOps hp_exec_ops = {
    .name = "exec",
    .usage = "exec:COMMAND",
    .open = open_exec,
    .max_states = hp_exec_max_states,
    .absolute_dup = hp_exec_absolute_dup,
    HP_OUTSIDE_OPS,
};
