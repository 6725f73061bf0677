/* The server's tokenizer is unknown. But tokenizers split a text into words, numbers and runs of
 * punctuation before they merge anything, so each of those takes a token at least. */
#include "net/hosted/truncation.h"

/* No context is smaller. A lower count is of something else, such as the uncached tokens. */
enum { MIN_CONTEXT_TOKENS = 128 };
/* Room for tokenizers that merge across those bounds now and then. */
static const double margin = 0.8;

typedef enum { SPACE, LETTER, DIGIT, PUNCTUATION } CharacterClass;

static CharacterClass class_of(gunichar character)
{
    if (g_unichar_isalpha(character) || g_unichar_ismark(character))
        return LETTER;
    if (g_unichar_isdigit(character))
        return DIGIT;
    return g_unichar_isspace(character) ? SPACE : PUNCTUATION;
}

static size_t count_pieces(const char *text)
{
    size_t n_pieces = 0, run_length = 0;
    CharacterClass before = SPACE;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        CharacterClass now = class_of(character);
        /* Chinese and Japanese have no spaces, and a token spans under two of their characters on
         * average. */
        bool goes_on =
            now == before && !(run_length >= 3 && now == LETTER && g_unichar_iswide(character));
        /* A word takes in one mark before it, as in "_name" or "'s". */
        bool joins_mark = now == LETTER && before == PUNCTUATION && run_length == 1;
        n_pieces += now != SPACE && !goes_on && !joins_mark;
        run_length = goes_on ? run_length + 1 : 1;
        before = now;
    }
    return n_pieces;
}

size_t hp_count_least_tokens(const json_t *messages)
{
    size_t n_pieces = 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        const char *content = hp_json_get_string(message, "content");
        /* Templates drop the reasoning of earlier replies. */
        const char *thought_end = content ? g_strrstr(content, "</think>") : NULL;
        n_pieces += content ? count_pieces(thought_end ? thought_end : content) : 0;
    }
    return (size_t)(margin * (double)n_pieces);
}

bool hp_prompt_was_cut(const json_t *messages, size_t n_read)
{
    return n_read >= MIN_CONTEXT_TOKENS && n_read < hp_count_least_tokens(messages);
}
