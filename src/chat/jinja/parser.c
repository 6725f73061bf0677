/* Tokens, nodes and scopes, for both parsers. */
#include "chat/jinja/parser.h"

struct Use {
    Node *node;
    Scope *scope;
    Use *next;
};

/* ---- Tokens ---- */

Token parser_take(Parser *p)
{
    Token taken = p->token;
    p->token = p->next;
    p->next = lexer_next(&p->lexer);
    p->cx->line = p->token.line;
    return taken;
}

bool parser_sees(const Parser *p, const char *word)
{
    return (p->token.kind == T_NAME || p->token.kind == T_SIGN) &&
           p->token.value.bytes[0] == word[0] && text_is(p->token.value, word);
}

bool parser_skip(Parser *p, const char *word)
{
    if (!parser_sees(p, word))
        return false;
    parser_take(p);
    return true;
}

void parser_fail_expecting(Parser *p, const char *description)
{
    if (p->token.kind == T_END)
        fail(p->cx, "expected %s, but the template ends", description);
    if (p->token.kind == T_STRING || p->token.kind == T_NUMBER)
        fail(p->cx, "expected %s, but got %s", description, value_type_name(p->token.value));
    fail(p->cx, "expected %s, but got '%.*s'", description, QUOTED(p->token.value));
}

void parser_expect(Parser *p, const char *word)
{
    if (parser_skip(p, word))
        return;
    char quoted[32];
    g_snprintf(quoted, sizeof quoted, "'%s'", word);
    parser_fail_expecting(p, quoted);
}

Token parser_expect_kind(Parser *p, TokenKind kind, const char *description)
{
    if (p->token.kind != kind)
        parser_fail_expecting(p, description);
    return parser_take(p);
}

void parser_nest(Parser *p)
{
    if (++p->nesting > MAX_NESTING)
        fail_limit(p->cx, "tags or brackets are nested more than %d deep", MAX_NESTING);
}

/* ---- Nodes ---- */

Node *node_new(Parser *p, NodeKind kind, Node *subject)
{
    return arena_new(p->cx, Node, .kind = kind, .line = p->token.line, .subject = subject);
}

Node *node_add_item(Node *node, Node *last, Node *item)
{
    *(last ? &last->next : &node->items) = item;
    node->n_items++;
    return item;
}

/* ---- Scopes ---- */

Scope *scope_open(Parser *p)
{
    p->scope = arena_new(p->cx, Scope, p->scope, .level = p->scope ? p->scope->level + 1 : 0);
    return p->scope;
}

void scope_close(Parser *p)
{
    p->scope = p->scope->parent;
}

static Variable *find_variable(Parser *p, const Scope *scope, Value name)
{
    Variable *variable = scope->variables;
    while (variable && !value_equals(p->cx, variable->name, name))
        variable = variable->next;
    return variable;
}

Variable *scope_declare(Parser *p, Scope *scope, Value name)
{
    Variable *variable = find_variable(p, scope, name);
    if (variable)
        return variable;
    name.bytes = text_terminated(p->cx, name);
    scope->variables =
        arena_new(p->cx, Variable, name, scope->level, scope->n_slots++, .next = scope->variables);
    return scope->variables;
}

Node *scope_use(Parser *p, Token name)
{
    Node *node = node_new(p, N_NAME, NULL);
    node->line = name.line;
    node->value = name.value;
    p->uses = arena_new(p->cx, Use, node, p->scope, p->uses);
    return node;
}

static Variable *resolve(Parser *p, Scope *scope, Value name)
{
    if (!scope->parent)
        return scope_declare(p, scope, name);
    Variable *variable = find_variable(p, scope, name);
    if (!variable)
        return resolve(p, scope->parent, name);
    if (!variable->outer)
        variable->outer = resolve(p, scope->parent, name);
    return variable;
}

void scope_resolve_uses(Parser *p)
{
    for (const Use *use = p->uses; use; use = use->next) {
        Value name = use->node->value;
        p->cx->line = use->node->line;
        use->node->variable = resolve(p, use->scope, name);
        /* Jinja gives these to a macro that names them. */
        if (use->scope->level && !use->node->variable->level &&
            (text_is(name, "varargs") || text_is(name, "kwargs") || text_is(name, "caller")))
            fail_unsupported(p->cx, "'%.*s' is not supported", QUOTED(name));
    }
}
