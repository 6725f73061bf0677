#include "recipe/entries.h"

#include "base/lines.h"
#include "base/secrets.h"

#include <errno.h>
#include <stdio.h>
#include <yaml.h>

static void entry_free(void *data)
{
    HpEntry *entry = data;
    g_free(entry->key);
    g_free(entry->value);
    g_free(entry->place);
    g_free(entry);
}

GPtrArray *hp_entries_new(void)
{
    return g_ptr_array_new_with_free_func(entry_free);
}

const HpEntry *hp_entries_find(const GPtrArray *entries, const char *key)
{
    for (size_t i = 0; i < entries->len; i++) {
        const HpEntry *entry = entries->pdata[i];
        if (g_str_equal(entry->key, key))
            return entry;
    }
    return NULL;
}

void hp_entries_remove(GPtrArray *entries, const char *key)
{
    g_ptr_array_remove(entries, (void *)hp_entries_find(entries, key));
}

const HpEntry *hp_entries_set(GPtrArray *entries, const char *key, const char *value,
                              const char *place)
{
    HpEntry *entry = g_new(HpEntry, 1);
    *entry = (HpEntry){g_strdup(key), value ? hp_secrets_unmask_dup(value) : NULL, g_strdup(place)};
    hp_entries_remove(entries, entry->key);
    g_ptr_array_add(entries, entry);
    return entry;
}

bool hp_entries_override(GPtrArray *entries, GStrv overrides, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; *overrides; overrides++) {
        g_auto(GStrv) parts = g_strsplit(*overrides, "=", 2);
        if (g_strv_length(parts) != 2)
            return hp_fail(error, HP_ERROR_USAGE, "\"%s\" is not of the form key=value",
                           *overrides);
        if (!g_hash_table_add(seen, g_strdup(parts[0])))
            return hp_fail(error, HP_ERROR_USAGE, "%s: %s is set twice", *overrides, parts[0]);
        hp_entries_set(entries, parts[0], parts[1], *overrides);
    }
    return true;
}

/* ---- Files of text ---- */

typedef struct {
    GString *text;
    size_t last_number;
} Prose;

static bool add_line(void *data, const GString *line, size_t number, GError **error)
{
    Prose *prose = data;
    if (!g_utf8_validate_len(line->str, line->len, NULL))
        return hp_fail(error, HP_ERROR_USAGE, "this is not text in UTF-8");
    if (prose->text->len > 0)
        g_string_append(prose->text, number > prose->last_number + 1 ? "\n\n" : "\n");
    prose->last_number = number;
    return g_string_append(prose->text, line->str)->len <= HP_MAX_RECIPE_BYTES ||
           hp_fail(error, HP_ERROR_USAGE, "the file may hold at most %d bytes",
                   HP_MAX_RECIPE_BYTES);
}

static bool read_prose(const char *path, GString *text, GError **error)
{
    return hp_lines_read_file(path, add_line, &(Prose){.text = text}, error) &&
           (text->len > 0 || hp_fail(error, HP_ERROR_USAGE, "%s is empty", path));
}

bool hp_entries_inline_file(GPtrArray *entries, const char *key, GError **error)
{
    const HpEntry *file = hp_entries_find(entries, key);
    if (!file || !file->value || !*file->value)
        return true;
    g_autofree char *text_key = g_strconcat(key, "_text", NULL);
    guint file_index = 0, text_index = 0;
    g_ptr_array_find(entries, file, &file_index);
    g_ptr_array_find(entries, hp_entries_find(entries, text_key), &text_index);
    if (text_index <= file_index) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GError) fault = NULL;
        if (!read_prose(file->value, text, &fault))
            return hp_fail(error, HP_ERROR_USAGE, "%s: %s", file->place, fault->message);
        hp_entries_set(entries, text_key, text->str, file->place);
    }
    hp_entries_remove(entries, key);
    return true;
}

/* ---- YAML. Events are read one at a time, so that the limits hold before any cost. ---- */

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event; /* the latest */
    const char *path;
    GPtrArray *entries;
    GHashTable *lines; /* key -> where it was first written, for mappings and lists too */
    GError **error;
} Reader;

static size_t line(const Reader *reader)
{
    return reader->event.start_mark.line + 1;
}

static bool refuse(const Reader *reader, const char *why)
{
    return hp_fail(reader->error, HP_ERROR_USAGE, "%s:%zu: %s", reader->path, line(reader), why);
}

static bool advance(Reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    if (parser->error == YAML_READER_ERROR)
        return hp_fail(reader->error, HP_ERROR_USAGE, "%s: byte %zu: %s", reader->path,
                       parser->problem_offset, parser->problem);
    return hp_fail(reader->error, HP_ERROR_USAGE, "%s:%zu: %s%s%s", reader->path,
                   parser->problem_mark.line + 1, parser->problem, parser->context ? " " : "",
                   parser->context ? parser->context : "");
}

static const char *scalar(const Reader *reader)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT) {
        refuse(reader, "aliases are not supported: write the value out");
        return NULL;
    }
    const char *text = (const char *)event->data.scalar.value;
    if (event->type != YAML_SCALAR_EVENT || strlen(text) != event->data.scalar.length) {
        refuse(reader, "expected a name or a plain value");
        return NULL;
    }
    return text;
}

static void add_leaf(Reader *reader, const char *key, const char *value)
{
    size_t key_line = GPOINTER_TO_SIZE(g_hash_table_lookup(reader->lines, key));
    g_autofree char *place = g_strdup_printf("%s:%zu", reader->path, key_line);
    hp_entries_set(reader->entries, key, value, place);
}

/* The key of the child that the latest event begins. Leaves the reader on the child's value. */
static const char *enter_child(Reader *reader, const char *parent, bool in_list, size_t index)
{
    g_autofree char *number = g_strdup_printf("%zu", index);
    const char *name = in_list ? number : scalar(reader);
    if (!name)
        return NULL;
    g_autofree char *key = parent ? g_strjoin(".", parent, name, NULL) : g_strdup(name);
    if (strlen(key) > HP_MAX_KEY_BYTES || g_hash_table_size(reader->lines) == HP_MAX_RECIPE_KEYS) {
        g_autofree char *why =
            g_strdup_printf("a recipe may have at most %d keys, of %d bytes each",
                            HP_MAX_RECIPE_KEYS, HP_MAX_KEY_BYTES);
        refuse(reader, why);
        return NULL;
    }
    size_t first = GPOINTER_TO_SIZE(g_hash_table_lookup(reader->lines, key));
    if (first) {
        g_autofree char *why = g_strdup_printf("%s is already set on line %zu", key, first);
        refuse(reader, why);
        return NULL;
    }
    const char *kept = key;
    g_hash_table_insert(reader->lines, g_steal_pointer(&key), GSIZE_TO_POINTER(line(reader)));
    return in_list || advance(reader) ? kept : NULL;
}

/* Reads the value that the latest event begins. `key` is NULL for the whole document. */
static bool read_value(Reader *reader, const char *key, size_t depth)
{
    bool is_list = reader->event.type == YAML_SEQUENCE_START_EVENT;
    if (!is_list && reader->event.type != YAML_MAPPING_START_EVENT) {
        const char *value = scalar(reader);
        if (value)
            add_leaf(reader, key, value);
        return value;
    }
    if (depth == HP_MAX_RECIPE_DEPTH)
        return refuse(reader, "nested too deeply: no setting lies below a stage's keys");
    for (size_t index = 0; advance(reader); index++) {
        if (reader->event.type == (is_list ? YAML_SEQUENCE_END_EVENT : YAML_MAPPING_END_EVENT)) {
            if (index == 0 && key)
                add_leaf(reader, key, NULL);
            return true;
        }
        const char *child = enter_child(reader, key, is_list, index);
        if (!child || !read_value(reader, child, depth + 1))
            return false;
    }
    return false;
}

static bool skip(Reader *reader, size_t n_events)
{
    while (n_events--)
        if (!advance(reader))
            return false;
    return true;
}

static bool read_stream(Reader *reader)
{
    if (!skip(reader, 3)) /* past the starts of the stream and of the document */
        return false;
    if (reader->event.type != YAML_MAPPING_START_EVENT)
        return refuse(reader, "a recipe is a mapping: lines such as \"env: household\", with a "
                              "plain space after the colon");
    return read_value(reader, NULL, 0) && skip(reader, 2) &&
           (reader->event.type == YAML_STREAM_END_EVENT ||
            refuse(reader, "a second document begins here, and a recipe is one"));
}

bool hp_entries_read_yaml(GPtrArray *entries, const char *path, GError **error)
{
    g_autofree unsigned char *text = g_malloc(HP_MAX_RECIPE_BYTES + 1);
    FILE *file = fopen(path, "rbe");
    size_t size_bytes = file ? fread(text, 1, HP_MAX_RECIPE_BYTES + 1, file) : 0;
    int failure = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (failure)
        return hp_fail(error, HP_ERROR_USAGE, "cannot read %s: %s", path, g_strerror(failure));
    if (size_bytes > HP_MAX_RECIPE_BYTES)
        return hp_fail(error, HP_ERROR_USAGE, "%s: a recipe may hold at most %d bytes", path,
                       HP_MAX_RECIPE_BYTES);

    g_autoptr(GHashTable) lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Reader reader = {.path = path, .entries = entries, .lines = lines, .error = error};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, text, size_bytes);
    bool read = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return read;
}
