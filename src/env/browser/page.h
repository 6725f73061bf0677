/* What a tab shows, as a flat list of text and controls. A page doesn't change once it is read, and
 * any thread may use it. */
#pragma once

#include "env/browser/tab.h"

typedef enum {
    HP_ITEM_TEXT,
    HP_ITEM_BUTTON, /* or a link, or anything else that is there to be clicked */
    HP_ITEM_CHECK,  /* a checkbox, a radio button, a tab or the like */
    HP_ITEM_FIELD,
    HP_ITEM_MENU,
    HP_ITEM_OPTION, /* of the menu that comes before it */
} HpItemKind;

/* Texts are one line each. */
typedef struct {
    HpItemKind kind;
    /* No two controls of a page share one in any case, nor do two options of a menu. That of a
     * field or menu has no colon. */
    char *label;
    char *value; /* of a field or menu */
    bool is_checked;
    bool takes_no_keys;
    char gap; /* what sets it off from the item before: '\n', ' ' or 0 */
    int node; /* in the tab that it was read from */
} HpItem;

typedef struct {
    char *url;
    GArray *items;
} HpWebPage;

HpWebPage *hp_page_read(HpTab *tab, GError **error);
HpWebPage *hp_page_acquire(HpWebPage *page);
void hp_page_release(HpWebPage *page);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpWebPage, hp_page_release)

/* NULL past the last. */
const HpItem *hp_page_get_item(const HpWebPage *page, size_t index);
/* The first of that kind and label, or NULL. */
const HpItem *hp_page_find(const HpWebPage *page, HpItemKind kind, const char *label);
/* The option that follows a menu or another option, or NULL. */
const HpItem *hp_page_get_next_option(const HpWebPage *page, const HpItem *item);

/* Valid UTF-8 of at most max_characters, with single spaces between its words and none around. */
char *hp_one_line_dup(const char *text, size_t max_characters);
