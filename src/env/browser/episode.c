/* A page can't be copied, so a copy of an episode holds only what the agent has seen and done. That
 * answers every question about it. To be stepped, it takes over the tab of a freed episode with the
 * same past, or else plays that past again in a new tab. */
#include "env/browser/episode.h"

#include "env/browser/input.h"

#include <string.h>

enum { MAX_PARKED = 12, MAX_READS = 20, MAX_NOTICE = 300 };

typedef struct {
    HpWeb *web;
    const void *task;
    HpWebBrief *brief; /* shared with its copies, as is the page */
    HpWebPage *page;
    HpPagePart part;
    GPtrArray *history;
    bool has_asked;
    char *observation;
    GPtrArray *actions, *advice; /* NULL until they are asked for */
    HpTab *tab;
    void *visit;
} Episode;

static GPtrArray *strings_new(void)
{
    return g_ptr_array_new_null_terminated(1, g_free, TRUE);
}

static void add_copies(GPtrArray *to, const GPtrArray *from)
{
    for (size_t i = 0; i < from->len; i++)
        g_ptr_array_add(to, g_strdup(from->pdata[i]));
}

static void brief_clear(void *data)
{
    HpWebBrief *brief = data;
    g_free(brief->goal);
    g_free(brief->answer);
    g_free(brief->way_home);
    g_ptr_array_unref(brief->values);
    g_ptr_array_unref(brief->answer_values);
}

static void close_tab(Episode *episode)
{
    g_clear_pointer(&episode->tab, hp_tab_free);
    if (episode->visit)
        episode->web->rules->visit_free(g_steal_pointer(&episode->visit));
}

static void forget_lists(Episode *episode)
{
    g_clear_pointer(&episode->actions, g_ptr_array_unref);
    g_clear_pointer(&episode->advice, g_ptr_array_unref);
}

static void episode_destroy(Episode *episode)
{
    if (!episode)
        return;
    close_tab(episode);
    forget_lists(episode);
    g_atomic_rc_box_release_full(episode->brief, brief_clear);
    hp_page_release(episode->page);
    g_ptr_array_unref(episode->history);
    g_free(episode->observation);
    g_free(episode);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Episode, episode_destroy)

/* ---- Looking ---- */

static char *view_dup(const Episode *episode)
{
    return hp_view_dup(episode->page, episode->part, episode->web->is_short);
}

/* Reads the page until it stays the same, or for long enough. A read is refused if its document
 * goes meanwhile. */
static bool look(Episode *episode, GError **error)
{
    unsigned settle_ms = episode->brief->settle_ms;
    g_autofree char *last = NULL;
    for (size_t n_reads = 1;; n_reads++) {
        g_autoptr(GError) cause = NULL;
        HpWebPage *page = hp_page_read(episode->tab, &cause);
        if (!page && (cause->code != HP_ERROR_INPUT || n_reads == MAX_READS)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
        if (page) {
            hp_page_release(episode->page);
            episode->page = page;
            episode->part = hp_view_part(page, episode->part.index);
            g_autofree char *earlier = last;
            last = view_dup(episode);
            if (!settle_ms || !g_strcmp0(earlier, last) || n_reads == MAX_READS)
                return true;
        }
        if (!hp_tab_wait(episode->tab, settle_ms, error))
            return false;
    }
}

static const char *observe_take(Episode *episode, char *observation)
{
    g_free(episode->observation);
    return episode->observation = observation;
}

static Episode *episode_begin(HpWeb *web, const void *task, GError **error)
{
    g_autoptr(Episode) episode = g_new(Episode, 1);
    *episode = (Episode){web, task, g_atomic_rc_box_new(HpWebBrief), .history = strings_new()};
    *episode->brief = (HpWebBrief){.values = strings_new(), .answer_values = strings_new()};
    episode->tab = hp_tab_new(web->chromium, web->rules->width, web->rules->height, error);
    if (!episode->tab ||
        !web->rules->begin(web, task, episode->tab, episode->brief, &episode->visit, error) ||
        !look(episode, error))
        return NULL;
    g_free(hp_tab_steal_notice(episode->tab));
    g_autofree char *view = view_dup(episode);
    observe_take(episode, g_strdup_printf("Task: %s\n%s", episode->brief->goal, view));
    return g_steal_pointer(&episode);
}

/* ---- Acting ---- */

/* The part's last item is brought into sight, as some pages load more only then. */
static bool scroll(Episode *episode, bool is_down, GError **error)
{
    HpPagePart part = episode->part;
    if (part.index == (is_down ? part.n_parts - 1 : 0))
        return hp_input_scroll_to_end(episode->tab, is_down, error);
    episode->part = part = hp_view_part(episode->page, is_down ? part.index + 1 : part.index - 1);
    while (hp_page_get_item(episode->page, --part.end)->kind == HP_ITEM_OPTION)
        ;
    return hp_input_reveal(episode->tab, hp_page_get_item(episode->page, part.end)->node, error);
}

/* An action that the page refuses is the agent's mistake, and no error. */
static bool act(Episode *episode, HpWebAction action, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (action.verb == HP_VERB_GOTO)
        hp_tab_go(episode->tab, action.text, &cause);
    else if (action.item)
        hp_web_action_perform(episode->tab, action, &cause);
    else
        scroll(episode, action.verb == HP_VERB_SCROLL_DOWN, &cause);
    if (cause && cause->code != HP_ERROR_INPUT) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    if (cause)
        hp_tab_set_notice(episode->tab, "That is out of reach.");
    return hp_tab_wait(episode->tab, 0, error);
}

/* `before` is the last view if this is still the same page, and else NULL. */
static char *report_dup(const Episode *episode, const char *notice, const char *before)
{
    g_autofree char *view = view_dup(episode);
    g_autofree char *line = hp_one_line_dup(notice, MAX_NOTICE);
    bool is_cut = episode->web->is_short && before;
    if (is_cut && notice && g_str_equal(before, view))
        return g_steal_pointer(&line);
    g_autofree char *shown = is_cut ? hp_view_changes_dup(before, view) : g_strdup(view);
    return g_strconcat(line, notice ? "\n" : "", shown, NULL);
}

/* What is said in answer to an action that doesn't reach the page, or else NULL. */
static const char *answer(Episode *episode, HpVerb verb)
{
    if (verb == HP_VERB_ASK) {
        episode->has_asked = episode->brief->answer != NULL;
        return episode->has_asked ? episode->brief->answer : "Nobody answers.";
    }
    if (verb == HP_VERB_GOTO && episode->web->rules->is_one_page)
        return "The task is on this page.";
    return verb == HP_VERB_NONE ? "That is no action on this page." : NULL;
}

static bool play(Episode *episode, const char *line, HpStep *step, GError **error)
{
    const HpWebRules *rules = episode->web->rules;
    g_ptr_array_add(episode->history, g_strdup(line));
    forget_lists(episode);
    g_autofree char *before = view_dup(episode);
    HpWebAction action = hp_web_action_parse(episode->page, line);
    const char *said = answer(episode, action.verb);
    if (said) {
        step->observation = observe_take(episode, report_dup(episode, said, before));
        return true;
    }
    unsigned n_moves = hp_tab_count_moves(episode->tab);
    if (!act(episode, action, error))
        return false;
    bool has_moved = hp_tab_count_moves(episode->tab) != n_moves;
    if (has_moved)
        episode->part.index = 0;
    if (!look(episode, error) ||
        !rules->score(episode->task, episode->tab, episode->visit, step, error))
        return false;
    g_autofree char *notice = hp_tab_steal_notice(episode->tab);
    step->observation =
        observe_take(episode, step->done && rules->is_one_page
                                  ? g_strdup("The task is over.")
                                  : report_dup(episode, notice, has_moved ? NULL : before));
    return true;
}

/* ---- Restoring a state ---- */

static bool share_past(const Episode *a, const Episode *b)
{
    return a->task == b->task && g_strv_equal((const char *const *)a->history->pdata,
                                              (const char *const *)b->history->pdata);
}

static Episode *unpark(const Episode *like)
{
    HpWeb *web = like->web;
    Episode *found = NULL;
    pthread_mutex_lock(&web->lock);
    for (GList *link = web->parked.head; link && !found; link = link->next)
        if (share_past(link->data, like) && hp_tab_is_alive(((Episode *)link->data)->tab))
            found = link->data;
    g_queue_remove(&web->parked, found);
    pthread_mutex_unlock(&web->lock);
    return found;
}

static Episode *replay(const Episode *like, GError **error)
{
    g_autoptr(Episode) twin = episode_begin(like->web, like->task, error);
    HpStep step = {0};
    for (size_t i = 0; twin && !step.done && i < like->history->len; i++)
        if (!play(twin, like->history->pdata[i], &step, error))
            return NULL;
    if (!step.done)
        return g_steal_pointer(&twin);
    g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "a replay of the episode ended early");
    return NULL;
}

static bool take_over_tab(Episode *episode, GError **error)
{
    close_tab(episode);
    g_autoptr(Episode) twin = unpark(episode);
    if (!twin && !(twin = replay(episode, error)))
        return false;
    g_autofree char *expected = view_dup(episode), *found = view_dup(twin);
    if (strcmp(expected, found) || strcmp(episode->observation, twin->observation))
        return hp_fail(error, HP_ERROR_INPUT, "a replay of %u actions led to another page",
                       episode->history->len);
    episode->tab = g_steal_pointer(&twin->tab);
    episode->visit = g_steal_pointer(&twin->visit);
    hp_page_release(episode->page);
    episode->page = g_steal_pointer(&twin->page);
    episode->part = twin->part;
    return true;
}

/* ---- The environment's operations ---- */

bool hp_web_start(HpWeb *web, HpEnv *env, const char *const *origins, GError **error)
{
    hp_env_add_traits(env, HP_ENV_WAITS | (web->is_repeatable ? 0 : HP_ENV_HAS_EFFECTS));
    web->chromium = hp_chromium_start(origins, hp_env_get_settings(env)->timeout_seconds, error);
    if (web->chromium)
        pthread_mutex_init(&web->lock, NULL);
    return web->chromium != NULL;
}

void hp_web_stop(HpWeb *web)
{
    if (!web->chromium)
        return;
    g_queue_clear_full(&web->parked, (GDestroyNotify)episode_destroy);
    g_clear_pointer(&web->chromium, hp_chromium_free);
    pthread_mutex_destroy(&web->lock);
}

const char *hp_web_instruction(const HpWeb *web)
{
    if (web->is_short)
        return "Do the task in the browser, one action a turn.";
    return "Do the task in the browser, one action a turn. A page shows [button], ( ) box, "
           "Field: \"text\" and Menu: <choice>. The actions are: click NAME; type FIELD: TEXT; "
           "select MENU: OPTION; clear FIELD; submit FIELD; scroll down; scroll up; goto URL; ask "
           "QUESTION.";
}

void *hp_web_episode_new(const void *world, G_GNUC_UNUSED const char *id, const void *task,
                         G_GNUC_UNUSED uint64_t seed, HpStep *first, GError **error)
{
    Episode *episode = episode_begin((HpWeb *)world, task, error);
    first->observation = episode ? episode->observation : NULL;
    return episode;
}

/* A crash that came between two steps costs nothing where the past can be played again. */
bool hp_web_episode_step(void *data, const char *action, HpStep *step, GError **error)
{
    Episode *episode = data;
    g_autofree char *line = hp_one_line_dup(action, HP_MAX_ACTION_CHARACTERS);
    bool needs_tab =
        episode->web->is_repeatable && !(episode->tab && hp_tab_is_alive(episode->tab));
    bool ok = (!needs_tab || take_over_tab(episode, error)) && play(episode, line, step, error);
    if (!ok || step->done)
        close_tab(episode);
    return ok;
}

void *hp_web_episode_dup(const void *data, G_GNUC_UNUSED GError **error)
{
    const Episode *episode = data;
    Episode *copy = g_new(Episode, 1);
    *copy = (Episode){episode->web,
                      episode->task,
                      g_atomic_rc_box_acquire(episode->brief),
                      hp_page_acquire(episode->page),
                      episode->part,
                      strings_new(),
                      episode->has_asked,
                      .observation = g_strdup(episode->observation)};
    add_copies(copy->history, episode->history);
    return copy;
}

void hp_web_episode_free(void *data)
{
    Episode *episode = data;
    HpWeb *web = episode->web;
    if (episode->tab && web->is_repeatable) {
        pthread_mutex_lock(&web->lock);
        g_queue_push_head(&web->parked, episode);
        episode = web->parked.length > MAX_PARKED ? g_queue_pop_tail(&web->parked) : NULL;
        pthread_mutex_unlock(&web->lock);
    }
    episode_destroy(episode);
}

const char *hp_web_episode_get_goal(const void *episode)
{
    return ((const Episode *)episode)->brief->goal;
}

/* Each of `items` once, and only if it is among `allowed` where that is given. */
static GPtrArray *distinct_new(const GPtrArray *items, GPtrArray *allowed)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *kept = strings_new();
    for (size_t i = 0; i < items->len; i++)
        if (g_hash_table_add(seen, items->pdata[i]) &&
            (!allowed || g_strv_contains((const char *const *)allowed->pdata, items->pdata[i])))
            g_ptr_array_add(kept, g_strdup(items->pdata[i]));
    return kept;
}

const char *const *hp_web_episode_get_actions(void *data)
{
    Episode *episode = data;
    if (episode->actions)
        return (const char *const *)episode->actions->pdata;
    const HpWebBrief *brief = episode->brief;
    g_autoptr(GPtrArray) values = g_ptr_array_new(), all = strings_new();
    g_ptr_array_extend(values, brief->values, NULL, NULL);
    if (episode->has_asked)
        g_ptr_array_extend(values, brief->answer_values, NULL, NULL);
    hp_web_actions_list(episode->page, episode->part, values, all);
    if (brief->answer && !episode->has_asked)
        hp_web_actions_add(all, "ask", "user", NULL);
    if (brief->way_home)
        g_ptr_array_add(all, g_strdup(brief->way_home));
    if (!all->len)
        hp_web_actions_add(all, "scroll", "down", NULL);
    episode->actions = distinct_new(all, NULL);
    return (const char *const *)episode->actions->pdata;
}

const char *const *hp_web_episode_get_expert(void *data)
{
    Episode *episode = data;
    const char *const *actions = hp_web_episode_get_actions(episode);
    if (!episode->advice) {
        HpWebExpertView situation = {episode->brief, episode->page, episode->history,
                                     episode->actions, episode->has_asked};
        g_autoptr(GPtrArray) all = strings_new();
        if (!episode->web->rules->advise(episode->task, &situation, all))
            return NULL;
        episode->advice = distinct_new(all, episode->actions);
        if (!episode->advice->len)
            g_ptr_array_add(episode->advice, g_strdup(actions[0]));
    }
    return (const char *const *)episode->advice->pdata;
}
