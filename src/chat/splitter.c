/* A tokenizer's pre-tokeniser. Every step becomes a regular expression whose matches, and the gaps
 * between them, are the pieces that the next step cuts further. */
#include "chat/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

enum { MAX_STEPS = 8 };

struct HpSplitter {
    pcre2_code *steps[MAX_STEPS];
    size_t n_steps;
    pcre2_match_context *limits;
    bool byte_level; /* the step that ends the list has been seen */
};

/* The tokenizers library matches by Unicode 16, and PCRE2 10.42 by Unicode 14: these are the
 * letters and numbers added between. Its \s also lacks U+180E, which PCRE2's has. */
#define LETTERS                                                                                    \
    "\\p{L}"                                                                                       \
    "\\x{1C89}-\\x{1C8A}\\x{A7CB}-\\x{A7CD}\\x{A7DA}-\\x{A7DC}\\x{105C0}-\\x{105F3}"               \
    "\\x{10D4A}-\\x{10D65}\\x{10D6F}-\\x{10D85}\\x{10EC2}-\\x{10EC4}\\x{1123F}-\\x{11240}"         \
    "\\x{11380}-\\x{11389}\\x{1138B}\\x{1138E}\\x{11390}-\\x{113B5}\\x{113B7}\\x{113D1}"           \
    "\\x{113D3}\\x{11BC0}-\\x{11BE0}\\x{11F02}\\x{11F04}-\\x{11F10}\\x{11F12}-\\x{11F33}"          \
    "\\x{1342F}\\x{13441}-\\x{13446}\\x{13460}-\\x{143FA}\\x{16100}-\\x{1611D}"                    \
    "\\x{16D40}-\\x{16D6C}\\x{18CFF}\\x{1B132}\\x{1B155}\\x{1DF25}-\\x{1DF2A}"                     \
    "\\x{1E030}-\\x{1E06D}\\x{1E4D0}-\\x{1E4EB}\\x{1E5D0}-\\x{1E5ED}\\x{1E5F0}\\x{2B739}"          \
    "\\x{2EBF0}-\\x{2EE5D}\\x{31350}-\\x{323AF}"
#define NUMBERS                                                                                    \
    "\\p{N}"                                                                                       \
    "\\x{10D40}-\\x{10D49}\\x{116D0}-\\x{116E3}\\x{11BF0}-\\x{11BF9}\\x{11F50}-\\x{11F59}"         \
    "\\x{16130}-\\x{16139}\\x{16D70}-\\x{16D79}\\x{1CCF0}-\\x{1CCF9}\\x{1D2C0}-\\x{1D2D3}"         \
    "\\x{1E4F0}-\\x{1E4F9}\\x{1E5F1}-\\x{1E5FA}"
#define SPACES "\\t-\\r\\x{85}\\p{Z}"

/* The Digits step goes by Rust's tables instead, which are those of Unicode 17. */
#define DIGIT "[" NUMBERS "\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]"

#define BYTE_LEVEL_WORD                                                                            \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

static const struct Escape {
    const char *name, *alone, *in_class;
} escapes[] = {
    {"\\p{L}", "[" LETTERS "]", LETTERS},
    {"\\p{N}", "[" NUMBERS "]", NUMBERS},
    {"\\s", "[" SPACES "]", SPACES},
    {"\\S", "[^" SPACES "]", "\\S"},
};

static const struct Escape *find_escape(const char *pattern)
{
    for (size_t i = 0; i < G_N_ELEMENTS(escapes); i++)
        if (g_str_has_prefix(pattern, escapes[i].name))
            return &escapes[i];
    return NULL;
}

/* Rewrites a pattern so that PCRE2 reads its classes as the library's Oniguruma does. */
static char *translate(const char *pattern)
{
    GString *result = g_string_new(NULL);
    bool in_class = false;
    while (*pattern) {
        const struct Escape *escape = find_escape(pattern);
        if (escape) {
            g_string_append(result, in_class ? escape->in_class : escape->alone);
            pattern += strlen(escape->name);
            continue;
        }
        if (*pattern == '\\' && pattern[1])
            g_string_append_c(result, *pattern++);
        else if (*pattern == '[' || *pattern == ']')
            in_class = *pattern == '[';
        g_string_append_c(result, *pattern++);
    }
    return g_string_free(result, FALSE);
}

static bool add_pattern(HpSplitter *splitter, const char *pattern, GError **error)
{
    if (splitter->n_steps == MAX_STEPS)
        return hp_fail(error, HP_ERROR_LIMIT, "more than %d pre_tokenizer steps", MAX_STEPS);
    g_autofree char *translated = translate(pattern);
    int problem = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)translated, PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[128];
        pcre2_get_error_message(problem, message, sizeof message);
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "the pre_tokenizer pattern \"%s\": %s", pattern,
                       (const char *)message);
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    splitter->steps[splitter->n_steps++] = code;
    return true;
}

static bool add_step(HpSplitter *splitter, const json_t *step, GError **error)
{
    const char *type = hp_json_get_string(step, "type");
    if (splitter->byte_level)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "a pre_tokenizer step follows ByteLevel");
    if (g_strcmp0(type, "Sequence") == 0) {
        const json_t *steps = json_object_get(step, "pretokenizers");
        for (size_t i = 0; i < json_array_size(steps); i++)
            if (!add_step(splitter, json_array_get(steps, i), error))
                return false;
        return true;
    }
    if (g_strcmp0(type, "Digits") == 0) {
        bool individual = json_is_true(json_object_get(step, "individual_digits"));
        return add_pattern(splitter, individual ? DIGIT : DIGIT "+", error);
    }
    if (g_strcmp0(type, "ByteLevel") == 0 &&
        !json_is_true(json_object_get(step, "add_prefix_space"))) {
        splitter->byte_level = true;
        return json_is_false(json_object_get(step, "use_regex")) ||
               add_pattern(splitter, BYTE_LEVEL_WORD, error);
    }
    const char *pattern = hp_json_get_string(json_object_get(step, "pattern"), "Regex");
    if (g_strcmp0(type, "Split") == 0 && pattern &&
        g_strcmp0(hp_json_get_string(step, "behavior"), "Isolated") == 0)
        return add_pattern(splitter, pattern, error);
    g_autofree char *shown = json_dumps(step, JSON_ENCODE_ANY);
    return hp_fail(error, HP_ERROR_UNSUPPORTED, "the pre_tokenizer %.200s is not supported",
                   shown ? shown : "null");
}

HpSplitter *hp_splitter_new(const json_t *description, GError **error)
{
    g_autoptr(HpSplitter) splitter = g_new0(HpSplitter, 1);
    if (!add_step(splitter, description, error))
        return NULL;
    if (!splitter->byte_level) {
        g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED, "the pre_tokenizer is not ByteLevel");
        return NULL;
    }
    /* One long run of spaces can take more steps than the default limit allows. */
    splitter->limits = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(splitter->limits, UINT32_MAX);
    return g_steal_pointer(&splitter);
}

void hp_splitter_free(HpSplitter *splitter)
{
    if (!splitter)
        return;
    for (size_t i = 0; i < splitter->n_steps; i++)
        pcre2_code_free(splitter->steps[i]);
    pcre2_match_context_free(splitter->limits);
    g_free(splitter);
}

typedef struct {
    const HpSplitter *splitter;
    pcre2_match_data *match;
    HpWordFunc each;
    void *data;
} Walk;

static void split(const Walk *walk, size_t step, const char *text, size_t size)
{
    if (size == 0)
        return;
    if (step == walk->splitter->n_steps) {
        walk->each(walk->data, text, size);
        return;
    }
    size_t done = 0;
    /* PCRE2's own check of the UTF-8 would read the rest of the text again for every word. */
    while (done < size && pcre2_match(walk->splitter->steps[step], (PCRE2_SPTR)text, size, done,
                                      PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, walk->match,
                                      walk->splitter->limits) >= 0) {
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(walk->match);
        size_t start = span[0], end = span[1];
        split(walk, step + 1, text + done, start - done);
        split(walk, step + 1, text + start, end - start);
        done = end;
    }
    split(walk, step + 1, text + done, size - done);
}

void hp_splitter_split(const HpSplitter *splitter, const char *text, HpWordFunc each, void *data)
{
    Walk walk = {splitter, pcre2_match_data_create(1, NULL), each, data};
    split(&walk, 0, text, strlen(text));
    pcre2_match_data_free(walk.match);
}
