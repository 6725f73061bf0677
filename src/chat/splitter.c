/* A tokenizer's pre-tokeniser. Every step becomes a regular expression whose matches, and the gaps
 * between them, are the pieces that the next step cuts further. */
#include "chat/splitter.h"

#include "chat/char_classes.h"
#include "chat/normalizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

enum { MAX_STEPS = 8 };

struct HpSplitter {
    pcre2_code *steps[MAX_STEPS];
    size_t n_steps;
    pcre2_match_context *limits;
    bool byte_level; /* the step that ends the list has been seen */
    bool metaspace;  /* the list starts with that step */
    HpPrependScheme prepend_scheme;
};

/* The Digits step goes by Rust's tables instead, which are those of Unicode 17. */
#define DIGIT "[" HP_NUMBERS "\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]"

#define BYTE_LEVEL_WORD                                                                            \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Metaspace starts a word at each space, and Gemma's Split ends one there. */
#define METASPACE_WORD HP_METASPACE "[^" HP_METASPACE "]*+"
#define WORD_AND_SPACE "[^ ]++ ?| "

static const struct Escape {
    const char *name, *alone, *in_class;
} escapes[] = {
    {"\\p{L}", "[" HP_LETTERS "]", HP_LETTERS}, {"\\p{M}", "[" HP_MARKS "]", HP_MARKS},
    {"\\p{N}", "[" HP_NUMBERS "]", HP_NUMBERS}, {"\\s", "[" HP_SPACES "]", HP_SPACES},
    {"\\S", "[^" HP_SPACES "]", "\\S"},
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

/* After another step, Metaspace would put a dummy prefix before each of that step's pieces. */
static bool add_metaspace(HpSplitter *splitter, const json_t *step, GError **error)
{
    if (splitter->metaspace || splitter->n_steps > 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "Metaspace is supported only as the first pre_tokenizer step");
    static const char *const schemes[] = {
        [HP_PREPEND_NEVER] = "never", [HP_PREPEND_FIRST] = "first", [HP_PREPEND_ALWAYS] = "always"};
    const json_t *given = json_object_get(step, "prepend_scheme");
    const char *name = given ? json_string_value(given) : "always";
    size_t scheme = 0;
    while (scheme < G_N_ELEMENTS(schemes) && g_strcmp0(name, schemes[scheme]) != 0)
        scheme++;
    /* Older files have this key. The library refuses one that contradicts the scheme. */
    bool forbids_prefix = json_is_false(json_object_get(step, "add_prefix_space"));
    if (scheme == G_N_ELEMENTS(schemes) || (forbids_prefix && scheme != HP_PREPEND_NEVER) ||
        g_strcmp0(hp_json_get_string(step, "replacement"), HP_METASPACE) != 0)
        return hp_step_refuse("pre_tokenizer", step, error);
    splitter->metaspace = true;
    splitter->prepend_scheme = (HpPrependScheme)scheme;
    return json_is_false(json_object_get(step, "split")) ||
           add_pattern(splitter, METASPACE_WORD, error);
}

static bool add_split(HpSplitter *splitter, const json_t *step, GError **error)
{
    const json_t *pattern = json_object_get(step, "pattern");
    const char *regex = hp_json_get_string(pattern, "Regex");
    const char *behavior = hp_json_get_string(step, "behavior");
    if (regex && g_strcmp0(behavior, "Isolated") == 0)
        return add_pattern(splitter, regex, error);
    if (g_strcmp0(hp_json_get_string(pattern, "String"), " ") == 0 &&
        g_strcmp0(behavior, "MergedWithPrevious") == 0 &&
        !json_is_true(json_object_get(step, "invert")))
        return add_pattern(splitter, WORD_AND_SPACE, error);
    return hp_step_refuse("pre_tokenizer", step, error);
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
    if (g_strcmp0(type, "Metaspace") == 0)
        return add_metaspace(splitter, step, error);
    if (g_strcmp0(type, "Split") == 0)
        return add_split(splitter, step, error);
    return hp_step_refuse("pre_tokenizer", step, error);
}

HpSplitter *hp_splitter_new(const json_t *description, GError **error)
{
    g_autoptr(HpSplitter) splitter = g_new0(HpSplitter, 1);
    if (description && !json_is_null(description) && !add_step(splitter, description, error))
        return NULL;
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

bool hp_splitter_is_byte_level(const HpSplitter *splitter)
{
    return splitter->byte_level;
}

bool hp_splitter_has_metaspace(const HpSplitter *splitter)
{
    return splitter->metaspace;
}

HpPrependScheme hp_splitter_get_prepend_scheme(const HpSplitter *splitter)
{
    return splitter->prepend_scheme;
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

void hp_splitter_split(const HpSplitter *splitter, const char *text, size_t size_bytes,
                       bool wants_prefix, HpWordFunc each, void *data)
{
    g_autoptr(GString) spaced = splitter->metaspace ? g_string_new(NULL) : NULL;
    if (spaced) {
        hp_append_metaspaced(spaced, text, size_bytes);
        if (wants_prefix && size_bytes > 0 && !g_str_has_prefix(spaced->str, HP_METASPACE))
            g_string_prepend(spaced, HP_METASPACE);
    }
    Walk walk = {splitter, pcre2_match_data_create(1, NULL), each, data};
    split(&walk, 0, spaced ? spaced->str : text, spaced ? spaced->len : size_bytes);
    pcre2_match_data_free(walk.match);
}
