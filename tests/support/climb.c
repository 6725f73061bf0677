#include "support/climb.h"

#include "support/files.h"

#include <stdio.h>
#include <unistd.h>

static char **quirks;
static json_int_t task, height;

static bool has(const char *quirk)
{
    return g_strv_contains((const char *const *)quirks, quirk);
}

G_NORETURN static void crash(void)
{
    fputs("Traceback: the rope broke\n", stderr);
    _exit(3);
}

static json_t *tasks_new(const char *split)
{
    bool is_train = g_str_equal(split, "train");
    if (!is_train && has("crash-on-splits"))
        crash();
    if (!is_train && has("refuse-splits"))
        return hp_test_json("{'error': 'only train'}");
    if (!is_train && has("overlap"))
        return hp_test_json("{'tasks': [0]}");
    json_t *tasks = json_array();
    int first = is_train || has("ignore-splits") ? 0 : g_str_equal(split, "test") ? 20 : 40;
    for (int i = 0; i < 20; i++)
        json_array_append_new(tasks, json_integer(first + i));
    return json_pack("{s:o, s:i}", "tasks", tasks, "max_turns", 3);
}

static json_t *view_new(const char *text)
{
    bool won = height == 1 + task % 2;
    gint64 stamp = has("clock")     ? g_get_real_time()
                   : has("seconds") ? g_get_real_time() / G_USEC_PER_SEC
                   : has("pid")     ? getpid()
                                    : 0;
    json_t *reply = json_pack("{s:o, s:i, s:b}", "observation",
                              json_sprintf("%s %d at %" G_GINT64_FORMAT, text, (int)height, stamp),
                              "reward", won && !has("stingy"), "done", won && !has("endless"));
    if (has("percent"))
        json_object_set_new(reply, "reward", json_integer(won ? 100 : 0));
    if (!has("bare"))
        json_object_update_new(reply,
                               hp_test_json("{'actions': ['up', 'wait', 'up'], 'expert': 'up'}"));
    return reply;
}

static json_t *step_new(const char *action)
{
    if (has("ledger")) {
        FILE *ledger = fopen("ledger", "a");
        fprintf(ledger, "%d\n", (int)task);
        fclose(ledger);
    }
    if (g_str_equal(action, "crash") || (has("crash-on-odd") && task % 2) || has("crash-always") ||
        (has("fragile") && !g_str_equal(action, "up") && !g_str_equal(action, "wait")))
        crash();
    while (g_str_equal(action, "hang"))
        pause();
    while (g_str_equal(action, "flood"))
        printf("%4096s", "x");
    if (has("dice") && g_str_equal(action, "roll[6]"))
        return view_new(g_random_int_range(0, 6) ? "Rung" : "Six");
    height += g_str_equal(action, "up");
    return view_new("Rung");
}

static json_t *reply_new(const json_t *request)
{
    const char *op = hp_json_get_string(request, "op");
    if (g_str_equal(op, "tasks"))
        return tasks_new(hp_json_get_string(request, "split"));
    if (g_str_equal(op, "reset")) {
        task = json_integer_value(json_object_get(request, "task"));
        height = 0;
        if (has("crash-on-0") && task == 0)
            crash();
        json_t *reply = view_new(has("dice") ? "Try roll[6], or climb from" : "Climb from");
        if (has("chat"))
            json_object_update_new(
                reply, hp_test_json("{'system': 'Be safe.', 'tools': [{'name': 'look'}]}"));
        return reply;
    }
    const char *action = hp_json_get_string(request, "action");
    if (action && g_str_has_prefix(action, "echo"))
        return json_pack("{s:O, s:i, s:b}", "observation", request, "reward", 0, "done", false);
    if (action)
        return step_new(action);
    if (g_str_equal(op, "snapshot") && has("snapshots"))
        return json_pack("{s:I}", "snapshot", height); /* without the task */
    if (g_str_equal(op, "restore") && !has("no-restore")) {
        height = has("forgetful") ? 0 : json_integer_value(json_object_get(request, "snapshot"));
        return json_object();
    }
    if (has("crash-on-ops"))
        crash();
    return has("ignore-ops") ? NULL : hp_test_json("{'error': 'unknown op'}");
}

/* An action that starts with "say " is answered with the rest of its first line, where ' stands for
 * " and | for a newline. */
static void answer(const json_t *request)
{
    const char *action = hp_json_get_string(request, "action");
    bool says = action && g_str_has_prefix(action, "say ");
    g_autoptr(json_t) reply = says ? NULL : reply_new(request);
    g_autofree char *text =
        says
            ? g_strdelimit(g_strdelimit(g_strndup(action + 4, strcspn(action + 4, "\n")), "'", '"'),
                           "|", '\n')
            : json_dumps(reply, 0);
    if (text)
        printf(has("windows") ? "\xef\xbb\xbf%s\r\n\r\n" : "%s\n", text);
    fflush(stdout);
    if (has("one-shot") && json_is_true(json_object_get(reply, "done")))
        _exit(0);
}

void hp_test_climb_if_asked(int argc, char **argv)
{
    if (argc < 2 || !g_str_equal(argv[1], "climb"))
        return;
    quirks = argv + 2;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        g_autoptr(json_t) request = json_loads(line, 0, NULL);
        answer(request);
    }
    if (has("farewell"))
        hp_test_write(".", "farewell", "");
    _exit(0);
}

char *hp_test_climb_spec(const char *words)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *quoted = g_shell_quote(program);
    return g_strdup_printf("exec:exec %s climb %s", quoted, words);
}
