#include "env/browser/view.h"

#include <string.h>

enum { PART_BYTES = 2000, MAX_OPTIONS_SHOWN = 20, MAX_CHANGED_LINES = 2 };

HpPagePart hp_view_part(const HpWebPage *page, size_t index)
{
    HpPagePart part = {.n_parts = 1};
    size_t size_bytes = 0;
    const HpItem *item;
    for (size_t i = 0; (item = hp_page_get_item(page, i)); i++) {
        if (item->kind != HP_ITEM_OPTION) {
            if (size_bytes >= PART_BYTES) {
                size_bytes = 0;
                if (part.n_parts++ <= index)
                    part.index++, part.first = i;
            }
            size_bytes += strlen(item->label) + (item->value ? strlen(item->value) : 0) + 3;
        }
        if (part.index + 1 == part.n_parts)
            part.end = i + 1;
    }
    return part;
}

static void append_options(GString *view, const HpWebPage *page, const HpItem *item)
{
    for (size_t n = 0; (item = hp_page_get_next_option(page, item)); n++) {
        g_string_append(view, n ? "|" : " of ");
        g_string_append(view, n < MAX_OPTIONS_SHOWN ? item->label : "...");
        if (n == MAX_OPTIONS_SHOWN)
            break;
    }
}

static void append_item(GString *view, const HpItem *item)
{
    if (view->len && item->gap)
        g_string_append_c(view, item->gap);
    if (item->kind == HP_ITEM_TEXT)
        g_string_append(view, item->label);
    else if (item->kind == HP_ITEM_BUTTON)
        g_string_append_printf(view, "[%s]", item->label);
    else if (item->kind == HP_ITEM_CHECK)
        g_string_append_printf(view, "(%s) %s", item->is_checked ? "x" : " ", item->label);
    else
        g_string_append_printf(view, item->kind == HP_ITEM_FIELD ? "%s: \"%s\"" : "%s: <%s>",
                               item->label, item->value);
}

char *hp_view_dup(const HpWebPage *page, HpPagePart part, bool is_short)
{
    GString *view = g_string_new(NULL);
    for (size_t i = part.first; i < part.end; i++) {
        const HpItem *item = hp_page_get_item(page, i);
        if (item->kind != HP_ITEM_OPTION)
            append_item(view, item);
        if (item->kind == HP_ITEM_MENU && !is_short)
            append_options(view, page, item);
    }
    if (part.n_parts > 1)
        g_string_append_printf(view, "\nPart %zu of %zu.", part.index + 1, part.n_parts);
    if (!view->len)
        g_string_append(view, "The page is empty.");
    return g_string_free(view, FALSE);
}

char *hp_view_changes_dup(const char *before, const char *after)
{
    g_auto(GStrv) old = g_strsplit(before, "\n", -1);
    g_auto(GStrv) lines = g_strsplit(after, "\n", -1);
    if (g_strv_length(old) != g_strv_length(lines))
        return g_strdup(after);
    g_autoptr(GString) changes = g_string_new(NULL);
    size_t n_changed = 0;
    for (size_t i = 0; lines[i]; i++)
        if (strcmp(old[i], lines[i]))
            g_string_append_printf(changes, "%s%s", n_changed++ ? "\n" : "", lines[i]);
    if (n_changed > MAX_CHANGED_LINES)
        return g_strdup(after);
    return g_strdup(n_changed ? changes->str : "Nothing changes.");
}
