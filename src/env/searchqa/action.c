#include "env/searchqa/action.h"

#include "env/searchqa/answer.h"

#include <string.h>

enum { MAX_SPAN_WORDS = 5 }; /* the open version of Natural Questions has no longer answers */

static const char *const TAGS[HP_QA_INVALID][2] = {{"<search>", "</search>"},
                                                   {"<answer>", "</answer>"}};

HpQaVerb hp_qa_action_parse(const char *reply, char **content)
{
    g_autofree char *text = g_utf8_make_valid(reply, -1);
    char *stop = strstr(text, TAGS[HP_QA_SEARCH][1]);
    if (stop)
        stop[strlen(TAGS[HP_QA_SEARCH][1])] = '\0';
    HpQaVerb found = HP_QA_INVALID;
    char *first = NULL, *end = NULL;
    for (HpQaVerb verb = 0; verb < HP_QA_INVALID; verb++) {
        char *opening = strstr(text, TAGS[verb][0]);
        char *closing = opening ? strstr(opening, TAGS[verb][1]) : NULL;
        if (closing && (!first || opening < first)) {
            found = verb;
            first = opening;
            end = closing;
        }
    }
    if (end) {
        *end = '\0';
        *content = hp_qa_one_line_dup(first + strlen(TAGS[found][0]));
    }
    return found;
}

char *hp_qa_action_dup(HpQaVerb verb, const char *content)
{
    return g_strconcat(TAGS[verb][0], content, TAGS[verb][1], NULL);
}

typedef struct {
    GStrvBuilder *actions;
    GHashTable *answers;
} List;

static void add_answer(const List *list, const char *span)
{
    static const char EDGES[] = " \"'()[],.:;!?";
    span += strspn(span, EDGES);
    size_t length = strlen(span);
    while (length && strchr(EDGES, span[length - 1]))
        length--;
    char *answer = g_strndup(span, length);
    if (g_hash_table_add(list->answers, answer) && length && !strchr(answer, '<')) {
        g_autofree char *action = hp_qa_action_dup(HP_QA_ANSWER, answer);
        g_strv_builder_add(list->actions, action);
    }
}

/* Words end at spaces, and beyond ASCII also at dashes and quotation marks, and after each
 * character of a script without spaces. */
static bool is_inner_bound(const char *line, const char *at)
{
    return ((at[-1] | *at) & 0x80) && hp_qa_words_part(line, at);
}

static bool is_word_character(const char *at)
{
    gunichar c = g_utf8_get_char(at);
    return c < 0x80 ? c != ' ' : g_unichar_isalnum(c) || g_unichar_ismark(c);
}

static void add_spans_between_bounds(const List *list, const char *line)
{
    for (const char *start = line; *start; start = g_utf8_next_char(start)) {
        if (!is_word_character(start) ||
            !(start == line || start[-1] == ' ' || is_inner_bound(line, start)))
            continue;
        size_t n_words = 0;
        for (const char *last = start; *last && n_words < MAX_SPAN_WORDS;
             last = g_utf8_next_char(last)) {
            const char *end = g_utf8_next_char(last);
            if (!is_word_character(last) || !(!*end || *end == ' ' || is_inner_bound(line, end)))
                continue;
            n_words++;
            g_autofree char *span = g_strndup(start, (size_t)(end - start));
            add_answer(list, span);
        }
    }
}

static void add_spans(const List *list, const char *text)
{
    g_autofree char *line = hp_qa_one_line_dup(text);
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    for (char **first = words; *first; first++) {
        g_autoptr(GString) span = g_string_new(NULL);
        for (size_t i = 0; i < MAX_SPAN_WORDS && first[i]; i++) {
            g_string_append_printf(span, " %s", first[i]);
            add_answer(list, span->str);
        }
    }
    if (!g_str_is_ascii(line))
        add_spans_between_bounds(list, line);
}

char **hp_qa_actions_new(const HpQaSession *session)
{
    if (!session->library->lists_answers || !session->n_searches)
        return NULL;
    g_autoptr(GStrvBuilder) actions = g_strv_builder_new();
    g_autoptr(GHashTable) answers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    List list = {actions, answers};
    const char *question = session->question->text;
    if (session->n_turns < HP_QA_MAX_SEARCHES && !hp_qa_session_has_asked(session, question)) {
        g_autofree char *search = hp_qa_action_dup(HP_QA_SEARCH, question);
        g_strv_builder_add(actions, search);
    }
    g_autofree char *shown = hp_qa_session_shown_dup(session);
    g_auto(GStrv) lines = g_strsplit(shown, "\n", -1);
    for (char **line = lines; *line; line++)
        add_spans(&list, *line);
    add_answer(&list, "yes");
    add_answer(&list, "no");
    add_answer(&list, HP_QA_NO_ANSWER);
    return g_strv_builder_end(actions);
}
