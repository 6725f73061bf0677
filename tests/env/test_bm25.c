/* The search index against its formula, scored one document at a time, and the terms it is of. */
#include "base/random.h"
#include "env/data/bm25.h"
#include "env/data/terms.h"
#include "support/support.h"

#include <math.h>

/* More documents than the index scores at a time, and so few words that scores often tie. */
enum { N_DOCUMENTS = 9000, N_WORDS = 40, MAX_HITS = 50 };

typedef struct {
    uint8_t counts[N_WORDS];
    unsigned length;
} Bag;

static char *draw_text(HpRandom *random, size_t max_length, Bag *bag)
{
    GString *text = g_string_new(NULL);
    *bag = (Bag){.length = (unsigned)hp_random_below(random, max_length + 1)};
    for (unsigned i = 0; i < bag->length; i++) {
        int word = (int)(N_WORDS * pow(hp_random_uniform(random), 3));
        bag->counts[word]++;
        g_string_append_printf(text, "w%d ", word);
    }
    return g_string_free(text, false);
}

/* Keys fall as numbers rise, so the later of two equal documents ranks first. */
static HpPackFile *index_new(HpRandom *random, Bag *documents)
{
    g_autoptr(HpBm25Builder) builder = hp_bm25_builder_new();
    for (unsigned i = 0; i < N_DOCUMENTS; i++) {
        g_autofree char *key = g_strdup_printf("%05u", N_DOCUMENTS - i);
        g_autofree char *text = draw_text(random, i % 10 ? 8 : 120, &documents[i]);
        hp_bm25_builder_add(builder, key, text);
    }
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "index", NULL);
    g_autoptr(HpPackWriter) writer = hp_pack_writer_new(path, NULL);
    uint64_t offset = hp_bm25_builder_write(builder, writer);
    uint64_t root = hp_pack_writer_add(writer, &offset, sizeof offset);
    g_assert_true(hp_pack_writer_commit(writer, root, 1, NULL));
    return hp_pack_open(path, 1, NULL);
}

/* Lucene keeps four significant bits of what a length has over 24. */
static float stored_length(unsigned length)
{
    unsigned unit = 1;
    while (length >= 24 + 16 * unit)
        unit *= 2;
    return (float)(length < 24 ? length : 24 + (length - 24) / unit * unit);
}

static int compare_hits(const void *a, const void *b)
{
    const HpBm25Hit *x = a, *y = b;
    return (x->score == y->score ? x->document > y->document : x->score > y->score) ? -1 : 1;
}

static GArray *ranking_new(const Bag *documents, const Bag *query, HpBm25Settings settings)
{
    double n = 0, total_length = 0, df[N_WORDS] = {0};
    for (const Bag *document = documents; document < documents + N_DOCUMENTS; document++) {
        n += document->length > 0;
        total_length += document->length;
        for (int w = 0; w < N_WORDS; w++)
            df[w] += document->counts[w] > 0;
    }
    GArray *ranking = g_array_new(false, false, sizeof(HpBm25Hit));
    for (uint32_t i = 0; i < N_DOCUMENTS; i++) {
        float stretch = settings.b * stored_length(documents[i].length) / (float)(total_length / n);
        float inverse = 1 / (settings.k1 * ((1 - settings.b) + stretch));
        double sum = 0;
        for (int w = 0; w < N_WORDS; w++) {
            if (!query->counts[w] || !documents[i].counts[w])
                continue;
            float weight = query->counts[w] * (float)log(1 + (n - df[w] + 0.5) / (df[w] + 0.5));
            sum += weight - weight / (1 + documents[i].counts[w] * inverse);
        }
        if (sum > 0)
            g_array_append_vals(ranking, &(HpBm25Hit){i, (float)sum}, 1);
    }
    g_array_sort(ranking, compare_hits);
    return ranking;
}

static void test_ranking(void)
{
    static const HpBm25Settings settings[] = {{0.9f, 0.4f}, {1.5f, 0.75f}, {0.01f, 0}};
    HpRandom random = hp_random_seed(1);
    g_autofree Bag *documents = g_new(Bag, N_DOCUMENTS);
    g_autoptr(HpPackFile) pack = index_new(&random, documents);
    for (size_t i = 0; i < 150; i++) {
        g_autoptr(HpBm25) index =
            hp_bm25_new(pack, *(const uint64_t *)hp_pack_get_root(pack), settings[i % 3]);
        Bag query;
        g_autofree char *text = draw_text(&random, 12, &query);
        g_autoptr(GArray) expected = ranking_new(documents, &query, settings[i % 3]);
        HpBm25Hit hits[MAX_HITS];
        size_t max_hits = i % 2 ? MAX_HITS : 3;
        size_t n_hits = hp_bm25_search(index, text, hits, max_hits);
        g_assert_cmpmem(hits, n_hits * sizeof *hits, expected->data,
                        MIN(expected->len, max_hits) * sizeof *hits);
    }
}

static void test_terms(void)
{
    static const char *const cases[][2] = {
        {"caresses ponies agreed motoring hopping filing happy",
         "caress poni agre motor hop file happi"},
        {"relational generalizations adjustment controlling", "relat gener adjust control"},
        {"The men's shirt, and women’s", "men shirt women"},
        {"U.S.A. 3.5mm 1,000 5'x7 color:black x-large",
         "u.s.a 3.5mm 1,000 5 x7 color:black x larg"},
        {"CAFÉ ___ a_b ½ 漢字 ★★", "café a_b 漢 字 ★ ★"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) terms = hp_terms_new(cases[i][0]);
        g_autofree char *joined = g_strjoinv(" ", terms);
        g_assert_cmpstr(joined, ==, cases[i][1]);
    }
}

static void append_term(const char *term, void *joined)
{
    g_string_append_printf(joined, "%s%s", ((GString *)joined)->len ? " " : "", term);
}

static void test_plain_terms(void)
{
    static const char *const cases[][2] = {
        {"The U.S. men's 3.5mm", "the u s men s 3 5mm"},
        {"“Vell”—a port, 1820–1830\u00a0AD", "vell a port 1820 1830 ad"},
        {"«МОСКВА» Straße ΟΔΟΣ οδος", "москва strasse οδοσ οδοσ"},
        {"Cafe\u0301 ﬁve ＡＢ１ har\u00adbour", "café five ab1 harbour"},
        {"港口建于1820年。维", "港 港口 口 口建 建 建于 于 1820 年 维"},
        {"भारत कब", "भारत कब"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) joined = g_string_new(NULL);
        hp_plain_terms_visit(cases[i][0], append_term, joined);
        g_assert_cmpstr(joined->str, ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/bm25/ranks-as-the-formula-does", test_ranking);
    g_test_add_func("/bm25/plain-terms", test_plain_terms);
    g_test_add_func("/bm25/terms", test_terms);
    return g_test_run();
}
