/* Compiling and rendering a template. The other files of this folder, in the order of their use:
 * lexer.h and parser.h make the tree of syntax.h, and interpreter.h walks it, with the values of
 * value.h and text.h, the operators of operators.h and the filters of builtins.h. */
#include "chat/jinja/jinja.h"

#include "chat/jinja/interpreter.h"

struct HpJinja {
    Arena arena;
    const Node *root;
};

typedef struct {
    const char *source;
    const Node *root;
} Compilation;

static void compile(Context *cx, void *data)
{
    Compilation *compilation = data;
    compilation->root = template_parse(cx, compilation->source);
}

HpJinja *hp_jinja_compile(const char *source, GError **error)
{
    Context cx = {0};
    Compilation compilation = {source, NULL};
    if (!context_run(&cx, compile, &compilation, error)) {
        arena_clear(&cx.arena);
        return NULL;
    }
    HpJinja *jinja = g_new(HpJinja, 1);
    *jinja = (HpJinja){cx.arena, compilation.root};
    return jinja;
}

void hp_jinja_free(HpJinja *jinja)
{
    if (jinja)
        arena_clear(&jinja->arena);
    g_free(jinja);
}

static Value first_value(Context *cx, Value name)
{
    const json_t *json = json_object_get(cx->trusted, name.bytes);
    if (json)
        return value_from_json(cx, json, TRUSTED);
    json = json_object_get(cx->plain, name.bytes);
    if (json)
        return value_from_json(cx, json, PLAIN);
    const Builtin *global = builtin_find(cx, jinja_globals, name);
    if (global)
        return (Value){V_FUNCTION, .function = arena_new(cx, Function, global, NONE)};
    return undefined_value(name);
}

static void render(Context *cx, void *data)
{
    const Node *root = data;
    Frame *frame = frame_new(cx, NULL, root->scope);
    for (const Variable *each = root->scope->variables; each; each = each->next)
        frame->slots[each->slot] = first_value(cx, each->name);
    body_execute(cx, frame, root->body);
}

bool hp_jinja_render(const HpJinja *jinja, const json_t *trusted, const json_t *plain,
                     HpMixedText *out, GError **error)
{
    Context cx = {.trusted = trusted, .plain = plain, .out = out, .out_start = out->bytes->len};
    bool ok = context_run(&cx, render, (void *)jinja->root, error);
    arena_clear(&cx.arena);
    if (!ok) {
        g_string_truncate(out->bytes, cx.out_start);
        g_string_truncate(out->is_trusted, cx.out_start);
    }
    return ok;
}
