#include "chat/totals.h"

enum { FEW_FAULTS = 3, MAX_CAUSES = 10, MAX_KEYS = 40, MAX_WORDS_CHARACTERS = 160 };

struct HpLogTotals {
    size_t n_read, n_faults;
    char *first_fault; /* in full */
    size_t first_number;
    json_t *causes; /* a kind of fault -> {"count", "number", "fault"}, the last two of the first */
    json_t *phrases; /* a phrase -> {"count"}, and perhaps "noun" */
    json_t *unread;  /* a set */
    bool has_more_keys;
};

HpLogTotals *hp_log_totals_new(void)
{
    HpLogTotals *totals = g_new(HpLogTotals, 1);
    *totals =
        (HpLogTotals){.causes = json_object(), .phrases = json_object(), .unread = json_object()};
    return totals;
}

void hp_log_totals_free(HpLogTotals *totals)
{
    if (!totals)
        return;
    g_free(totals->first_fault);
    json_decref(totals->causes);
    json_decref(totals->phrases);
    json_decref(totals->unread);
    g_free(totals);
}

static void add_to_count(json_t *row, size_t n)
{
    json_int_t before = json_integer_value(json_object_get(row, "count"));
    json_object_set_new(row, "count", json_integer(before + (json_int_t)n));
}

void hp_log_totals_count_as(HpLogTotals *totals, const char *noun, const char *phrase, size_t n)
{
    if (n > 0 && !json_object_get(totals->phrases, phrase))
        json_object_set_new(totals->phrases, phrase, json_pack("{s:s*}", "noun", noun));
    add_to_count(json_object_get(totals->phrases, phrase), n);
}

void hp_log_totals_count(HpLogTotals *totals, const char *phrase, size_t n)
{
    hp_log_totals_count_as(totals, NULL, phrase, n);
}

/* The start of a text from the file, without anything that could command a terminal. */
static char *printable_dup(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *shown = g_string_new(NULL);
    size_t n = 0;
    for (const char *at = valid; *at && n++ < MAX_WORDS_CHARACTERS; at = g_utf8_next_char(at))
        g_string_append_unichar(shown,
                                g_unichar_isprint(g_utf8_get_char(at)) ? g_utf8_get_char(at) : '?');
    return g_string_free(shown, FALSE);
}

void hp_log_totals_add_entry(HpLogTotals *totals, const HpLogEntry *entry)
{
    totals->n_read++;
    json_t *remarks = entry->remarks, *unread = entry->unread;
    for (void *at = json_object_iter(remarks); at; at = json_object_iter_next(remarks, at))
        hp_log_totals_count(totals, json_object_iter_key(at), 1);
    for (void *at = json_object_iter(unread); at; at = json_object_iter_next(unread, at)) {
        const char *key = json_object_iter_key(at);
        if (json_object_size(totals->unread) < MAX_KEYS)
            json_object_set(totals->unread, key, json_true());
        totals->has_more_keys |= !json_object_get(totals->unread, key);
    }
}

/* Faults are of one kind if they differ only in numbers, or in how the JSON is broken. */
static char *kind_dup(const char *fault)
{
    GString *kind = g_string_new(NULL);
    for (const char *at = fault; *at && !g_str_has_prefix(at, ": column "); at++)
        if (!g_ascii_isdigit(*at))
            g_string_append_c(kind, *at);
    return g_string_free(kind, FALSE);
}

void hp_log_totals_add_fault(HpLogTotals *totals, size_t number, const char *fault)
{
    totals->n_read++;
    if (totals->n_faults++ == 0) {
        totals->first_fault = g_strdup(fault);
        totals->first_number = number;
    }
    g_autofree char *shown = printable_dup(fault);
    char *quote = strstr(shown, " near '"); /* jansson's quotes the file */
    if (quote)
        *quote = '\0';
    g_autofree char *kind = g_str_has_prefix(shown, "column ") ? g_strdup("JSON") : kind_dup(shown);
    if (!json_object_get(totals->causes, kind) && json_object_size(totals->causes) >= MAX_CAUSES)
        *kind = '\0';
    if (!json_object_get(totals->causes, kind))
        json_object_set_new(totals->causes, kind,
                            json_pack("{s:I, s:s}", "number", (json_int_t)number, "fault", shown));
    add_to_count(json_object_get(totals->causes, kind), 1);
}

bool hp_log_totals_check(const HpLogTotals *totals, const char *name, const char *unit,
                         GError **error)
{
    size_t n = totals->n_faults;
    if (n == 0 || (2 * n < totals->n_read && (n <= FEW_FAULTS || 10 * n <= totals->n_read)))
        return true;
    return hp_fail(error, HP_ERROR_INPUT,
                   "%s, %s %zu: %s (%zu of its %zu %s(s) can't be used, too many to skip)", name,
                   unit, totals->first_number, totals->first_fault, n, totals->n_read, unit);
}

static json_t *unread_sentence_new(const HpLogTotals *totals)
{
    g_autoptr(GString) keys = g_string_new(NULL);
    json_t *unread = totals->unread;
    for (void *at = json_object_iter(unread); at; at = json_object_iter_next(unread, at)) {
        g_autofree char *key = printable_dup(json_object_iter_key(at));
        g_string_append_printf(keys, "%s%s", keys->len ? ", " : "", key);
    }
    return json_sprintf("these keys are not read: %s%s", keys->str,
                        totals->has_more_keys ? ", and others" : "");
}

json_t *hp_log_totals_report_new(const HpLogTotals *totals, const char *unit)
{
    json_t *notes = json_array(), *causes = totals->causes, *phrases = totals->phrases;
    for (void *at = json_object_iter(causes); at; at = json_object_iter_next(causes, at)) {
        const json_t *row = json_object_iter_value(at);
        json_array_append_new(notes,
                              json_sprintf("%.0f %s(s) are skipped%s, such as %s %.0f: %s",
                                           hp_json_get_number(row, "count"), unit,
                                           *json_object_iter_key(at) ? "" : " for other causes",
                                           unit, hp_json_get_number(row, "number"),
                                           hp_json_get_string(row, "fault")));
    }
    g_autofree char *records = g_strconcat(unit, "(s)", NULL);
    for (void *at = json_object_iter(phrases); at; at = json_object_iter_next(phrases, at)) {
        const json_t *row = json_object_iter_value(at);
        const char *noun = hp_json_get_string(row, "noun");
        json_array_append_new(notes, json_sprintf("%.0f %s %s", hp_json_get_number(row, "count"),
                                                  noun ? noun : records, json_object_iter_key(at)));
    }
    if (json_object_size(totals->unread) > 0)
        json_array_append_new(notes, unread_sentence_new(totals));
    return json_pack("{s:I, s:I, s:o}", "read", (json_int_t)totals->n_read, "skipped",
                     (json_int_t)totals->n_faults, "notes", notes);
}
