/* Opens the models that the engine is tested on, and makes engines for them. */
#include "engine/subject.h"

#include "engine/floats.h"
#include "engine/random_weights.h"
#include "engine/routes.h"
#include "model/model.h"
#include "support/support.h"

static const HpModelConfig wide_config = {
    .n_layers = 2,
    .hidden = 96,
    .intermediate = 168,
    .n_heads = 2,
    .n_kv_heads = 1,
    .head_dim = 64,
    .vocab = 601,
    .max_context = 2048,
    .norm_eps = 1e-5F,
    .tied = true,
    .rope.theta = 1e5,
};

/* ---- Engines ---- */

HpEngineOptions subject_options(const Subject *subject, HpEngineOptions options)
{
    options.kernels = subject->kernels;
    options.n_tokens = subject->n_tokens;
    options.train = subject->train;
    if (!options.max_context)
        options.max_context = SUBJECT_MAX_CONTEXT;
    if (!options.n_threads)
        options.n_threads = 1;
    if (subject->train == HP_TRAIN_LORA && !options.lora_rank) {
        options.lora_rank = 6;
        options.lora_alpha = 9;
    }
    return options;
}

static HpEngine *try_engine(const Subject *subject, HpEngineOptions options, GError **error)
{
    options = subject_options(subject, options);
    return hp_engine_new(&subject->config, subject->source, &options, error);
}

HpEngine *subject_engine_new(const Subject *subject, HpEngineOptions options)
{
    g_autoptr(GError) error = NULL;
    HpEngine *engine = try_engine(subject, options, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(hp_engine_info(engine).kernels, ==, subject->kernels);
    routes_attach(engine);
    if (subject->train == HP_TRAIN_LORA) {
        g_autoptr(GArray) adapter = floats_new(hp_engine_n_trained(engine));
        HpRandom random = hp_random_seed(2);
        for (size_t i = 0; i < adapter->len; i++)
            floats(adapter)[i] = (float)(0.2 * (hp_random_uniform(&random) - 0.5));
        engine_state_write(engine, HP_STATE_WEIGHTS, adapter);
    }
    return engine;
}

size_t subject_least_memory(const Subject *subject, HpEngineOptions options)
{
    size_t refused = 0, accepted = (size_t)64 << 20;
    while (accepted - refused > 1024) {
        options.memory_bytes = (refused + accepted) / 2;
        g_autoptr(GError) error = NULL;
        g_autoptr(HpEngine) engine = try_engine(subject, options, &error);
        if (engine) {
            accepted = options.memory_bytes;
        } else {
            g_assert_error(error, HP_ERROR, HP_ERROR_LIMIT);
            refused = options.memory_bytes;
        }
    }
    return accepted;
}

GArray *engine_state_new(const HpEngine *engine, HpState state)
{
    GArray *values = floats_new(hp_engine_n_trained(engine));
    hp_engine_read(engine, state, 0, values->len, floats(values));
    return values;
}

void engine_state_write(HpEngine *engine, HpState state, const GArray *values)
{
    g_assert_cmpuint(values->len, ==, hp_engine_n_trained(engine));
    hp_engine_write(engine, state, 0, values->len, floats(values));
}

/* ---- Fixtures ---- */

static const char *families_folder(void)
{
    return g_getenv("HAIRPIN_TEST_FAMILIES");
}

const char *const *subject_recorded_models(void)
{
    static const char *const committed[] = {"llama", "qwen2", "qwen3", NULL};
    static GPtrArray *found;
    if (!families_folder())
        return committed;
    if (!found) {
        found = g_ptr_array_new();
        g_autoptr(GDir) folder = g_dir_open(families_folder(), 0, NULL);
        for (const char *name; (name = g_dir_read_name(folder));)
            if (!g_str_equal(name, "pytorch"))
                g_ptr_array_add(found, g_strdup(name));
        g_ptr_array_add(found, NULL);
    }
    return (const char *const *)found->pdata;
}

char *subject_fixture_path_dup(const char *relative)
{
    g_autofree char *fixtures = hp_test_source_path("tests/fixtures");
    return g_build_filename(families_folder() ? families_folder() : fixtures, relative, NULL);
}

/* ---- Running a test on a subject ---- */

typedef struct {
    Subject subject; /* its model is not yet opened */
    SubjectTest test;
    bool follows_routes;
    enum { EVERY_SET, PORTABLE_SET, FAST_SETS } sets;
} Case;

static bool cpu_runs(const char *kernels)
{
    Subject probe = {.kernels = kernels, .config = wide_config, .source = hp_random_weights()};
    probe.config.n_layers = 1;
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEngine) engine = try_engine(&probe, (HpEngineOptions){0}, &error);
    return !g_error_matches(error, HP_ERROR, HP_ERROR_UNSUPPORTED);
}

static void run_on_checkpoint(const Case *c, const char *folder)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(HpModel) model = hp_model_open(folder, (HpProgress){0}, &error);
    g_assert_no_error(error);
    Subject subject = c->subject;
    subject.config = model->config;
    subject.source = (HpWeightSource){hp_model_read_rows, model};
    subject.n_tokens = model->n_tokens;
    g_autoptr(Routes) routes = NULL;
    if (c->follows_routes && subject.config.experts.n > 0 && !subject.is_fp32) {
        Subject exact = subject;
        exact.kernels = "portable";
        exact.is_fp32 = true;
        routes = routes_new();
        c->test(&exact);
        routes_follow(routes);
    }
    c->test(&subject);
}

static void run_on_shape(const Case *c)
{
    g_autofree char *relative = g_strdup_printf("tests/fixtures/%s.json", c->subject.model);
    g_autofree char *path = hp_test_source_path(relative);
    g_autoptr(GError) error = NULL;
    Subject subject = c->subject;
    hp_model_config_read(path, &subject.config, &error);
    g_assert_no_error(error);
    subject.source = hp_random_weights();
    subject.n_tokens = subject.config.vocab;
    c->test(&subject);
}

static void run_case(gconstpointer data)
{
    const Case *c = data;
    if (!g_getenv("HAIRPIN_TEST_KERNELS") && !cpu_runs(c->subject.kernels)) {
        g_test_skip_printf("this CPU can't run the %s kernels", c->subject.kernels);
    } else if (g_str_equal(c->subject.model, "wide")) {
        /* Its size is for the tiles of the fast kernels, which the portable ones don't have. */
        if (c->subject.is_fp32 && hp_test_skip_if_sanitized("each small model"))
            return;
        Subject subject = c->subject;
        subject.config = wide_config;
        subject.source = hp_random_weights();
        subject.n_tokens = wide_config.vocab;
        c->test(&subject);
    } else if (g_str_has_prefix(c->subject.model, "families/")) {
        run_on_shape(c);
    } else if (!g_str_equal(c->subject.model, "smollm2")) {
        g_autofree char *folder = subject_fixture_path_dup(c->subject.model);
        run_on_checkpoint(c, folder);
    } else if (g_getenv("HAIRPIN_TEST_MODEL")) {
        run_on_checkpoint(c, g_getenv("HAIRPIN_TEST_MODEL"));
    } else {
        g_test_skip("HAIRPIN_TEST_MODEL is not set");
    }
}

static void add_cases(const char *path, Case c)
{
    static const char *const kernel_sets[] = {"portable", "avx2", "avx512f",
                                              "avx512",   "amx",  "neon"};
    static const char *const modes[] = {
        [HP_TRAIN_NONE] = "frozen", [HP_TRAIN_LORA] = "lora", [HP_TRAIN_FULL] = "full"};
    static GSList *cases; /* GLib would leak those that a filter leaves out */
    const char *only = g_getenv("HAIRPIN_TEST_KERNELS");
    for (size_t i = 0; i < (only ? 1 : G_N_ELEMENTS(kernel_sets)); i++) {
        Subject *subject = &c.subject;
        subject->kernels = only ? only : kernel_sets[i];
        subject->is_fp32 = g_str_equal(subject->kernels, "portable");
        if (c.sets == (subject->is_fp32 ? FAST_SETS : PORTABLE_SET))
            continue;
        g_autofree char *name =
            g_strjoin("/", path, subject->model, modes[subject->train], subject->kernels, NULL);
        cases = g_slist_prepend(cases, g_memdup2(&c, sizeof c));
        g_test_add_data_func(name, cases->data, run_case);
    }
}

void subject_add_test(const char *path, const char *model, HpTrainMode train, SubjectTest test)
{
    add_cases(path, (Case){{.model = model, .train = train}, test, false, EVERY_SET});
}

void subject_add_comparison(const char *path, const char *model, HpTrainMode train,
                            SubjectTest test)
{
    add_cases(path, (Case){{.model = model, .train = train}, test, true, EVERY_SET});
}

void subject_add_portable_test(const char *path, const char *model, HpTrainMode train,
                               SubjectTest test)
{
    add_cases(path, (Case){{.model = model, .train = train}, test, false, PORTABLE_SET});
}

void subject_add_fast_test(const char *path, const char *model, HpTrainMode train, SubjectTest test)
{
    add_cases(path, (Case){{.model = model, .train = train}, test, false, FAST_SETS});
}

void subject_add_property(const char *path, SubjectTest test)
{
    for (const char *const *model = subject_recorded_models(); families_folder() && *model; model++)
        for (HpTrainMode train = HP_TRAIN_LORA; train <= HP_TRAIN_FULL; train++)
            subject_add_test(path, *model, train, test);
    if (families_folder())
        return;
    subject_add_test(path, "llama", HP_TRAIN_FULL, test);
    subject_add_test(path, "qwen2", HP_TRAIN_LORA, test);
    subject_add_test(path, "qwen3", HP_TRAIN_FULL, test);
    subject_add_test(path, "wide", HP_TRAIN_LORA, test);
    subject_add_test(path, "families/qwen3_5_moe", HP_TRAIN_FULL, test);
    subject_add_test(path, "families/gemma4", HP_TRAIN_LORA, test);
}
