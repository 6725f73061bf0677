/* The models that the engine is tested on, each on every kernel set. */
#pragma once

#include "engine/engine.h"

#define SUBJECT_MAX_CONTEXT 320

typedef struct {
    const char *model;
    const char *kernels;
    HpTrainMode train;
    bool is_fp32; /* the kernel set rounds nothing to bf16 */
    HpModelConfig config;
    HpWeightSource source;
    size_t n_tokens;
} Subject;

typedef void (*SubjectTest)(const Subject *subject);

/* The checkpoints for which PyTorch's results are recorded, up to a NULL, and the path of a file
 * among them. They are those of tests/fixtures, unless $HAIRPIN_TEST_FAMILIES names a folder that
 * tools/fixtures/families.py wrote. */
const char *const *subject_recorded_models(void);
char *subject_fixture_path_dup(const char *relative);

/* Adds the tests PATH/MODEL/MODE/KERNELS, which are skipped where the CPU lacks the kernel set.
 * $HAIRPIN_TEST_KERNELS names one set to run in place of the CPU's, which is never skipped.
 * `model` is a folder of the fixtures, "families/SHAPE" for random weights in that shape, "smollm2"
 * for $HAIRPIN_TEST_MODEL, or "wide": random weights in matrices large enough to fill vector tiles
 * and to be split among threads. */
void subject_add_test(const char *path, const char *model, HpTrainMode train, SubjectTest test);
/* The same for a comparison of a checkpoint with PyTorch. If the model has experts, a fast set
 * follows the routes that the portable one takes through the same test: see routes.h. */
void subject_add_comparison(const char *path, const char *model, HpTrainMode train,
                            SubjectTest test);
/* As subject_add_test, for the portable set alone, or for all but that. */
void subject_add_portable_test(const char *path, const char *model, HpTrainMode train,
                               SubjectTest test);
void subject_add_fast_test(const char *path, const char *model, HpTrainMode train,
                           SubjectTest test);
/* As subject_add_test, for a set of models that covers each kind of block and both ways to train,
 * or for the models in $HAIRPIN_TEST_FAMILIES. */
void subject_add_property(const char *path, SubjectTest test);

/* Fills in the options that the subject fixes. The default max_context is SUBJECT_MAX_CONTEXT. */
HpEngineOptions subject_options(const Subject *subject, HpEngineOptions options);
/* An engine with those options. An adapter is random, since one with B at 0 hides its faults. */
HpEngine *subject_engine_new(const Subject *subject, HpEngineOptions options);
/* The smallest memory_bytes that the engine accepts with those options. */
size_t subject_least_memory(const Subject *subject, HpEngineOptions options);

/* A whole vector of the engine, as floats. */
GArray *engine_state_new(const HpEngine *engine, HpState state);
void engine_state_write(HpEngine *engine, HpState state, const GArray *values);
