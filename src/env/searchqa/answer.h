/* Exact match, as Search-R1 scores it. All text is valid UTF-8. */
#pragma once

#include <stdbool.h>

/* In lower case, without ASCII punctuation and articles, and with single spaces between words. */
char *hp_qa_normal_dup(const char *text);

/* Whether the answer has the normal form of one of `golden`. An empty form matches nothing. */
bool hp_qa_is_right(const char *answer, char *const *golden);

/* Whether the words of a right answer stand in a row in `text`. */
bool hp_qa_holds_answer(const char *text, char *const *golden);

/* With single spaces between its words, and none at its ends. */
char *hp_qa_one_line_dup(const char *text);
/* Whether a word may start or end at that character of the text. */
bool hp_qa_words_part(const char *text, const char *at);
