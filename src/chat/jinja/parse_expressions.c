/* Parses expressions, from the operands that bind most tightly to the loosest operators. */
#include "chat/jinja/parser.h"

static Node *constant_new(Parser *p, Value value)
{
    Node *node = node_new(p, N_CONSTANT, NULL);
    node->value = value;
    return node;
}

/* Whether a list in brackets has another item. A comma may follow the last. */
static bool has_another_item(Parser *p, const Node *node, const char *closer)
{
    if (node->n_items && !parser_sees(p, closer))
        parser_expect(p, ",");
    return !parser_skip(p, closer);
}

/* ---- Operands ---- */

static Node *parse_name(Parser *p)
{
    Token name = parser_take(p);
    if (text_is(name.value, "true") || text_is(name.value, "True"))
        return constant_new(p, bool_value(true));
    if (text_is(name.value, "false") || text_is(name.value, "False"))
        return constant_new(p, bool_value(false));
    if (text_is(name.value, "none") || text_is(name.value, "None"))
        return constant_new(p, NONE);
    return scope_use(p, name);
}

/* Strings that stand side by side are one. */
static Node *parse_strings(Parser *p)
{
    Value text = parser_take(p).value;
    while (p->token.kind == T_STRING)
        text_append(p->cx, &text, parser_take(p).value);
    /* No longer a buffer, which a render would write to. */
    return constant_new(p, string_value(text.bytes, text.size, TRUSTED));
}

static Node *parse_collection(Parser *p, NodeKind kind, const char *closer)
{
    Node *node = node_new(p, kind, NULL), *last = NULL;
    while (has_another_item(p, node, closer)) {
        last = node_add_item(node, last, parse_expression(p));
        if (kind == N_DICT) {
            parser_expect(p, ":");
            last = node_add_item(node, last, parse_expression(p));
        }
    }
    return node;
}

static Node *parse_primary(Parser *p)
{
    if (p->token.kind == T_NAME)
        return parse_name(p);
    if (p->token.kind == T_STRING)
        return parse_strings(p);
    if (p->token.kind == T_NUMBER)
        return constant_new(p, parser_take(p).value);
    if (parser_skip(p, "["))
        return parse_collection(p, N_LIST, "]");
    if (parser_skip(p, "{"))
        return parse_collection(p, N_DICT, "}");
    if (!parser_skip(p, "("))
        parser_fail_expecting(p, "an expression");
    Node *node = parser_sees(p, ")") ? node_new(p, N_TUPLE, NULL) : parse_expressions(p, true);
    parser_expect(p, ")");
    return node;
}

/* ---- What follows an operand ---- */

/* After the opening bracket. */
static Node *parse_arguments(Parser *p, Node *call)
{
    for (Node *last = NULL; has_another_item(p, call, ")");) {
        int n_stars = parser_skip(p, "**") ? 2 : parser_skip(p, "*");
        const Value *keyword = NULL;
        if (!n_stars && p->token.kind == T_NAME && p->next.kind == T_SIGN &&
            text_is(p->next.value, "=")) {
            keyword = arena_copy(p->cx, &p->token.value, sizeof *keyword);
            parser_take(p);
            parser_take(p);
        } else if (!n_stars && last && (last->keyword || last->n_stars)) {
            fail(p->cx, "a positional argument follows a named or unpacked one");
        }
        last = node_add_item(call, last, parse_expression(p));
        last->keyword = keyword;
        last->n_stars = n_stars;
    }
    return call;
}

static Node *lookup_new(Parser *p, NodeKind kind, Node *subject, Value name)
{
    Node *node = node_new(p, kind, subject);
    name.bytes = text_terminated(p->cx, name);
    Attribute attribute = attribute_named(p->cx, name);
    node->attribute = arena_copy(p->cx, &attribute, sizeof attribute);
    return node;
}

static Node *parse_dot(Parser *p, Node *subject)
{
    if (p->token.kind != T_NUMBER || p->token.value.kind != V_INT)
        return lookup_new(p, N_ATTRIBUTE, subject, parser_expect_kind(p, T_NAME, "a name").value);
    Node *node = node_new(p, N_ITEM, subject);
    node_add_item(node, NULL, constant_new(p, parser_take(p).value));
    return node;
}

static Node *parse_bound(Parser *p)
{
    return parser_sees(p, ":") || parser_sees(p, "]") ? constant_new(p, NONE) : parse_expression(p);
}

static Node *parse_subscript(Parser *p, Node *subject)
{
    Node *node = node_new(p, N_ITEM, subject);
    Node *first = node_add_item(node, NULL, parse_bound(p));
    if (parser_skip(p, ":")) {
        node->kind = N_SLICE;
        Node *stop = node_add_item(node, first, parse_bound(p));
        node_add_item(node, stop, parser_skip(p, ":") ? parse_bound(p) : constant_new(p, NONE));
    } else if (first->kind == N_CONSTANT && first->value.kind == V_STRING) {
        node = lookup_new(p, N_KEY, subject, first->value);
    }
    parser_expect(p, "]");
    return node;
}

static Node *parse_postfix(Parser *p, Node *node)
{
    for (;;) {
        if (parser_skip(p, "."))
            node = parse_dot(p, node);
        else if (parser_skip(p, "["))
            node = parse_subscript(p, node);
        else if (parser_skip(p, "("))
            node = parse_arguments(p, node_new(p, N_CALL, node));
        else
            return node;
    }
}

static Node *parse_builtin(Parser *p, NodeKind kind, Node *subject)
{
    Node *node = node_new(p, kind, subject);
    node->value = parser_expect_kind(p, T_NAME, "the name of a filter or test").value;
    node->builtin = kind == N_FILTER ? filter_find(p->cx, node->value)
                                     : builtin_find(p->cx, jinja_tests, node->value);
    if (!node->builtin && !p->is_conditional && !p->unknown)
        p->unknown = node;
    return node;
}

Node *parse_filter(Parser *p, Node *subject)
{
    Node *node = parse_builtin(p, N_FILTER, subject);
    return parser_skip(p, "(") ? parse_arguments(p, node) : node;
}

/* One argument needs no brackets, as in `is divisibleby 3`. */
static bool sees_bare_argument(const Parser *p)
{
    if (p->token.kind == T_NAME)
        return !parser_sees(p, "else") && !parser_sees(p, "or") && !parser_sees(p, "and");
    return p->token.kind == T_STRING || p->token.kind == T_NUMBER || parser_sees(p, "[") ||
           parser_sees(p, "{");
}

static Node *parse_test(Parser *p, Node *subject)
{
    bool is_negated = parser_skip(p, "not");
    Node *node = parse_builtin(p, N_TEST, subject);
    if (parser_skip(p, "("))
        parse_arguments(p, node);
    else if (sees_bare_argument(p))
        node_add_item(node, NULL, parse_postfix(p, parse_primary(p)));
    return is_negated ? node_new(p, N_NOT, node) : node;
}

static Node *parse_signed(Parser *p)
{
    if (!parser_sees(p, "-") && !parser_sees(p, "+"))
        return parse_postfix(p, parse_primary(p));
    Node *node = node_new(p, N_SIGN, NULL);
    node->value = int_value(text_is(parser_take(p).value, "-") ? -1 : 1, TRUSTED);
    parser_nest(p);
    node->subject = parse_signed(p);
    p->nesting--;
    return node;
}

static Node *parse_filtered(Parser *p)
{
    for (Node *node = parse_signed(p);;) {
        if (parser_skip(p, "|"))
            node = parse_filter(p, node);
        else if (parser_skip(p, "is"))
            node = parse_test(p, node);
        else if (parser_skip(p, "("))
            node = parse_arguments(p, node_new(p, N_CALL, node));
        else
            return node;
    }
}

/* ---- Operators ---- */

/* From the loosest. */
typedef enum { OR, AND, NOT, COMPARISON, SUM, CONCATENATION, PRODUCT, POWER, OPERAND } Precedence;

static const struct {
    const char *word;
    Precedence precedence;
    Operator op;
} operators[] = {
    {"or", .precedence = OR},
    {"and", .precedence = AND},
    {"==", COMPARISON, OP_EQUAL},
    {"!=", COMPARISON, OP_NOT_EQUAL},
    {"<", COMPARISON, OP_LESS},
    {"<=", COMPARISON, OP_LESS_EQUAL},
    {">", COMPARISON, OP_GREATER},
    {">=", COMPARISON, OP_GREATER_EQUAL},
    {"in", COMPARISON, OP_IN},
    {"not", COMPARISON, OP_NOT_IN},
    {"+", SUM, OP_ADD},
    {"-", SUM, OP_SUBTRACT},
    {"~", CONCATENATION, OP_CONCATENATE},
    {"*", PRODUCT, OP_MULTIPLY},
    {"/", PRODUCT, OP_DIVIDE},
    {"//", PRODUCT, OP_FLOOR_DIVIDE},
    {"%", PRODUCT, OP_MODULO},
    {"**", POWER, OP_POWER},
};

static bool skip_operator(Parser *p, Precedence precedence, Operator *op)
{
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        if (operators[i].precedence == precedence && parser_skip(p, operators[i].word)) {
            *op = operators[i].op;
            if (*op == OP_NOT_IN)
                parser_expect(p, "in");
            return true;
        }
    }
    return false;
}

/* A run of operators of one precedence is one node, so a long sum takes no depth. */
static Node *parse_operators(Parser *p, Precedence precedence)
{
    if (precedence == OPERAND)
        return parse_filtered(p);
    if (precedence == NOT && parser_skip(p, "not")) {
        parser_nest(p);
        Node *node = node_new(p, N_NOT, parse_operators(p, NOT));
        p->nesting--;
        return node;
    }
    Node *last = parse_operators(p, precedence + 1), *chain = NULL;
    for (Operator op; skip_operator(p, precedence, &op);) {
        if (!chain) {
            static const NodeKind kinds[] = {
                [OR] = N_OR, [AND] = N_AND, [COMPARISON] = N_COMPARISON};
            chain = node_new(p, precedence < SUM ? kinds[precedence] : N_ARITHMETIC, NULL);
            node_add_item(chain, NULL, last);
        }
        last = node_add_item(chain, last, parse_operators(p, precedence + 1));
        last->op = op;
    }
    return chain ? chain : last;
}

static Node *parse_conditional(Parser *p, bool allows_conditional)
{
    parser_nest(p);
    const Node *unknown = p->unknown;
    Node *node = parse_operators(p, OR);
    while (allows_conditional && parser_skip(p, "if")) {
        node = node_new(p, N_CONDITIONAL, node);
        node->condition = parse_operators(p, OR);
        node->otherwise = parser_skip(p, "else") ? parse_expression(p) : NULL;
        p->unknown = unknown;
    }
    p->nesting--;
    return node;
}

Node *parse_expression(Parser *p)
{
    return parse_conditional(p, true);
}

Node *parse_expressions(Parser *p, bool allows_conditional)
{
    Node *last = parse_conditional(p, allows_conditional);
    if (!parser_sees(p, ","))
        return last;
    Node *tuple = node_new(p, N_TUPLE, NULL);
    node_add_item(tuple, NULL, last);
    while (parser_skip(p, ",") && p->token.kind != T_TAG_END && p->token.kind != T_OUTPUT_END &&
           !parser_sees(p, ")"))
        last = node_add_item(tuple, last, parse_conditional(p, allows_conditional));
    return tuple;
}
