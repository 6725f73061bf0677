/* Recipes as people write them, right and wrong, and the pages that describe their keys. */
#include "cli/help.h"
#include "cli/program.h"
#include "learn/methods/table.h"
#include "recipe/recipe.h"
#include "support/support.h"

#define HEAD "model: m\nenv: household\n"
#define STAGES "stages:\n  - {method: sft, episodes: 7}\n  - {method: pivotopd, lr: 3e-4}\n"

static bool read_file(HpRecipe *recipe, const char *path, const char *overrides, GError **error)
{
    g_autoptr(GPtrArray) entries = hp_entries_new();
    g_auto(GStrv) words = g_strsplit(overrides ? overrides : "", " ", -1);
    return hp_entries_read_yaml(entries, path, error) &&
           hp_recipe_override(entries, words, HP_KEYS_ALL, error) &&
           hp_recipe_read(recipe, entries, error) && hp_recipe_check(recipe, path, error);
}

static bool read_text(HpRecipe *recipe, const char *text, const char *overrides, GError **error)
{
    g_autofree char *desk = desk_new(text);
    g_autofree char *path = g_build_filename(desk, "r.yaml", NULL);
    return read_file(recipe, path, overrides, error);
}

typedef struct {
    const char *path, *text, *overrides, *message;
} Case;

static const Case same[] = {
    {"/recipe/same/plain", .text = HEAD STAGES},
    {"/recipe/same/byte-order-mark", .text = "\xef\xbb\xbf" HEAD STAGES},
    {"/recipe/same/crlf-and-blocks",
     .text = "model: m\r\nenv: household\r\nstages:\r\n- method: sft\r\n  episodes: 7\r\n\r\n"
             "- method: pivotopd\r\n  lr: 0.0003"},
    {"/recipe/same/blank-lines-and-exponent",
     .text = "\n \n" HEAD "\nstages:\n\n- {method: sft, episodes: 7}\n  \n- method: pivotopd\n\n"
             "  lr: 3E-4 \n\n"},
    {"/recipe/same/markers-and-comments", .text = "# mine\n---\n" HEAD STAGES "...\n"},
    {"/recipe/same/json",
     .text = "{\"stages\": [{\"method\": \"sft\", \"episodes\": 7}, {\"method\": \"pivotopd\", "
             "\"lr\": 3.0e-4}], \"model\": \"m\", \"env\": \"household\"}"},
    {"/recipe/same/overridden", "env: x\nstages: [{method: sft, episodes: 1}]",
     .overrides =
         "model=m env=household stages.0.episodes=7 stages.1.method=pivotopd stages.1.lr=3e-4"},
};

static void check_same(gconstpointer data)
{
    const Case *c = data;
    g_auto(HpRecipe) recipe = {0};
    g_autoptr(GError) error = NULL;
    read_text(&recipe, c->text, c->overrides, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(recipe.policy.model, ==, "m");
    g_assert_cmpstr(recipe.env, ==, "household");
    g_assert_cmpuint(recipe.n_stages, ==, 2);
    g_assert_cmpuint(*hp_stage_find_count(&recipe.stages[0], "episodes"), ==, 7);
    g_assert_cmpfloat(recipe.stages[0].optimiser.lr, ==, 0);
    g_assert_cmpstr(recipe.stages[1].method->name, ==, "pivotopd");
    g_assert_cmpfloat(recipe.stages[1].optimiser.lr, ==, 3e-4);
}

#define BAD(name, yaml, says)                                                                      \
    {                                                                                              \
        "/recipe/bad/" name, yaml, NULL, says                                                      \
    }
#define BAD_OVERRIDE(name, words, says)                                                            \
    {                                                                                              \
        "/override/bad/" name, HEAD STAGES, words, says                                            \
    }

static const Case bad[] = {
    BAD("misspelt", HEAD "sede: 2\n" STAGES, "r.yaml:3: unknown key \"sede\"; did you mean seed?"),
    BAD("misspelt-in-a-stage", HEAD "stages:\n- method: sft\n  epsiodes: 2",
        "r.yaml:5: unknown key \"epsiodes\"; did you mean episodes?"),
    BAD("misspelt-list", HEAD "stage: [{method: sft}]", "\"stage\"; did you mean stages?"),
    BAD("misspelt-in-search", HEAD "search: {rolouts: 2}", "did you mean search.rollouts?"),
    BAD("spelt-out", "environment: household", "did you mean env?"),
    BAD("capital", "Model: m", "did you mean model?"),
    BAD("unlike-any", "quux: 1", "--help lists the keys"),
    BAD("misspelt-method", HEAD "stages: [{method: pivot_opd}]", "did you mean pivotopd?"),
    BAD("stage-key-on-top", HEAD "lr: 0.1", "as in stages.0.lr"),
    BAD("top-key-in-a-stage", HEAD "stages: [{seed: 1}]", "seed belongs to the whole run"),
    BAD("twice", HEAD "env: other\n", "r.yaml:3: env is already set on line 2"),
    BAD("no-model", "env: household\n" STAGES, "the key model is missing"),
    BAD("no-stages-for-a-hosted-model", "model: http://127.0.0.1:1/v1#m\nenv: household\n",
        "the key stages is missing"),
    BAD("logs-beside-stages", HEAD "logs: a.jsonl\nstages: [{method: grpo}]",
        "{method: sft, data: FILE}"),
    BAD("empty-stages", HEAD "stages: []", "r.yaml:3: stages is a list of mappings"),
    BAD("stages-of-names", HEAD "stages: [sft]", "stages is a list of mappings"),
    BAD("stages-not-a-list", HEAD "stages: {method: sft}", "stages is a list of mappings"),
    BAD("no-method", HEAD "stages: [{steps: 1}]", "stages.0 has no method"),
    BAD("no-value", HEAD "seed:\n", "r.yaml:3: seed has no value"),
    BAD("list-for-a-value", "seed: [1, 2]", "seed takes one value"),
    BAD("fraction", "seed: 1.5", "seed must be a whole number"),
    BAD("negative", "eval_tasks: -1", "eval_tasks must be a whole number from 0"),
    BAD("huge", "seed: 99999999999999999999", "seed must be a whole number"),
    BAD("decimal-comma", "temperature: 0,7", "not \"0,7\""),
    BAD("not-a-number", "temperature: nan", "temperature must be a number"),
    BAD("switch", "constrain: maybe", "constrain must be true or false"),
    BAD("empty", "", "a recipe is a mapping"),
    BAD("list", "- sft\n", "r.yaml:1: a recipe is a mapping"),
    BAD("tab", HEAD "stages:\n\t- method: sft", "r.yaml:4: "),
    BAD("unclosed", HEAD "stages: [{method: sft", "r.yaml:4: "),
    BAD("latin-1", "model: caf\xe9\nenv: household", "r.yaml: byte 1"),
    BAD("alias", "model: &a m\nenv: *a", "r.yaml:2: aliases are not supported"),
    BAD("two-documents", HEAD "---\n" STAGES, "a second document"),
    BAD("deep", "a: [[[[[[1]]]]]]", "nested too deeply"),
    BAD_OVERRIDE("misspelt", "stages.1.stesp=5",
                 "stages.1.stesp=5: unknown key \"stesp\"; did you mean steps?"),
    BAD_OVERRIDE("past-the-last-stage", "stages.2.steps=5", "stages.2 has no method"),
    BAD_OVERRIDE("past-the-limit", "stages.32.method=sft", "at most 32 stages"),
    BAD_OVERRIDE("twice", "seed=1 seed=2", "seed is set twice"),
    BAD_OVERRIDE("empty-key", "=2", "unknown key \"\""),
    BAD_OVERRIDE("not-utf-8", "env=caf\xe9", "not UTF-8"),
    BAD_OVERRIDE("no-group", "stages.1.group=0", "group must be a whole number from 1"),
};

static void check_bad(gconstpointer data)
{
    const Case *c = data;
    g_auto(HpRecipe) recipe = {0};
    g_autoptr(GError) error = NULL;
    g_assert_false(read_text(&recipe, c->text, c->overrides, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_USAGE);
    hp_test_assert_says(error, c->message);
}

static void test_endless_file(void)
{
    g_auto(HpRecipe) recipe = {0};
    g_autoptr(GError) error = NULL;
    g_assert_false(read_file(&recipe, "/dev/zero", NULL, &error));
    hp_test_assert_says(error, "at most 65536 bytes");
}

/* Each item of a list repeats its key, and is compared with all before it. */
static void test_many_or_long_keys(void)
{
    for (int key_bytes = 1; key_bytes <= 30001; key_bytes += 30000) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_string_printf(text, "? %0*d\n: [", key_bytes, 1);
        while (text->len < HP_MAX_RECIPE_BYTES - 2)
            g_string_append(text, "0,");
        g_auto(HpRecipe) recipe = {0};
        g_autoptr(GError) error = NULL;
        g_assert_false(read_text(&recipe, g_string_append_c(text, ']')->str, NULL, &error));
        hp_test_assert_says(error, "at most 4096 keys, of 200 bytes each");
    }
}

static void test_a_method_has_its_own_defaults(void)
{
    g_autofree char *desk = desk_new(HEAD "stages:\n  - {method: dpo}\n"
                                          "  - {buffer: 7, method: pivotq}\n");
    g_autofree char *path = g_build_filename(desk, "r.yaml", NULL);
    g_autoptr(GPtrArray) entries = hp_entries_new();
    g_auto(HpRecipe) recipe = {0};
    g_assert_true(hp_entries_read_yaml(entries, path, NULL));
    g_assert_true(hp_recipe_read(&recipe, entries, NULL));
    g_assert_cmpuint(*hp_stage_find_count(&recipe.stages[0], "group"), ==, 4);
    g_assert_cmpuint(*hp_stage_find_count(&recipe.stages[1], "group"), ==, 1);
    g_assert_cmpuint(*hp_stage_find_count(&recipe.stages[1], "buffer"), ==, 7);

    g_autoptr(json_t) stored = hp_recipe_settings_new(&recipe);
    g_assert_cmpstr(hp_json_get_string(stored, "stages.0.group"), ==, "4");
    g_assert_cmpstr(hp_json_get_string(stored, "stages.1.group"), ==, "1");
    g_assert_cmpstr(hp_json_get_string(stored, "stages.1.buffer"), ==, "7");
}

static void test_shipped_recipes(void)
{
    g_autofree char *folder = hp_test_source_path("recipes");
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    g_assert_true(hp_test_exists(folder, "quickstart.yaml"));
    for (const char *name = NULL; (name = g_dir_read_name(dir));) {
        if (!g_str_has_suffix(name, ".yaml"))
            continue;
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autoptr(GPtrArray) entries = hp_entries_new();
        g_autoptr(GError) error = NULL;
        g_auto(HpRecipe) recipe = {0};
        if (hp_entries_read_yaml(entries, path, &error) &&
            hp_recipe_read(&recipe, entries, &error)) {
            recipe.policy.model = recipe.from ? recipe.from : recipe.policy.model;
            hp_recipe_check(&recipe, path, &error);
        }
        g_assert_no_error(error);
        g_auto(GStrv) ignored = hp_recipe_list_ignored(&recipe);
        g_assert_cmpstr(ignored[0], ==, NULL);
    }
}

static size_t field_bytes(HpKeyType type)
{
    return type == HP_KEY_SWITCH ? sizeof(bool) : sizeof(double);
}

/* A row that was copied and half edited would set another row's field, or have its name. */
static void assert_apart(const HpKey *a, const HpKey *b)
{
    g_assert_cmpstr(a->name, !=, b->name);
    g_assert_true(a->offset + field_bytes(a->type) <= b->offset ||
                  b->offset + field_bytes(b->type) <= a->offset);
}

static void test_keys_of_the_run_are_sound(void)
{
    for (size_t i = 0; hp_recipe_key_at(i)->group != HP_KEYS_STAGE; i++)
        for (size_t j = 0; j < i; j++)
            assert_apart(&hp_recipe_key_at(i)->key, &hp_recipe_key_at(j)->key);
}

static void check_keys_of_a_method(gconstpointer data)
{
    const HpMethod *method = data;
    HpKey key, earlier;
    for (size_t i = 0; hp_method_key_at(method, i, &key); i++) {
        for (size_t j = 0; j < i && hp_method_key_at(method, j, &earlier); j++)
            assert_apart(&key, &earlier);
        /* A stored setting is withheld by its name alone. */
        g_assert_cmpint(hp_recipe_key_find(HP_KEYS_STAGE, key.name)->key.type, ==, key.type);
    }
    for (const HpDefault *own = method->defaults; own && own->key; own++)
        g_assert_true(hp_method_find_key(method, own->key, &key));

    HpStageSettings stage;
    hp_stage_init(&stage, method);
    g_assert_cmpfloat(hp_stage_peak_rate(&stage, HP_TRAIN_LORA), >, 0);
    g_assert_nonnull(hp_stage_find_count(&stage, hp_stage_length(&stage)->key));
}

static void test_types_make_paths_absolute(void)
{
    g_auto(HpRecipe) recipe = {0};
    g_assert_true(read_text(&recipe,
                            "model: .\nadapter: org/name\nenv: alfworld:games\nstages: [{method: "
                            "sft, data: a.jsonl, tools: b.json}]",
                            NULL, NULL));
    g_autoptr(json_t) stored = hp_recipe_settings_new(&recipe);
    g_assert_true(g_path_is_absolute(hp_json_get_string(stored, "model")));
    g_assert_cmpstr(hp_json_get_string(stored, "adapter"), ==, "org/name");
    g_assert_true(g_str_has_prefix(hp_json_get_string(stored, "env"), "alfworld:/"));
    g_assert_true(g_path_is_absolute(hp_json_get_string(stored, "stages.0.data")));
    g_assert_true(g_path_is_absolute(hp_json_get_string(stored, "stages.0.tools")));
}

static void test_reference_is_current(void)
{
    g_autofree char *docs = hp_test_source_path("docs");
    g_autoptr(GBytes) page = hp_test_read(docs, "reference.md");
    g_autofree char *text = hp_reference_dup();
    g_autoptr(GBytes) current = g_bytes_new(text, strlen(text));
    if (!g_bytes_equal(page, current))
        g_test_fail_printf("run: build/hairpin --reference > docs/reference.md");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(same); i++)
        g_test_add_data_func(same[i].path, &same[i], check_same);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        g_test_add_data_func(bad[i].path, &bad[i], check_bad);
    g_test_add_func("/recipe/endless-file", test_endless_file);
    g_test_add_func("/recipe/many-or-long-keys", test_many_or_long_keys);
    g_test_add_func("/recipe/a-method-has-its-own-defaults", test_a_method_has_its_own_defaults);
    g_test_add_func("/keys/of-the-run", test_keys_of_the_run_are_sound);
    for (size_t i = 0; hp_method_at(i); i++) {
        g_autofree char *path = g_strconcat("/keys/of-method/", hp_method_name(i), NULL);
        g_test_add_data_func(path, hp_method_at(i), check_keys_of_a_method);
    }
    g_test_add_func("/keys/types-make-paths-absolute", test_types_make_paths_absolute);
    g_test_add_func("/keys/reference-is-current", test_reference_is_current);
    g_test_add_func("/shipped-recipes", test_shipped_recipes);
    return g_test_run();
}
