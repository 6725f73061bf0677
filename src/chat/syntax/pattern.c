#include "chat/syntax/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEAP_KIB = 1 << 16 };

struct HpPattern {
    pcre2_code *code;
    char *needle; /* a text that must lie ahead of any match; may be NULL */
};

/* Python's \Z is PCRE's \z. */
static char *translated_dup(const char *source)
{
    char *text = g_strdup(source);
    for (char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (at[1] == 'Z')
            at[1] = 'z';
    return text;
}

/* Templates often end a pattern with (?=[\s\S]*?</think>). Where that text is absent, a search
 * would scan the rest of the reply from each place in it. */
static char *needle_dup(const char *source)
{
    static const char lookahead[] = "(?=[\\s\\S]*?";
    const char *start = strstr(source, lookahead);
    if (!start || strchr(source, '|') || g_regex_match_simple("\\(\\?[a-zA-Z^-]", source, 0, 0))
        return NULL;
    start += strlen(lookahead);
    size_t length = strcspn(start, "\\^$.[]()?*+{}");
    return g_str_equal(start + length, ")") ? g_strndup(start, length) : NULL;
}

HpPattern *hp_pattern_new(const char *source, GError **error)
{
    g_autofree char *text = translated_dup(source);
    int fault = 0;
    PCRE2_SIZE place = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_DOTALL | PCRE2_ALT_BSUX |
                                         PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT,
                                     &fault, &place, NULL);
    if (!code) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(fault, cause, sizeof cause);
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "byte %zu of the pattern: %s", place, cause);
        return NULL;
    }
    return g_memdup2(&(HpPattern){code, needle_dup(source)}, sizeof(HpPattern));
}

void hp_pattern_free(HpPattern *pattern)
{
    if (!pattern)
        return;
    pcre2_code_free(pattern->code);
    g_free(pattern->needle);
    g_free(pattern);
}

bool hp_pattern_has_group(const HpPattern *pattern, const char *name)
{
    return pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR)name) > 0;
}

typedef struct {
    long long steps_left, place;
} Meter;

/* PCRE's own limit starts afresh at each place in the text, and counts a run such as \s* as one
 * step. So each item of the pattern is charged here, with the distance from the last. */
static int charge(pcre2_callout_block *block, void *data)
{
    Meter *meter = data;
    meter->steps_left -= 1 + llabs((long long)block->current_position - meter->place);
    meter->place = (long long)block->current_position;
    return meter->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static json_t *groups_new(const pcre2_code *code, const char *text, const PCRE2_SIZE *spans,
                          long long *steps_left)
{
    uint32_t n_names = 0, entry_bytes = 0;
    PCRE2_SPTR entry = NULL;
    pcre2_pattern_info(code, PCRE2_INFO_NAMECOUNT, &n_names);
    pcre2_pattern_info(code, PCRE2_INFO_NAMEENTRYSIZE, &entry_bytes);
    pcre2_pattern_info(code, PCRE2_INFO_NAMETABLE, (void *)&entry);
    json_t *groups = json_object();
    for (uint32_t i = 0; i < n_names && *steps_left >= 0; i++, entry += entry_bytes) {
        const PCRE2_SIZE *span = spans + 2 * (size_t)(entry[0] << 8 | entry[1]);
        if (span[0] == PCRE2_UNSET)
            continue;
        *steps_left -= (long long)(span[1] - span[0]);
        json_object_set_new(groups, (const char *)entry + 2,
                            json_stringn(text + span[0], span[1] - span[0]));
    }
    return groups;
}

HpPatternMatch hp_pattern_search(const HpPattern *pattern, const char *text, size_t size,
                                 size_t from, long long *steps_left)
{
    HpPatternMatch match = {0};
    if (*steps_left < 0 || (pattern->needle && !strstr(text + from, pattern->needle)))
        return match;
    Meter meter = {*steps_left, (long long)from};
    pcre2_match_data *data = pcre2_match_data_create_from_pattern(pattern->code, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_set_callout(context, charge, &meter);
    pcre2_set_heap_limit(context, MAX_HEAP_KIB);
    int result =
        pcre2_match(pattern->code, (PCRE2_SPTR)text, size, from, PCRE2_NO_UTF_CHECK, data, context);
    const PCRE2_SIZE *spans = pcre2_get_ovector_pointer(data);
    *steps_left = meter.steps_left;
    if (result > 0 && from <= spans[0] && spans[0] <= spans[1])
        match = (HpPatternMatch){spans[0], spans[1],
                                 groups_new(pattern->code, text, spans, steps_left)};
    else if (result != PCRE2_ERROR_NOMATCH)
        *steps_left = -1;
    pcre2_match_context_free(context);
    pcre2_match_data_free(data);
    return match;
}
