#include "agent/tool_schemas.h"

#include "agent/schema.h"
#include "chat/syntax/bare_argument.h"

enum { MAX_TOOLS_NAMED = 5 };

void hp_tools_find_unenforced(const json_t *tools, json_t *found)
{
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        const char *name = hp_json_get_string(json_object_get(tool, "function"), "name");
        g_autoptr(json_t) keywords = hp_schema_unenforced_new(hp_tool_get_schema(tool));
        for (void *at = json_object_iter(keywords); at; at = json_object_iter_next(keywords, at)) {
            const char *keyword = json_object_iter_key(at);
            if (!json_object_get(found, keyword))
                json_object_set_new(found, keyword, json_object());
            json_object_set_new(json_object_get(found, keyword), name, json_true());
        }
    }
}

static void append_names(GString *text, json_t *names)
{
    size_t n_named = 0;
    for (void *at = json_object_iter(names); at && n_named < MAX_TOOLS_NAMED;
         at = json_object_iter_next(names, at))
        g_string_append_printf(text, "%s%s", n_named++ ? ", " : "", json_object_iter_key(at));
    if (json_object_size(names) > n_named)
        g_string_append_printf(text, " and %zu more", json_object_size(names) - n_named);
}

char *hp_unenforced_text_dup(json_t *found)
{
    GString *text = g_string_new(NULL);
    for (void *at = json_object_iter(found); at; at = json_object_iter_next(found, at)) {
        g_string_append_printf(text, "%s%s (", text->len ? "; " : "", json_object_iter_key(at));
        append_names(text, json_object_iter_value(at));
        g_string_append_c(text, ')');
    }
    return g_string_free(text, text->len == 0);
}
