/* A template cuts a reply into regions, each between a field's opening and closing patterns. Text
 * outside of them belongs to the field that has no opening, if there is one. */
#include "chat/syntax/response_template.h"

#include "chat/syntax/pattern.h"
#include "chat/syntax/response_content.h"

#include <string.h>

enum {
    MAX_TEMPLATE_BYTES = 1 << 16,
    BASE_STEPS = 1 << 18,
    STEPS_PER_BYTE = 1 << 10,
    STEPS_PER_VALUE = 64, /* that is made, so that the budget bounds memory too */
};

typedef struct {
    const char *name;
    const json_t *spec;
    HpPattern *open, *close; /* may be NULL */
    HpContentParser *content;
} Field;

struct HpResponseTemplate {
    json_t *spec;
    Field *fields;
    size_t n_fields;
    const Field *implicit; /* may be NULL */
};

/* ---- Compiling ---- */

static int by_length_descending(const void *a, const void *b)
{
    return (int)strlen(*(char *const *)b) - (int)strlen(*(char *const *)a);
}

/* A pattern for a text, or for the longest of a list of them. NULL if one is empty or no text. */
static char *alternatives_dup(const json_t *texts)
{
    g_autoptr(json_t) list = json_pack(json_is_array(texts) ? "O" : "[O]", texts);
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_string_length(json_array_get(list, i)) == 0)
            return NULL;
        g_ptr_array_add(sorted, (void *)json_string_value(json_array_get(list, i)));
    }
    g_ptr_array_sort(sorted, by_length_descending);
    GString *source = g_string_new(NULL);
    for (guint i = 0; i < sorted->len; i++) {
        g_autofree char *escaped = g_regex_escape_string(sorted->pdata[i], -1);
        g_string_append_printf(source, "%s%s", i ? "|" : "", escaped);
    }
    return g_string_free(source, source->len == 0);
}

static bool compile_anchor(const json_t *spec, const char *key, HpPattern **pattern, GError **error)
{
    g_autofree char *pattern_key = g_strconcat(key, "_pattern", NULL);
    const json_t *texts = json_object_get(spec, key);
    const char *given = hp_json_get_string(spec, pattern_key);
    if (!texts && !given)
        return true;
    g_autofree char *source = texts ? alternatives_dup(texts) : g_strdup(given);
    if (!source || (texts && given)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "give either \"%s\", with texts that are not empty, or \"%s\"", key,
                    pattern_key);
        return false;
    }
    *pattern = hp_pattern_new(source, error);
    if (!*pattern)
        g_prefix_error(error, "\"%s\": ", texts ? key : pattern_key);
    return *pattern;
}

#define PLACEHOLDER "\\{\\w+(\\.\\w+)*\\}"

/* Once this has passed, a string that holds a placeholder is nothing else. */
static bool check_transform(json_t *transform, GError **error)
{
    const char *text = json_string_value(transform);
    if (text && g_regex_match_simple(PLACEHOLDER, text, 0, 0) &&
        !g_regex_match_simple("^" PLACEHOLDER "\\z", text, 0, 0)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "\"%s\" mixes a placeholder with other text",
                    text);
        return false;
    }
    bool is_good = true;
    for (size_t i = 0; is_good && i < json_array_size(transform); i++)
        is_good = check_transform(json_array_get(transform, i), error);
    for (void *at = json_object_iter(transform); is_good && at;
         at = json_object_iter_next(transform, at))
        is_good = check_transform(json_object_iter_value(at), error);
    return is_good;
}

static bool compile_field(Field *field, GError **error)
{
    const json_t *spec = field->spec;
    if (!hp_response_check_keys(spec,
                                "open:sa open_pattern:s close:sa close_pattern:s content:s "
                                "content_args:o repeats:b join:sn optional:b transform:oasn "
                                "transform_each:b",
                                error) ||
        !compile_anchor(spec, "open", &field->open, error) ||
        !compile_anchor(spec, "close", &field->close, error) ||
        !check_transform(json_object_get(spec, "transform"), error))
        return false;
    field->content = hp_content_parser_new(json_object_get(spec, "content"),
                                           json_object_get(spec, "content_args"), error);
    return field->content;
}

static bool compile(HpResponseTemplate *template, GError **error)
{
    json_t *fields = json_object_get(template->spec, "fields");
    const json_t *version = json_object_get(template->spec, "version");
    if (!hp_response_check_keys(
            template->spec, "version:i defaults:o fields:o start_anchor:sa start_anchor_pattern:s",
            error))
        return false;
    const char *fault = NULL;
    if (version && json_integer_value(version) != 1)
        fault = "only \"version\" 1 is supported";
    else if (json_object_size(fields) == 0)
        fault = "it has no \"fields\"";
    else if (json_dumpb(template->spec, NULL, 0, JSON_COMPACT) > MAX_TEMPLATE_BYTES)
        fault = "it is longer than 64 KiB";
    template->fields = g_new0(Field, json_object_size(fields));
    for (void *at = json_object_iter(fields); at && !fault;
         at = json_object_iter_next(fields, at)) {
        Field *field = &template->fields[template->n_fields++];
        *field = (Field){json_object_iter_key(at), .spec = json_object_iter_value(at)};
        if (!compile_field(field, error)) {
            g_prefix_error(error, "the field \"%s\": ", field->name);
            return false;
        }
        if (!field->open && template->implicit)
            fault = "only one field may lack \"open\" and \"open_pattern\"";
        else if (!field->open)
            template->implicit = field;
    }
    if (fault)
        g_set_error_literal(error, HP_ERROR, HP_ERROR_INPUT, fault);
    return !fault;
}

HpResponseTemplate *hp_response_template_new(const json_t *spec, GError **error)
{
    g_autoptr(HpResponseTemplate) template = g_new0(HpResponseTemplate, 1);
    template->spec = json_deep_copy(spec);
    if (compile(template, error))
        return g_steal_pointer(&template);
    g_prefix_error(error, "response_template: ");
    return NULL;
}

void hp_response_template_free(HpResponseTemplate *template)
{
    if (!template)
        return;
    for (size_t i = 0; i < template->n_fields; i++) {
        hp_pattern_free(template->fields[i].open);
        hp_pattern_free(template->fields[i].close);
        hp_content_parser_free(template->fields[i].content);
    }
    g_free(template->fields);
    json_decref(template->spec);
    g_free(template);
}

/* ---- A region's value ---- */

typedef struct {
    const HpResponseTemplate *template;
    const json_t *tools;
    const char *text;
    size_t size, at;
    long long steps_left;
    json_t *output;
    /* For each field, the last match of what ends the text between regions: its opening or, for the
     * implicit one, its close. It stands until `at` passes its start. */
    HpPatternMatch *ahead;
} Reading;

/* What a string stands for: itself, unless it is a placeholder. NULL if the scope lacks that. */
static json_t *look_up_new(const char *text, json_t *scope)
{
    size_t length = strlen(text);
    if (length < 3 || *text != '{' || text[length - 1] != '}')
        return json_string(text);
    g_autofree char *path = g_strndup(text + 1, length - 2);
    for (const char *at = path; *at; at++)
        if ((guchar)*at < 0x80 && !g_ascii_isalnum(*at) && !strchr("_.", *at))
            return json_string(text);
    g_auto(GStrv) keys = g_strsplit(path, ".", -1);
    for (size_t i = 0; keys[i]; i++)
        scope = json_object_get(scope, keys[i]);
    return json_incref(scope);
}

static json_t *transformed_new(Reading *reading, json_t *transform, json_t *scope)
{
    reading->steps_left -= STEPS_PER_VALUE + (long long)json_string_length(transform);
    if (reading->steps_left < 0)
        return NULL;
    if (json_is_string(transform))
        return look_up_new(json_string_value(transform), scope);
    g_autoptr(json_t) value = json_is_array(transform)    ? json_array()
                              : json_is_object(transform) ? json_object()
                                                          : json_deep_copy(transform);
    for (size_t i = 0; i < json_array_size(transform); i++)
        if (json_array_append_new(value,
                                  transformed_new(reading, json_array_get(transform, i), scope)))
            return NULL;
    for (void *at = json_object_iter(transform); at; at = json_object_iter_next(transform, at))
        if (json_object_set_new(value, json_object_iter_key(at),
                                transformed_new(reading, json_object_iter_value(at), scope)))
            return NULL;
    return g_steal_pointer(&value);
}

static json_t *value_new(Reading *reading, const Field *field, const char *body, json_t *groups)
{
    g_autoptr(json_t) content = hp_content_parse(field->content, body, &reading->steps_left);
    json_t *transform = hp_json_get_given(field->spec, "transform");
    if (!content || !transform)
        return g_steal_pointer(&content);
    if (!json_is_true(json_object_get(field->spec, "transform_each"))) {
        json_object_set(groups, "content", content);
        return transformed_new(reading, transform, groups);
    }
    g_autoptr(json_t) list = json_is_array(content) ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(content); i++) {
        g_autoptr(json_t) scope = json_copy(groups);
        if (json_object_update(scope, json_array_get(content, i)) ||
            json_array_append_new(list, transformed_new(reading, transform, scope)))
            return NULL;
    }
    return g_steal_pointer(&list);
}

/* Adds the text from `start` up to `end` to the output. */
static bool add_region(Reading *reading, const Field *field, size_t start, size_t end,
                       json_t *groups)
{
    g_autofree char *body = g_strndup(reading->text + start, end - start);
    g_autoptr(json_t) value = value_new(reading, field, body, groups);
    const char *join = hp_json_get_string(field->spec, "join");
    if (!value || (join && !json_is_string(value)))
        return false;
    hp_content_cast_calls(field->content, value, reading->tools);
    json_t *earlier = json_object_get(reading->output, field->name), *whole = NULL;
    if (join && json_is_string(earlier)) {
        whole = json_sprintf("%s%s%s", json_string_value(earlier), join, json_string_value(value));
        reading->steps_left -= (long long)json_string_length(whole);
    } else if (!join && json_is_true(json_object_get(field->spec, "repeats"))) {
        whole = json_is_array(earlier) ? json_incref(earlier) : json_array();
        json_array_append(whole, value);
    }
    return json_object_set_new(reading->output, field->name, whole ? whole : json_incref(value)) ==
           0;
}

/* ---- Regions ---- */

static HpPatternMatch search(Reading *reading, const HpPattern *pattern)
{
    HpPatternMatch match = {0};
    if (pattern)
        match = hp_pattern_search(pattern, reading->text, reading->size, reading->at,
                                  &reading->steps_left);
    if (!match.groups)
        match.start = match.end = reading->size;
    return match;
}

/* The earlier match wins, then the longer, then an opening, and then the first by name. */
static bool beats(const Reading *reading, size_t a, size_t b)
{
    const HpPatternMatch *left = &reading->ahead[a], *right = &reading->ahead[b];
    const Field *fields = reading->template->fields;
    if (left->start != right->start)
        return left->start < right->start;
    if (left->end != right->end)
        return left->end > right->end;
    return !fields[b].open || (fields[a].open && strcmp(fields[a].name, fields[b].name) < 0);
}

/* The field whose match comes next, or n_fields. */
static size_t find_next(Reading *reading, bool is_first)
{
    size_t n_fields = reading->template->n_fields, best = n_fields;
    reading->steps_left -= (long long)n_fields;
    for (size_t i = 0; i < n_fields; i++) {
        const Field *field = &reading->template->fields[i];
        HpPatternMatch *match = &reading->ahead[i];
        if (is_first || match->start < reading->at) {
            json_decref(match->groups);
            *match = search(reading, field->open ? field->open : field->close);
        }
        if (match->groups && (best == n_fields || beats(reading, i, best)))
            best = i;
    }
    return best;
}

/* A region that is never closed runs to the end. One of no length would be read for ever. */
static bool read_region(Reading *reading, const Field *field, const HpPatternMatch *open)
{
    HpPatternMatch close = search(reading, field->close);
    g_autoptr(json_t) groups = json_copy(open->groups), closing = close.groups;
    json_object_update(groups, closing);
    reading->at = close.end;
    return close.end > open->start && add_region(reading, field, open->end, close.start, groups);
}

static bool read_regions(Reading *reading)
{
    const HpResponseTemplate *template = reading->template;
    for (bool is_first = true; reading->steps_left >= 0; is_first = false) {
        size_t next = find_next(reading, is_first), start = reading->at;
        const Field *field = next < template->n_fields ? &template->fields[next] : NULL;
        HpPatternMatch match = field ? reading->ahead[next] : search(reading, NULL);
        bool is_close = field && !field->open;
        g_autoptr(json_t) groups = is_close ? json_copy(match.groups) : json_object();
        if (template->implicit && match.start > start &&
            !add_region(reading, template->implicit, start, match.start, groups))
            return false;
        reading->at = match.end;
        if (!field || (is_close && match.end == start))
            break;
        if (!is_close && !read_region(reading, field, &match))
            return false;
    }
    for (size_t i = 0; i < template->n_fields; i++)
        if (json_is_false(json_object_get(template->fields[i].spec, "optional")) &&
            !json_object_get(reading->output, template->fields[i].name))
            return false;
    return reading->steps_left >= 0;
}

/* ---- The message ---- */

/* Adds a call, or each of a list of them. */
static bool add_calls(json_t *calls, const json_t *found)
{
    bool is_good = true;
    for (size_t i = 0; i < json_array_size(found); i++)
        is_good = is_good && add_calls(calls, json_array_get(found, i));
    if (!found || json_is_array(found))
        return is_good;
    const json_t *function = json_object_get(found, "function");
    const char *name = hp_json_get_string(function ? function : found, "name");
    json_t *arguments = json_object_get(function ? function : found, "arguments");
    if (!name || !*name || (arguments && !json_is_object(arguments)))
        return false;
    json_array_append_new(calls, json_pack("{s:s, s:{s:s, s:o}}", "type", "function", "function",
                                           "name", name, "arguments",
                                           arguments ? json_incref(arguments) : json_object()));
    return true;
}

static json_t *message_new(const json_t *output, json_t *calls)
{
    const char *found = hp_json_get_string(output, "content");
    g_autofree char *content = g_strdup(found ? found : "");
    json_t *message = hp_json_message_new("assistant", g_strstrip(content));
    json_t *reasoning = json_object_get(output, "reasoning_content");
    reasoning = reasoning ? reasoning : json_object_get(output, "thinking");
    if (json_string_length(reasoning) > 0)
        json_object_set(message, "reasoning_content", reasoning);
    if (json_array_size(calls) > 0)
        json_object_set(message, "tool_calls", calls);
    return message;
}

json_t *hp_response_template_parse(const HpResponseTemplate *template, const char *text,
                                   const json_t *tools)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    const json_t *defaults = json_object_get(template->spec, "defaults");
    g_autoptr(json_t) output = defaults ? json_deep_copy(defaults) : json_object();
    g_autoptr(json_t) calls = json_array();
    g_autofree HpPatternMatch *ahead = g_new0(HpPatternMatch, template->n_fields);
    size_t size = strlen(valid);
    Reading reading = {template, tools, valid,
                       size,     0,     BASE_STEPS + STEPS_PER_BYTE * (long long)size,
                       output,   ahead};
    bool is_read =
        read_regions(&reading) && add_calls(calls, hp_json_get_given(output, "tool_calls"));
    for (size_t i = 0; i < template->n_fields; i++)
        json_decref(ahead[i].groups);
    return is_read ? message_new(output, calls)
                   : hp_json_message_new("assistant", g_strstrip(valid));
}
