#include "env/own_agent/aliases.h"

#include "base/random.h"
#include "chat/calls.h"

#include <pthread.h>
#include <string.h>

#define HEX "[0-9a-fA-F]"
#define CLOCK "\\d\\d?:\\d\\d:\\d\\d(?:[.,]\\d+)?"
#define DATE "\\d{4}-\\d\\d-\\d\\d(?:[T ](?:" CLOCK "|\\d\\d:\\d\\d))?"
#define TIMESTAMP "(?:" DATE "|" CLOCK ")(?:Z|[+-]\\d\\d:\\d\\d)?"
/* A UUID, a Unix time, a long run of hexadecimal digits or of letters and digits, and the name that
 * Python gives a temporary file. */
#define ID                                                                                         \
    HEX "{8}(?:-" HEX "{4}){3}-" HEX "{12}|\\d{10}\\.\\d+|(?:0x)?" HEX "{8,}+|"                    \
        "(?=[A-Za-z]*+\\d)[A-Za-z0-9]{16,}+|(?<=/)tmp[a-z0-9_]{8}"
/* Neither is a part of a longer word, or the decimals of a number. The one group is an id. */
#define CHANGEABLE "(?<![A-Za-z0-9])(?<!\\d\\.)(?:" TIMESTAMP "|(" ID "))(?![A-Za-z0-9])"

enum { QUOTED_BEFORE = 30, QUOTED_BYTES = 90 };

struct HpAliases {
    const char *task;
    GHashTable *to_live, *to_record;
};

static GRegex *changeable;

/* Newer GLibs compile a pattern to machine code at its first match, and write that into the GRegex
 * without a lock. So the first match is made here, before threads share it. */
static void compile(void)
{
    changeable = g_regex_new(CHANGEABLE, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
    g_regex_match(changeable, "", 0, NULL);
}

static GHashTable *table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

HpAliases *hp_aliases_new(const char *task)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile);
    HpAliases *aliases = g_new(HpAliases, 1);
    *aliases = (HpAliases){task, table_new(), table_new()};
    return aliases;
}

void hp_aliases_free(HpAliases *aliases)
{
    if (!aliases)
        return;
    g_hash_table_unref(aliases->to_live);
    g_hash_table_unref(aliases->to_record);
    g_free(aliases);
}

/* ---- Replacing ---- */

/* Either a table of ids to replace, or NULL to blank all that may change. */
typedef struct {
    const char *task;
    GHashTable *table;
    GPtrArray *blanked; /* optional: gets each id that is blanked, and NULL for each timestamp */
} Replacement;

static gboolean replace_one(const GMatchInfo *match, GString *out, void *data)
{
    const Replacement *how = data;
    g_autofree char *word = g_match_info_fetch(match, 0);
    const char *alias = how->table ? g_hash_table_lookup(how->table, word) : NULL;
    if (how->table || strstr(how->task, word)) {
        g_string_append(out, alias ? alias : word);
        return FALSE;
    }
    g_string_append_c(out, '#');
    if (how->blanked)
        g_ptr_array_add(how->blanked,
                        g_match_info_get_match_count(match) > 1 ? g_strdup(word) : NULL);
    return FALSE;
}

static char *replaced_dup(Replacement how, const char *text)
{
    char *replaced = g_regex_replace_eval(changeable, text, -1, 0, 0, replace_one, &how, NULL);
    return replaced ? replaced : g_strdup(text);
}

/* A tool may take an id as a number. */
static json_t *replaced_integer_new(Replacement how, const json_t *value)
{
    g_autofree char *digits = hp_json_spaced_dup(value), *replaced = replaced_dup(how, digits);
    gint64 number = 0;
    return g_ascii_string_to_signed(replaced, 10, G_MININT64, G_MAXINT64, &number, NULL)
               ? json_integer(number)
               : json_string(replaced);
}

static json_t *replaced_new(Replacement how, json_t *value)
{
    if (json_is_string(value) && !hp_json_get_big_integer(value)) {
        g_autofree char *text = replaced_dup(how, json_string_value(value));
        return hp_json_string_new(text);
    }
    if (json_is_integer(value))
        return replaced_integer_new(how, value);
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, replaced_new(how, json_array_get(value, i)));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        json_object_set_new(copy, json_object_iter_key(at),
                            replaced_new(how, json_object_iter_value(at)));
    return copy;
}

static json_t *translated_new(GHashTable *table, const json_t *value)
{
    return g_hash_table_size(table) ? replaced_new((Replacement){.table = table}, (json_t *)value)
                                    : json_incref((json_t *)value);
}

json_t *hp_aliases_to_live_new(const HpAliases *aliases, const json_t *recorded)
{
    return translated_new(aliases->to_live, recorded);
}

json_t *hp_aliases_to_record_new(const HpAliases *aliases, const json_t *live)
{
    return translated_new(aliases->to_record, live);
}

/* ---- Comparing ---- */

static char *blanked_dup(const HpAliases *aliases, const json_t *value, GPtrArray *blanked)
{
    g_autoptr(json_t) rest =
        replaced_new((Replacement){aliases->task, NULL, blanked}, (json_t *)value);
    return hp_json_spaced_dup(rest);
}

char *hp_aliases_digest_dup(const HpAliases *aliases, const json_t *value)
{
    g_autofree char *text = blanked_dup(aliases, value, NULL);
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x", hp_hash_bytes(text, strlen(text)));
}

static char *difference_dup(const char *recorded, const char *live)
{
    size_t at = 0;
    while (recorded[at] && recorded[at] == live[at])
        at++;
    at -= MIN(at, QUOTED_BEFORE);
    g_autofree char *now = g_utf8_make_valid(live + at, (gssize)strnlen(live + at, QUOTED_BYTES));
    g_autofree char *before =
        g_utf8_make_valid(recorded + at, (gssize)strnlen(recorded + at, QUOTED_BYTES));
    return g_strdup_printf("has `%s` where the record has `%s`", now, before);
}

static void pair(HpAliases *aliases, const char *recorded, const char *live)
{
    if (!recorded || !live || g_str_equal(recorded, live) ||
        g_hash_table_contains(aliases->to_live, recorded))
        return;
    g_hash_table_insert(aliases->to_live, g_strdup(recorded), g_strdup(live));
    g_hash_table_insert(aliases->to_record, g_strdup(live), g_strdup(recorded));
}

bool hp_aliases_match(HpAliases *aliases, const json_t *recorded, const json_t *live,
                      char **difference)
{
    if (json_equal(recorded, live))
        return true;
    g_autoptr(GPtrArray) old_ids = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) new_ids = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *old_text = blanked_dup(aliases, recorded, old_ids);
    g_autofree char *new_text = blanked_dup(aliases, live, new_ids);
    if (!g_str_equal(old_text, new_text) || old_ids->len != new_ids->len) {
        if (difference)
            *difference = difference_dup(old_text, new_text);
        return false;
    }
    for (size_t i = 0; i < old_ids->len; i++)
        pair(aliases, old_ids->pdata[i], new_ids->pdata[i]);
    return true;
}
