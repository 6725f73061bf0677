/* A tab follows its page's events whenever it waits for a reply or for a load. */
#include "env/browser/tab.h"

#include "base/child.h"

#include <string.h>

#define OUTSIDE "That leads outside the site."
/* The fence keeps WebRTC from sending, but it would still open sockets to learn its routes. */
#define NO_WEBRTC "delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection;"
/* A navigation that the page has asked for may never start, and a long poll never ends. */
#define START_SECONDS 1
#define REQUEST_SECONDS 5

struct HpTab {
    HpChromium *chromium;
    HpChannel *channel;
    char *context, *frame, *url;
    unsigned n_moves;
    bool is_loading;
    int64_t start_deadline; /* of a navigation that was asked for; else 0 */
    GHashTable *requests;   /* the ids of those under way */
    char *failure;          /* why the last document didn't load */
    char *unreachable;      /* the URL in whose place an error page is shown */
    char *pop_up, *notice;
    GHashTable *typed;
};

static void set_text(char **field, const char *text)
{
    g_free(*field);
    *field = g_strdup(text);
}

/* ---- Events ---- */

static bool is_main(const HpTab *tab, const json_t *params)
{
    return !g_strcmp0(hp_json_get_string(params, "frameId"), tab->frame);
}

static bool holds(const json_t *params, const char *key, const char *value)
{
    return !g_strcmp0(hp_json_get_string(params, key), value);
}

static void on_requested(HpTab *tab, const json_t *params)
{
    const char *url = hp_json_get_string(params, "url");
    if (is_main(tab, params) && holds(params, "disposition", "currentTab") && !tab->is_loading &&
        url && g_str_has_prefix(url, "http"))
        tab->start_deadline = hp_deadline_in(START_SECONDS);
}

static void on_started(HpTab *tab, const json_t *params)
{
    if (is_main(tab, params)) {
        tab->is_loading = true;
        tab->start_deadline = 0;
    }
}

static void on_stopped(HpTab *tab, const json_t *params)
{
    if (is_main(tab, params))
        tab->is_loading = false;
}

static void on_moved(HpTab *tab, const json_t *params)
{
    if (!is_main(tab, params))
        return;
    set_text(&tab->url, hp_json_get_string(params, "url"));
    tab->start_deadline = 0;
    tab->n_moves++;
}

static void on_navigated(HpTab *tab, const json_t *params)
{
    const json_t *frame = json_object_get(params, "frame");
    if (!holds(frame, "id", tab->frame))
        return;
    set_text(&tab->unreachable, hp_json_get_string(frame, "unreachableUrl"));
    set_text(&tab->url, tab->unreachable ? tab->unreachable : hp_json_get_string(frame, "url"));
    tab->n_moves++;
    g_hash_table_remove_all(tab->typed);
    g_hash_table_remove_all(tab->requests);
}

/* The fence in chromium.c would stop the request too, but with an error page in place of this one.
 */
static void on_paused(HpTab *tab, const json_t *params)
{
    const char *url = hp_json_get_string(json_object_get(params, "request"), "url");
    json_t *answer = json_pack("{sO*}", "requestId", json_object_get(params, "requestId"));
    if (url && hp_chromium_allows(tab->chromium, url)) {
        hp_tab_post_take(tab, "Fetch.continueRequest", answer);
        return;
    }
    json_object_set_new(answer, "errorReason", json_string("Aborted"));
    hp_tab_post_take(tab, "Fetch.failRequest", answer);
    if (is_main(tab, params))
        hp_tab_set_notice(tab, OUTSIDE);
}

static void on_dialog(HpTab *tab, const json_t *params)
{
    const char *message = hp_json_get_string(params, "message");
    if (message && *message) {
        g_autofree char *notice = g_strconcat("The page said: ", message, NULL);
        hp_tab_set_notice(tab, notice);
    }
    hp_tab_post_take(tab, "Page.handleJavaScriptDialog", json_pack("{sb}", "accept", true));
}

static void on_pop_up(HpTab *tab, const json_t *params)
{
    if (json_is_true(json_object_get(params, "userGesture")))
        set_text(&tab->pop_up, hp_json_get_string(params, "url"));
}

static void on_request(HpTab *tab, const json_t *params)
{
    if (holds(params, "type", "XHR") || holds(params, "type", "Fetch") ||
        holds(params, "type", "Script"))
        g_hash_table_add(tab->requests, g_strdup(hp_json_get_string(params, "requestId")));
}

static void on_request_end(HpTab *tab, const json_t *params)
{
    g_hash_table_remove(tab->requests, hp_json_get_string(params, "requestId"));
    if (holds(params, "type", "Document"))
        set_text(&tab->failure, hp_json_get_string(params, "errorText"));
}

static const struct {
    const char *method;
    void (*handle)(HpTab *tab, const json_t *params);
} EVENTS[] = {
    {"Page.frameRequestedNavigation", on_requested},
    {"Page.frameStartedLoading", on_started},
    {"Page.frameStoppedLoading", on_stopped},
    {"Page.navigatedWithinDocument", on_moved},
    {"Page.frameNavigated", on_navigated},
    {"Page.javascriptDialogOpening", on_dialog},
    {"Page.windowOpen", on_pop_up},
    {"Fetch.requestPaused", on_paused},
    {"Network.requestWillBeSent", on_request},
    {"Network.loadingFinished", on_request_end},
    {"Network.loadingFailed", on_request_end},
};

static json_t *receive(HpTab *tab, int64_t deadline, GError **error)
{
    json_t *message = hp_channel_receive(tab->channel, deadline, error);
    for (size_t i = 0; message && i < G_N_ELEMENTS(EVENTS); i++)
        if (holds(message, "method", EVENTS[i].method))
            EVENTS[i].handle(tab, json_object_get(message, "params"));
    return message;
}

/* ---- Commands ---- */

void hp_tab_post_take(HpTab *tab, const char *method, json_t *params)
{
    hp_channel_send_take(tab->channel, false, method, params);
}

json_t *hp_tab_call_take(HpTab *tab, const char *method, json_t *params, GError **error)
{
    int64_t deadline = hp_chromium_deadline(tab->chromium);
    json_int_t id = hp_channel_send_take(tab->channel, false, method, params);
    for (;;) {
        g_autoptr(json_t) message = receive(tab, deadline, error);
        if (!message)
            return NULL;
        if (json_integer_value(json_object_get(message, "id")) == id)
            return hp_devtools_result_dup(message, error);
    }
}

bool hp_tab_do_take(HpTab *tab, const char *method, json_t *params, GError **error)
{
    g_autoptr(json_t) result = hp_tab_call_take(tab, method, params, error);
    return result != NULL;
}

json_t *hp_tab_evaluate(HpTab *tab, const char *script, GError **error)
{
    json_t *params =
        json_pack("{ss sb sb}", "expression", script, "returnByValue", true, "awaitPromise", true);
    g_autoptr(json_t) answer = hp_tab_call_take(tab, "Runtime.evaluate", params, error);
    if (!answer)
        return NULL;
    const json_t *result = json_object_get(answer, "result");
    if (json_object_get(answer, "exceptionDetails")) {
        const char *thrown = hp_json_get_string(result, "description");
        thrown = thrown ? thrown : "an exception";
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%.*s", (int)strcspn(thrown, "\n"), thrown);
        return NULL;
    }
    json_t *value = json_object_get(result, "value");
    return value ? json_incref(value) : json_null();
}

/* ---- Loading ---- */

bool hp_tab_go(HpTab *tab, const char *url, GError **error)
{
    const char *base = hp_chromium_allows(tab->chromium, tab->url) ? tab->url : NULL;
    g_autofree char *whole =
        g_uri_resolve_relative(base, url, G_URI_FLAGS_PARSE_RELAXED | G_URI_FLAGS_ENCODED, NULL);
    if (!whole || !hp_chromium_allows(tab->chromium, whole)) {
        hp_tab_set_notice(tab, OUTSIDE);
        return true;
    }
    g_autoptr(json_t) result =
        hp_tab_call_take(tab, "Page.navigate", json_pack("{ss}", "url", whole), error);
    set_text(&tab->failure, hp_json_get_string(result, "errorText"));
    return result != NULL;
}

void hp_tab_watch_requests(HpTab *tab)
{
    hp_tab_post_take(tab, "Network.enable", json_pack("{si}", "maxTotalBufferSize", 1));
}

/* Lets the tasks that an input has queued run, such as a form's submission. The script is refused
 * if its page goes meanwhile, which does as well. */
static bool yield_to_page(HpTab *tab, unsigned pause_ms, GError **error)
{
    g_autofree char *script = g_strdup_printf("new Promise(go => setTimeout(go, %u))", pause_ms);
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) value = hp_tab_evaluate(tab, script, &cause);
    if (value || cause->code == HP_ERROR_INPUT)
        return true;
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

static bool wait_for_load(HpTab *tab, int64_t deadline, GError **error)
{
    int64_t request_deadline = hp_deadline_in(REQUEST_SECONDS);
    for (;;) {
        int64_t until =
            MAX(tab->start_deadline, g_hash_table_size(tab->requests) ? request_deadline : 0);
        if (!tab->is_loading && g_get_monotonic_time() >= until)
            break;
        g_autoptr(GError) cause = NULL;
        g_autoptr(json_t) message = receive(tab, tab->is_loading ? deadline : until, &cause);
        if (!message && (tab->is_loading || cause->code != HP_ERROR_LIMIT)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
    }
    g_hash_table_remove_all(tab->requests);
    return true;
}

/* An HTTP error with no body also shows an error page, but there the site has answered. */
static bool check_reached(const HpTab *tab, GError **error)
{
    if (!tab->unreachable || !g_strcmp0(tab->failure, "net::ERR_HTTP_RESPONSE_CODE_FAILURE"))
        return true;
    return hp_fail(error, HP_ERROR_IO, "cannot load %s: %s", tab->unreachable,
                   tab->failure ? tab->failure : "no answer");
}

bool hp_tab_wait(HpTab *tab, unsigned pause_ms, GError **error)
{
    int64_t deadline = hp_chromium_deadline(tab->chromium);
    if (!yield_to_page(tab, pause_ms, error) || !wait_for_load(tab, deadline, error))
        return false;
    g_autofree char *pop_up = g_steal_pointer(&tab->pop_up);
    if (pop_up && !(hp_tab_go(tab, pop_up, error) && yield_to_page(tab, 0, error) &&
                    wait_for_load(tab, deadline, error)))
        return false;
    return check_reached(tab, error);
}

/* ---- The tab ---- */

/* Asks the browser for something that it answers with the id under `key`. */
static char *create(HpTab *tab, const char *method, json_t *params, const char *key, GError **error)
{
    g_autoptr(json_t) result = hp_channel_ask_take(tab->channel, method, params, error);
    if (result && !hp_json_get_string(result, key))
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "the browser gave no %s", key);
    return g_strdup(hp_json_get_string(result, key));
}

static bool attach(HpTab *tab, int width, int height, GError **error)
{
    tab->context = create(tab, "Target.createBrowserContext", NULL, "browserContextId", error);
    if (!tab->context)
        return false;
    hp_channel_send_take(
        tab->channel, true, "Browser.setDownloadBehavior",
        json_pack("{ss ss}", "behavior", "deny", "browserContextId", tab->context));
    json_t *target = json_pack("{ss ss si si}", "url", "about:blank", "browserContextId",
                               tab->context, "width", width, "height", height);
    /* A page's main frame has its target's id. */
    if (!(tab->frame = create(tab, "Target.createTarget", target, "targetId", error)))
        return false;
    json_t *flat = json_pack("{ss sb}", "targetId", tab->frame, "flatten", true);
    g_autofree char *session = create(tab, "Target.attachToTarget", flat, "sessionId", error);
    hp_channel_attach(tab->channel, session);
    return session != NULL;
}

HpTab *hp_tab_new(HpChromium *chromium, int width, int height, GError **error)
{
    g_autoptr(HpTab) tab = g_new(HpTab, 1);
    *tab = (HpTab){chromium, hp_chromium_connect(chromium, error), .url = g_strdup("about:blank"),
                   .requests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                   .typed = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    if (!tab->channel || !attach(tab, width, height, error))
        return NULL;
    hp_tab_post_take(tab, "Inspector.enable", NULL);
    hp_tab_post_take(tab, "Emulation.setFocusEmulationEnabled", json_pack("{sb}", "enabled", true));
    hp_tab_post_take(tab, "Page.addScriptToEvaluateOnNewDocument",
                     json_pack("{ss}", "source", NO_WEBRTC));
    json_t *documents = json_pack("{s[{ss}]}", "patterns", "resourceType", "Document");
    hp_tab_post_take(tab, "Fetch.enable", documents);
    /* The page's own process answers this, so its blank start is then over, and the end of that
     * load can't pass for the end of the next. */
    return hp_tab_do_take(tab, "Page.enable", NULL, error) ? g_steal_pointer(&tab) : NULL;
}

void hp_tab_free(HpTab *tab)
{
    if (!tab)
        return;
    if (tab->context)
        hp_channel_send_take(tab->channel, true, "Target.disposeBrowserContext",
                             json_pack("{ss}", "browserContextId", tab->context));
    hp_channel_free(tab->channel);
    char *texts[] = {tab->context,     tab->frame,  tab->url,   tab->failure,
                     tab->unreachable, tab->pop_up, tab->notice};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_hash_table_unref(tab->requests);
    g_hash_table_unref(tab->typed);
    g_free(tab);
}

bool hp_tab_is_alive(const HpTab *tab)
{
    return hp_channel_is_alive(tab->channel);
}

const char *hp_tab_get_url(const HpTab *tab)
{
    return tab->url;
}

unsigned hp_tab_count_moves(const HpTab *tab)
{
    return tab->n_moves;
}

void hp_tab_set_notice(HpTab *tab, const char *notice)
{
    set_text(&tab->notice, notice);
}

char *hp_tab_steal_notice(HpTab *tab)
{
    return g_steal_pointer(&tab->notice);
}

const char *hp_tab_get_typed(const HpTab *tab, int node)
{
    return g_hash_table_lookup(tab->typed, GINT_TO_POINTER(node));
}

void hp_tab_set_typed(HpTab *tab, int node, const char *text)
{
    g_hash_table_insert(tab->typed, GINT_TO_POINTER(node), g_strdup(text));
}
