/* A tokenizer.json as a whole. Text is cut at added tokens, normalised, cut at the added tokens
 * that are found in normal form, split into words, and encoded by BPE. */
#include "chat/tokenizer.h"

#include "chat/added_tokens.h"
#include "chat/bpe.h"
#include "chat/normalizer.h"
#include "chat/splitter.h"

#include <string.h>

struct HpTokenizer {
    HpNormalizer normalizer;
    HpAddedTokens *added;
    HpSplitter *splitter;
    HpBpe *bpe;
    size_t size;
    bool hides_spaces; /* a space beside an ordinary added token may leave no trace in the ids */
};

static bool prepends_always(const HpTokenizer *tokenizer)
{
    return hp_splitter_get_prepend_scheme(tokenizer->splitter) == HP_PREPEND_ALWAYS;
}

/* ---- Loading ---- */

static bool read_model(HpTokenizer *tokenizer, const json_t *model, GError **error)
{
    g_autoptr(GHashTable) controls = g_hash_table_new(g_str_hash, g_str_equal);
    const HpAddedToken *token = NULL;
    for (size_t i = 0; (token = hp_added_tokens_get(tokenizer->added, i)); i++) {
        if (token->is_control)
            g_hash_table_add(controls, token->content);
        else
            tokenizer->hides_spaces |= token->lstrip || token->rstrip || prepends_always(tokenizer);
        tokenizer->size = MAX(tokenizer->size, (size_t)token->id + 1);
    }
    tokenizer->bpe = hp_bpe_new(model, controls, error);
    if (!tokenizer->bpe)
        return false;
    tokenizer->size = MAX(tokenizer->size, hp_bpe_size(tokenizer->bpe));
    return true;
}

/* The stages must agree on how the vocabulary spells text. */
static bool check_family(const HpTokenizer *tokenizer, GError **error)
{
    bool is_byte_level = hp_splitter_is_byte_level(tokenizer->splitter);
    bool has_fallback = hp_bpe_has_byte_fallback(tokenizer->bpe);
    if (is_byte_level && has_fallback)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "model.byte_fallback with a ByteLevel pre_tokenizer is not supported");
    if (!is_byte_level && !has_fallback)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the pre_tokenizer is not ByteLevel and model.byte_fallback is off, but "
                       "only BPE with one of them is supported");
    if (is_byte_level && (tokenizer->normalizer.prepends || tokenizer->normalizer.replaces_spaces ||
                          hp_splitter_has_metaspace(tokenizer->splitter)))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "Prepend, Replace or Metaspace before ByteLevel is not supported");
    return true;
}

static bool is_step(const json_t *step, const char *type)
{
    return g_strcmp0(hp_json_get_string(step, "type"), type) == 0;
}

/* A Strip of one leading space takes away a whole text's dummy prefix, which replies don't have.
 * Before a Fuse it would strip every token. */
static bool is_fallback_decoder(const json_t *step, bool follows_fuse)
{
    if (is_step(step, "Strip"))
        return follows_fuse && g_strcmp0(hp_json_get_string(step, "content"), " ") == 0 &&
               json_integer_value(json_object_get(step, "start")) <= 1 &&
               json_integer_value(json_object_get(step, "stop")) == 0;
    if (is_step(step, "Metaspace"))
        return g_strcmp0(hp_json_get_string(step, "replacement"), HP_METASPACE) == 0;
    return is_step(step, "ByteFallback") || is_step(step, "Fuse") ||
           hp_step_replaces(step, "String", HP_METASPACE, " ");
}

/* Decoding undoes the vocabulary's spelling, so a decoder may ask for nothing else. */
static bool check_decoder(const HpTokenizer *tokenizer, const json_t *decoder, GError **error)
{
    if (!decoder || json_is_null(decoder))
        return true;
    const json_t *steps =
        is_step(decoder, "Sequence") ? json_object_get(decoder, "decoders") : NULL;
    for (size_t i = 0; i < (steps ? json_array_size(steps) : 1); i++) {
        const json_t *step = steps ? json_array_get(steps, i) : decoder;
        bool follows_fuse = i > 0 && is_step(json_array_get(steps, i - 1), "Fuse");
        if (hp_bpe_has_byte_fallback(tokenizer->bpe) ? !is_fallback_decoder(step, follows_fuse)
                                                     : !is_step(step, "ByteLevel"))
            return hp_step_refuse("decoder", step, error);
    }
    return true;
}

/* The library ignores the id that a file gives an added token. It takes the vocabulary's, or else
 * the next after the vocabulary and the earlier added tokens. The control tokens of byte-level
 * files are exempt, since stored runs rely on their ids as written. */
static bool check_added_ids(const HpTokenizer *tokenizer, const json_t *vocab, GError **error)
{
    json_int_t next = (json_int_t)json_object_size(vocab);
    const HpAddedToken *token = NULL;
    for (size_t i = 0; (token = hp_added_tokens_get(tokenizer->added, i)); i++) {
        const json_t *listed = json_object_get(vocab, token->content);
        json_int_t expected = listed ? json_integer_value(listed) : next;
        bool is_exempt = token->is_control && !hp_bpe_has_byte_fallback(tokenizer->bpe);
        if (token->id != expected && !is_exempt)
            return hp_fail(error, HP_ERROR_INPUT,
                           "the added token %s has the id %d, but the tokenizers library would "
                           "give it %" JSON_INTEGER_FORMAT,
                           token->content, token->id, expected);
        next = MAX(next, token->id + 1);
    }
    return true;
}

static bool read_pipeline(HpTokenizer *tokenizer, const json_t *root, GError **error)
{
    const json_t *model = json_object_get(root, "model");
    const char *type = hp_json_get_string(model, "type");
    if (type && strcmp(type, "BPE") != 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "the model %s is not supported, only BPE",
                       type);
    if (!hp_normalizer_read(json_object_get(root, "normalizer"), &tokenizer->normalizer, error))
        return false;
    tokenizer->added =
        hp_added_tokens_new(json_object_get(root, "added_tokens"), &tokenizer->normalizer, error);
    if (!tokenizer->added)
        return false;
    tokenizer->splitter = hp_splitter_new(json_object_get(root, "pre_tokenizer"), error);
    return tokenizer->splitter && read_model(tokenizer, model, error) &&
           check_family(tokenizer, error) &&
           check_decoder(tokenizer, json_object_get(root, "decoder"), error) &&
           check_added_ids(tokenizer, json_object_get(model, "vocab"), error);
}

HpTokenizer *hp_tokenizer_load(const char *path, GError **error)
{
    g_autoptr(json_t) root = hp_json_load(path, 0, error);
    if (!root)
        return NULL;
    g_autoptr(HpTokenizer) tokenizer = g_new0(HpTokenizer, 1);
    if (!read_pipeline(tokenizer, root, error)) {
        g_prefix_error(error, "%s: ", path);
        return NULL;
    }
    return g_steal_pointer(&tokenizer);
}

void hp_tokenizer_free(HpTokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    hp_bpe_free(tokenizer->bpe);
    hp_splitter_free(tokenizer->splitter);
    hp_added_tokens_free(tokenizer->added);
    g_free(tokenizer);
}

size_t hp_tokenizer_size(const HpTokenizer *tokenizer)
{
    return tokenizer->size;
}

int32_t hp_tokenizer_added_id(const HpTokenizer *tokenizer, const char *text)
{
    const HpAddedToken *token = hp_added_tokens_by_content(tokenizer->added, text);
    return token ? token->id : -1;
}

const char *hp_tokenizer_get_added_text(const HpTokenizer *tokenizer, int32_t id)
{
    const HpAddedToken *token = hp_added_tokens_by_id(tokenizer->added, id);
    return token ? token->content : NULL;
}

bool hp_tokenizer_is_control(const HpTokenizer *tokenizer, int32_t id)
{
    const HpAddedToken *token = hp_added_tokens_by_id(tokenizer->added, id);
    return token && token->is_control;
}

bool hp_tokenizer_may_drop_byte(const HpTokenizer *tokenizer, char byte)
{
    bool may_be_space = g_ascii_isspace(byte) || byte == '\v' || (uint8_t)byte >= 0x80;
    return !hp_bpe_has_byte(tokenizer->bpe, byte) || (tokenizer->hides_spaces && may_be_space);
}

/* ---- Encoding ---- */

typedef struct {
    const HpTokenizer *tokenizer;
    GArray *ids;
    bool is_start;                /* of a whole text */
    const HpAddedToken *previous; /* what came last, if that was an added token */
    HpMixedText normal;           /* the piece at hand, once normalised */
} Encoding;

static void add_token(Encoding *encoding, const HpAddedToken *token)
{
    g_array_append_val(encoding->ids, token->id);
    encoding->previous = token;
    encoding->is_start = false;
}

static void add_word(void *data, const char *word, size_t size_bytes)
{
    const Encoding *encoding = data;
    hp_bpe_encode(encoding->tokenizer->bpe, word, size_bytes, encoding->ids);
}

static void add_words(Encoding *encoding, const char *text, size_t size_bytes)
{
    const HpSplitter *splitter = encoding->tokenizer->splitter;
    HpPrependScheme scheme = hp_splitter_get_prepend_scheme(splitter);
    bool wants_prefix = encoding->is_start ? scheme != HP_PREPEND_NEVER
                                           : scheme == HP_PREPEND_ALWAYS && encoding->previous;
    hp_splitter_split(splitter, text, size_bytes, wants_prefix, add_word, encoding);
    encoding->previous = NULL;
    encoding->is_start = false;
}

/* Run by run, so that each byte of the result is as trusted as those that it came from. */
static void set_normal_form(Encoding *encoding, const HpMixedText *text, HpTextPiece piece)
{
    HpMixedText *normal = &encoding->normal;
    hp_mixed_text_empty(normal);
    bool is_start = encoding->is_start || (encoding->previous && !encoding->previous->normalized);
    const char *is_trusted = text->is_trusted->str;
    for (size_t start = piece.start, end = 0; start < piece.end; start = end) {
        const char *change = memchr(is_trusted + start, !is_trusted[start], piece.end - start);
        end = change ? (size_t)(change - is_trusted) : piece.end;
        hp_normalizer_apply(&encoding->tokenizer->normalizer, text->bytes->str + start, end - start,
                            is_start && start == piece.start, normal->bytes);
        hp_mixed_text_mark(normal, is_trusted[start]);
    }
}

static void add_normal_text(Encoding *encoding, const HpMixedText *text)
{
    g_autoptr(GArray) pieces =
        hp_added_tokens_split(encoding->tokenizer->added, text, true, encoding->previous);
    for (guint i = 0; i < pieces->len; i++) {
        HpTextPiece piece = g_array_index(pieces, HpTextPiece, i);
        if (piece.token)
            add_token(encoding, piece.token);
        else
            add_words(encoding, text->bytes->str + piece.start, piece.end - piece.start);
    }
}

/* A piece between tokens that are not normalised. Most tokenizers can skip a step or two. */
static void add_gap(Encoding *encoding, const HpMixedText *text, HpTextPiece piece)
{
    bool has_normalized_tokens = hp_added_tokens_any_normalized(encoding->tokenizer->added);
    if (!has_normalized_tokens && hp_normalizer_is_identity(&encoding->tokenizer->normalizer)) {
        add_words(encoding, text->bytes->str + piece.start, piece.end - piece.start);
        return;
    }
    set_normal_form(encoding, text, piece);
    if (has_normalized_tokens)
        add_normal_text(encoding, &encoding->normal);
    else
        add_words(encoding, encoding->normal.bytes->str, encoding->normal.bytes->len);
}

static void encode(const HpTokenizer *tokenizer, const HpMixedText *text, bool is_start,
                   GArray *ids)
{
    int32_t last = ids->len > 0 && !is_start ? g_array_index(ids, int32_t, ids->len - 1) : -1;
    Encoding encoding = {tokenizer, ids, is_start, hp_added_tokens_by_id(tokenizer->added, last),
                         hp_mixed_text_new()};
    g_autoptr(GArray) pieces =
        hp_added_tokens_split(tokenizer->added, text, false, encoding.previous);
    for (guint i = 0; i < pieces->len; i++) {
        HpTextPiece piece = g_array_index(pieces, HpTextPiece, i);
        if (piece.token)
            add_token(&encoding, piece.token);
        else
            add_gap(&encoding, text, piece);
    }
    hp_mixed_text_clear(&encoding.normal);
}

void hp_tokenizer_encode_mixed(const HpTokenizer *tokenizer, const HpMixedText *text, GArray *ids)
{
    encode(tokenizer, text, false, ids);
}

void hp_tokenizer_encode_whole(const HpTokenizer *tokenizer, const HpMixedText *text, GArray *ids)
{
    encode(tokenizer, text, true, ids);
}

void hp_tokenizer_encode(const HpTokenizer *tokenizer, const char *text, GArray *ids)
{
    g_auto(HpMixedText) plain = hp_mixed_text_new();
    hp_mixed_text_append(&plain, text, false);
    encode(tokenizer, &plain, false, ids);
}

void hp_tokenizer_encode_trusted(const HpTokenizer *tokenizer, const char *text, GArray *ids)
{
    g_auto(HpMixedText) trusted = hp_mixed_text_new();
    hp_mixed_text_append(&trusted, text, true);
    encode(tokenizer, &trusted, ids->len == 0, ids);
}

/* ---- Decoding ---- */

/* Whether BPE may give the token's id where it was not found as an added token, as it does for a
 * run of spaces. No dummy prefix follows it then. */
static bool may_come_of_merges(const HpTokenizer *tokenizer, const HpAddedToken *token)
{
    return !token->is_control && hp_bpe_get_spelling(tokenizer->bpe, token->id) &&
           (token->single_word || strstr(token->content, HP_METASPACE));
}

bool hp_tokenizer_prefixes_after(const HpTokenizer *tokenizer, int32_t id)
{
    const HpNormalizer *normalizer = &tokenizer->normalizer;
    bool always = prepends_always(tokenizer);
    const HpAddedToken *token =
        always || normalizer->prepends ? hp_added_tokens_by_id(tokenizer->added, id) : NULL;
    if (!token || may_come_of_merges(tokenizer, token))
        return false;
    if (!token->normalized && (normalizer->prepends || normalizer->doubles_leading_space))
        return true;
    /* Metaspace alone gives "<x>a" and "<x> a" the same ids. Markup is never followed by a space,
     * and a word mostly is. */
    return always && token->is_control;
}

static void append_token(const HpTokenizer *tokenizer, int32_t id, GString *bytes)
{
    const HpAddedToken *added = hp_added_tokens_by_id(tokenizer->added, id);
    const char *spelling = hp_bpe_get_spelling(tokenizer->bpe, id);
    /* A byte-level file spells its added tokens as text, and only its vocabulary in letters. */
    if (added && hp_bpe_has_byte_fallback(tokenizer->bpe))
        hp_bpe_decode(tokenizer->bpe, added->pattern, bytes);
    else if (added && (added->is_control || !spelling))
        g_string_append(bytes, added->pattern);
    else if (spelling)
        hp_bpe_decode(tokenizer->bpe, spelling, bytes);
}

void hp_tokenizer_decode_at(const HpTokenizer *tokenizer, const int32_t *ids, size_t index,
                            GString *bytes)
{
    size_t start = bytes->len;
    append_token(tokenizer, ids[index], bytes);
    if (index > 0 && bytes->str[start] == ' ' &&
        hp_tokenizer_prefixes_after(tokenizer, ids[index - 1]))
        g_string_erase(bytes, (gssize)start, 1);
}

void hp_tokenizer_decode_bytes(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                               GString *bytes)
{
    for (size_t i = 0; i < n_ids; i++)
        hp_tokenizer_decode_at(tokenizer, ids, i, bytes);
}

char *hp_tokenizer_decode(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    hp_tokenizer_decode_bytes(tokenizer, ids, n_ids, bytes);
    return g_utf8_make_valid(bytes->str, (gssize)bytes->len);
}
