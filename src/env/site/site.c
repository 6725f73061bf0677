/* `site:PATH`: a user's own web site, with a file of tasks. A task's own scripts say when it has
 * ended and whether it was solved. */
#include "env/builtin.h"

#include "env/browser/episode.h"
#include "env/browser/origin.h"
#include "env/browser/settings.h"
#include "env/site/tasks.h"

#include <string.h>

#define USAGE "site:TASKS.jsonl[,origins=URL+URL...][,settle_ms=N][,pages=short]"

enum { TURN_LIMIT = 20, SETTLE_MS = 100, MAX_SETTLE_MS = 10000 };

typedef struct {
    HpWeb web;
    json_t *tasks;
    unsigned settle_ms;
} Site;

/* A check that throws is false, as it usually looks for an element that is not there yet. */
static bool check(const json_t *task, const char *key, HpTab *tab, bool *holds, GError **error)
{
    const char *condition = hp_json_get_string(task, key);
    *holds = false;
    if (!condition)
        return true;
    g_autofree char *script = g_strdup_printf(
        "(async () => { try { return !!await (%s\n); } catch { return false; } })()", condition);
    g_autoptr(json_t) value = hp_tab_evaluate(tab, script, error);
    *holds = json_is_true(value);
    if (!value)
        g_prefix_error(error, "%s: \"%s\": ", hp_json_get_string(task, "place"), key);
    return value != NULL;
}

static bool score(const void *task, HpTab *tab, G_GNUC_UNUSED void *visit, HpStep *step,
                  GError **error)
{
    if (!check(task, "success", tab, &step->success, error) ||
        !check(task, "end", tab, &step->done, error))
        return false;
    step->done = step->done || step->success;
    step->reward = step->success;
    return true;
}

static void write_brief(const json_t *task, HpWebBrief *brief)
{
    brief->goal = g_strdup(hp_json_get_string(task, "goal"));
    brief->way_home = g_strconcat("goto ", hp_json_get_string(task, "url"), NULL);
    size_t i;
    const json_t *value;
    json_array_foreach(json_object_get(task, "values"), i, value)
        g_ptr_array_add(brief->values, g_strdup(json_string_value(value)));
    if (json_object_get(task, "answer")) {
        brief->answer = g_strconcat("User: ", hp_json_get_string(task, "answer"), NULL);
        hp_web_values_add_quoted(brief->answer_values, brief->answer);
    }
}

static bool begin(HpWeb *web, const void *task, HpTab *tab, HpWebBrief *brief,
                  G_GNUC_UNUSED void **visit, GError **error)
{
    const char *url = hp_json_get_string(task, "url"), *place = hp_json_get_string(task, "place");
    write_brief(task, brief);
    brief->settle_ms = ((Site *)web)->settle_ms;
    hp_tab_watch_requests(tab);
    if (!hp_tab_go(tab, url, error) || !hp_tab_wait(tab, 0, error))
        return false;
    if (!hp_chromium_allows(web->chromium, hp_tab_get_url(tab)))
        return hp_fail(error, HP_ERROR_INPUT, "%s: %s leads to no page within the allowed origins",
                       place, url);
    HpStep step = {0};
    /* Or any action at all would be rewarded. */
    return score(task, tab, NULL, &step, error) &&
           (!step.done || hp_fail(error, HP_ERROR_INPUT, "%s: \"%s\" holds before any action",
                                  place, step.success ? "success" : "end"));
}

static bool is_listed(const HpWebExpertView *situation, const char *action)
{
    return g_strv_contains((const char *const *)situation->actions->pdata, action);
}

/* Follows the solution. Off its path, it takes the latest step that is on offer, or starts again.
 */
static bool advise(const void *task, const HpWebExpertView *situation, GPtrArray *advice)
{
    const json_t *solution = json_object_get(task, "solution");
    size_t n_steps = json_array_size(solution), next = 0;
    if (!n_steps)
        return false;
    const char *home = situation->brief->way_home;
    for (size_t i = 0; i < situation->history->len; i++) {
        const char *action = situation->history->pdata[i];
        if (!g_strcmp0(action, json_string_value(json_array_get(solution, next))))
            next++;
        else if (g_str_equal(action, home))
            next = 0;
    }
    for (size_t i = next < n_steps ? next + 1 : 0; i-- > 0 && !advice->len;)
        if (is_listed(situation, json_string_value(json_array_get(solution, i))))
            g_ptr_array_add(advice, g_strdup(json_string_value(json_array_get(solution, i))));
    if (!advice->len)
        g_ptr_array_add(advice, g_strdup(home));
    return true;
}

static const HpWebRules RULES = {1280, 800, false, begin, score, NULL, advise};

static bool read_origins(const char *list, GPtrArray *origins, GError **error)
{
    g_auto(GStrv) urls = g_strsplit(list ? list : "", "+", -1);
    for (char **url = urls; *url; url++) {
        g_autofree char *origin = hp_origin_dup(*url);
        const char *path = origin ? strpbrk(strstr(*url, "//") + 2, "/?#") : NULL;
        /* A path would look like a limit that isn't one. */
        if (!origin || (path && strcmp(path, "/")))
            return hp_fail(error, HP_ERROR_USAGE,
                           "origins: \"%s\" is not of the form http[s]://HOST[:PORT]", *url);
        g_ptr_array_add(origins, g_steal_pointer(&origin));
    }
    return true;
}

static bool read_settle(const char *text, unsigned *settle_ms, GError **error)
{
    guint64 value = SETTLE_MS;
    if (text && !g_ascii_string_to_unsigned(text, 10, 0, MAX_SETTLE_MS, &value, NULL))
        return hp_fail(error, HP_ERROR_USAGE, "settle_ms=%s: expected a whole number up to %d",
                       text, MAX_SETTLE_MS);
    *settle_ms = (unsigned)value;
    return true;
}

static void close_site(void *world)
{
    Site *site = world;
    hp_web_stop(&site->web);
    json_decref(site->tasks);
    g_free(site);
}

static bool load(Site *site, HpEnv *env, const HpWebSettings *settings, GError **error)
{
    g_autoptr(GPtrArray) origins = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    if (!*settings->path)
        return hp_fail(error, HP_ERROR_USAGE, "site needs a file of tasks: " USAGE);
    if (!read_origins(g_hash_table_lookup(settings->values, "origins"), origins, error) ||
        !read_settle(g_hash_table_lookup(settings->values, "settle_ms"), &site->settle_ms, error) ||
        !(site->tasks = hp_site_tasks_load(settings->path, origins, error)))
        return false;
    size_t i;
    const json_t *task;
    json_array_foreach(site->tasks, i, task)
        hp_env_add_task(env, hp_json_get_string(task, "split"), hp_json_get_string(task, "id"),
                        hp_json_get_string(task, "kind"), task);
    hp_env_describe(env, hp_web_instruction(&site->web), TURN_LIMIT);
    return hp_web_start(&site->web, env, (const char *const *)origins->pdata, error);
}

static void *open_site(HpEnv *env, const char *argument, GError **error)
{
    static const char *const names[] = {"origins", "settle_ms", NULL};
    g_auto(HpWebSettings) settings = {0};
    if (!hp_web_settings_read(&settings, argument, names, USAGE, error))
        return NULL;
    Site *site = g_new0(Site, 1);
    site->web = (HpWeb){&RULES, .is_short = settings.is_short};
    if (load(site, env, &settings, error))
        return site;
    close_site(site);
    return NULL;
}

const HpEnvOps hp_site_ops = {
    .name = "site",
    .usage = USAGE,
    .takes_path = true,
    .open = open_site,
    .close = close_site,
    HP_WEB_OPS,
};
