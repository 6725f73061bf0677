#include "agent/call_shape.h"

#include "agent/shape.h"
#include "chat/syntax/bare_argument.h"
#include "chat/syntax/table.h"

/* The text, and then `next`. */
static HpShape *add_step(GPtrArray *shapes, const char *text, const HpShape *next)
{
    HpShape *step = hp_shape_add(shapes, LABELLED);
    hp_shape_add_label_take(step, g_strdup(text), next);
    return step;
}

/* Lets an id come before the step. Templates write one, but models often leave it out. */
static const HpShape *add_optional_id(GPtrArray *shapes, const HpCallSyntax *syntax,
                                      const HpShape *step)
{
    HpShape *id = hp_shape_add(shapes, CALL_ID);
    id->most = HP_CALL_ID_LENGTH;
    id->rest = add_step(shapes, syntax->after_id, step);
    HpShape *either = add_step(shapes, syntax->before_id, id);
    for (guint i = 0; i < step->labels->len; i++) {
        const Label *label = &g_array_index(step->labels, Label, i);
        hp_shape_add_label_take(either, g_strdup(label->text), step->parts->pdata[label->part]);
    }
    hp_shape_sort_labels(either);
    return either;
}

/* What follows a call's arguments; NULL for nothing. `call` is where another would start. */
static const HpShape *add_ending(GPtrArray *shapes, const HpCallSyntax *syntax, const HpShape *call)
{
    const HpCallLayout *layout = syntax->layout;
    if (!*layout->after_arguments && !*syntax->close)
        return NULL;
    HpShape *close = hp_shape_add(shapes, LITERAL);
    if (!layout->comma) {
        hp_shape_add_label_take(close, g_strconcat(layout->after_arguments, syntax->close, NULL),
                                NULL);
        return close;
    }
    hp_shape_add_label_take(close, g_strdup(syntax->close), NULL);
    HpShape *ending = add_step(shapes, layout->after_arguments, close);
    hp_shape_add_label_take(ending, g_strconcat(layout->after_arguments, layout->comma, NULL),
                            call);
    return syntax->before_id ? add_optional_id(shapes, syntax, ending) : ending;
}

const HpShape *hp_shape_add_calls(GPtrArray *shapes, const HpCallSyntax *syntax,
                                  const json_t *tools)
{
    const HpCallLayout *layout = syntax->layout;
    HpShape *call = hp_shape_add(shapes, LABELLED);
    const HpShape *ending = add_ending(shapes, syntax, call);
    bool has_id_after_name = syntax->before_id && layout->family != HP_CALLS_JSON_LIST;
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        const json_t *name = json_object_get(json_object_get(tool, "function"), "name");
        g_autofree char *quoted = hp_notation_text_dup(&hp_json_notation, name);
        HpShape *arguments =
            add_step(shapes, "",
                     hp_shape_add_object_in(shapes, hp_tool_get_schema(tool), syntax->arguments));
        arguments->rest = ending;
        const HpShape *after_name = add_step(shapes, layout->after_name, arguments);
        hp_shape_add_label_take(
            call,
            g_strconcat(layout->before_name, layout->quotes_name ? quoted : json_string_value(name),
                        NULL),
            has_id_after_name ? add_optional_id(shapes, syntax, after_name) : after_name);
    }
    hp_shape_sort_labels(call);
    return add_step(shapes, syntax->start, call);
}
