/* Measures retrieval in a Search QA folder, or grows a copy of one to many passages. */
#include "base/file.h"
#include "base/random.h"
#include "env/searchqa/expert.h"
#include "measure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N_COLUMNS = 4 };

/* Adds 1 to `one` if the queries find a support, and to `all` if they find them all. */
static void count(HpQaSession session, char **queries, unsigned *one, unsigned *all)
{
    for (; *queries && session.n_searches < HP_QA_MAX_SEARCHES; queries++)
        hp_qa_session_search(&session, *queries, NULL);
    unsigned n_found = 0;
    for (char **id = session.question->supports; *id; id++)
        n_found += hp_qa_session_has_seen(&session, *id);
    *one += n_found > 0;
    *all += n_found > 0 && n_found == g_strv_length(session.question->supports);
    hp_qa_session_clear(&session);
}

static bool measure(const HpQaSource *source, bool is_stemmed, GError **error)
{
    g_autoptr(GPtrArray) questions = hp_qa_questions_load(source, error);
    HpQaLibrary library = {.n_results = 3};
    if (questions)
        library.corpus = hp_qa_corpus_open(source, is_stemmed, (HpBm25Settings){0.9F, 0.4F}, error);
    if (!library.corpus)
        return false;
    report_opening();
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    double seconds = 0;
    for (unsigned i = 0, unused = 0; i < questions->len; i++) {
        HpQaQuestion *question = questions->pdata[i];
        if (!g_hash_table_contains(rows, question->kind))
            g_hash_table_insert(rows, question->kind, g_new0(unsigned, N_COLUMNS));
        unsigned *row = g_hash_table_lookup(rows, question->kind);
        HpQaSession session = {.library = &library, .question = question};
        g_auto(GStrv) queries = hp_qa_expert_queries_new(&library, question);
        row[0]++;
        double start = cpu_seconds();
        count(session, (char *[]){question->text, NULL}, &row[1], &row[2]);
        seconds += cpu_seconds() - start;
        count(session, queries, &unused, &row[3]);
    }
    g_autofree void **kinds = g_hash_table_get_keys_as_array(rows, NULL);
    for (void **kind = kinds; *kind; kind++) {
        const unsigned *row = g_hash_table_lookup(rows, *kind);
        printf("%s: %u questions; as queries, %u find a support and %u all; the expert's, %u all\n",
               (char *)*kind, row[0], row[1], row[2], row[3]);
    }
    printf("%.3f ms a search\n", 1000 * seconds / questions->len);
    hp_qa_corpus_free(library.corpus);
    return true;
}

static bool keep_contents(void *texts, const GString *line, G_GNUC_UNUSED size_t number,
                          GError **error)
{
    g_autoptr(json_t) record = hp_line_parse(line, error);
    const char *contents = hp_json_get_string(record, "contents");
    if (contents)
        g_ptr_array_add(texts, g_strdup(contents));
    return record;
}

/* Copies get 20 invented words each, drawn with Zipf's law from 20 million, so that the vocabulary
 * grows as a real one does. */
static bool grow(const char *corpus, const char *out, size_t n_passages, GError **error)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    if (!hp_lines_read_file(corpus, keep_contents, texts, error))
        return false;
    if (!texts->len)
        return hp_fail(error, HP_ERROR_INPUT, "%s has no passages", corpus);
    g_autoptr(HpWriter) writer = hp_writer_new(out, error);
    HpRandom random = hp_random_seed(1);
    for (size_t i = 0; writer && i < n_passages; i++) {
        g_autoptr(GString) text = g_string_new(texts->pdata[i % texts->len]);
        for (int j = 0; i >= texts->len && j < 20; j++)
            g_string_append_printf(text, " w%x", (unsigned)pow(2e7, hp_random_uniform(&random)));
        g_autoptr(json_t) record =
            json_pack("{s:I, s:s}", "id", (json_int_t)i, "contents", text->str);
        g_autofree char *line = json_dumps(record, 0);
        if (!hp_writer_add(writer, line, strlen(line), error) ||
            !hp_writer_add(writer, "\n", 1, error))
            return false;
    }
    return writer && hp_writer_commit(writer, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (argc == 5 && g_str_equal(argv[1], "grow"))
        return grow(argv[2], argv[3], strtoul(argv[4], NULL, 10), &error) ? 0 : report_error(error);
    if (argc != 3 || !g_strv_contains((const char *[]){"plain", "stemmed", NULL}, argv[1])) {
        fprintf(stderr, "usage: %s plain|stemmed PATH\n       %s grow CORPUS NEW_CORPUS N\n",
                argv[0], argv[0]);
        return 2;
    }
    g_autoptr(HpQaSource) source = hp_qa_source_new(argv[2], &error);
    return source && measure(source, g_str_equal(argv[1], "stemmed"), &error) ? 0
                                                                              : report_error(error);
}
