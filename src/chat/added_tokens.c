/* Reads added tokens, and finds them in text as the tokenizers library does: the leftmost first,
 * and of those the longest. */
#include "chat/added_tokens.h"

#include "chat/bpe.h"
#include "chat/char_classes.h"

#include <string.h>

/* Publishers often leave such tokens unmarked, so that decoding shows them: Qwen does with
 * <tool_call>, <think> and <|fim_prefix|>. The second bar is the full-width one of DeepSeek. */
#define MARKUP                                                                                     \
    "<[|\uFF5C].*[|\uFF5C]>|</?(think|tools|tool_call|tool_response)>|<(start|end)_of_turn>|"      \
    "<\\|\\w+>|<\\w+\\|>|<(start|end)_function_\\w+>|<escape>|"                                    \
    "\\[/?(INST|THINK|ARGS|CALL_ID|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]+)\\]"

/* The \w of Rust's regex crate, by which the library judges single_word. Of the numbers it lacks
 * the likes of fractions, and it also has the joiners and the enclosed letters. */
#define WORD_CHARACTER                                                                             \
    "(?![\\p{No}\\x{1D2C0}-\\x{1D2D3}])[" HP_LETTERS HP_MARKS HP_NUMBERS                           \
    "\\p{Pc}\\x{200C}\\x{200D}\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}\\x{1F150}-\\x{1F169}"       \
    "\\x{1F170}-\\x{1F189}]"

/* The tokens that one pass over a text looks for. */
typedef struct {
    GPtrArray *sorted; /* by pattern */
    bool starts[256];  /* by first byte */
} Patterns;

struct HpAddedTokens {
    GPtrArray *tokens; /* which it owns */
    GHashTable *by_id, *by_content;
    Patterns patterns[2]; /* by `normalized` */
    GRegex *markup, *word_character;
};

/* ---- Loading ---- */

static void token_free(gpointer data)
{
    HpAddedToken *token = data;
    g_free(token->content);
    g_free(token->pattern);
    g_free(token);
}

static bool read_token(HpAddedTokens *added, const json_t *entry, const HpNormalizer *normalizer,
                       GError **error)
{
    const char *content = hp_json_get_string(entry, "content");
    const json_t *number = json_object_get(entry, "id");
    json_int_t id = json_integer_value(number);
    if (!content || !*content || !json_is_integer(number) || id < 0 || id >= HP_MAX_VOCAB)
        return hp_fail(error, HP_ERROR_INPUT, "an added token lacks its content or an id in 0..%d",
                       HP_MAX_VOCAB - 1);
    if (g_hash_table_contains(added->by_content, content))
        return hp_fail(error, HP_ERROR_INPUT, "the added token %s is listed twice", content);
    const HpAddedToken *other = hp_added_tokens_by_id(added, (int32_t)id);
    if (other)
        return hp_fail(error, HP_ERROR_INPUT, "the added tokens %s and %s have the same id",
                       other->content, content);

    HpAddedToken *token = g_new(HpAddedToken, 1);
    *token = (HpAddedToken){
        .id = (int32_t)id,
        .content = g_strdup(content),
        .is_control = json_is_true(json_object_get(entry, "special")) ||
                      g_regex_match(added->markup, content, 0, NULL),
        .normalized = json_is_true(json_object_get(entry, "normalized")),
        .lstrip = json_is_true(json_object_get(entry, "lstrip")),
        .rstrip = json_is_true(json_object_get(entry, "rstrip")),
        .single_word = json_is_true(json_object_get(entry, "single_word")),
    };
    GString *pattern = g_string_new(token->normalized ? NULL : content);
    if (token->normalized)
        hp_normalizer_apply(normalizer, content, strlen(content), true, pattern);
    token->pattern = g_string_free(pattern, FALSE);

    g_ptr_array_add(added->tokens, token);
    g_hash_table_insert(added->by_id, GINT_TO_POINTER(token->id), token);
    g_hash_table_insert(added->by_content, token->content, token);
    Patterns *patterns = &added->patterns[token->normalized];
    g_ptr_array_add(patterns->sorted, token);
    patterns->starts[(uint8_t)token->pattern[0]] = true;
    return true;
}

static int by_pattern(gconstpointer a, gconstpointer b)
{
    return strcmp((*(HpAddedToken *const *)a)->pattern, (*(HpAddedToken *const *)b)->pattern);
}

static bool sort_patterns(GPtrArray *tokens, GError **error)
{
    g_ptr_array_sort(tokens, by_pattern);
    for (guint i = 1; i < tokens->len; i++) {
        const HpAddedToken *one = tokens->pdata[i - 1], *other = tokens->pdata[i];
        if (g_str_equal(one->pattern, other->pattern))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "the added tokens %s and %s are the same once normalized", one->content,
                           other->content);
    }
    return true;
}

HpAddedTokens *hp_added_tokens_new(const json_t *list, const HpNormalizer *normalizer,
                                   GError **error)
{
    g_autoptr(HpAddedTokens) added = g_new(HpAddedTokens, 1);
    *added = (HpAddedTokens){
        .tokens = g_ptr_array_new_with_free_func(token_free),
        .by_id = g_hash_table_new(NULL, NULL),
        .by_content = g_hash_table_new(g_str_hash, g_str_equal),
        .patterns = {{.sorted = g_ptr_array_new()}, {.sorted = g_ptr_array_new()}},
        .markup = g_regex_new(MARKUP, 0, 0, NULL),
        .word_character = g_regex_new(WORD_CHARACTER, 0, 0, NULL),
    };
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!read_token(added, json_array_get(list, i), normalizer, error))
            return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(added->patterns); i++)
        if (!sort_patterns(added->patterns[i].sorted, error))
            return NULL;
    return g_steal_pointer(&added);
}

void hp_added_tokens_free(HpAddedTokens *added)
{
    if (!added)
        return;
    g_regex_unref(added->markup);
    g_regex_unref(added->word_character);
    for (size_t i = 0; i < G_N_ELEMENTS(added->patterns); i++)
        g_ptr_array_unref(added->patterns[i].sorted);
    g_hash_table_unref(added->by_content);
    g_hash_table_unref(added->by_id);
    g_ptr_array_unref(added->tokens);
    g_free(added);
}

const HpAddedToken *hp_added_tokens_get(const HpAddedTokens *added, size_t index)
{
    return index < added->tokens->len ? added->tokens->pdata[index] : NULL;
}

const HpAddedToken *hp_added_tokens_by_id(const HpAddedTokens *added, int32_t id)
{
    return g_hash_table_lookup(added->by_id, GINT_TO_POINTER(id));
}

const HpAddedToken *hp_added_tokens_by_content(const HpAddedTokens *added, const char *content)
{
    return g_hash_table_lookup(added->by_content, content);
}

bool hp_added_tokens_any_normalized(const HpAddedTokens *added)
{
    return added->patterns[true].sorted->len > 0;
}

/* ---- Matching ---- */

static int byte_at(const GPtrArray *sorted, size_t index, size_t depth)
{
    return (uint8_t)((const HpAddedToken *)sorted->pdata[index])->pattern[depth];
}

/* The first of the tokens whose byte at `depth` is at least `byte`. They share the bytes before. */
static size_t lower_bound(const GPtrArray *sorted, size_t low, size_t high, size_t depth, int byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (byte_at(sorted, middle, depth) < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Keeps those of a range of tokens, which is not empty, that have `byte` at `depth`. */
static void narrow(const GPtrArray *sorted, size_t depth, int byte, size_t *low, size_t *high)
{
    if (byte_at(sorted, *low, depth) != byte)
        *low = lower_bound(sorted, *low, *high, depth, byte);
    if (byte_at(sorted, *high - 1, depth) != byte)
        *high = lower_bound(sorted, *low, *high, depth, byte + 1);
}

/* The longest token that may be read at `start`, or NULL. */
static const HpAddedToken *match_at(const Patterns *patterns, const HpMixedText *text, size_t start)
{
    const char *bytes = text->bytes->str + start, *is_trusted = text->is_trusted->str + start;
    const HpAddedToken *longest = NULL;
    bool has_plain = false;
    size_t low = 0, high = patterns->sorted->len;
    for (size_t depth = 0; bytes[depth]; depth++) {
        /* A message that ends in "a" must not let a token "a<" eat into the end of its turn. */
        if (has_plain && is_trusted[depth] && bytes[depth] == '<')
            break;
        has_plain |= !is_trusted[depth];
        narrow(patterns->sorted, depth, (uint8_t)bytes[depth], &low, &high);
        if (low == high)
            break;
        const HpAddedToken *shortest = patterns->sorted->pdata[low];
        if (!shortest->pattern[depth + 1] && !(shortest->is_control && has_plain))
            longest = shortest;
    }
    return longest;
}

static bool is_word_character(const HpAddedTokens *added, const char *at)
{
    return g_regex_match_full(added->word_character, at, g_utf8_next_char(at) - at, 0, 0, NULL,
                              NULL);
}

static bool touches_word(const HpAddedTokens *added, const char *text, size_t start, size_t end)
{
    return (start > 0 && is_word_character(added, g_utf8_prev_char(text + start))) ||
           (text[end] && is_word_character(added, text + end));
}

/* Unicode's White_Space, of which GLib leaves out two. */
static bool is_space(const char *at)
{
    gunichar c = g_utf8_get_char(at);
    return g_unichar_isspace(c) || c == '\v' || c == 0x85;
}

static size_t skip_spaces(const char *text, size_t at)
{
    while (is_space(text + at))
        at = (size_t)(g_utf8_next_char(text + at) - text);
    return at;
}

/* Goes no further back than `limit`. */
static size_t skip_spaces_back(const char *text, size_t at, size_t limit)
{
    while (at > limit && is_space(g_utf8_prev_char(text + at)))
        at = (size_t)(g_utf8_prev_char(text + at) - text);
    return MAX(at, limit);
}

static void add_piece(GArray *pieces, const HpAddedToken *token, size_t start, size_t end)
{
    HpTextPiece piece = {token, start, end};
    if (start < end)
        g_array_append_val(pieces, piece);
}

GArray *hp_added_tokens_split(const HpAddedTokens *added, const HpMixedText *text, bool normalized,
                              const HpAddedToken *previous)
{
    const Patterns *patterns = &added->patterns[normalized];
    const char *bytes = text->bytes->str;
    GArray *pieces = g_array_sized_new(FALSE, FALSE, sizeof(HpTextPiece), 8);
    bool starts_stripped = previous && previous->rstrip && previous->normalized == normalized;
    /* The library goes on looking within the white space that rstrip has swallowed. Remembering
     * where that ends spares reading it again for each token found there. */
    size_t spaces_end = starts_stripped ? skip_spaces(bytes, 0) : 0;
    size_t done = spaces_end;
    for (size_t at = 0; patterns->sorted->len > 0 && bytes[at];) {
        const HpAddedToken *token =
            patterns->starts[(uint8_t)bytes[at]] ? match_at(patterns, text, at) : NULL;
        size_t start = at;
        at += token ? strlen(token->pattern) : 1;
        if (!token || (token->single_word && touches_word(added, bytes, start, at)))
            continue;
        if (token->lstrip)
            start = skip_spaces_back(bytes, start, done);
        if (token->rstrip && at >= spaces_end)
            spaces_end = skip_spaces(bytes, at);
        add_piece(pieces, NULL, done, start);
        done = token->rstrip ? spaces_end : at;
        add_piece(pieces, token, start, done);
    }
    add_piece(pieces, NULL, done, text->bytes->len);
    return pieces;
}
