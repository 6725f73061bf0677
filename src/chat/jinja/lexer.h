/* Cuts a template into tokens, and drops the white space that trim_blocks, lstrip_blocks and the
 * minus signs of tags drop. */
#pragma once

#include "chat/jinja/text.h"

typedef enum {
    T_END,
    T_TEXT,
    T_OUTPUT_BEGIN, /* {{ */
    T_OUTPUT_END,
    T_TAG_BEGIN, /* {% */
    T_TAG_END,
    T_NAME,
    T_SIGN, /* an operator, a bracket or punctuation */
    T_STRING,
    T_NUMBER,
} TokenKind;

typedef struct {
    TokenKind kind;
    int line;
    Value value; /* what a literal means, or how anything else is spelt */
} Token;

typedef struct {
    Context *cx;
    const char *source, *at;
    const char *counted; /* how far `line` has been counted */
    int line;
    TokenKind closer; /* what ends the present tag, or T_END outside any */
    int n_open_brackets;
} Lexer;

/* Tokens point into a copy of `source` in the arena. */
Lexer lexer_new(Context *cx, const char *source);
Token lexer_next(Lexer *lexer);
