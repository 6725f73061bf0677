/* Changes to an input. Most of our parsers stand behind jansson, whose insides a fuzzer cannot see,
 * so these swap whole values, members, words and lines, and take new ones from the seeds. */
#include "fuzz.h"

static const char *const odd_values[] = {
    "null",
    "true",
    "false",
    "0",
    "1",
    "-1",
    "2",
    "0.5",
    "1e-4",
    "1e300",
    "-1e300",
    "1e-320",
    "65536",
    "2147483648",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "99999999999999999999",
    "NaN",
    "\"\"",
    "\" \"",
    "\"1\"",
    "\"\\n\"",
    "\"\\u0000\"",
    "\"\\u001b[2J\"",
    "\"%s%n\"",
    "\"../x\"",
    "\"\u00e9\u4e2d\U0001F600\"",
    "[]",
    "{}",
    "[[]]",
    "[null]",
    "[{}]",
    "[\"\"]",
    "[1, 2]",
};

static const char *const odd_words[] = {
    "\n",     "\r\n",
    "\r",     "\t",
    " ",      "\"",
    "'",      "\\",
    "(",      ")",
    "[",      "]",
    "{",      "}",
    "<",      ">",
    ",",      ":",
    "-",      ".",
    "#",      "\xef\xbb\xbf",
    "\xff",   "\xe4\xb8",
    "\u00e9", "e\u0301",
    "\u00a0", "\u0130",
};

#define PICK(random, list) (list)[hp_random_below(random, G_N_ELEMENTS(list))]

typedef struct {
    size_t start, size;
} Span;

typedef Span (*Finder)(const GString *text, HpRandom *random);

/* Just after one of `marks`, from a random place on; or else the start. */
static size_t find_after(const GString *text, const char *marks, HpRandom *random)
{
    size_t at = hp_random_below(random, text->len + 1);
    at += strcspn(text->str + at, marks);
    return at < text->len ? at + 1 : 0;
}

static size_t value_size(const GString *text, size_t start)
{
    json_error_t place;
    g_autoptr(json_t) value = json_loadb(text->str + start, text->len - start,
                                         JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &place);
    return value ? (size_t)place.position : 0;
}

static Span find_value(const GString *text, HpRandom *random)
{
    size_t start = find_after(text, hp_random_below(random, 4) ? ":[" : ":[,", random);
    return (Span){start, value_size(text, start)};
}

/* A member or an item, with the comma after it. */
static Span find_member(const GString *text, HpRandom *random)
{
    size_t start = find_after(text, "{[,", random), end = start + value_size(text, start);
    if (text->str[end] == ':')
        end += 1 + value_size(text, end + 1);
    return (Span){start, text->str[end] == ',' ? end + 1 - start : 0};
}

static Span find_word(const GString *text, HpRandom *random)
{
    static const char gaps[] = " \n\"()[]{}<>,:=/";
    size_t start = find_after(text, gaps, random);
    return (Span){start, strcspn(text->str + start, gaps)};
}

static Span find_line(const GString *text, HpRandom *random)
{
    size_t start = find_after(text, "\n", random);
    return (Span){start, MIN(strcspn(text->str + start, "\n") + 1, text->len - start)};
}

static Span find_bytes(const GString *text, HpRandom *random)
{
    size_t start = hp_random_below(random, text->len + 1);
    size_t size = hp_random_below(random, hp_random_below(random, 8) ? 3 : text->len + 1);
    return (Span){start, MIN(size, text->len - start)};
}

void hp_fuzz_mutate(GString *input, const GPtrArray *seeds, HpRandom *random)
{
    static const Finder finders[] = {find_value, find_value, find_value, find_member, find_member,
                                     find_word,  find_word,  find_line,  find_bytes};
    Finder find = PICK(random, finders);
    const GString *seed = seeds->pdata[hp_random_below(random, seeds->len)];
    Span old = find(input, random), other = find(seed, random);
    g_autoptr(GString) piece = g_string_new_len(seed->str + other.start, (gssize)other.size);
    size_t choice = hp_random_below(random, 8);
    if (choice < 4 && find == find_value) {
        g_string_assign(piece, PICK(random, odd_values));
    } else if (choice < 2 && find == find_word) {
        g_string_assign(piece, choice ? PICK(random, odd_words) : PICK(random, odd_values));
    } else if (choice < 3 && find == find_bytes) {
        g_string_assign(piece, choice ? PICK(random, odd_words) : "");
        if (!choice)
            g_string_append_c(piece, (char)hp_random_next(random));
    } else if (choice < 4) {
        g_string_truncate(piece, 0);
    } else if (choice == 4 && find != find_value) {
        for (size_t n = hp_random_below(random, 6); n > 0 && piece->len < 512; n--)
            g_string_append_len(piece, piece->str, (gssize)piece->len);
        old.size = 0;
    }
    g_string_erase(input, (gssize)old.start, (gssize)old.size);
    g_string_insert_len(input, (gssize)old.start, piece->str, (gssize)piece->len);
    g_string_truncate(input, HP_FUZZ_MAX_BYTES);
}
