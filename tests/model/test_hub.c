/* Models by name, from a hub on the loopback interface. */
#include "base/file.h"
#include "mock_hub.h"
#include "model/retry.h"
#include "support/files.h"
#include "support/support.h"
#include "support/templates.h"
#include "weights.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#define REPOSITORY "hub/models--owner--tiny"
#define SNAPSHOT REPOSITORY "/snapshots/" MOCK_COMMIT
#define WEIGHTS "model.safetensors"
#define TOKEN "hf_madeUpForThisTest"

enum { CUT_BYTES = 30000 };

typedef struct {
    char *served, *home;
    MockHub *hub;
    size_t weight_bytes; /* of model.safetensors, if there is one */
} Scene;

static void use_new_home(Scene *scene)
{
    g_free(scene->home);
    scene->home = hp_test_scratch_dir();
    g_setenv("HF_HOME", scene->home, TRUE);
}

static void set_up(Scene *scene, gconstpointer fixture)
{
    static const char *const unset[] = {"HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE",
                                        "HF_HUB_OFFLINE"};
    for (size_t i = 0; i < G_N_ELEMENTS(unset); i++)
        g_unsetenv(unset[i]);
    scene->served = hp_test_copy_folder(fixture);
    scene->hub = mock_hub_new(scene->served);
    use_new_home(scene);
    if (hp_test_exists(scene->served, WEIGHTS)) {
        g_autoptr(GBytes) weights = hp_test_read(scene->served, WEIGHTS);
        scene->weight_bytes = g_bytes_get_size(weights);
    }
}

static void tear_down(Scene *scene, G_GNUC_UNUSED gconstpointer fixture)
{
    mock_hub_free(scene->hub);
    g_free(scene->served);
    g_free(scene->home);
}

/* Opens the model by name, and finds every file as it was served. */
static MockRecord assert_arrives(const Scene *scene)
{
    mock_hub_take_record(scene->hub);
    g_autoptr(HpModel) model = model_open(MOCK_MODEL);
    g_autoptr(GDir) entries = g_dir_open(scene->served, 0, NULL);
    for (const char *name = g_dir_read_name(entries); name; name = g_dir_read_name(entries)) {
        g_autoptr(GBytes) served = hp_test_read(scene->served, name);
        g_autoptr(GBytes) cached = hp_test_read(model->folder, name);
        g_assert_true(g_bytes_equal(served, cached));
    }
    return mock_hub_take_record(scene->hub);
}

#define HUB_TEST(name) static void name(Scene *scene, G_GNUC_UNUSED gconstpointer fixture)

HUB_TEST(test_layout)
{
    hp_test_write(scene->served, "chat_template.jinja", HP_TEST_CHATML);
    assert_arrives(scene);
    g_autoptr(GBytes) ref = hp_test_read(scene->home, REPOSITORY "/refs/main");
    g_assert_cmpmem(g_bytes_get_data(ref, NULL), g_bytes_get_size(ref), MOCK_COMMIT, 40);
    g_autoptr(GBytes) weights = hp_test_read(scene->served, WEIGHTS);
    g_autofree char *hash = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, weights);
    g_autofree char *blob = g_strconcat("../../blobs/", hash, NULL);
    g_autofree char *link = g_build_filename(scene->home, SNAPSHOT, WEIGHTS, NULL);
    g_autofree char *target = g_file_read_link(link, NULL);
    g_assert_cmpstr(target, ==, blob);
}

HUB_TEST(test_hub_cache_variable)
{
    g_autofree char *cache = hp_test_scratch_dir();
    g_setenv("HF_HUB_CACHE", cache, TRUE);
    assert_arrives(scene);
    g_assert_true(hp_test_exists(cache, "models--owner--tiny/refs/main"));
    g_assert_false(hp_test_exists(scene->home, "hub"));
}

HUB_TEST(test_lost_shard)
{
    const char *shard = "model-00002-of-00002.safetensors";
    assert_arrives(scene);
    g_autoptr(GBytes) bytes = hp_test_read(scene->served, shard);
    g_autofree char *hash = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, bytes);
    g_autofree char *blobs = g_build_filename(scene->home, REPOSITORY, "blobs", NULL);
    hp_test_remove(blobs, hash);
    g_assert_cmpuint(assert_arrives(scene).weight_bytes, ==, g_bytes_get_size(bytes));
}

HUB_TEST(test_unreachable)
{
    mock_hub_set_reachable(scene->hub, false);
    assert_refused(MOCK_MODEL, "cannot download config.json of owner/tiny: Failed to connect");
    mock_hub_set_reachable(scene->hub, true);
    assert_arrives(scene);
    g_assert_cmpuint(assert_arrives(scene).n_requests, ==, 0);
    mock_hub_set_reachable(scene->hub, false);
    assert_arrives(scene);
}

HUB_TEST(test_offline)
{
    g_setenv("HF_HUB_OFFLINE", "1", TRUE);
    assert_refused(MOCK_MODEL, "HF_HUB_OFFLINE is set");
    g_assert_cmpuint(mock_hub_take_record(scene->hub).n_requests, ==, 0);
}

HUB_TEST(test_token)
{
    mock_hub_behave(scene->hub, (MockHabits){.token = TOKEN});
    assert_refused(MOCK_MODEL, "needs HF_TOKEN");
    g_setenv("HF_TOKEN", TOKEN, TRUE);
    MockRecord record = assert_arrives(scene);
    g_assert_cmpuint(record.weight_bytes, ==, scene->weight_bytes);
    g_assert_false(record.store_saw_token);

    g_unsetenv("HF_TOKEN");
    use_new_home(scene);
    hp_test_write(scene->home, "token", TOKEN "\r\n");
    g_assert_false(assert_arrives(scene).store_saw_token);
}

HUB_TEST(test_bad_token)
{
    mock_hub_behave(scene->hub, (MockHabits){.token = "another"});
    static const char *const cases[][2] = {{TOKEN, "the token gives no access"},
                                           {TOKEN "\nX: y", "control characters"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_setenv("HF_TOKEN", cases[i][0], TRUE);
        g_autoptr(GError) error = NULL;
        g_assert_null(hp_model_open(MOCK_MODEL, (HpProgress){0}, &error));
        hp_test_assert_says(error, cases[i][1]);
        g_assert_null(strstr(error->message, TOKEN));
    }
}

static void break_off(const Scene *scene)
{
    mock_hub_behave(scene->hub, (MockHabits){.cut_bytes = CUT_BYTES, .stays_down = true});
    assert_refused(MOCK_MODEL, "cannot download " WEIGHTS);
    g_assert_false(hp_test_exists(scene->home, SNAPSHOT "/" WEIGHTS));
    mock_hub_behave(scene->hub, (MockHabits){0});
}

HUB_TEST(test_resume)
{
    break_off(scene);
    break_off(scene);
    g_assert_cmpuint(assert_arrives(scene).weight_bytes, ==, scene->weight_bytes - 2 * CUT_BYTES);
}

HUB_TEST(test_resume_without_ranges)
{
    break_off(scene);
    mock_hub_behave(scene->hub, (MockHabits){.ignores_ranges = true});
    g_assert_cmpuint(assert_arrives(scene).weight_bytes, ==, scene->weight_bytes);
}

HUB_TEST(test_reconnects)
{
    mock_hub_behave(scene->hub, (MockHabits){.cut_bytes = CUT_BYTES, .ignores_ranges = true});
    assert_refused(MOCK_MODEL, "cannot download " WEIGHTS); /* it never gets further */
    mock_hub_behave(scene->hub, (MockHabits){.cut_bytes = CUT_BYTES});
    g_assert_cmpuint(assert_arrives(scene).weight_bytes, ==, scene->weight_bytes - CUT_BYTES);
}

HUB_TEST(test_busy)
{
    static const int statuses[] = {408, 429, 500, 503};
    for (size_t i = 0; i < G_N_ELEMENTS(statuses); i++) {
        use_new_home(scene);
        mock_hub_behave(scene->hub, (MockHabits){.busy_status = statuses[i]});
        g_assert_cmpuint(assert_arrives(scene).weight_bytes, ==, scene->weight_bytes);
    }
    use_new_home(scene);
    mock_hub_behave(scene->hub, (MockHabits){.busy_status = 503, .is_always_busy = true});
    assert_refused(MOCK_MODEL, "HTTP status 503");
    g_assert_cmpuint(mock_hub_take_record(scene->hub).n_requests, ==, 6);
}

static void test_pauses(void)
{
    static const struct {
        const char *header, *value;
        unsigned n_retries;
        double seconds;
    } cases[] = {
        {"server", "mock", 0, 1},
        {"server", "mock", 4, 8},
        {"retry-after", "17", 0, 17},
        {"retry-after", "86400", 0, 300},
        {"ratelimit", "\"resolvers\";r=0;t=55", 0, 56},
        {"ratelimit", "\"resolvers\";r=40;t=55", 1, 2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GHashTable) headers = g_hash_table_new(g_str_hash, g_str_equal);
        g_hash_table_insert(headers, (char *)cases[i].header, (char *)cases[i].value);
        g_assert_cmpfloat(hp_hub_pause_seconds(&(HpHttpResponse){429, headers}, cases[i].n_retries),
                          ==, cases[i].seconds);
    }
}

/* As when another program has fetched only *.json and *.safetensors. */
HUB_TEST(test_overlooked_template)
{
    hp_test_write(scene->served, "chat_template.jinja", HP_TEST_CHATML);
    assert_arrives(scene);
    hp_test_remove(scene->home, SNAPSHOT "/chat_template.jinja");
    mock_hub_behave(scene->hub, (MockHabits){.busy_status = 503, .is_always_busy = true});
    assert_refused(MOCK_MODEL, "the cache may be incomplete");
    mock_hub_behave(scene->hub, (MockHabits){0});
    g_assert_cmpuint(assert_arrives(scene).weight_bytes, ==, 0);
}

#define NO_MAP REPOSITORY "/.no_exist/" MOCK_COMMIT "/special_tokens_map.json"

HUB_TEST(test_absent_files)
{
    assert_arrives(scene);
    hp_test_remove(scene->home, NO_MAP);
    mock_hub_set_reachable(scene->hub, false);
    assert_arrives(scene);
    mock_hub_set_reachable(scene->hub, true);
    g_assert_cmpuint(assert_arrives(scene).n_requests, ==, 1);
    hp_test_remove(scene->home, NO_MAP);
    g_autofree char *trees = g_build_filename(scene->home, REPOSITORY, "trees", NULL);
    g_assert_cmpint(g_mkdir_with_parents(trees, 0700), ==, 0);
    hp_test_write(trees, MOCK_COMMIT ".json",
                  "{\"format_version\": 1, \"files\": {\"config.json\": {}}}");
    g_assert_cmpuint(assert_arrives(scene).n_requests, ==, 0);
}

HUB_TEST(test_wrong_bytes)
{
    mock_hub_behave(scene->hub, (MockHabits){.corrupts = true});
    assert_refused(MOCK_MODEL, "SHA-256");
    mock_hub_behave(scene->hub, (MockHabits){0});
    assert_arrives(scene);
}

HUB_TEST(test_terse_servers)
{
    mock_hub_behave(scene->hub, (MockHabits){.signed_for_get = true, .hides_sizes = true});
    assert_arrives(scene);
}

static void note_progress(void *data, const char *file, uint64_t done_bytes, uint64_t total_bytes)
{
    g_assert_cmpuint(done_bytes, <=, total_bytes);
    if (strcmp(file, WEIGHTS) == 0)
        g_array_append_val((GArray *)data, done_bytes);
}

HUB_TEST(test_progress)
{
    break_off(scene);
    g_autoptr(GArray) reports = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(HpModel) model =
        hp_model_open(MOCK_MODEL, (HpProgress){note_progress, reports}, NULL);
    g_assert_cmpuint(reports->len, >, 1);
    uint64_t last = CUT_BYTES;
    for (guint i = 0; i < reports->len; i++) {
        g_assert_cmpuint(g_array_index(reports, uint64_t, i), >, last);
        last = g_array_index(reports, uint64_t, i);
    }
    g_assert_cmpuint(last, ==, scene->weight_bytes);
}

/* A limit on the size of files makes writes fail as a full disk does. */
HUB_TEST(test_full_disk)
{
    struct rlimit usual;
    g_assert_cmpint(getrlimit(RLIMIT_FSIZE, &usual), ==, 0);
    g_assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    g_assert_cmpint(setrlimit(RLIMIT_FSIZE, &(struct rlimit){CUT_BYTES, usual.rlim_max}), ==, 0);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpModel) model = hp_model_open(MOCK_MODEL, (HpProgress){0}, &error);
    g_assert_cmpint(setrlimit(RLIMIT_FSIZE, &usual), ==, 0);
    hp_test_assert_says(error, ".incomplete: File too large");
    g_assert_cmpuint(assert_arrives(scene).weight_bytes, ==, scene->weight_bytes - CUT_BYTES);
}

HUB_TEST(test_each_rename_fails)
{
    for (unsigned n = 1;; n++) {
        use_new_home(scene);
        hp_file_fail_nth(n);
        g_autoptr(GError) error = NULL;
        g_autoptr(HpModel) model = hp_model_open(MOCK_MODEL, (HpProgress){0}, &error);
        if (!hp_file_fail_nth(0)) {
            g_assert_cmpuint(n, >, 5);
            return;
        }
        hp_test_assert_says(error, "No space left");
        assert_arrives(scene);
    }
}

HUB_TEST(test_refusals)
{
    assert_refused("owner/other", "owner/other: HTTP status 404");
    assert_refused("owner/../tiny", "neither a folder nor a hub name");
    mock_hub_behave(scene->hub, (MockHabits){.etag = "../outside"});
    assert_refused(MOCK_MODEL, "lacks a usable ETag");
    mock_hub_behave(scene->hub, (MockHabits){0});
    hp_test_remove(scene->served, WEIGHTS);
    assert_refused(MOCK_MODEL, "no weights in safetensors");
}

HUB_TEST(test_refused_before_the_weights)
{
    static const char *const cases[][3] = {
        {"tokenizer_config.json", "{'chat_template': '[INST]'}", "set chat_format"},
        {"config.json", "{'model_type': 'mamba'}", "mamba"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        use_new_home(scene);
        hp_test_edit_json(scene->served, cases[i][0], cases[i][1]);
        assert_refused(MOCK_MODEL, cases[i][2]);
        g_assert_cmpuint(mock_hub_take_record(scene->hub).weight_bytes, ==, 0);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        void (*run)(Scene *scene, gconstpointer fixture);
    } tests[] = {
        {"/hub/cache-layout", test_layout},
        {"/hub/hub-cache-variable", test_hub_cache_variable},
        {"/hub/unreachable-with-and-without-a-copy", test_unreachable},
        {"/hub/offline", test_offline},
        {"/hub/token-stays-with-the-hub", test_token},
        {"/hub/bad-token-is-not-shown", test_bad_token},
        {"/hub/resume", test_resume},
        {"/hub/resume-without-ranges", test_resume_without_ranges},
        {"/hub/reconnects", test_reconnects},
        {"/hub/busy", test_busy},
        {"/hub/overlooked-template-is-fetched", test_overlooked_template},
        {"/hub/absent-files-are-asked-for-once", test_absent_files},
        {"/hub/wrong-bytes-are-discarded", test_wrong_bytes},
        {"/hub/terse-servers", test_terse_servers},
        {"/hub/progress", test_progress},
        {"/hub/full-disk", test_full_disk},
        {"/hub/each-rename-fails", test_each_rename_fails},
        {"/hub/refusals", test_refusals},
        {"/hub/refused-before-the-weights", test_refused_before_the_weights},
    };
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].path, Scene, "tests/fixtures/llama", set_up, tests[i].run, tear_down);
    g_test_add("/hub/lost-shard-alone-comes-again", Scene, "tests/fixtures/qwen2", set_up,
               test_lost_shard, tear_down);
    g_test_add_func("/hub/pauses", test_pauses);
    return g_test_run();
}
