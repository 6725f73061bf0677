/* The mouse and the keyboard. `node` is an element's backend id, and one that has gone or takes no
 * room on the page is an HP_ERROR_INPUT. Text is UTF-8, and reaches the page only as a value. */
#pragma once

#include "env/browser/tab.h"

bool hp_input_click(HpTab *tab, int node, GError **error);
/* Replaces what a field holds. */
bool hp_input_type(HpTab *tab, int node, const char *text, GError **error);
/* The same for a field that takes no keys, such as a date or a slider. */
bool hp_input_set(HpTab *tab, int node, const char *text, GError **error);
bool hp_input_press_enter(HpTab *tab, int node, GError **error);
/* `node` is an option of a closed menu. */
bool hp_input_select(HpTab *tab, int node, GError **error);
bool hp_input_reveal(HpTab *tab, int node, GError **error);
bool hp_input_scroll_to_end(HpTab *tab, bool is_down, GError **error);
