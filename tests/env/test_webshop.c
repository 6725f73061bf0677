/* Playing WebShop on a catalogue small enough to work out by hand. */
#include "env/webshop/goal.h"
#include "play.h"
#include "shop.h"
#include "support/files.h"

#include <string.h>

/* Its goals want: s0 red and small; s1 red and large; s2 black1901 and small. */
#define MUG "MUG1-s0"
#define SHORT ",pages=short"

static HpEnv *open_shop(const char *settings, GError **error)
{
    g_autofree char *shop = hp_test_shop_spec();
    g_autofree char *spec = g_strconcat(shop, settings, NULL);
    return hp_env_open(spec, error);
}

/* Plays actions that are separated by ';'. */
static HpEnvState *play(const HpEnv *env, const char *task, const char *script, HpStep *last)
{
    HpEnvState *state = hp_test_reset(env, task, last);
    g_auto(GStrv) actions = g_strsplit(script, ";", -1);
    for (char **action = actions; *action; action++)
        *last = hp_test_step(state, *action);
    return state;
}

#define OPEN "search[stoneware];click[mug1];"
#define BUY "click[buy now]"

/* A synthetic goal for the mug has four parts: an attribute, two options and the price. */
static const struct Purchase {
    const char *name, *settings, *task, *script;
    double reward;
} purchases[] = {
    {"all-as-asked", "", MUG, OPEN "click[red];click[small];" BUY, 1},
    {"no-options", "", MUG, OPEN BUY, 0.5},
    {"later-choice-holds", "", MUG, OPEN "click[small];click[large | xl];" BUY, 0.5},
    {"sub-page-keeps-choices", "", MUG, OPEN "click[red];click[features];click[< prev];" BUY, 0.75},
    {"results-clear-choices", "", MUG, OPEN "click[red];click[< prev];click[mug1];" BUY, 0.5},
    {"search-clears-choices", "", MUG, OPEN "click[red];" OPEN BUY, 0.5},
    {"case-and-later-lines", "", MUG, OPEN "click[RED] ok\nclick[small];" BUY, 0.75},
    {"too-dear", "", MUG, "search[travel];click[mug2];" BUY, 0.25},
    {"another-kind-of-thing", "", "POSTER-s0", OPEN BUY, 0},
    {"original-colour-rule", "", "MUG1-s2", OPEN "click[black1901];click[small];" BUY, 0.75},
    {"fixed-colour-rule", ",reward=fixed", "MUG1-s2", OPEN "click[black1901];click[small];" BUY, 1},
    {"human-goal", "", "MUG1-h0", OPEN "click[red];" BUY, 1},
    {"by-number", SHORT, MUG, "search[stoneware];click[1];click[red];click[small];" BUY, 1},
    {"value-off-the-shortlist", ",values=1", MUG, OPEN "click[red];click[black1901];" BUY, 0.75},
};

static void check_purchase(gconstpointer data)
{
    const struct Purchase *row = data;
    g_autoptr(HpEnv) env = open_shop(row->settings, NULL);
    HpStep last;
    g_autoptr(HpEnvState) state = play(env, row->task, row->script, &last);
    g_assert_true(last.done);
    g_assert_cmpfloat(last.reward, ==, row->reward);
    g_assert_cmpint(last.success, ==, row->reward == 1);
    g_assert_cmpint(hp_env_distance(state), ==, last.success ? 0 : HP_DISTANCE_DEAD_END);
}

#define SHORT_MUG "Stoneware Coffee Mug with a Wide Handle for $10.5 to $14.0"

static const struct Page {
    const char *name, *settings, *task, *script;
    const char *pattern;
    int distance;
} pages[] = {
    {"start", "", MUG, "",
     "WebShop [SEP] Instruction: [SEP] Find me dishwasher safe mugs with color: red, and size: "
     "small, and price lower than ?0.00 dollars [SEP] Search",
     5},
    {"dropped-products", "", MUG, "search[lamp]",
     "* [SEP] Page 1 (Total results: 1) [SEP] Next > [SEP] LAMP [SEP] Desk Lamp [SEP] $100.0", 5},
    {"past-the-last-result", "", MUG, "search[mug];click[next >]",
     "* [SEP] Page 2 (Total results: 2) [SEP] < Prev [SEP] Next >", 5},
    {"description", "", MUG, OPEN "click[description]", "* [SEP] Dishwasher safe 😀", 4},
    {"unwinnable", "", "MUG1-s2", "", "*color: black1901*", HP_DISTANCE_DEAD_END},
    {"short-results", SHORT, MUG, "search[mug]", "1. Red Travel Mug $1299.0\n2. " SHORT_MUG, 4},
    {"short-second-page", SHORT ",results=1", MUG, "search[mug];click[next >]", "2. " SHORT_MUG, 4},
    {"short-no-results", SHORT, MUG, "search[xyzzy]", "Nothing is here.", 5},
    {"short-item", SHORT, MUG, "search[mug];click[2]",
     SHORT_MUG "\nsize: small; large | xl\ncolor: red; black1901", 3},
    {"short-selection", SHORT, MUG, "search[mug];click[2];click[red]", "Selected color: red", 2},
    {"shortlist", SHORT ",values=1", "MUG1-s1", "search[mug];click[2]",
     SHORT_MUG "\nsize: large | xl\ncolor: red", 3},
};

static void check_page(gconstpointer data)
{
    const struct Page *row = data;
    g_autoptr(HpEnv) env = open_shop(row->settings, NULL);
    HpStep last;
    g_autoptr(HpEnvState) state = play(env, row->task, row->script, &last);
    if (!g_pattern_match_simple(row->pattern, last.observation))
        g_test_fail_printf("got: %s", last.observation);
    g_assert_cmpint(hp_env_distance(state), ==, row->distance);
}

static const char *const MALFORMED[] = {
    "",
    "buy now",
    "click[]",
    "search[]",
    "click[buy now",
    "Click[buy now]",
    " click[buy now]",
    "click[ buy now]",
    "click [buy now]",
    "\nclick[buy now]",
    "buy[buy now]",
    "click[search]",
    "click[lamp]",
    "click[green]",
    "click[99]",
    "click[\xe2\x82]",
    "search[a[b]",
    NULL,
};

/* After each step of a winning script, nonsense brings back the same page and spoils nothing. */
static void check_malformed_actions(gconstpointer settings)
{
    g_autoptr(HpEnv) env = open_shop(settings, NULL);
    const char *link = g_str_equal(settings, SHORT) ? "click[1]" : "click[mug1]";
    const char *script[] = {"search[stoneware]", link,           "click[red]", "click[features]",
                            "click[< prev]",     "click[small]", BUY};
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, MUG, &step);
    for (size_t i = 0; i < G_N_ELEMENTS(script); i++) {
        g_autofree char *page = g_strdup(step.observation);
        int distance = hp_env_distance(state);
        for (const char *const *action = MALFORMED; *action; action++) {
            step = hp_test_step(state, *action);
            g_assert_cmpstr(step.observation, ==, page);
            g_assert_true(!step.done && step.reward == 0);
            g_assert_cmpint(hp_env_distance(state), ==, distance);
        }
        step = hp_test_step(state, script[i]);
    }
    g_assert_true(step.success);
}

/* The expert leaves a wrong item only while there is time to try another. */
static void test_nonsense_costs_a_turn(void)
{
    g_autoptr(HpEnv) env = open_shop("", NULL);
    HpStep last;
    g_autoptr(HpEnvState) state = play(env, MUG, "search[lamp];click[lamp]", &last);
    for (int n_turns = 2; n_turns < 10; n_turns++) {
        g_assert_cmpstr(hp_env_get_expert(state)[0], ==, "click[< prev]");
        hp_test_step(state, "nonsense");
    }
    g_assert_cmpstr(hp_env_get_expert(state)[0], ==, BUY);
}

static char *advice_and_reward_dup(const char *folder)
{
    g_autofree char *spec = g_strconcat("webshop:", folder, NULL);
    g_autoptr(HpEnv) env = hp_test_env_open(spec);
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, MUG, &step);
    GString *advice = g_string_new(NULL);
    while (!step.done) {
        g_string_append(advice, hp_env_get_expert(state)[0]);
        step = hp_test_step(state, hp_env_get_expert(state)[0]);
    }
    g_string_append_printf(advice, " %g", step.reward);
    return g_string_free(advice, false);
}

#define ADVICE                                                                                     \
    "search[dishwasher safe mugs with color: red, and size: small]"                                \
    "click[mug1]click[small]click[red]" BUY

/* No page shows the attributes that a goal wants, so they change the reward but not the advice. */
static void test_expert_ignores_what_is_hidden(void)
{
    g_autofree char *folder = hp_test_shop_folder();
    g_autofree char *advice = advice_and_reward_dup(folder);
    g_assert_cmpstr(advice, ==, ADVICE " 1");
    hp_test_edit_json(folder, HP_TEST_ATTRIBUTES, "{'MUG1': {'instruction_attributes': ['tin']}}");
    g_autofree char *blind_advice = advice_and_reward_dup(folder);
    g_assert_cmpstr(blind_advice, ==, ADVICE " 0.75");
}

/* Repeated option values give goals with different ids and the same words. */
static void test_splits_share_no_wish(void)
{
    g_autoptr(HpEnv) env = open_shop("", NULL);
    g_autoptr(GHashTable) split_of = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (uint64_t i = 0; i < HP_ENV_N_STANDARD_SPLITS; i++) {
        const char *split = hp_env_get_splits(env)[i];
        for (const char *const *id = hp_env_get_tasks(env, split, NULL, NULL); *id; id++) {
            HpStep first;
            g_autoptr(HpEnvState) state = hp_env_reset(env, *id, i, &first, NULL);
            char *wish = g_strdup(hp_env_get_goal(state));
            *strstr(wish, ", and price") = '\0';
            const char *earlier = g_hash_table_lookup(split_of, wish);
            g_assert_true(!earlier || earlier == split);
            g_hash_table_insert(split_of, wish, (char *)split);
        }
    }
    g_assert_cmpuint(g_hash_table_size(split_of), ==, 10 * 10 * 10 + 4);
}

static char *wish_dup(const HpEnv *env, const char *task, uint64_t seed)
{
    g_autoptr(HpEnvState) state = hp_env_reset(env, task, seed, &(HpStep){0}, NULL);
    const char *goal = hp_env_get_goal(state), *price = strstr(goal, HP_SHOP_PRICE_CLAUSE);
    return price ? g_strndup(goal, (size_t)(price - goal)) : g_strdup(goal);
}

static void test_splits_ignore_seed_and_order(void)
{
    g_autofree char *folder = hp_test_shop_folder();
    g_autoptr(GBytes) file = hp_test_read(folder, HP_TEST_PRODUCTS);
    g_autoptr(GString) text = g_string_new(g_bytes_get_data(file, NULL));
    g_string_replace(text, "NaN", "0", 0);
    g_autoptr(json_t) products = json_loads(text->str, 0, NULL), reversed = json_array();
    for (size_t i = json_array_size(products); i-- > 0;)
        json_array_append(reversed, json_array_get(products, i));
    g_autofree char *path = g_build_filename(folder, HP_TEST_PRODUCTS, NULL);
    g_assert_true(hp_json_save(reversed, path, NULL));

    g_autofree char *spec = g_strconcat("webshop:", folder, NULL);
    g_autoptr(HpEnv) env = open_shop("", NULL), other = hp_env_open(spec, NULL);
    for (size_t i = 0; i < HP_ENV_N_STANDARD_SPLITS; i++) {
        const char *const *tasks = hp_env_get_tasks(env, hp_env_get_splits(env)[i], NULL, NULL);
        g_assert_cmpstrv(hp_env_get_tasks(other, hp_env_get_splits(env)[i], NULL, NULL), tasks);
        for (; *tasks; tasks++) {
            g_autofree char *wish = wish_dup(env, *tasks, 1), *same = wish_dup(other, *tasks, 2);
            g_assert_cmpstr(same, ==, wish);
        }
    }
}

static void test_wrong_settings(void)
{
    static const char *const cases[][2] = {
        {",page=short", "page=short: the settings are reward, pages, results, values, k1 and b"},
        {",pages=tiny", "pages=tiny: expected original or short"},
        {",results=0", "results=0: expected a whole number from 1 to 50"},
        {",b=nan", "b=nan: expected a number from 0 to 1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(open_shop(cases[i][0], &error));
        g_assert_error(error, HP_ERROR, HP_ERROR_USAGE);
        hp_test_assert_says(error, cases[i][1]);
    }
}

static void add_row(const char *group, const char *name, const void *row, GTestDataFunc check)
{
    g_autofree char *path = g_strdup_printf("/webshop/%s/%s", group, name);
    g_test_add_data_func(path, row, check);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    hp_test_use_scratch_cache();
    for (size_t i = 0; i < G_N_ELEMENTS(purchases); i++)
        add_row("reward", purchases[i].name, &purchases[i], check_purchase);
    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++)
        add_row("page", pages[i].name, &pages[i], check_page);
    add_row("nonsense-changes-nothing", "original", "", check_malformed_actions);
    add_row("nonsense-changes-nothing", "short", SHORT, check_malformed_actions);
    g_test_add_func("/webshop/nonsense-costs-a-turn", test_nonsense_costs_a_turn);
    g_test_add_func("/webshop/expert-ignores-what-is-hidden", test_expert_ignores_what_is_hidden);
    g_test_add_func("/webshop/splits-share-no-wish", test_splits_share_no_wish);
    g_test_add_func("/webshop/splits-ignore-seed-and-order", test_splits_ignore_seed_and_order);
    g_test_add_func("/webshop/wrong-settings", test_wrong_settings);
    return g_test_run();
}
