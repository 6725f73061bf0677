#include "report/viewer.h"

#include "env/browser/chromium.h"
#include "support/files.h"

enum { TIMEOUT_SECONDS = 240 };

struct Viewer {
    HpChromium *chromium;
    HpChannel *channel;
    char *url;
    GString *complaints;
    bool has_loaded;
};

static json_t *receive(Viewer *viewer)
{
    static const char *const complaints[] = {
        "Runtime.consoleAPICalled", "Runtime.exceptionThrown",      "Log.entryAdded",
        "Network.webSocketCreated", "Page.javascriptDialogOpening", NULL};
    g_autoptr(GError) error = NULL;
    json_t *message =
        hp_channel_receive(viewer->channel, hp_chromium_deadline(viewer->chromium), &error);
    g_assert_no_error(error);
    const char *method = hp_json_get_string(message, "method");
    const char *url =
        hp_json_get_string(json_object_get(json_object_get(message, "params"), "request"), "url");
    viewer->has_loaded |= g_strcmp0(method, "Page.loadEventFired") == 0;
    if (url ? g_strcmp0(url, viewer->url) != 0 : method && g_strv_contains(complaints, method)) {
        g_autofree char *text = json_dumps(message, 0);
        g_string_append_printf(viewer->complaints, "%s\n", text);
    }
    return message;
}

static json_t *call_take(Viewer *viewer, const char *method, json_t *params)
{
    json_int_t id = hp_channel_send_take(viewer->channel, false, method, params);
    while (true) {
        g_autoptr(json_t) message = receive(viewer);
        if (json_integer_value(json_object_get(message, "id")) != id)
            continue;
        g_autoptr(GError) error = NULL;
        json_t *result = hp_devtools_result_dup(message, &error);
        g_assert_no_error(error);
        return result;
    }
}

void viewer_send(Viewer *viewer, const char *method, const char *quoted)
{
    json_decref(call_take(viewer, method, hp_test_json(quoted)));
}

Viewer *viewer_new(void)
{
    g_autoptr(GError) error = NULL;
    Viewer *viewer = g_new0(Viewer, 1);
    viewer->complaints = g_string_new(NULL);
    viewer->chromium = hp_chromium_start((const char *[]){NULL}, TIMEOUT_SECONDS, &error);
    g_assert_no_error(error);
    viewer->channel = hp_chromium_connect(viewer->chromium, NULL);
    g_autoptr(json_t) target = hp_channel_ask_take(viewer->channel, "Target.createTarget",
                                                   json_pack("{s:s}", "url", "about:blank"), NULL);
    g_autoptr(json_t) session = hp_channel_ask_take(
        viewer->channel, "Target.attachToTarget",
        json_pack("{s:O, s:b}", "targetId", json_object_get(target, "targetId"), "flatten", true),
        NULL);
    hp_channel_attach(viewer->channel, hp_json_get_string(session, "sessionId"));
    static const char *const methods[] = {"Page.enable", "Runtime.enable", "Log.enable",
                                          "Network.enable"};
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        viewer_send(viewer, methods[i], "{}");
    viewer_send(viewer, "Emulation.setDeviceMetricsOverride",
                "{'width': 1200, 'height': 700, 'deviceScaleFactor': 1, 'mobile': false}");
    return viewer;
}

void viewer_free(Viewer *viewer)
{
    hp_channel_free(viewer->channel);
    hp_chromium_free(viewer->chromium);
    g_string_free(viewer->complaints, TRUE);
    g_free(viewer->url);
    g_free(viewer);
}

void viewer_open(Viewer *viewer, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_free(viewer->url);
    viewer->url = g_filename_to_uri(path, NULL, NULL);
    json_decref(call_take(viewer, "Page.navigate", json_pack("{s:s}", "url", viewer->url)));
    for (viewer->has_loaded = false; !viewer->has_loaded;)
        json_decref(receive(viewer));
}

void viewer_press(Viewer *viewer, const char *keys)
{
    g_auto(GStrv) names = g_strsplit(keys, " ", -1);
    for (char **name = names; *name; name++) {
        bool is_enter = g_str_equal(*name, "Enter");
        const char *text = is_enter ? "\r" : strlen(*name) == 1 ? *name : "";
        int code = is_enter ? '\r' : g_str_equal(*name, "Tab") ? '\t' : 0;
        json_decref(call_take(viewer, "Input.dispatchKeyEvent",
                              json_pack("{s:s, s:s, s:s, s:i}", "type", "keyDown", "key", *name,
                                        "text", text, "windowsVirtualKeyCode", code)));
    }
}

/* It first lets the page handle the events that are waiting, such as the opening of a details
 * element. */
json_t *viewer_ask(Viewer *viewer, const char *expression)
{
    g_autofree char *script = g_strdup_printf(
        "new Promise((go) => setTimeout(go)).then(() => {"
        "  const all = (selector) => [...document.querySelectorAll(selector)];"
        "  const one = (selector) => document.querySelector(selector); return %s; })",
        expression);
    g_autoptr(json_t) result = call_take(viewer, "Runtime.evaluate",
                                         json_pack("{s:s, s:b, s:b}", "expression", script,
                                                   "awaitPromise", true, "returnByValue", true));
    if (json_object_get(result, "exceptionDetails"))
        g_error("%s threw %s\n%s", expression, json_dumps(result, 0), viewer->complaints->str);
    return json_incref(json_object_get(json_object_get(result, "result"), "value"));
}

void viewer_assert(Viewer *viewer, const char *expression)
{
    g_autoptr(json_t) value = viewer_ask(viewer, expression);
    if (!json_is_true(value))
        g_error("not true on the page: %s\n%s", expression, viewer->complaints->str);
}

void viewer_follow(Viewer *viewer, const char *fragment)
{
    g_autofree char *expression = g_strdup_printf(
        "new Promise((go) => { onhashchange = () => go(true); location.hash = '%s'; })", fragment);
    viewer_assert(viewer, expression);
}

const char *viewer_get_complaints(Viewer *viewer)
{
    viewer_assert(viewer, "true");
    return viewer->complaints->str;
}
