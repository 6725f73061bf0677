/* Text in aligned columns, for people. */
#pragma once

#include <glib.h>

typedef struct HpTable HpTable;

/* The first n_left columns are set to the left, and the rest to the right. */
HpTable *hp_table_new(size_t n_left);
void hp_table_free(HpTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTable, hp_table_free)

/* Adds the first row, whose cells are set apart by "|". */
void hp_table_add_headings(HpTable *table, const char *headings);
void hp_table_add_row(HpTable *table);
/* Adds a cell to the last row. Its text stays on one line, and can't command the terminal. */
void hp_table_add(HpTable *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* To standard output, after a blank line. A column that is empty below its heading is left out. */
void hp_table_print(const HpTable *table);
