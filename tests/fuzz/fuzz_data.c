/* The files that environments are made from. What opens is also played. */
#include "fuzz.h"
#include "play.h"

#include "env/browser/origin.h"
#include "env/data/archive.h"
#include "env/kitchen.h"
#include "env/site/tasks.h"
#include "env/swe/diff.h"
#include "env/swe/expert.h"
#include "env/swe/instance.h"

#include <unistd.h>

/* ---- ALFWorld ---- */

static bool check_game(const char *text, size_t size_bytes)
{
    hp_fuzz_write("games/train/task/trial/game.tw-pddl", text, size_bytes);
    g_autofree char *spec = g_strconcat("alfworld:", hp_fuzz_folder(), "/games", NULL);
    return hp_fuzz_open_and_play(spec, "/games");
}

static void add_game(GPtrArray *seeds)
{
    g_ptr_array_add(seeds, hp_test_kitchen_new());
}

static bool check_problem(const char *text, size_t size_bytes)
{
    g_autoptr(json_t) game = json_pack("{sb ss so}", "solvable", true, "grammar",
                                       size_bytes % 2 ? "Your task is to: tidy."
                                                      : "put {o} in/on {r} Your task is to: tidy.",
                                       "pddl_problem", hp_json_string_new(text));
    g_autofree char *file = json_dumps(game, 0);
    return check_game(file, strlen(file));
}

#define ROOM                                                                                       \
    "(define (problem p)\n(:init\n(atLocation me l_bar_0)\n"                                       \
    "(receptacleType Fridge_bar_1 FridgeType)\n(openable Fridge_bar_1)\n"                          \
    "(receptacleType Sink_bar_basin SinkBasinType)\n(receptacleType Desk_bar_1 DeskType)\n"        \
    "(receptacleAtLocation Fridge_bar_1 l_bar_1)\n(receptacleAtLocation Desk_bar_1 l_bar_2)\n"     \
    "(receptacleAtLocation Sink_bar_basin l_bar_2)\n"                                              \
    "(objectType Mug_bar_1 MugType)\n(pickupable Mug_bar_1)\n(cleanable Mug_bar_1)\n"              \
    "(coolable Mug_bar_1)\n(isReceptacleObject Mug_bar_1)\n(inReceptacle Mug_bar_1 Desk_bar_1)\n"  \
    "(objectType Mug_bar_2 MugType)\n(pickupable Mug_bar_2)\n(isCool Mug_bar_2)\n"                 \
    "(inReceptacle Mug_bar_2 Sink_bar_basin)\n(sliceable Mug_bar_2)\n"                             \
    "(objectType Knife_bar_1 KnifeType)\n(pickupable Knife_bar_1)\n"                               \
    "(inReceptacle Knife_bar_1 Desk_bar_1)\n(inReceptacleObject Knife_bar_1 Mug_bar_1)\n"          \
    "(objectType Lamp_bar_1 DeskLampType)\n(toggleable Lamp_bar_1)\n"                              \
    "(inReceptacle Lamp_bar_1 Desk_bar_1)\n(objectAtLocation Lamp_bar_1 l_bar_2)\n"                \
    "(canContain FridgeType MugType)\n(canContain DeskType MugType)\n)\n(:goal (and\n"
#define MUG_IN_FRIDGE "(objectType ?o MugType)\n(receptacleType ?r FridgeType)\n)))"

/* ---- WebShop and searchqa ---- */

/* The input's parts, between lines of "---", become the files. */
static bool check_folder(const char *env, const char *settings, const char *const *names,
                         const char *text)
{
    g_autofree char *folder = g_build_filename(hp_fuzz_folder(), env, NULL);
    g_setenv("XDG_CACHE_HOME", hp_fuzz_folder(), true);
    g_auto(GStrv) parts = g_strsplit(text, "\n---\n", -1);
    if (g_strv_length(parts) != g_strv_length((char **)names))
        return false;
    for (size_t i = 0; names[i]; i++) {
        g_autofree char *name = g_build_filename(env, names[i], NULL);
        if (hp_fuzz_may_be_packed(parts[i]))
            return false;
        hp_fuzz_write(name, parts[i], strlen(parts[i]));
    }
    g_autofree char *spec = g_strconcat(env, ":", folder, settings, NULL);
    bool is_open = hp_fuzz_open_and_play(spec, folder);
    /* The next files may have the same size and time. */
    g_autofree char *pack =
        hp_cached_pack_path_dup(strstr(settings, "stemmed") ? "searchqa-stemmed" : env, folder);
    g_assert_true((unlink(pack) == 0) || !is_open);
    return is_open;
}

static bool check_shop(const char *text, size_t size_bytes)
{
    static const char *const names[] = {"items_shuffle.json", "items_ins_v2.json",
                                        "items_human_ins.json", "title-nouns.tsv", NULL};
    size_t n_values = 0;
    for (const char *at = text; (at = strstr(at, "{")); at++)
        n_values++;
    /* A product has a task for each combination of its options. */
    return n_values < 32 &&
           check_folder("webshop", size_bytes % 2 ? "" : ",pages=short,reward=fixed", names, text);
}

static bool check_questions(const char *text, size_t size_bytes)
{
    static const char *const names[] = {"corpus.jsonl", "nq.train.jsonl", NULL};
    const char *others = ",terms=stemmed,words=9,answers=listed,train=supported";
    return check_folder("searchqa", size_bytes % 2 ? "" : others, names, text);
}

/* ---- SWE-bench and sites ---- */

static bool check_instances(const char *text, size_t size_bytes)
{
    if (hp_fuzz_may_be_packed(text))
        return false;
    const char *path = hp_fuzz_write("instances.jsonl", text, size_bytes);
    GError *error = NULL;
    g_autoptr(GPtrArray) instances = hp_swe_instances_load(path, &error);
    if (!hp_fuzz_outcome(instances, &error, path))
        return false;
    for (guint i = 0; i < instances->len; i++) {
        const HpSweInstance *instance = instances->pdata[i];
        g_assert_true(*instance->tree_name != '.' && !strchr(instance->tree_name, '/'));
        g_assert_true(*instance->must_fix && instance->split && instance->runner);
        for (guint j = 0; j < i; j++)
            g_assert_cmpstr(instance->id, !=, ((HpSweInstance *)instances->pdata[j])->id);
    }
    return true;
}

static bool check_diff(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autofree char *diff = g_utf8_make_valid(text, -1);
    g_autoptr(GArray) hunks = hp_diff_hunks_new(diff);
    g_auto(GStrv) paths = hp_diff_paths_new(diff);
    for (guint i = 0; i < hunks->len; i++) {
        const HpHunk *hunk = &g_array_index(hunks, HpHunk, i);
        g_assert_true(g_strv_contains((const char *const *)paths, hunk->path));
        g_assert_nonnull(strstr(diff, hunk->heading));
    }
    g_auto(GStrv) looks = hp_swe_looks_new(diff);
    for (char **look = looks; *look; look++)
        g_assert_true(g_utf8_validate(*look, -1, NULL) && !strchr(*look, '\n'));
    return hunks->len > 0;
}

static bool check_site_tasks(const char *text, size_t size_bytes)
{
    if (hp_fuzz_may_be_packed(text))
        return false;
    const char *path = hp_fuzz_write("tasks.jsonl", text, size_bytes);
    g_autoptr(GPtrArray) origins = g_ptr_array_new_with_free_func(g_free);
    GError *error = NULL;
    g_autoptr(json_t) tasks = hp_site_tasks_load(path, origins, &error);
    if (!hp_fuzz_outcome(tasks, &error, path))
        return false;
    for (guint i = 0; i < origins->len; i++) {
        g_autofree char *again = hp_origin_dup(origins->pdata[i]);
        g_assert_cmpstr(again, ==, origins->pdata[i]);
        g_assert_true(g_regex_match_simple("^https?://(localhost|\\[::1\\]|127\\.[0-9.]+):\\d+$",
                                           again, 0, 0));
    }
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i);
        g_assert_true(hp_json_get_string(task, "id") && hp_json_get_string(task, "split"));
        g_assert_null(strchr(hp_json_get_string(task, "goal"), '\n'));
    }
    return true;
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"alfworld-game", check_game, .add_seeds = add_game},
    {"alfworld-problem", check_problem,
     .seeds = HP_SEEDS(ROOM "(isClean ?o)\n" MUG_IN_FRIDGE, ROOM "(isCool ?o)\n" MUG_IN_FRIDGE,
                       ROOM "(not (= ?o ?p))\n" MUG_IN_FRIDGE,
                       ROOM "(objectType ?l DeskLampType)\n(isToggled ?l)\n" MUG_IN_FRIDGE)},
    {"webshop", check_shop,
     .seeds = HP_SEEDS(
         "[{'asin': 'M1', 'name': 'Stoneware Mug`s Handle', 'full_description': 'Safe \u00e9', "
         "'query': ' Mugs', 'small_description': ['Holds heat'], 'product_category': 'Home \u203a "
         "Mugs', 'pricing': '$10.50 - $1,014.00', 'brand': [NaN], 'customization_options': "
         "{'Size': [{'value': 'Small'}, {'value': 'L/XL'}], 'Scent': null, 'Color': [{'value': "
         "'Red'}]}},\n{'asin': 'M2', 'name': 'Red Mug', 'pricing': '$5'}]\n---\n"
         "{'M1': {'attributes': ['stoneware'], 'instruction': 'Find me safe mugs', "
         "'instruction_attributes': ['safe']}}\n---\n"
         "{'M2': [{'instruction': 'a red mug.', 'instruction_attributes': ['red'], "
         "'instruction_options': ['bright red']}]}\n---\n\tnothing\nM1\tmug\thandle\n")},
    {"searchqa", check_questions,
     .seeds = HP_SEEDS(
         "{'id': 0, 'contents': '\\'Orm\\'\\nThe Orm`s rising on Mount Ash, generously. U.S. "
         "3.5'}\n"
         "{'id': '1', 'contents': 'Mount Ash has a height of 900 metres. </information>'}\n---\n"
         "{'id': 'a', 'question': 'How high is the source of the Orm?', 'source': 'x', "
         "'golden_answers': ['900 metres', 'the 900'], 'supports': [0, '1'], 'hops': "
         "[{'question': 'Orm >> source', 'answer': 'Mount Ash'}, {'question': 'height of #1', "
         "'answer': '900'}]}\n{'question': 'Who?', 'golden_answers': ['Ash']}")},
    {"swe-instances", check_instances,
     .seeds = HP_SEEDS(
         "{'instance_id': 'a-1', 'repo': 'sympy/sympy', 'problem_statement': 'x\\r\\ny', 'patch': "
         "'', 'test_patch': '--- a/t.py\\n+++ b/t.py\\n@@ -1 +1 @@', 'FAIL_TO_PASS': "
         "'[\\'t\\']', 'PASS_TO_PASS': []}\n{'instance_id': 'a-2', 'package': 'p', 'release': '1', "
         "'split': 'test', 'test_files': ['t.py'], 'repo': '', 'problem_statement': '', 'patch': "
         "'', 'test_patch': '', 'FAIL_TO_PASS': ['t'], 'PASS_TO_PASS': ['u']}")},
    {"diff", check_diff,
     .seeds = HP_SEEDS("--- a/x.py\t2020\n+++ b/x.py\n@@ -1,2 +1,3 @@ def f():\n+a\n@@ -9 +9 @@\n"
                       "--- /dev/null\n+++ 'b/\\303\\251 y.py'\n@@ -0,0 +1 @@\r\n",
                       "--- 'a/unclosed\\'\n+++ b\n@@ -1 +1 @@",
                       "--- 'a/latin\\351.py'\n+++ b\n@@ -1 +1 @@")},
    {"site-tasks", check_site_tasks,
     .seeds = HP_SEEDS("{'goal': 'Type \\'a b\\'', 'url': 'http://127.0.0.1:81/a?b', 'success': "
                       "'x', 'solution': ['type Name: a b'], 'answer': '\\'c\\''}\n"
                       "{'id': 7, 'goal': 'g', 'url': 'HTTPS://[::1]', 'success': 'x', 'end': "
                       "null, 'values': ['v'], 'split': 'test', 'kind': 'k'}",
                       "{'url': 'http://localhost/', 'goal': 'g', 'success': 'x'}")},
    {0},
};
