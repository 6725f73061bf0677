#include "env/data/porter.h"

#include <stdbool.h>

typedef struct {
    gunichar *chars;
    size_t length;
} Word;

typedef struct {
    const char *suffix, *replacement;
    size_t n_suffix;
} Rule;

/* clang-format off */
#define RULE(suffix, replacement) {suffix, replacement, sizeof(suffix) - 1}
/* clang-format on */

/* A step looks at the first suffix that fits and no other, so longer ones come first. */
static const Rule PLURALS[] = {
    RULE("sses", "ss"), RULE("ies", "i"), RULE("ss", "ss"), RULE("s", ""), {0},
};
static const Rule PARTICIPLES[] = {RULE("eed", "ee"), RULE("ed", ""), RULE("ing", ""), {0}};
static const Rule LOST_E[] = {RULE("at", "ate"), RULE("bl", "ble"), RULE("iz", "ize"), {0}};
static const Rule STEP_2[] = {
    RULE("ational", "ate"), RULE("tional", "tion"),
    RULE("enci", "ence"),   RULE("anci", "ance"),
    RULE("izer", "ize"),    RULE("bli", "ble"),
    RULE("alli", "al"),     RULE("entli", "ent"),
    RULE("eli", "e"),       RULE("ousli", "ous"),
    RULE("ization", "ize"), RULE("ation", "ate"),
    RULE("ator", "ate"),    RULE("alism", "al"),
    RULE("iveness", "ive"), RULE("fulness", "ful"),
    RULE("ousness", "ous"), RULE("aliti", "al"),
    RULE("iviti", "ive"),   RULE("biliti", "ble"),
    RULE("logi", "log"),    {0},
};
static const Rule STEP_3[] = {
    RULE("icate", "ic"), RULE("ative", ""), RULE("alize", "al"), RULE("iciti", "ic"),
    RULE("ical", "ic"),  RULE("ful", ""),   RULE("ness", ""),    {0},
};
static const Rule STEP_4[] = {
    RULE("al", ""),    RULE("ance", ""), RULE("ence", ""),
    RULE("er", ""),    RULE("ic", ""),   RULE("able", ""),
    RULE("ible", ""),  RULE("ant", ""),  RULE("ement", ""),
    RULE("ment", ""),  RULE("ent", ""),  RULE("sion", "s"),
    RULE("tion", "t"), RULE("ou", ""),   RULE("ism", ""),
    RULE("ate", ""),   RULE("iti", ""),  RULE("ous", ""),
    RULE("ive", ""),   RULE("ize", ""),  {0},
};

static bool is_vowel(Word word, size_t i)
{
    gunichar c = word.chars[i];
    if (c == 'y')
        return i > 0 && !is_vowel(word, i - 1);
    return c == 'a' || c == 'e' || c == 'i' || c == 'o' || c == 'u';
}

static Word without_last(Word word, size_t n_chars)
{
    return (Word){word.chars, word.length - n_chars};
}

static gunichar last(Word word)
{
    return word.chars[word.length - 1];
}

/* Porter's m: how often a consonant follows a vowel. */
static size_t measure(Word word)
{
    size_t m = 0;
    for (size_t i = 1; i < word.length; i++)
        m += is_vowel(word, i - 1) && !is_vowel(word, i);
    return m;
}

static bool has_vowel(Word word)
{
    for (size_t i = 0; i < word.length; i++)
        if (is_vowel(word, i))
            return true;
    return false;
}

static bool ends_in_double_consonant(Word word)
{
    size_t n = word.length;
    return n >= 2 && last(word) == word.chars[n - 2] && !is_vowel(word, n - 1);
}

/* One syllable with a short vowel, such as "hop", which needs its e back to be "hope". */
static bool is_short(Word word)
{
    size_t n = word.length;
    return n >= 3 && !is_vowel(word, n - 3) && is_vowel(word, n - 2) && !is_vowel(word, n - 1) &&
           last(word) != 'w' && last(word) != 'x' && last(word) != 'y' && measure(word) == 1;
}

static const Rule *find_rule(Word word, const Rule *rules)
{
    for (const Rule *rule = rules; rule->suffix; rule++) {
        size_t left = rule->n_suffix, at = word.length;
        while (left && at && word.chars[at - 1] == (gunichar)rule->suffix[left - 1])
            left--, at--;
        if (!left)
            return rule;
    }
    return NULL;
}

static Word apply(Word word, const Rule *rule)
{
    word.length -= rule->n_suffix;
    for (const char *c = rule->replacement; *c; c++)
        word.chars[word.length++] = (gunichar)*c;
    return word;
}

static Word replace_suffix(Word word, const Rule *rules, size_t min_measure)
{
    const Rule *rule = find_rule(word, rules);
    if (!rule || measure(without_last(word, rule->n_suffix)) < min_measure)
        return word;
    return apply(word, rule);
}

static Word remove_participle(Word word)
{
    const Rule *rule = find_rule(word, PARTICIPLES);
    if (!rule || *rule->replacement)
        return replace_suffix(word, PARTICIPLES, 1);
    Word stem = without_last(word, rule->n_suffix);
    if (!has_vowel(stem))
        return word;
    if ((rule = find_rule(stem, LOST_E)))
        return apply(stem, rule);
    if (ends_in_double_consonant(stem))
        return without_last(stem, last(stem) != 'l' && last(stem) != 's' && last(stem) != 'z');
    if (is_short(stem))
        stem.chars[stem.length++] = 'e';
    return stem;
}

/* What a rule of step 4 puts back is part of the stem, and so counts in its measure. */
static Word remove_ending(Word word)
{
    const Rule *rule = find_rule(word, STEP_4);
    if (!rule)
        return word;
    Word stem = apply(word, rule);
    return measure(stem) > 1 ? stem : word;
}

size_t hp_porter_stem(gunichar *chars, size_t n_chars)
{
    if (n_chars <= 2)
        return n_chars;
    Word word = remove_participle(replace_suffix((Word){chars, n_chars}, PLURALS, 0));
    if (last(word) == 'y' && has_vowel(without_last(word, 1)))
        chars[word.length - 1] = 'i';
    word = remove_ending(replace_suffix(replace_suffix(word, STEP_2, 1), STEP_3, 1));
    if (last(word) == 'e' && measure(word) > 0 && !is_short(without_last(word, 1)))
        word.length--;
    if (last(word) == 'l' && ends_in_double_consonant(word) && measure(word) > 1)
        word.length--;
    return word.length;
}
