/* A stable merge sort. The C library's can't be left by longjmp, as a failed comparison does. */
#include "chat/jinja/print.h"

typedef struct {
    Value key, item;
} Entry;

static void merge_sort(Context *cx, Entry *entries, Entry *scratch, size_t n, int in_order)
{
    if (n < 2)
        return;
    size_t half = n / 2, left = 0, right = half;
    merge_sort(cx, entries, scratch, half, in_order);
    merge_sort(cx, entries + half, scratch, n - half, in_order);
    memcpy(scratch, entries, half * sizeof *entries);
    for (Entry *next = entries; left < half; next++) {
        bool is_right_first =
            right < n && value_compare(cx, entries[right].key, scratch[left].key) == in_order;
        *next = is_right_first ? entries[right++] : scratch[left++];
    }
}

Value list_sort(Context *cx, Value items, Value keys, bool is_reversed)
{
    Entry *entries = arena_allocate(cx, 2 * sizeof *entries * items.size);
    for (size_t i = 0; i < items.size; i++)
        entries[i] = (Entry){list_get(cx, keys, i), list_get(cx, items, i)};
    merge_sort(cx, entries, entries + items.size, items.size, is_reversed ? 1 : -1);
    Value sorted = EMPTY_LIST;
    for (size_t i = 0; i < items.size; i++)
        list_append(cx, &sorted, entries[i].item);
    return sorted;
}
