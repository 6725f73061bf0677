/* Characters that act on a terminal, or on the text around them, without showing themselves:
 * controls such as ESC, and Unicode's format characters, such as those that reverse the direction
 * of text or hide words in tags. Both functions read bytes that are not UTF-8 as U+FFFD. */
#pragma once

/* The text with each spelt out, as in "\x1b" or "\u202e". Newlines and tabs stay. */
char *hp_invisible_spell_dup(const char *text);

/* The same JSON, with each written as JSON's own escape. */
char *hp_invisible_escape_json_dup(const char *json);
