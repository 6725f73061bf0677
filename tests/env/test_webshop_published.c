/* The 1,000-product WebShop, against cases recorded on the original and on Lucene. */
#include "env/conformance.h"
#include "env/data/terms.h"
#include "env/webshop/catalogue.h"
#include "env/webshop/import.h"
#include "env/webshop/reward.h"
#include "play.h"
#include "records.h"
#include "shop.h"
#include "support/support.h"

#include <string.h>

/* Opened once, for all the tests. */
static HpEnv *published;
static HpShopCatalogue *catalogue;
static GHashTable *products; /* by ASIN */
static GHashTable *split_of; /* by task */

static HpEnv *open_with(const char *settings)
{
    g_autofree char *path = hp_test_data_path("webshop");
    g_autofree char *spec = g_strconcat("webshop:", path, settings, NULL);
    return hp_test_env_open(spec);
}

static void open_published(const char *path)
{
    published = open_with("");
    catalogue = hp_shop_catalogue_open(path, HP_SHOP_DEFAULT_RANKING, NULL);
    for (uint32_t i = 0; i < hp_shop_catalogue_size(catalogue); i++) {
        HpShopProduct *product = hp_shop_catalogue_product_new(catalogue, i);
        g_hash_table_insert(products, (char *)product->asin, product);
    }
    for (const char *const *split = hp_env_get_splits(published); *split; split++)
        for (const char *const *id = hp_env_get_tasks(published, *split, NULL, NULL); *id; id++)
            g_assert_true(g_hash_table_insert(split_of, (char *)*id, (char *)*split));
}

static double get_number(const json_t *record, const char *key)
{
    return json_number_value(json_object_get(record, key));
}

static HpShopProduct *get_product(const json_t *record)
{
    return g_hash_table_lookup(products, hp_json_get_string(record, "asin"));
}

static HpShopGoal *goal_new(const char *id)
{
    const char *dash = strchr(id, '-');
    g_autofree char *asin = g_strndup(id, (size_t)(dash - id));
    return hp_shop_goal_new(g_hash_table_lookup(products, asin),
                            dash[1] == 'h' ? HP_SHOP_HUMAN : HP_SHOP_SYNTHETIC,
                            (uint32_t)g_ascii_strtoull(dash + 2, NULL, 10), 0);
}

static void expect_page(HpEnvState *state, const HpStep *step, const json_t *recorded)
{
    g_assert_cmpstr(step->observation, ==, hp_json_get_string(recorded, "observation"));
    g_assert_cmpfloat(step->reward, ==, get_number(recorded, "reward"));
    g_assert_cmpint(step->done, ==, json_is_true(json_object_get(recorded, "done")));
    const char *const *actions = hp_env_get_actions(state);
    g_assert_cmpint(!actions, ==, json_is_true(json_object_get(recorded, "has_search_bar")));
    if (!actions)
        return;
    g_autoptr(json_t) clicks = json_array();
    const json_t *clickables = json_object_get(recorded, "clickables");
    for (size_t i = 0; i < json_array_size(clickables); i++)
        json_array_append_new(
            clicks, json_sprintf("click[%s]", json_string_value(json_array_get(clickables, i))));
    hp_test_expect_list(actions, clicks);
}

static void check_transcript(const json_t *episode)
{
    HpStep step;
    g_autoptr(HpEnvState) state =
        hp_test_reset(published, hp_json_get_string(episode, "goal"), &step);
    expect_page(state, &step, episode);
    const json_t *turns = json_object_get(episode, "steps");
    for (size_t i = 0; i < json_array_size(turns); i++) {
        step = hp_test_step(state, hp_json_get_string(json_array_get(turns, i), "action"));
        expect_page(state, &step, json_array_get(turns, i));
    }
}

static void expect_terms(const char *text, const json_t *record)
{
    g_auto(GStrv) terms = hp_terms_new(text);
    hp_test_expect_list((const char *const *)terms, json_object_get(record, "terms"));
}

static void check_document(const json_t *record)
{
    g_autofree char *document = hp_shop_document_dup(get_product(record));
    expect_terms(document, record);
}

static void check_search(const json_t *record)
{
    const char *query = hp_json_get_string(record, "query");
    expect_terms(query, record);
    const json_t *ids = json_object_get(record, "ids"), *scores = json_object_get(record, "scores");
    HpBm25Hit hits[HP_SHOP_MAX_RESULTS];
    g_assert_cmpuint(hp_shop_catalogue_search(catalogue, query, hits), ==, json_array_size(ids));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        g_autoptr(HpShopProduct) product =
            hp_shop_catalogue_product_new(catalogue, hits[i].document);
        g_assert_cmpstr(product->asin, ==, json_string_value(json_array_get(ids, i)));
        g_assert_cmpfloat_with_epsilon(hits[i].score, json_number_value(json_array_get(scores, i)),
                                       2e-4);
    }
}

static void check_reward(const json_t *record)
{
    g_autoptr(HpShopGoal) goal = goal_new(hp_json_get_string(record, "goal"));
    goal->limit = get_number(record, "price_upper");
    const HpShopProduct *product = get_product(record);
    HpShopSelection selection = {0};
    for (size_t i = 0; i < product->n_groups; i++) {
        json_int_t chosen =
            json_integer_value(json_array_get(json_object_get(record, "chosen"), i));
        selection.values[i] = chosen < 0 ? NULL : product->groups[i].values[chosen];
    }
    double price = get_number(record, "price");
    g_assert_cmpfloat(hp_shop_reward(goal, HP_SHOP_RULE_ORIGINAL, product, price, &selection), ==,
                      get_number(record, "reward"));
    g_assert_cmpfloat(hp_shop_reward(goal, HP_SHOP_RULE_FIXED, product, price, &selection), ==,
                      get_number(record, "reward_fixed"));
}

static void check_goal(const json_t *record)
{
    const char *id = hp_json_get_string(record, "id");
    g_autoptr(HpShopGoal) goal = goal_new(id);
    g_assert_cmpstr(goal->text, ==, hp_json_get_string(record, "instruction"));
    g_assert_cmpfloat(goal->limit, ==, get_number(record, "price_upper"));
    g_assert_cmpfloat(hp_shop_product_price(goal->product, 0), ==, get_number(record, "price"));
    hp_test_expect_list(goal->attributes, json_object_get(record, "attributes"));
    const char *split = g_hash_table_lookup(split_of, id),
               *recorded = hp_json_get_string(record, "split");
    if (g_str_equal(recorded, "valid"))
        recorded = "validation";
    g_autofree char *expected =
        g_strconcat(goal->kind == HP_SHOP_HUMAN ? "human_" : "", recorded, NULL);
    if (g_str_equal(split, "repeats"))
        g_assert_cmpstr(recorded, !=, "test");
    else
        g_assert_cmpstr(split, ==, expected);
}

static const struct Records {
    const char *file;
    void (*check)(const json_t *record);
    unsigned n_records;
} RECORDS[] = {
    {"transcripts", check_transcript, 82}, {"index-terms", check_document, 1000},
    {"search-cases", check_search, 352},   {"reward-cases", check_reward, 1720},
    {"goals", check_goal, 6923},
};

static bool have_data(void)
{
    g_autofree char *path = hp_test_data_path("webshop");
    if (path && !published)
        open_published(path);
    return path != NULL;
}

static void check_records(gconstpointer data)
{
    const struct Records *records = data;
    if (!have_data())
        return;
    g_autofree char *name = g_strdup_printf("webshop/%s.jsonl.xz", records->file);
    g_assert_cmpuint(hp_test_check_records(name, records->check), ==, records->n_records);
}

static void test_expert_wins(void)
{
    if (!have_data())
        return;
    unsigned n_won = 0;
    for (const char *const *id = hp_env_get_tasks(published, "test", NULL, NULL); *id; id++) {
        HpStep first;
        g_autoptr(HpEnvState) state = hp_test_reset(published, *id, &first);
        n_won += hp_test_follow_expert(state, hp_env_turn_limit(published)) > 0;
    }
    g_test_message("the expert wins %u of 500", n_won);
    g_assert_cmpfloat(n_won / 500.0, >=, 0.75);
}

static int distance_after(const HpEnvState *state, const char *action)
{
    g_autoptr(HpEnvState) branch = hp_env_state_dup(state, NULL);
    hp_test_step(branch, action);
    return hp_env_distance(branch);
}

/* Takes the click, or else the search for some product's title, that comes a turn closer. */
static HpStep step_closer(HpEnvState *state, const HpShopProduct *likeliest)
{
    int wanted = hp_env_distance(state) - 1;
    for (const char *const *click = hp_env_get_actions(state); click && *click; click++)
        if (distance_after(state, *click) == wanted)
            return hp_test_step(state, *click);
    for (uint32_t i = 0;; i++) {
        g_assert_cmpuint(i, <=, hp_shop_catalogue_size(catalogue));
        g_autoptr(HpShopProduct) other = i ? hp_shop_catalogue_product_new(catalogue, i - 1) : NULL;
        g_autofree char *title = g_strdelimit(g_strdup((i ? other : likeliest)->title), "[]", ' ');
        g_autofree char *search = g_strdup_printf("search[%s]", title);
        if (distance_after(state, search) == wanted)
            return hp_test_step(state, search);
    }
}

/* The conformance suite shows that no action beats the distance. This shows that it can be met. */
static void test_distance_can_be_walked(void)
{
    if (!have_data())
        return;
    g_autoptr(HpEnv) fixed = open_with(",reward=fixed");
    const char *const *ids = hp_env_get_tasks(fixed, "test", NULL, NULL);
    for (size_t i = 0; i < 500; i += 20) {
        HpStep step;
        g_autoptr(HpEnvState) state = hp_test_reset(fixed, ids[i], &step);
        g_autoptr(HpShopGoal) goal = goal_new(ids[i]);
        for (size_t turn = 0; turn < i % 3; turn++)
            hp_test_step(state, hp_env_get_expert(state)[0]);
        for (int left = hp_env_distance(state); left > 0; left--)
            step = step_closer(state, goal->product);
        g_assert_true(step.success);
    }
}

static void test_conformance(void)
{
    if (!have_data())
        return;
    g_autoptr(GError) error = NULL;
    hp_env_check(published, 3, 1, &error);
    g_assert_no_error(error);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    hp_test_use_scratch_cache();
    products =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)hp_shop_product_unref);
    split_of = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < G_N_ELEMENTS(RECORDS); i++) {
        g_autofree char *path = g_strconcat("/webshop-published/", RECORDS[i].file, NULL);
        g_test_add_data_func(path, &RECORDS[i], check_records);
    }
    g_test_add_func("/webshop-published/expert-wins", test_expert_wins);
    g_test_add_func("/webshop-published/distance-can-be-walked", test_distance_can_be_walked);
    g_test_add_func("/webshop-published/conformance", test_conformance);
    int status = g_test_run();
    g_hash_table_unref(products);
    g_hash_table_unref(split_of);
    hp_shop_catalogue_free(catalogue);
    hp_env_free(published);
    return status;
}
