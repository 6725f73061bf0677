#include "env/own_agent/other_models.h"

#include "base/halt.h"
#include "chat/calls.h"
#include "net/curl.h"

#include <string.h>

#define COMPLETIONS "/chat/completions" /* with which an address's URL ends */
#define VERSION "/v1"                   /* with which a call's path starts */

enum { MAX_ANSWER_BYTES = 16 << 20, HTTP_BAD_GATEWAY = 502 };

GPtrArray *hp_other_models_new(const char *setting, GError **error)
{
    g_autoptr(GPtrArray) models = g_ptr_array_new_with_free_func((GDestroyNotify)hp_address_free);
    g_auto(GStrv) specs = g_strsplit_set(setting ? setting : "", " \t\n", -1);
    for (char **spec = specs; *spec; spec++) {
        if (!**spec)
            continue;
        g_autoptr(HpAddress) address = hp_is_hosted(*spec) ? hp_address_new(*spec, error) : NULL;
        if (!address && hp_is_hosted(*spec)) {
            g_prefix_error(error, "other_models: ");
            return NULL;
        }
        if (!address || !address->model || hp_other_models_find(models, address->model)) {
            g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                        "other_models names each model once, as URL#MODEL or "
                        "URL#MODEL,key=VARIABLE, with spaces between them");
            return NULL;
        }
        g_ptr_array_add(models, g_steal_pointer(&address));
    }
    return g_steal_pointer(&models);
}

const HpAddress *hp_other_models_find(const GPtrArray *models, const char *model)
{
    for (size_t i = 0; i < models->len; i++)
        if (g_strcmp0(((const HpAddress *)models->pdata[i])->model, model) == 0)
            return models->pdata[i];
    return NULL;
}

/* ---- A call ---- */

static size_t receive(const char *bytes, size_t size, size_t count, void *data)
{
    GString *body = g_string_append_len(data, bytes, (gssize)(size * count));
    return body->len <= MAX_ANSWER_BYTES ? size * count : 0;
}

static int is_halted(G_GNUC_UNUSED void *data, G_GNUC_UNUSED curl_off_t to_get,
                     G_GNUC_UNUSED curl_off_t got, G_GNUC_UNUSED curl_off_t to_send,
                     G_GNUC_UNUSED curl_off_t sent)
{
    return hp_halt_cuts();
}

static struct curl_slist *add_header(struct curl_slist *list, const char *name, const char *value)
{
    g_autofree char *line = g_strconcat(name, ": ", value, NULL);
    return curl_slist_append(list, line);
}

static struct curl_slist *headers_new(const json_t *call, const char *anthropic_key)
{
    struct curl_slist *list = add_header(NULL, "Content-Type", "application/json");
    json_t *given = json_object_get(call, "headers");
    for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at))
        list = add_header(list, json_object_iter_key(at),
                          json_string_value(json_object_iter_value(at)));
    return anthropic_key ? add_header(list, "x-api-key", anthropic_key) : list;
}

static char *body_dup(const HpAddress *address, const json_t *call)
{
    g_autoptr(json_t) body = json_copy(json_object_get(call, "body"));
    json_t *fields = address->fields;
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(body, json_object_iter_key(at));
        else
            json_object_set(body, json_object_iter_key(at), json_object_iter_value(at));
    }
    return hp_json_spaced_dup(body);
}

static json_t *answer_new(const HpAddress *address, long status, const char *type, const char *body)
{
    g_autofree char *masked = hp_address_mask_dup(address, body);
    return json_pack("{s:i, s:o, s:o}", "status", (int)status, "type",
                     hp_json_string_new(type ? type : "application/json"), "body",
                     hp_json_string_new(masked));
}

static json_t *failure_new(const HpAddress *address, const char *url, const char *cause)
{
    g_autofree char *message = g_strdup_printf("%s: %s", url, cause);
    g_autoptr(json_t) body =
        json_pack("{s:{s:o}}", "error", "message", hp_json_string_new(message));
    g_autofree char *text = hp_json_spaced_dup(body);
    return answer_new(address, HTTP_BAD_GATEWAY, NULL, text);
}

json_t *hp_other_model_ask(const HpAddress *address, const json_t *call, double timeout_seconds)
{
    const char *path = hp_json_get_string(call, "path") + strlen(VERSION);
    g_autofree char *url = g_strdup_printf(
        "%.*s%s", (int)(strlen(address->url) - strlen(COMPLETIONS)), address->url, path);
    bool is_anthropic = g_str_has_prefix(path, "/messages");
    g_autofree char *body = body_dup(address, call);
    g_autoptr(GString) answer = g_string_new(NULL);
    struct curl_slist *headers = headers_new(call, is_anthropic ? address->key : NULL);

    char detail[CURL_ERROR_SIZE];
    g_autoptr(CURL) curl = hp_curl_new(url, is_anthropic ? NULL : address->key, detail);
    if (address->is_loopback)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(1000 * timeout_seconds));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_halted);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    if (code != CURLE_OK)
        return failure_new(address, url, *detail ? detail : curl_easy_strerror(code));
    long status = 0;
    const char *type = NULL;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
    return answer_new(address, status, type, answer->str);
}
