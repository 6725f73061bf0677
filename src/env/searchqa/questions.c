#include "env/searchqa/questions.h"

#include "base/random.h"
#include "env/backend.h"
#include "env/data/archive.h"
#include "env/searchqa/answer.h"

#include <string.h>

enum { HELD_OUT_ONE_IN = 10, MAX_QUESTION_BYTES = 10000 };

typedef enum { TEST, VALIDATION, TRAIN, N_SPLITS } Split;
static const char *const SPLITS[N_SPLITS] = {"test", "validation", "train"};

typedef struct {
    GPtrArray *questions;
    GHashTable *ids;
    bool has[N_SPLITS];
    /* Of the file being read: */
    Split split;
    char *prefix; /* "nq" for nq.train.jsonl, else "" */
    char *folder; /* "nq" for nq/train.jsonl, else "" */
} Reader;

static void question_free(HpQaQuestion *question)
{
    g_free(question->id);
    g_free(question->kind);
    g_free(question->text);
    g_strfreev(question->golden);
    g_strfreev(question->hops);
    g_strfreev(question->supports);
    g_free(question);
}

static bool read_golden(const json_t *list, HpQaQuestion *question, GError **error)
{
    size_t n = json_array_size(list);
    question->golden = g_new0(char *, n + 1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < n; i++) {
        const char *given = json_string_value(json_array_get(list, i));
        if (!given)
            return hp_fail(error, HP_ERROR_INPUT, "\"golden_answers\" must hold strings alone");
        g_autofree char *answer = hp_qa_one_line_dup(given);
        size_t n_kept = g_hash_table_size(seen);
        if (!g_hash_table_contains(seen, answer)) {
            question->golden[n_kept] = g_steal_pointer(&answer);
            g_hash_table_add(seen, question->golden[n_kept]);
        }
    }
    return n || hp_fail(error, HP_ERROR_INPUT, "\"golden_answers\" must be a list of answers");
}

static bool read_supports(const json_t *list, HpQaQuestion *question, GError **error)
{
    question->supports = g_new0(char *, json_array_size(list) + 1);
    bool ok = !list || json_is_null(list) || json_is_array(list);
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        question->supports[i] = hp_qa_id_dup(json_array_get(list, i));
        ok = question->supports[i];
    }
    return ok || hp_fail(error, HP_ERROR_INPUT, "\"supports\" must be a list of passages' ids");
}

/* In a hop's question, #1 stands for the first hop's answer. */
static bool read_hops(const json_t *list, HpQaQuestion *question, GError **error)
{
    if (!list || json_is_null(list))
        return true;
    size_t n = json_array_size(list);
    question->hops = g_new0(char *, n + 1);
    bool ok = n == g_strv_length(question->supports);
    for (size_t i = 0; ok && i < n; i++) {
        const char *text = hp_json_get_string(json_array_get(list, i), "question");
        ok = text && hp_json_get_string(json_array_get(list, i), "answer");
        g_autoptr(GString) query = g_string_new(text);
        for (size_t earlier = i; earlier > 0 && query->len <= MAX_QUESTION_BYTES; earlier--) {
            g_autofree char *mark = g_strdup_printf("#%zu", earlier);
            g_string_replace(query, mark,
                             hp_json_get_string(json_array_get(list, earlier - 1), "answer"), 0);
        }
        question->hops[i] = hp_qa_one_line_dup(query->str);
    }
    return ok || hp_fail(error, HP_ERROR_INPUT,
                         "\"hops\" must have a \"question\" and an \"answer\" for each support");
}

/* Sets of questions that lie in folders of their own often number them alike. */
static char *task_id_dup(const Reader *reader, const json_t *record, size_t line_number)
{
    g_autofree char *id = hp_qa_id_dup(json_object_get(record, "id"));
    if (!id)
        id = g_strdup_printf("%s%s%s-%zu", reader->prefix, *reader->prefix ? "-" : "",
                             SPLITS[reader->split], line_number);
    return g_strconcat(reader->folder, *reader->folder ? "/" : "", id, NULL);
}

static bool read_question(void *data, const GString *line, size_t number, GError **error)
{
    Reader *reader = data;
    g_autoptr(json_t) record = hp_line_parse(line, error);
    if (!record || !hp_check_task_count(reader->questions->len + 1, error))
        return false;
    const char *text = hp_json_get_string(record, "question");
    const char *kind = hp_json_get_string(record, "source");
    const char *name = *reader->prefix ? reader->prefix : reader->folder;
    HpQaQuestion *question = g_new(HpQaQuestion, 1);
    *question = (HpQaQuestion){task_id_dup(reader, record, number),
                               g_strdup(kind ? kind : (*name ? name : "question")),
                               SPLITS[reader->split], .text = hp_qa_one_line_dup(text ? text : "")};
    g_ptr_array_add(reader->questions, question);
    reader->has[reader->split] = true;
    if (!*question->text)
        return hp_fail(error, HP_ERROR_INPUT, "\"question\" must be a text");
    if (strlen(question->text) > MAX_QUESTION_BYTES)
        return hp_fail(error, HP_ERROR_LIMIT, "a question may hold at most %d bytes",
                       MAX_QUESTION_BYTES);
    if (!g_hash_table_add(reader->ids, question->id))
        return hp_fail(error, HP_ERROR_INPUT, "another question has the id \"%s\"", question->id);
    return read_golden(json_object_get(record, "golden_answers"), question, error) &&
           read_supports(json_object_get(record, "supports"), question, error) &&
           read_hops(json_object_get(record, "hops"), question, error);
}

/* Passes over a file that is not named as one of questions, and a compressed copy of another. */
static bool read_file(Reader *reader, const HpQaSource *source, const char *name, GError **error)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    g_autofree char *unpacked = hp_unpacked_name_dup(valid);
    g_auto(GStrv) parts = g_regex_split_simple(
        "^(?:.*/)?(?:([^./][^/]*)[._-])?(train|test|dev|validation)\\.jsonl$", unpacked, 0, 0);
    if (g_strv_length(parts) < 3 ||
        (!g_str_equal(unpacked, valid) && g_strv_contains((const char **)source->names, unpacked)))
        return true;
    g_autofree char *parent = g_path_get_dirname(unpacked);
    g_autofree char *folder = g_path_get_basename(parent);
    reader->prefix = parts[1];
    reader->folder = *parts[1] || g_str_equal(folder, ".") ? "" : folder;
    reader->split = VALIDATION;
    for (Split split = 0; split < N_SPLITS; split++)
        if (g_str_equal(parts[2], SPLITS[split]))
            reader->split = split;
    return hp_qa_source_read(source, name, read_question, reader, error);
}

/* Training questions fill a split that has no file. A question whose words are also in an earlier
 * split is set aside, so that none is both held out and trained on. */
static void settle_splits(const Reader *reader)
{
    g_autoptr(GHashTable) split_of = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (Split split = 0; split < N_SPLITS; split++) {
        for (unsigned i = 0; i < reader->questions->len; i++) {
            HpQaQuestion *question = reader->questions->pdata[i];
            if (question->split != SPLITS[split] && question->split != SPLITS[TRAIN])
                continue;
            g_autofree char *words = hp_qa_normal_dup(question->text);
            if (!reader->has[split] &&
                hp_hash_bytes(words, strlen(words)) % HELD_OUT_ONE_IN == split) {
                question->split = SPLITS[split];
                question->is_drawn = true;
            }
            if (question->split != SPLITS[split])
                continue;
            const char *first = g_hash_table_lookup(split_of, words);
            if (!first)
                g_hash_table_insert(split_of, g_steal_pointer(&words), (char *)SPLITS[split]);
            else if (first != SPLITS[split])
                question->split = "repeats";
        }
    }
}

GPtrArray *hp_qa_questions_load(const HpQaSource *source, GError **error)
{
    g_autoptr(GPtrArray) questions = g_ptr_array_new_with_free_func((GDestroyNotify)question_free);
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    Reader reader = {.questions = questions, .ids = ids};
    for (char **name = source->names; *name; name++)
        if (!read_file(&reader, source, *name, error))
            return NULL;
    if (!questions->len) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s has no questions: they go in files such as nq.train.jsonl or nq/test.jsonl",
                    source->path);
        return NULL;
    }
    settle_splits(&reader);
    return g_steal_pointer(&questions);
}
