#include "env/openenv/routes.h"

#include "net/http.h"

enum { MAX_BODY_BYTES = 4 << 20, HTTP_NOT_IMPLEMENTED = 501 };
enum { TRAIN = 0, N_SPLITS = HP_ENV_N_STANDARD_SPLITS };

static const char *const purposes[N_SPLITS] = {"train", "validation", "test"};

static bool receive(void *body, G_GNUC_UNUSED long status, const void *bytes, size_t size_bytes,
                    GError **error)
{
    return g_string_append_len(body, bytes, (gssize)size_bytes)->len <= MAX_BODY_BYTES ||
           hp_fail(error, HP_ERROR_LIMIT, "its answer has more than %d bytes", MAX_BODY_BYTES);
}

/* A GET, or a POST of `request`. The answer is JSON's null unless it is JSON with status 200. */
static json_t *ask(const char *base, const char *path, const json_t *request, long *status,
                   GError **error)
{
    g_autofree char *url = g_strconcat(base, path, NULL);
    g_autofree char *text = request ? json_dumps(request, JSON_COMPACT) : NULL;
    g_autoptr(GString) body = g_string_new(NULL);
    g_autoptr(HpHttpResponse) response =
        hp_http_send(&(HpHttpRequest){url, .receive = receive, .data = body, .json = text}, error);
    if (!response)
        return NULL;
    *status = response->status;
    json_t *answer = hp_json_parse(body->str, body->len, NULL);
    return answer ? answer : json_null();
}

json_t *hp_openenv_schema_new(const char *base, GError **error)
{
    long status = 0;
    g_autoptr(json_t) schema = ask(base, "/schema", NULL, &status, error);
    if (json_is_object(json_object_get(schema, "action")))
        return g_steal_pointer(&schema);
    if (schema)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "this is no OpenEnv server: /schema gave status %ld, and no action's schema",
                    status);
    return NULL;
}

/* An older server has no such route, and one without splits answers 501. Any other failure is an
 * error, since going on without its splits would test on training tasks. */
static json_t *ask_optional(const char *base, const char *path, GError **error)
{
    long status = 0;
    g_autoptr(json_t) answer = ask(base, path, NULL, &status, error);
    if (!answer || (status < 500 && status != 408 && status != 429) ||
        status == HTTP_NOT_IMPLEMENTED)
        return g_steal_pointer(&answer);
    g_set_error(error, HP_ERROR, HP_ERROR_IO, "%s gave status %ld", path, status);
    return NULL;
}

static bool is_taken(const HpServerSplit *splits, const char *name)
{
    for (size_t s = 0; s < N_SPLITS; s++)
        if (g_strcmp0(splits[s].name, name) == 0)
            return true;
    return false;
}

/* Gives each purpose that has none yet the first free split whose `key` starts with its name. */
static void match_by(const json_t *listed, const char *key, HpServerSplit *splits)
{
    for (size_t s = 0; s < N_SPLITS; s++) {
        for (size_t i = 0; !splits[s].name && i < json_array_size(listed); i++) {
            const char *name = hp_json_get_string(json_array_get(listed, i), "name");
            const char *value = hp_json_get_string(json_array_get(listed, i), key);
            if (name && value && g_str_has_prefix(value, purposes[s]) && !is_taken(splits, name))
                splits[s].name = g_strdup(name);
        }
    }
}

static bool lists(const json_t *listed, const char *name)
{
    for (size_t i = 0; i < json_array_size(listed); i++)
        if (g_strcmp0(hp_json_get_string(json_array_get(listed, i), "name"), name) == 0)
            return true;
    return false;
}

/* The server gives the type "validation" to any name that it doesn't know, so names come first, and
 * a lone split of such a name is all that there is. */
static void choose_by_default(const json_t *listed, HpServerSplit *splits)
{
    for (size_t s = 0; s < N_SPLITS; s++)
        splits[s].name = lists(listed, purposes[s]) ? g_strdup(purposes[s]) : NULL;
    match_by(listed, "name", splits);
    const json_t *first = json_array_get(listed, 0);
    const char *name = hp_json_get_string(first, "name");
    if (json_array_size(listed) == 1 && name && !is_taken(splits, name) &&
        g_strcmp0(hp_json_get_string(first, "type"), "test") != 0)
        splits[TRAIN].name = g_strdup(name);
    match_by(listed, "type", splits);
}

static bool choose_as_told(const json_t *listed, const char *chosen, HpServerSplit *splits,
                           GError **error)
{
    g_auto(GStrv) names = g_strsplit(chosen, "+", -1);
    if (g_strv_length(names) != N_SPLITS)
        return hp_fail(error, HP_ERROR_USAGE, "splits must be seeds, or TRAIN+VALIDATION+TEST");
    for (size_t s = 0; s < N_SPLITS; s++) {
        if (!*names[s])
            continue;
        if (!lists(listed, names[s]) || is_taken(splits, names[s]))
            return hp_fail(error, HP_ERROR_USAGE,
                           "splits: \"%s\" is no split of the server, or is named twice", names[s]);
        splits[s].name = g_strdup(names[s]);
    }
    return true;
}

static bool count_tasks(const char *base, const char *route, HpServerSplit *split, GError **error)
{
    long status = 0;
    g_autofree char *path = g_strconcat(route, "/num_tasks", NULL);
    g_autoptr(json_t) request = json_pack("{s:s}", "split", split->name);
    g_autoptr(json_t) answer = ask(base, path, request, &status, error);
    if (!answer)
        return false;
    const json_t *count = json_object_get(answer, "num_tasks");
    split->n_tasks = (size_t)json_integer_value(count);
    return (json_is_integer(count) && json_integer_value(count) >= 0) ||
           hp_fail(
               error, HP_ERROR_INPUT,
               "%s gave status %ld, and no count for the split %s. To play seeds instead of its "
               "splits, add ,splits=seeds",
               path, status, split->name);
}

bool hp_openenv_read_splits(const char *base, const char *chosen,
                            HpServerSplit splits[HP_ENV_N_STANDARD_SPLITS], GError **error)
{
    g_autoptr(json_t) names = ask_optional(base, "/list_environments", error);
    if (!names)
        return false;
    const char *name = json_string_value(json_array_get(names, 0));
    g_autofree char *escaped = g_uri_escape_string(name ? name : "", NULL, FALSE);
    g_autofree char *route = g_strconcat("/", escaped, NULL);
    g_autofree char *path = g_strconcat(route, "/splits", NULL);
    g_autoptr(json_t) listed = name ? ask_optional(base, path, error) : json_null();
    if (!listed || (chosen && !choose_as_told(listed, chosen, splits, error)))
        return false;
    if (!chosen)
        choose_by_default(listed, splits);
    for (size_t s = 0; s < N_SPLITS; s++)
        if (splits[s].name && !count_tasks(base, route, &splits[s], error))
            return false;
    return true;
}
