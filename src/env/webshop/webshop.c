/* WebShop: search a catalogue, choose options and buy what a shopper asks for. */
#include "env/builtin.h"

#include "env/webshop/distance.h"
#include "env/webshop/expert.h"
#include "env/webshop/page.h"
#include "env/webshop/settings.h"

#define INSTRUCTION                                                                                \
    "Buy the product that the instruction asks for, with its options. "                            \
    "Act with search[words] or click[button]."
/* Short pages don't show their buttons. */
#define SHORT_INSTRUCTION                                                                          \
    "Shop with search[words], then click[a number, an option, next >, < prev, "                    \
    "back to search or buy now]."

static const char *const KINDS[HP_SHOP_N_KINDS] = {"synthetic", "human"};
static const char *const SPLITS[HP_SHOP_N_KINDS][HP_SHOP_N_SPLITS] = {
    {"test", "validation", "train", "repeats"},
    {"human_test", "human_validation", "human_train", "repeats"},
};

typedef struct {
    HpShopCatalogue *catalogue;
    HpShopSettings settings;
} Shop;

typedef struct {
    const Shop *shop;
    const HpShopTask *task;
    HpShopGoal *goal;
    HpShopBrowser browser;
    double reward;
    int turns_by_search; /* 0 until it is first needed */
    char *observation;
    char **actions, **advice; /* NULL until they are asked for */
} Episode;

static void *shop_open(HpEnv *env, const char *argument, GError **error)
{
    Shop shop;
    g_autofree char *path = hp_shop_settings_read(argument, &shop.settings, error);
    shop.catalogue = path ? hp_shop_catalogue_open(path, shop.settings.ranking, error) : NULL;
    if (!shop.catalogue)
        return NULL;
    hp_env_describe(env, shop.settings.layout.is_short ? SHORT_INSTRUCTION : INSTRUCTION,
                    HP_SHOP_TURN_LIMIT);
    size_t n_tasks;
    const HpShopTask *tasks = hp_shop_catalogue_get_tasks(shop.catalogue, &n_tasks);
    for (const HpShopTask *task = tasks; task < tasks + n_tasks; task++)
        hp_env_add_task(env, SPLITS[task->kind][task->split], task->id, KINDS[task->kind], task);
    return g_memdup2(&shop, sizeof shop);
}

static void shop_close(void *world)
{
    Shop *shop = world;
    hp_shop_catalogue_free(shop->catalogue);
    g_free(shop);
}

static void forget_page(Episode *episode)
{
    g_clear_pointer(&episode->observation, g_free);
    g_clear_pointer(&episode->actions, g_strfreev);
    g_clear_pointer(&episode->advice, g_strfreev);
}

static void observe(Episode *episode, HpStep *step)
{
    forget_page(episode);
    const HpShopBrowser *browser = &episode->browser;
    episode->observation = (browser->layout.is_short ? hp_shop_short_page_dup
                                                     : hp_shop_page_dup)(browser, episode->reward);
    *step = (HpStep){
        .observation = episode->observation,
        .reward = episode->reward,
        .done = browser->page == HP_SHOP_PAGE_BOUGHT,
        .success = episode->reward == 1,
    };
}

static void *episode_new(const void *world, G_GNUC_UNUSED const char *id, const void *task_data,
                         uint64_t seed, HpStep *first, G_GNUC_UNUSED GError **error)
{
    const Shop *shop = world;
    const HpShopTask *task = task_data;
    g_autoptr(HpShopProduct) product =
        hp_shop_catalogue_product_new(shop->catalogue, task->product);
    Episode *episode = g_new0(Episode, 1);
    episode->shop = shop;
    episode->task = task;
    episode->goal = hp_shop_goal_new(product, task->kind, task->number, seed);
    episode->browser =
        (HpShopBrowser){shop->catalogue, shop->settings.layout, .goal_text = episode->goal->text};
    observe(episode, first);
    return episode;
}

static bool episode_step(void *state, const char *action, HpStep *step,
                         G_GNUC_UNUSED GError **error)
{
    Episode *episode = state;
    HpShopBrowser *browser = &episode->browser;
    hp_shop_browser_act(browser, action);
    if (browser->page == HP_SHOP_PAGE_BOUGHT) {
        double price = hp_shop_product_price(browser->item, episode->goal->seed);
        episode->reward = hp_shop_reward(episode->goal, episode->shop->settings.rule, browser->item,
                                         price, &browser->selection);
    }
    observe(episode, step);
    return true;
}

static void *episode_dup(const void *state, G_GNUC_UNUSED GError **error)
{
    const Episode *episode = state;
    Episode *copy = g_new(Episode, 1);
    *copy = (Episode){
        .shop = episode->shop,
        .task = episode->task,
        .goal = hp_shop_goal_ref(episode->goal),
        .browser = hp_shop_browser_copy(&episode->browser),
        .reward = episode->reward,
        .turns_by_search = episode->turns_by_search,
    };
    return copy;
}

static void episode_free(void *state)
{
    Episode *episode = state;
    forget_page(episode);
    hp_shop_browser_clear(&episode->browser);
    hp_shop_goal_unref(episode->goal);
    g_free(episode);
}

static const char *episode_get_goal(const void *state)
{
    return ((const Episode *)state)->goal->text;
}

static const char *const *episode_get_actions(void *state)
{
    Episode *episode = state;
    if (episode->browser.page == HP_SHOP_PAGE_START)
        return NULL; /* the search box takes any text */
    if (!episode->actions) {
        episode->actions = hp_shop_browser_clickables_new(&episode->browser);
        for (char **action = episode->actions; *action; action++) {
            g_autofree char *clickable = *action;
            *action = hp_shop_click_dup(clickable);
        }
    }
    return (const char *const *)episode->actions;
}

static const char *const *episode_get_expert(void *state)
{
    Episode *episode = state;
    if (!episode->advice)
        episode->advice = hp_shop_expert_new(&episode->browser);
    return (const char *const *)episode->advice;
}

static int episode_distance(void *state)
{
    Episode *episode = state;
    const Shop *shop = episode->shop;
    if (episode->browser.page == HP_SHOP_PAGE_BOUGHT)
        return episode->reward == 1 ? 0 : HP_DISTANCE_DEAD_END;
    if (!episode->turns_by_search)
        episode->turns_by_search = hp_shop_turns_by_search(
            &episode->browser, episode->goal, shop->settings.rule, episode->task->product);
    int from_page = hp_shop_turns_from_page(&episode->browser, episode->goal, shop->settings.rule);
    int turns = MIN(from_page, episode->turns_by_search);
    return turns < HP_SHOP_NEVER ? turns : HP_DISTANCE_DEAD_END;
}

const HpEnvOps hp_webshop_ops = {
    .name = "webshop",
    .usage = HP_SHOP_USAGE,
    .takes_path = true,
    .has_unlisted_actions = true,
    .has_distinct_tasks = true,
    .open = shop_open,
    .close = shop_close,
    .state_new = episode_new,
    .step = episode_step,
    .state_free = episode_free,
    .get_goal = episode_get_goal,
    .state_dup = episode_dup,
    .get_actions = episode_get_actions,
    .get_expert = episode_get_expert,
    .distance = episode_distance,
};
