/* Parses a template's text and tags. */
#include "chat/jinja/parser.h"

static Node *parse_body(Parser *p);

static void expect_tag_end(Parser *p)
{
    parser_expect_kind(p, T_TAG_END, "'%}'");
}

/* From the end of a tag to the name of the next that closes or divides its block. */
static Node *parse_inner_body(Parser *p)
{
    parser_skip(p, ":");
    expect_tag_end(p);
    parser_nest(p);
    Node *body = parse_body(p);
    p->nesting--;
    return body;
}

/* The body of a node whose scope is open. Closes the scope. */
static void parse_scope_body(Parser *p, Node *node, bool can_break)
{
    bool could_break = p->can_break;
    p->can_break = can_break;
    node->body = parse_inner_body(p);
    p->can_break = could_break;
    scope_close(p);
}

static Node *block_open(Parser *p, NodeKind kind)
{
    Node *node = node_new(p, kind, NULL);
    node->scope = scope_open(p);
    return node;
}

/* ---- What is assigned to ---- */

static Node *parse_new_name(Parser *p)
{
    Node *node = node_new(p, N_NAME, NULL);
    node->variable = scope_declare(p, p->scope, parser_expect_kind(p, T_NAME, "a name").value);
    return node;
}

static Node *parse_targets(Parser *p);

static Node *parse_target(Parser *p)
{
    if (parser_skip(p, "(")) {
        parser_nest(p);
        Node *node = parse_targets(p);
        p->nesting--;
        parser_expect(p, ")");
        return node;
    }
    if (p->token.kind != T_NAME || p->next.kind != T_SIGN || !text_is(p->next.value, "."))
        return parse_new_name(p);
    Node *node = node_new(p, N_ATTRIBUTE, scope_use(p, parser_take(p)));
    parser_take(p);
    node->attribute =
        arena_new(p->cx, Attribute, .name = parser_expect_kind(p, T_NAME, "a name").value);
    return node;
}

static Node *parse_targets(Parser *p)
{
    Node *last = parse_target(p);
    if (!parser_sees(p, ","))
        return last;
    Node *tuple = node_new(p, N_TUPLE, NULL);
    node_add_item(tuple, NULL, last);
    while (parser_skip(p, ",") && !parser_sees(p, ")"))
        last = node_add_item(tuple, last, parse_target(p));
    return tuple;
}

/* ---- Tags. Each parser starts after the tag's name, and stops before its last %} ---- */

static Node *parse_if(Parser *p)
{
    Node *node = node_new(p, N_IF, NULL), *branch = NULL;
    bool was_conditional = p->is_conditional;
    p->is_conditional = true;
    do {
        branch = node_add_item(node, branch, node_new(p, N_BRANCH, NULL));
        branch->condition = parse_expressions(p, false);
        branch->body = parse_inner_body(p);
    } while (parser_skip(p, "elif"));
    if (parser_skip(p, "else")) {
        branch = node_add_item(node, branch, node_new(p, N_BRANCH, NULL));
        branch->body = parse_inner_body(p);
    }
    p->is_conditional = was_conditional;
    parser_expect(p, "endif");
    return node;
}

static Node *parse_for(Parser *p)
{
    Node *node = block_open(p, N_FOR);
    node->variable = scope_declare(p, node->scope, LITERAL("loop"));
    node->target = parse_targets(p);
    parser_expect(p, "in");
    scope_close(p);
    node->subject = parse_expressions(p, false);
    p->scope = node->scope;
    node->condition = parser_skip(p, "if") ? parse_expression(p) : NULL;
    if (parser_sees(p, "recursive"))
        fail_unsupported(p->cx, "a 'recursive' loop is not supported");
    parse_scope_body(p, node, true);
    if (parser_skip(p, "else")) {
        node->otherwise = block_open(p, N_BLOCK);
        parse_scope_body(p, node->otherwise, p->can_break);
    }
    parser_expect(p, "endfor");
    return node;
}

/* A block's text, after the filters that its opening tag names. */
static Node *parse_capture(Parser *p, bool starts_with_filter, const char *closer)
{
    Node *capture = node_new(p, N_CAPTURE, NULL);
    Node *filtered = starts_with_filter ? parse_filter(p, capture) : capture;
    while (parser_skip(p, "|"))
        filtered = parse_filter(p, filtered);
    capture->scope = scope_open(p);
    parse_scope_body(p, capture, false);
    parser_expect(p, closer);
    return filtered;
}

static Node *parse_set(Parser *p)
{
    Node *node = node_new(p, N_SET, NULL);
    node->target = parse_targets(p);
    node->subject =
        parser_skip(p, "=") ? parse_expressions(p, true) : parse_capture(p, false, "endset");
    return node;
}

static Node *parse_filter_block(Parser *p)
{
    return node_new(p, N_OUTPUT, parse_capture(p, true, "endfilter"));
}

static Node *parse_macro(Parser *p)
{
    Node *name = parse_new_name(p), *node = block_open(p, N_MACRO), *parameter = NULL;
    node->target = name;
    parser_expect(p, "(");
    while (!parser_skip(p, ")")) {
        if (parameter)
            parser_expect(p, ",");
        parameter = node_add_item(node, parameter, node_new(p, N_SET, NULL));
        parameter->target = parse_new_name(p);
        parameter->subject = parser_skip(p, "=") ? parse_expression(p) : NULL;
    }
    parse_scope_body(p, node, false);
    parser_expect(p, "endmacro");
    return node;
}

static Node *parse_with(Parser *p)
{
    Node *node = block_open(p, N_BLOCK), *set = NULL;
    while (p->token.kind != T_TAG_END) {
        if (set)
            parser_expect(p, ",");
        set = node_add_item(node, set, node_new(p, N_SET, NULL));
        set->target = parse_targets(p);
        parser_expect(p, "=");
        scope_close(p);
        set->subject = parse_expression(p);
        p->scope = node->scope;
    }
    parse_scope_body(p, node, p->can_break);
    parser_expect(p, "endwith");
    return node;
}

/* transformers notes where these blocks fall. They change nothing in the text. */
static Node *parse_generation(Parser *p)
{
    Node *node = block_open(p, N_BLOCK);
    parse_scope_body(p, node, false);
    parser_expect(p, "endgeneration");
    return node;
}

static Node *parse_jump(Parser *p, NodeKind kind)
{
    if (!p->can_break)
        fail(p->cx, "'%s' is not directly in a loop", kind == N_BREAK ? "break" : "continue");
    return node_new(p, kind, NULL);
}

static Node *parse_tag(Parser *p)
{
    static const struct {
        const char *name;
        Node *(*parse)(Parser *p);
    } tags[] = {
        {"if", parse_if},
        {"for", parse_for},
        {"set", parse_set},
        {"macro", parse_macro},
        {"with", parse_with},
        {"filter", parse_filter_block},
        {"generation", parse_generation},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(tags); i++)
        if (parser_skip(p, tags[i].name))
            return tags[i].parse(p);
    if (parser_skip(p, "break"))
        return parse_jump(p, N_BREAK);
    if (parser_skip(p, "continue"))
        return parse_jump(p, N_CONTINUE);
    if (p->token.kind != T_NAME)
        parser_fail_expecting(p, "the name of a tag");
    builtin_fail_missing(p->cx, "tag", p->token.value);
}

static bool sees_end_of_block(const Parser *p)
{
    return parser_sees(p, "elif") || parser_sees(p, "else") ||
           (p->token.kind == T_NAME && !strncmp(p->token.value.bytes, "end", 3));
}

static Node *parse_body(Parser *p)
{
    Node *first = NULL;
    for (Node **link = &first; p->token.kind != T_END;) {
        Token token = parser_take(p);
        if (token.kind == T_TEXT) {
            if (!token.value.size)
                continue;
            *link = node_new(p, N_OUTPUT, node_new(p, N_CONSTANT, NULL));
            (*link)->subject->value = token.value;
        } else if (token.kind == T_OUTPUT_BEGIN) {
            *link = node_new(p, N_OUTPUT, parse_expressions(p, true));
            parser_expect_kind(p, T_OUTPUT_END, "'}}'");
        } else if (sees_end_of_block(p)) {
            break;
        } else {
            *link = parse_tag(p);
            expect_tag_end(p);
        }
        (*link)->line = token.line;
        link = &(*link)->next;
    }
    return first;
}

Node *template_parse(Context *cx, const char *source)
{
    Parser p = {cx, .lexer = lexer_new(cx, source)};
    parser_take(&p);
    parser_take(&p);
    Node *root = block_open(&p, N_BLOCK);
    root->body = parse_body(&p);
    if (p.token.kind != T_END)
        fail(cx, "'%.*s' belongs to no open block", QUOTED(p.token.value));
    if (p.unknown) {
        cx->line = p.unknown->line;
        builtin_fail_missing(cx, p.unknown->kind == N_TEST ? "test" : "filter", p.unknown->value);
    }
    scope_resolve_uses(&p);
    return root;
}
