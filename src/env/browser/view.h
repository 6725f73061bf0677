/* A page as the agent reads it. A long one is shown a part at a time. */
#pragma once

#include "env/browser/page.h"

/* The items from `first` up to `end`, which make part `index` of n_parts. */
typedef struct {
    size_t index, n_parts, first, end;
} HpPagePart;

/* The last part, if there are not that many. */
HpPagePart hp_view_part(const HpWebPage *page, size_t index);
/* A short view leaves out the options of menus. */
char *hp_view_dup(const HpWebPage *page, HpPagePart part, bool is_short);
/* The lines of `after` that differ, if those are few and the rest stay in place; or else all. */
char *hp_view_changes_dup(const char *before, const char *after);
