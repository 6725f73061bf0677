/* What other programs send to an environment's client or server. The only sockets are those of a
 * server in this process. */
#include "fuzz.h"
#include "play.h"

#include "env/browser/action.h"
#include "env/kitchen.h"
#include "env/openenv/mapping.h"
#include "env/outside/outside.h"
#include "env/protocol.h"
#include "net/websocket.h"
#include "support/support.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

/* ---- A server that answers each connection with the input ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GString *payload;

static GString *response_new(const char *head)
{
    const char *key = strstr(head, "-Key: ");
    if (!key)
        return g_string_new("HTTP/1.0 200 OK\r\n\r\n");
    g_autofree char *salted = g_strdup_printf("%.24s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key + 6);
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
    g_checksum_update(sum, (const guchar *)salted, -1);
    guchar digest[20];
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    g_autofree char *accept = g_base64_encode(digest, sizeof digest);
    GString *response = g_string_new(NULL);
    g_string_printf(response, "HTTP/1.1 101 \r\nSec-WebSocket-Accept: %s\r\n\r\n", accept);
    return response;
}

static void *serve(void *listener)
{
    for (int client; (client = accept(GPOINTER_TO_INT(listener), NULL, NULL)) >= 0; close(client)) {
        char head[1024] = "";
        g_assert_cmpint(recv(client, head, sizeof head - 1, 0), >, 0);
        g_autoptr(GString) response = response_new(head);
        pthread_mutex_lock(&lock);
        g_string_append_len(response, payload->str, (gssize)payload->len);
        pthread_mutex_unlock(&lock);
        send(client, response->str, response->len, MSG_NOSIGNAL);
        shutdown(client, SHUT_WR);
        while (recv(client, head, sizeof head, 0) > 0)
            ;
    }
    return NULL;
}

/* Returns the server's URL. */
static const char *offer(const char *bytes, size_t size_bytes)
{
    static char *url;
    if (!url) {
        int port = 0, listener = hp_test_bind(&port);
        pthread_t thread;
        payload = g_string_new(NULL);
        g_setenv("no_proxy", "*", true);
        g_assert_cmpint(listen(listener, 4), ==, 0);
        g_assert_cmpint(pthread_create(&thread, NULL, serve, GINT_TO_POINTER(listener)), ==, 0);
        pthread_detach(thread);
        url = g_strdup_printf("http://127.0.0.1:%d", port);
    }
    pthread_mutex_lock(&lock);
    g_string_append_len(g_string_truncate(payload, 0), bytes, (gssize)size_bytes);
    pthread_mutex_unlock(&lock);
    return url;
}

/* ---- WebSocket frames ---- */

/* By RFC 6455, section 5.2. NULL where the frames end, close or are masked. */
static GString *next_message_new(const guchar **at, const guchar *end)
{
    g_autoptr(GString) message = g_string_new(NULL);
    while (end - *at >= 2) {
        unsigned first = *(*at)++;
        uint64_t size = *(*at)++;
        int n_length = size == 126 ? 2 : size == 127 ? 8 : 0;
        if (size > 127 || end - *at < n_length)
            return NULL;
        for (int i = 0; i < n_length; i++)
            size = (i ? size << 8 : 0) | *(*at)++;
        if (size > (uint64_t)(end - *at) || first % 16 == 8)
            return NULL;
        if (first % 16 < 8)
            g_string_append_len(message, (const char *)*at, (gssize)size);
        *at += size;
        if (first % 16 < 8 && first >= 128)
            return g_steal_pointer(&message);
    }
    return NULL;
}

static bool check_frames(const char *bytes, size_t size_bytes)
{
    enum { MAX_UNCLAIMED = 16 };
    int64_t deadline = g_get_monotonic_time() + 600 * G_TIME_SPAN_SECOND;
    GError *error = NULL;
    g_autoptr(HpWebSocket) socket = hp_websocket_open(offer(bytes, size_bytes), deadline, &error);
    g_assert_no_error(error);
    const guchar *at = (const guchar *)bytes, *end = at + size_bytes;
    for (size_t n = 0; n < MAX_UNCLAIMED; n++) {
        g_autoptr(GString) expected = next_message_new(&at, end);
        g_autoptr(GString) message = hp_websocket_receive(socket, deadline, &error);
        /* wslay refuses more than that reader does, such as reserved bits and text that is no
         * UTF-8. */
        g_assert_true(expected || !message);
        if (!hp_fuzz_outcome(message, &error, NULL))
            return n > 0;
        g_assert_true(g_string_equal(message, expected));
    }
    return true;
}

static void add_frames(GPtrArray *seeds)
{
    static const char frames[] = "\x81\x02hi\x01\x03one\x89\x01?\x00\x03two\x8a\x00"
                                 "\x80\x05three\x88\x06\x03\xe8over";
    g_ptr_array_add(seeds, g_string_new_len(frames, sizeof frames - 1));
}

/* ---- OpenEnv: settings, a schema, an observation and an action, a line each ---- */

static char **openenv_lines;

static void *open_mapped(HpEnv *env, const char *argument, GError **error)
{
    g_autoptr(HpMapping) mapping = hp_mapping_new(env, argument, error);
    if (!mapping)
        return NULL;
    g_assert_true(mapping->n_tasks >= 10 && mapping->n_sessions >= 1);
    g_autoptr(json_t) observation = json_loads(openenv_lines[2], 0, NULL);
    g_autoptr(json_t) view = hp_mapping_view_new(mapping, observation, true);
    const char *shown = hp_json_get_string(view, "observation");
    g_assert_nonnull(shown);
    g_autoptr(json_t) one_less = json_deep_copy(observation);
    json_object_del(json_object_get(one_less, "metadata"), "solution");
    json_object_del(one_less, "solution");
    g_autoptr(json_t) innocent = hp_mapping_view_new(mapping, one_less, true);
    if (!mapping->shown)
        g_assert_cmpstr(hp_json_get_string(innocent, "observation"), ==, shown);
    g_autoptr(json_t) action = hp_mapping_action_new(mapping, openenv_lines[3]);
    g_assert_true(json_is_object(action) || (!action && mapping->form != HP_ACTION_FIELD));
    hp_env_describe(env, "", 1);
    hp_env_add_task(env, "train", "task", "kind", NULL);
    return g_new0(char, 1);
}

static bool check_openenv(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    static const HpEnvOps ops = {"mapped", .open = open_mapped, .close = g_free};
    g_auto(GStrv) lines = openenv_lines = g_strsplit(text, "\n", 4);
    if (g_strv_length(lines) < 4)
        return false;
    g_autofree char *argument =
        g_strconcat(offer(lines[1], strlen(lines[1])), ",sessions=1,", lines[0], NULL);
    GError *error = NULL;
    g_autoptr(HpEnv) env = hp_env_new(&ops, argument, &error);
    return hp_fuzz_outcome(env, &error, "openenv:");
}

/* ---- The protocol's replies: an object that has one for each split and each op ---- */

static void *connect_to_table(void *table, G_GNUC_UNUSED double timeout_seconds,
                              G_GNUC_UNUSED GError **error)
{
    return table;
}

static json_t *ask_table(void *table, const json_t *request, G_GNUC_UNUSED double timeout_seconds,
                         GError **error)
{
    const char *split = hp_json_get_string(request, "split");
    json_t *reply = json_object_get(table, split ? split : hp_json_get_string(request, "op"));
    if (json_is_object(reply))
        return json_deep_copy(reply);
    g_set_error(error, HP_ERROR, HP_ERROR_IO, "closed its output");
    return NULL;
}

static void close_table(G_GNUC_UNUSED void *table, G_GNUC_UNUSED int64_t deadline)
{
}

static void free_table(void *table)
{
    json_decref(table);
}

static void *open_table(HpEnv *env, const char *text, GError **error)
{
    static const HpLinkOps ops = {connect_to_table, ask_table, .close = close_table,
                                  .peer_free = free_table};
    json_t *table = json_loads(text, 0, NULL);
    return hp_outside_open(env, &ops, table ? table : json_object(), error);
}

static bool check_replies(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    static const HpEnvOps ops = {"table", .open = open_table, HP_OUTSIDE_OPS};
    GError *error = NULL;
    g_autoptr(HpEnv) env = hp_env_new(&ops, text, &error);
    if (!hp_fuzz_outcome(env, &error, NULL))
        return false;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < HP_ENV_N_STANDARD_SPLITS; i++) {
        const char *const *task = hp_env_get_tasks(env, hp_env_get_splits(env)[i], NULL, NULL);
        for (; task && *task; task++)
            g_assert_true(g_hash_table_add(seen, (char *)*task));
    }
    hp_fuzz_play(env, (char *[]){"any", "expert", NULL});
    return true;
}

/* ---- The protocol's requests, a line each ---- */

static json_t *answer_new(HpEnvServer *server, const char *request)
{
    g_autofree char *line = hp_env_server_answer(server, request, strlen(request));
    json_t *answer = json_loads(line, 0, NULL);
    g_assert_true(json_is_object(answer) && !strchr(line, '\n'));
    return answer;
}

static bool check_requests(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    static const char *const ask_snapshot = "{\"op\": \"snapshot\"}";
    static HpEnv *env;
    if (!env) {
        g_autofree char *spec = hp_test_kitchens_spec();
        env = hp_env_open(spec, NULL);
    }
    g_autoptr(HpEnvServer) server = hp_env_server_new(env);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 16);
    size_t n_served = 0;
    for (char **line = lines; *line; line++) {
        g_autoptr(json_t) before = answer_new(server, ask_snapshot);
        g_autoptr(json_t) answer = answer_new(server, *line);
        g_autoptr(json_t) after = answer_new(server, ask_snapshot);
        if (json_object_get(answer, "error"))
            hp_fuzz_assert_same(after, before);
        else
            n_served++;
    }
    return n_served > 1;
}

/* ---- Chromium's pages: a node on each line, as DEPTH ROLE:NAME:VALUE:PROPERTY ---- */

/* The linker hands these the calls that would go to a tab, which here is the tree itself. */
json_t *call_tab(json_t *tree, const char *method, json_t *params,
                 GError **error) __asm__("__wrap_hp_tab_call_take");
const char *get_url(const json_t *tree) __asm__("__wrap_hp_tab_get_url");
const char *get_typed(const json_t *tree, int node) __asm__("__wrap_hp_tab_get_typed");

json_t *call_tab(json_t *tree, G_GNUC_UNUSED const char *method, json_t *params,
                 G_GNUC_UNUSED GError **error)
{
    json_decref(params);
    return json_incref(tree);
}

const char *get_url(G_GNUC_UNUSED const json_t *tree)
{
    return "http://127.0.0.1/";
}

const char *get_typed(G_GNUC_UNUSED const json_t *tree, G_GNUC_UNUSED int node)
{
    return "x";
}

static json_t *tree_new(const char *text)
{
    json_t *nodes = json_pack("[{ss s[]}]", "nodeId", "root", "childIds");
    json_t *parents[4] = {json_array_get(nodes, 0)};
    g_auto(GStrv) lines = g_strsplit(text, "\n", 64);
    for (int i = 0, depth = 0; lines[i]; i++) {
        g_autofree char *padded = g_strconcat(lines[i], ":::::", NULL);
        depth = MIN(depth, *padded % 3 == 0 ? 0 : (guchar)*padded % 3);
        g_auto(GStrv) parts = g_strsplit(g_utf8_next_char(padded), ":", -1);
        json_t *id = json_sprintf("%d", i);
        json_array_append(json_object_get(parents[depth], "childIds"), id);
        parents[++depth] =
            json_pack("{so si s{ss} s{ss} s{ss} s[{ss s{sb}}] s[]}", "nodeId", id,
                      "backendDOMNodeId", i, "role", "value", g_strstrip(parts[0]), "name", "value",
                      g_strdelimit(parts[1], ";", ':'), "value", "value", parts[2], "properties",
                      "name", parts[3], "value", "value", true, "childIds");
        json_array_append_new(nodes, parents[depth]);
    }
    return json_pack("{so}", "nodes", nodes);
}

/* Each action that is listed names an item of its own. */
static bool check_page(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autoptr(json_t) tree = tree_new(valid);
    g_autoptr(HpWebPage) page = hp_page_read((HpTab *)tree, NULL);
    g_autoptr(GPtrArray) values = g_ptr_array_new(),
                         actions = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(values, "a: b");
    HpPagePart part = hp_view_part(page, 0);
    g_autofree char *whole = hp_view_dup(page, part, false), *brief = hp_view_dup(page, part, true);
    g_autofree char *changes = hp_view_changes_dup(whole, brief);
    g_assert_true(g_utf8_validate(whole, -1, NULL) && g_utf8_validate(changes, -1, NULL));
    hp_web_actions_list(page, part, values, actions);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < actions->len; i++) {
        g_autofree char *line = hp_one_line_dup(actions->pdata[i], HP_MAX_ACTION_CHARACTERS);
        HpWebAction action = hp_web_action_parse(page, line);
        char *meaning = g_strdup_printf("%d %p", action.verb, (void *)action.item);
        if (!g_hash_table_add(seen, meaning) || action.verb == HP_VERB_NONE)
            g_error("\"%s\" means nothing of its own", line);
    }
    g_autofree char *said = hp_one_line_dup(text, HP_MAX_ACTION_CHARACTERS);
    hp_web_action_parse(page, said);
    return actions->len > 0;
}

#define CALL "{'id': 'c', 'function': {'name': 'f', 'arguments': '{}'}}"

const HpFuzzParser hp_fuzz_parsers[] = {
    {"websocket-frames", check_frames, .add_seeds = add_frames},
    {"openenv-schema", check_openenv,
     .seeds = HP_SEEDS(
         "tasks=10,errors=show,reset.level=2\n{'action': {'properties': {'move': {'type': "
         "'string'}, 'metadata': {}}}, 'observation': {'properties': {'board': {}, 'solution': "
         "{}, 'legal_actions': {}}}}\n{'board': [1], 'solution': 'e4', 'legal_actions': ['a']}\n3",
         "show=a+b,expert=b\n{'action': {'required': ['kind'], 'properties': {'kind': {'enum': "
         "[1]}, 'x': {}}}}\n{'a': 'x', 'b': null}\n{'kind': 1}",
         "action=tools\n{'action': {'properties': {'tool_name': {}, 'arguments': "
         "{}}}}\n{'metadata': {'task': {'a': [1]}, 'solution': 2}}\n{}")},
    {"protocol-replies", check_replies,
     .seeds = HP_SEEDS(
         "{'train': {'tasks': ['a', 2, 'c'], 'kinds': {'a': 'k'}, 'instruction': 'i', 'max_turns': "
         "3, 'unlisted_actions': true}, 'validation': {'error': 'no'}, 'test': {'tasks': ['d']}, "
         "'reset': {'observation': 'o', 'goal': 'g', 'actions': ['x', 1], 'expert': 'x', "
         "'distance': 1}, 'step': {'observation': {'n': 1}, 'reward': 0.5, 'done': false, "
         "'success': null}, 'snapshot': {'snapshot': [1]}, 'restore': {}}",
         "{'train': {'tasks': [1, 2, 3]}, 'reset': {'system': 's', 'tools': [{'name': 'f'}], "
         "'messages': [{'role': 'user', 'content': 'u'}], 'expert': [{'tool_calls': [" CALL
         ", " CALL "]}, 'hi']}, 'step': {'messages': [{'role': 'tool', 'tool_call_id': 'c', "
         "'content': 1}], 'observation': [1, 2], 'reward': true, 'done': 0}}")},
    {"protocol-requests", check_requests,
     .seeds = HP_SEEDS("{'op': 'tasks', 'split': 'test'}\n"
                       "{'op': 'reset', 'task': 'valid_unseen/heat-3/trial', 'seed': 1}\n"
                       "{'op': 'step', 'action': 'go to fridge 1'}\n{'op': 'snapshot'}\n"
                       "{'op': 'restore', 'snapshot': {'task': 'valid_unseen/heat-3/trial', "
                       "'actions': ['look']}}\n")},
    {"browser-page", check_page,
     .seeds =
         HP_SEEDS("0 StaticText:Name;\n0 textbox::\u2022\n0 button:Go\n0 link:go\n0 link:go #2\n"
                  "0 combobox:Size:S\n1 MenuListPopup\n2 option:S\n2 option:s::disabled\n"
                  "2 option:M; L\n0 LineBreak\n0 checkbox:::selected\n0 cell\n1 image:Logo\n"
                  "0 slider:Volume:3\n0 ListMarker\n0 button:Off::disabled",
                  "type Name: x\n0 textbox:Name", "select a: b\n0 tab:a")},
    {0},
};
