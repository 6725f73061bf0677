/* `miniwob:PATH`: the pages of MiniWoB++, in a real browser. A task is a page and a seed for the
 * page's own generator. */
#include "env/builtin.h"

#include "env/browser/settings.h"
#include "env/miniwob/expert.h"
#include "env/miniwob/files.h"

#include <string.h>

#define USAGE "miniwob:PATH[,tasks=NAME+NAME...][,pages=short]"

enum { N_HELD_OUT = 20, N_SEEDS = 500, TURN_LIMIT = 10, MAX_GOAL = 1000 };
/* Longer than the delay of jQuery UI's widgets. The pages with an expert have none. */
enum { SETTLE_MS = 350 };

typedef struct {
    const char *page;
    unsigned seed;
} Task;

typedef struct {
    HpWeb web;
    HpWebServer *server;
    GHashTable *files;
    GStrv pages;
    Task *tasks;
} Wob;

/* The episode's own timer would end it with -1. The instruction is hidden from the view, which
 * would only repeat it. */
#define START                                                                                      \
    "(async () => {"                                                                               \
    "  if (window.jQuery) jQuery.fx.off = true;"                                                   \
    "  Math.seedrandom(%u);"                                                                       \
    "  core.EPISODE_MAX_TIME = 1e9;"                                                               \
    "  core.startEpisodeReal();"                                                                   \
    "  core.clearTimer();"                                                                         \
    "  for (const id of ['reward-display', 'click-canvas'])"                                       \
    "    document.getElementById(id).style.display = 'none';"                                      \
    "  while (!WOB_TASK_READY) await new Promise(go => setTimeout(go, 20));"                       \
    "  const said = core.getUtterance();"                                                          \
    "  document.getElementById('query')?.setAttribute('aria-hidden', true);"                       \
    "  return said.utterance ?? said;"                                                             \
    "})()"
/* WOB_REWARD_GLOBAL is no use, as it decays with wall time. */
#define REWARD "window.WOB_DONE_GLOBAL === false ? null : Number(window.WOB_RAW_REWARD_GLOBAL) || 0"

static bool begin(HpWeb *web, const void *data, HpTab *tab, HpWebBrief *brief,
                  G_GNUC_UNUSED void **visit, GError **error)
{
    const Task *task = data;
    const char *origin = hp_web_server_get_origin(((Wob *)web)->server);
    g_autofree char *url = g_strdup_printf("%s/miniwob/%s.html", origin, task->page);
    g_autofree char *script = g_strdup_printf(START, task->seed);
    if (!hp_tab_go(tab, url, error) || !hp_tab_wait(tab, 0, error))
        return false;
    g_autoptr(json_t) said = hp_tab_evaluate(tab, script, error);
    if (!said) {
        g_prefix_error(error, "cannot start %s: ", task->page);
        return false;
    }
    brief->goal = hp_one_line_dup(json_string_value(said), MAX_GOAL);
    hp_web_values_add_quoted(brief->values, brief->goal);
    brief->settle_ms = hp_wob_expert_find(task->page) ? 0 : SETTLE_MS;
    return true;
}

/* A wrong answer gets 0 rather than -1, or else giving none would pay. */
static bool score(G_GNUC_UNUSED const void *task, HpTab *tab, G_GNUC_UNUSED void *visit,
                  HpStep *step, GError **error)
{
    g_autoptr(json_t) reward = hp_tab_evaluate(tab, REWARD, error);
    step->done = json_is_number(reward);
    step->reward = CLAMP(json_number_value(reward), 0, 1);
    step->success = step->reward == 1;
    return reward != NULL;
}

static bool advise(const void *task, const HpWebExpertView *situation, GPtrArray *advice)
{
    HpWobExpert *expert = hp_wob_expert_find(((const Task *)task)->page);
    if (expert)
        expert(situation, advice);
    return expert != NULL;
}

static const HpWebRules RULES = {500, 320, true, begin, score, NULL, advise};

static GStrv pages_new(const char *named)
{
    if (named)
        return g_strsplit(named, "+", -1);
    g_autoptr(GStrvBuilder) pages = g_strv_builder_new();
    for (size_t i = 0; hp_wob_expert_page(i); i++)
        g_strv_builder_add(pages, hp_wob_expert_page(i));
    return g_strv_builder_end(pages);
}

static bool add_tasks(Wob *wob, HpEnv *env, const char *path, GError **error)
{
    if (!*wob->pages)
        return hp_fail(error, HP_ERROR_USAGE, "tasks= names no page; write " USAGE);
    Task *task = wob->tasks = g_new(Task, g_strv_length(wob->pages) * N_SEEDS);
    for (char **page = wob->pages; *page; page++) {
        g_autofree char *file = g_strdup_printf("/miniwob/%s.html", *page);
        if (!g_hash_table_contains(wob->files, file))
            return hp_fail(error, HP_ERROR_USAGE, "%s has no page html%s", path, file);
        if (g_strv_contains((const char *const *)page + 1, *page))
            return hp_fail(error, HP_ERROR_USAGE, "tasks= names %s twice", *page);
        for (unsigned seed = 0; seed < N_SEEDS; seed++, task++) {
            const char *held_out = seed < N_HELD_OUT ? "test" : "validation";
            g_autofree char *id = g_strdup_printf("%s-%03u", *page, seed);
            *task = (Task){*page, seed};
            hp_env_add_task(env, seed < 2 * N_HELD_OUT ? held_out : "train", id, *page, task);
        }
    }
    return true;
}

static void close_wob(void *world)
{
    Wob *wob = world;
    hp_web_stop(&wob->web);
    hp_web_server_free(wob->server);
    g_clear_pointer(&wob->files, g_hash_table_unref);
    g_strfreev(wob->pages);
    g_free(wob->tasks);
    g_free(wob);
}

static void *open_wob(HpEnv *env, const char *argument, GError **error)
{
    g_auto(HpWebSettings) settings = {0};
    if (!hp_web_settings_read(&settings, argument, (const char *[]){"tasks", NULL}, USAGE, error))
        return NULL;
    if (!*settings.path) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "miniwob needs the folder or wheel of the miniwob package: " USAGE);
        return NULL;
    }
    Wob *wob = g_new0(Wob, 1);
    wob->web = (HpWeb){&RULES, settings.is_short, .is_repeatable = true};
    wob->pages = pages_new(g_hash_table_lookup(settings.values, "tasks"));
    hp_env_describe(env, hp_web_instruction(&wob->web), TURN_LIMIT);
    wob->files = hp_wob_files_load(settings.path, error);
    if (wob->files && add_tasks(wob, env, settings.path, error))
        wob->server = hp_web_server_start(hp_wob_files_serve, wob->files, error);
    if (wob->server &&
        hp_web_start(&wob->web, env, (const char *[]){hp_web_server_get_origin(wob->server), NULL},
                     error))
        return wob;
    close_wob(wob);
    return NULL;
}

const HpEnvOps hp_miniwob_ops = {
    .name = "miniwob",
    .usage = USAGE,
    .takes_path = true,
    .has_distinct_tasks = true,
    .open = open_wob,
    .close = close_wob,
    .state_dup = hp_web_episode_dup,
    HP_WEB_OPS,
};
