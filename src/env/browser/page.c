/* Reads a page from its accessibility tree, which gives roles, names and states, and from a
 * snapshot of its DOM, which says where lines break and which plain words can be clicked. */
#include "env/browser/page.h"

#include <string.h>

enum { MAX_LABEL = 80, MAX_CAPTION = 40, MAX_TEXT = 500, MAX_DEPTH = 1000 };
enum { IS_BLOCK = 1 << 0, IS_CLICKABLE = 1 << 1 };

typedef struct {
    const HpTab *tab;
    GHashTable *nodes; /* of the tree, by id */
    GHashTable *looks; /* IS_ bits, by backend id */
    GArray *items;
    char gap; /* for the next item */
} Reader;

char *hp_one_line_dup(const char *text, size_t max_characters)
{
    g_autofree char *valid = g_utf8_make_valid(text ? text : "", -1);
    GString *line = g_string_new(NULL);
    for (const char *at = valid; *at && max_characters; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        bool is_space = g_unichar_isspace(c) || g_unichar_iscntrl(c);
        if (is_space && (!line->len || line->str[line->len - 1] == ' '))
            continue;
        g_string_append_unichar(line, is_space ? ' ' : c);
        max_characters--;
    }
    return g_strchomp(g_string_free(line, FALSE));
}

/* ---- The snapshot ---- */

static size_t index_at(const json_t *table, const char *column, size_t row)
{
    return (size_t)json_integer_value(json_array_get(json_object_get(table, column), row));
}

static const char *string_at(const json_t *snapshot, size_t index)
{
    const char *text =
        json_string_value(json_array_get(json_object_get(snapshot, "strings"), index));
    return text ? text : "";
}

/* A listener on the body serves the whole page, and a label stands for its control. */
static bool is_target(const json_t *snapshot, const json_t *nodes, size_t node)
{
    const char *tag = string_at(snapshot, index_at(nodes, "nodeName", node));
    return strcmp(tag, "BODY") && strcmp(tag, "LABEL");
}

static GHashTable *looks_new(const json_t *snapshot)
{
    const json_t *document = json_array_get(json_object_get(snapshot, "documents"), 0);
    const json_t *nodes = json_object_get(document, "nodes");
    const json_t *layout = json_object_get(document, "layout");
    const json_t *clickable = json_object_get(nodes, "isClickable");
    g_autoptr(GHashTable) listening = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < json_array_size(json_object_get(clickable, "index")); i++)
        g_hash_table_add(listening, GSIZE_TO_POINTER(index_at(clickable, "index", i)));

    GHashTable *looks = g_hash_table_new(NULL, NULL);
    size_t box;
    const json_t *style;
    json_array_foreach(json_object_get(layout, "styles"), box, style)
    {
        size_t node = index_at(layout, "nodeIndex", box);
        size_t parent = index_at(nodes, "parentIndex", node);
        const char *display = string_at(snapshot, json_integer_value(json_array_get(style, 0)));
        const char *cursor = string_at(snapshot, json_integer_value(json_array_get(style, 1)));
        unsigned bits = 0;
        if (!g_str_has_prefix(display, "inline") && strcmp(display, "table-cell"))
            bits |= IS_BLOCK;
        if ((g_str_equal(cursor, "pointer") ||
             g_hash_table_contains(listening, GSIZE_TO_POINTER(parent))) &&
            is_target(snapshot, nodes, parent))
            bits |= IS_CLICKABLE;
        g_hash_table_insert(looks, GSIZE_TO_POINTER(index_at(nodes, "backendNodeId", node)),
                            GUINT_TO_POINTER(bits));
    }
    return looks;
}

/* ---- Nodes of the tree ---- */

static const char *text_of(const json_t *node, const char *key)
{
    const char *text = hp_json_get_string(json_object_get(node, key), "value");
    return text ? text : "";
}

static const json_t *property(const json_t *node, const char *name)
{
    size_t i;
    const json_t *entry;
    json_array_foreach(
        json_object_get(node, "properties"), i,
        entry) if (!g_strcmp0(hp_json_get_string(entry, "name"),
                              name)) return json_object_get(json_object_get(entry, "value"),
                                                            "value");
    return NULL;
}

static int backend_id(const json_t *node)
{
    return (int)hp_json_get_number(node, "backendDOMNodeId");
}

static bool looks(const Reader *reader, const json_t *node, unsigned bit)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(reader->looks, GINT_TO_POINTER(backend_id(node)))) &
           bit;
}

static const json_t *child_at(const Reader *reader, const json_t *node, size_t index)
{
    const char *id = json_string_value(json_array_get(json_object_get(node, "childIds"), index));
    return id ? g_hash_table_lookup(reader->nodes, id) : NULL;
}

static size_t count_children(const json_t *node)
{
    return json_array_size(json_object_get(node, "childIds"));
}

static bool has_role(const json_t *node, const char *roles)
{
    g_autofree char *word = g_strconcat(" ", text_of(node, "role"), " ", NULL);
    return strstr(roles, word) != NULL;
}

#define KEYLESS_ROLES " Date DateTime InputTime ColorWell slider "
#define CHECK_ROLES " checkbox radio switch menuitemcheckbox menuitemradio option tab "
#define BUTTON_ROLES " button link menuitem DisclosureTriangle DisclosureTriangleGrouped combobox "

/* HP_ITEM_TEXT for whatever is no control. */
static HpItemKind kind_of(const Reader *reader, const json_t *node)
{
    if (has_role(node, " combobox ") && has_role(child_at(reader, node, 0), " MenuListPopup "))
        return HP_ITEM_MENU;
    if (property(node, "editable") && json_is_true(property(node, "focusable")))
        return HP_ITEM_FIELD;
    if (has_role(node, KEYLESS_ROLES "textbox searchbox "))
        return HP_ITEM_FIELD;
    if (has_role(node, CHECK_ROLES))
        return HP_ITEM_CHECK;
    return has_role(node, BUTTON_ROLES) ? HP_ITEM_BUTTON : HP_ITEM_TEXT;
}

/* ---- Items ---- */

static void widen_gap(Reader *reader, char gap)
{
    if (reader->gap != '\n')
        reader->gap = gap;
}

static HpItem *add_take(Reader *reader, HpItemKind kind, char *label, const json_t *node)
{
    HpItem item = {kind, label, .gap = reader->gap, .node = backend_id(node)};
    reader->gap = 0;
    g_array_append_val(reader->items, item);
    return &g_array_index(reader->items, HpItem, reader->items->len - 1);
}

static void add_text(Reader *reader, const json_t *node)
{
    const char *raw = text_of(node, "name");
    g_autofree char *text = hp_one_line_dup(raw, SIZE_MAX);
    if (g_ascii_isspace(*raw))
        widen_gap(reader, ' ');
    bool is_button =
        *text && looks(reader, node, IS_CLICKABLE) && g_utf8_strlen(text, -1) <= MAX_LABEL;
    /* In pieces, so that a view can end inside a long text. */
    for (const char *at = text, *end; *at; at = end) {
        end = at;
        for (size_t n = 0; *end && n < MAX_TEXT; n++)
            end = g_utf8_next_char(end);
        add_take(reader, is_button ? HP_ITEM_BUTTON : HP_ITEM_TEXT, g_strndup(at, end - at), node);
    }
    if (*raw && g_ascii_isspace(raw[strlen(raw) - 1]))
        widen_gap(reader, ' ');
}

static char *caption_dup(const char *text)
{
    g_autofree char *plain = g_strdelimit(g_strdup(text), ":", ' ');
    return hp_one_line_dup(plain, MAX_LABEL);
}

/* The short text before a field or menu is its label's, or stands in for a missing one. */
static char *take_caption(Reader *reader, const char *name)
{
    g_autofree char *own = caption_dup(name);
    GArray *items = reader->items;
    const HpItem *last = items->len ? &g_array_index(items, HpItem, items->len - 1) : NULL;
    if (!last || last->kind != HP_ITEM_TEXT)
        return g_steal_pointer(&own);
    g_autofree char *before = caption_dup(last->label);
    bool ends_other_line = reader->gap == '\n' && last->gap != '\n';
    if (*own ? strcmp(own, before) : ends_other_line || g_utf8_strlen(before, -1) > MAX_CAPTION)
        return g_steal_pointer(&own);
    g_array_set_size(items, items->len - 1);
    return g_steal_pointer(&before);
}

/* The browser hides a password, and so do we unless the agent typed it. */
static char *value_dup(const Reader *reader, const json_t *node)
{
    const json_t *value = json_object_get(json_object_get(node, "value"), "value");
    if (json_is_number(value))
        return g_strdup_printf("%.10g", json_number_value(value));
    const char *text = text_of(node, "value");
    const char *typed = hp_tab_get_typed(reader->tab, backend_id(node));
    bool is_hidden = *text && !text[strspn(text, "\u2022")];
    if (is_hidden && typed && g_utf8_strlen(typed, -1) == g_utf8_strlen(text, -1))
        text = typed;
    return hp_one_line_dup(text, MAX_TEXT);
}

static void add_options(Reader *reader, const json_t *node, size_t depth)
{
    if (has_role(node, " option MenuListOption ")) {
        g_autofree char *label = hp_one_line_dup(text_of(node, "name"), MAX_LABEL);
        if (*label && !json_is_true(property(node, "disabled")))
            add_take(reader, HP_ITEM_OPTION, g_steal_pointer(&label), node);
        return;
    }
    for (size_t i = 0; depth < MAX_DEPTH && i < count_children(node); i++)
        add_options(reader, child_at(reader, node, i), depth + 1);
}

static void add_control(Reader *reader, const json_t *node, HpItemKind kind, size_t depth)
{
    bool has_value = kind == HP_ITEM_FIELD || kind == HP_ITEM_MENU;
    const char *name = text_of(node, "name"), *role = text_of(node, "role");
    g_autofree char *label =
        has_value ? take_caption(reader, name) : hp_one_line_dup(name, MAX_LABEL);
    const char *shown = *label ? label : kind == HP_ITEM_MENU ? "list" : role;
    char gap = kind == HP_ITEM_BUTTON ? ' ' : '\n';
    widen_gap(reader, gap);
    if (json_is_true(property(node, "disabled"))) {
        add_take(reader, HP_ITEM_TEXT, g_strconcat(shown, " (disabled)", NULL), node);
    } else {
        HpItem *item = add_take(reader, kind, g_strdup(shown), node);
        item->value = has_value ? value_dup(reader, node) : NULL;
        item->takes_no_keys = has_role(node, KEYLESS_ROLES);
        item->is_checked = !g_strcmp0(json_string_value(property(node, "checked")), "true") ||
                           json_is_true(property(node, "selected"));
        if (kind == HP_ITEM_MENU)
            add_options(reader, node, depth);
    }
    widen_gap(reader, gap);
}

static void walk(Reader *reader, const json_t *node, size_t depth)
{
    if (!node || depth > MAX_DEPTH)
        return;
    bool is_shown = !json_is_true(json_object_get(node, "ignored"));
    if (is_shown && has_role(node, " StaticText ")) {
        add_text(reader, node);
        return;
    }
    bool is_block = looks(reader, node, IS_BLOCK) || has_role(node, " LineBreak ");
    bool stands_apart =
        is_block || has_role(node, " cell columnheader rowheader LayoutTableCell image ");
    if (stands_apart)
        widen_gap(reader, is_block ? '\n' : ' ');
    HpItemKind kind = is_shown && depth ? kind_of(reader, node) : HP_ITEM_TEXT;
    if (kind != HP_ITEM_TEXT)
        add_control(reader, node, kind, depth);
    else if (is_shown && has_role(node, " image ") && *text_of(node, "name"))
        add_text(reader, node);
    else if (!has_role(node, " ListMarker "))
        for (size_t i = 0; i < count_children(node); i++)
            walk(reader, child_at(reader, node, i), depth + 1);
    if (stands_apart)
        widen_gap(reader, is_block ? '\n' : ' ');
}

/* `uses` counts each label so far. Case is folded, as teachers compare actions without it. */
static void make_unique(char **label, GHashTable *uses)
{
    char *key = g_utf8_casefold(*label, -1);
    unsigned n = GPOINTER_TO_UINT(g_hash_table_lookup(uses, key)) + 1;
    g_hash_table_insert(uses, key, GUINT_TO_POINTER(n));
    if (n == 1)
        return;
    g_autofree char *taken = *label;
    *label = g_strdup_printf("%s #%u", taken, n);
    make_unique(label, uses);
}

static void number_repeats(GArray *items)
{
    g_autoptr(GHashTable) controls = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) options = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < items->len; i++) {
        HpItem *item = &g_array_index(items, HpItem, i);
        if (item->kind == HP_ITEM_MENU)
            g_hash_table_remove_all(options);
        if (item->kind != HP_ITEM_TEXT)
            make_unique(&item->label, item->kind == HP_ITEM_OPTION ? options : controls);
    }
}

/* ---- Pages ---- */

static void item_clear(void *data)
{
    HpItem *item = data;
    g_free(item->label);
    g_free(item->value);
}

HpWebPage *hp_page_read(HpTab *tab, GError **error)
{
    g_autoptr(json_t) tree = hp_tab_call_take(tab, "Accessibility.getFullAXTree", NULL, error);
    g_autoptr(json_t) snapshot =
        tree ? hp_tab_call_take(tab, "DOMSnapshot.captureSnapshot",
                                json_pack("{s[ss]}", "computedStyles", "display", "cursor"), error)
             : NULL;
    if (!snapshot)
        return NULL;
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_backend_id = looks_new(snapshot);
    const json_t *nodes = json_object_get(tree, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        g_hash_table_insert(by_id, (char *)hp_json_get_string(node, "nodeId"), node);
    }
    HpWebPage *page = g_atomic_rc_box_new(HpWebPage);
    *page = (HpWebPage){g_strdup(hp_tab_get_url(tab)), g_array_new(FALSE, FALSE, sizeof(HpItem))};
    g_array_set_clear_func(page->items, item_clear);
    Reader reader = {tab, by_id, by_backend_id, page->items, '\n'};
    walk(&reader, json_array_get(nodes, 0), 0);
    number_repeats(page->items);
    return page;
}

HpWebPage *hp_page_acquire(HpWebPage *page)
{
    return g_atomic_rc_box_acquire(page);
}

static void page_clear(void *data)
{
    HpWebPage *page = data;
    g_free(page->url);
    g_array_unref(page->items);
}

void hp_page_release(HpWebPage *page)
{
    if (page)
        g_atomic_rc_box_release_full(page, page_clear);
}

const HpItem *hp_page_get_item(const HpWebPage *page, size_t index)
{
    return index < page->items->len ? &g_array_index(page->items, HpItem, index) : NULL;
}

const HpItem *hp_page_find(const HpWebPage *page, HpItemKind kind, const char *label)
{
    const HpItem *item;
    for (size_t i = 0; (item = hp_page_get_item(page, i)); i++)
        if (item->kind == kind && g_str_equal(item->label, label))
            break;
    return item;
}

const HpItem *hp_page_get_next_option(const HpWebPage *page, const HpItem *item)
{
    const HpItem *next = hp_page_get_item(page, item - hp_page_get_item(page, 0) + 1);
    return next && next->kind == HP_ITEM_OPTION ? next : NULL;
}
