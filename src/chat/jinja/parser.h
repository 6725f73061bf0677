/* What the parsers of tags and of expressions share. The grammar is Jinja 3.1's. */
#pragma once

#include "chat/jinja/lexer.h"
#include "chat/jinja/syntax.h"

typedef struct Use Use;

typedef struct {
    Context *cx;
    Lexer lexer;
    Token token, next;
    int nesting;
    Scope *scope;
    Use *uses; /* of names, which are resolved once every scope is complete */
    bool can_break;
    /* As in Jinja, an unknown filter or test under an `if` fails only when it is reached. */
    bool is_conditional;
    const Node *unknown; /* the first that is under none */
} Parser;

/* ---- parser.c ---- */

Token parser_take(Parser *p);
/* Whether the present token is that name or sign. */
bool parser_sees(const Parser *p, const char *word);
bool parser_skip(Parser *p, const char *word);
void parser_expect(Parser *p, const char *word);
Token parser_expect_kind(Parser *p, TokenKind kind, const char *description);
G_NORETURN void parser_fail_expecting(Parser *p, const char *description);
/* The caller undoes this with p->nesting--. */
void parser_nest(Parser *p);

Node *node_new(Parser *p, NodeKind kind, Node *subject);
/* `last` is the item that was added before, or NULL. Returns `item`. */
Node *node_add_item(Node *node, Node *last, Node *item);

Scope *scope_open(Parser *p);
void scope_close(Parser *p);
Variable *scope_declare(Parser *p, Scope *scope, Value name);
/* An N_NAME that reads a variable. */
Node *scope_use(Parser *p, Token name);
void scope_resolve_uses(Parser *p);

/* ---- parse_expressions.c ---- */

Node *parse_expression(Parser *p);
/* One expression, or a tuple without brackets. The subjects of `if` and `for` have no `a if b`. */
Node *parse_expressions(Parser *p, bool allows_conditional);
/* A filter's name and arguments. */
Node *parse_filter(Parser *p, Node *subject);
