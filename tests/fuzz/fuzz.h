/* A fuzz target is a table of parsers. libfuzzer.c drives it for minutes, and quick.c for a moment,
 * as a seeded property test. */
#pragma once

#include "base/json.h"
#include "base/random.h"

enum { HP_FUZZ_MAX_BYTES = 1 << 14 };

typedef struct {
    const char *name;
    /* Asserts what must hold for any input, and says whether the parser took it. A NUL follows. */
    bool (*check)(const char *text, size_t size_bytes);
    /* Inputs that it takes, with ' for " and ` for ', up to a NULL. */
    const char *const *seeds;
    /* Adds more, as GString. Either may be left out. */
    void (*add_seeds)(GPtrArray *seeds);
} HpFuzzParser;

#define HP_SEEDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each target defines this. It ends in a row without a name. */
extern const HpFuzzParser hp_fuzz_parsers[];

/* ---- For the drivers ---- */

GPtrArray *hp_fuzz_seeds_new(const HpFuzzParser *parser);
/* Makes one change, which mostly keeps any JSON in the input well formed. */
void hp_fuzz_mutate(GString *input, const GPtrArray *seeds, HpRandom *random);
/* Checks a copy that has no bytes to spare, so that ASan sees a read past its end. */
bool hp_fuzz_check(const HpFuzzParser *parser, const char *data, size_t size_bytes);

/* ---- For the targets ---- */

/* A scratch folder, which is the same at each call. */
const char *hp_fuzz_folder(void);
/* Writes a file there, and returns its path, which is lent for good. */
const char *hp_fuzz_write(const char *name, const void *data, size_t size_bytes);
/* Whether libarchive might take a file for a compressed one, and start a program to unpack it. */
bool hp_fuzz_may_be_packed(const char *text);
/* Adds a file of the source tree as a seed. */
void hp_fuzz_add_file(GPtrArray *seeds, const char *relative);

/* Asserts that there is an error just if `ok` is false, and that it is ours and contains `place`,
 * which may be NULL. Clears it, and returns `ok`. */
bool hp_fuzz_outcome(bool ok, GError **error, const char *place);
/* Either may be NULL. */
void hp_fuzz_assert_same(const json_t *actual, const json_t *expected);
