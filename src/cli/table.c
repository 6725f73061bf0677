#include "cli/table.h"

#include "cli/print.h"

enum { MAX_CELL_LETTERS = 64 };

struct HpTable {
    size_t n_left;
    GPtrArray *rows; /* of arrays of text */
};

HpTable *hp_table_new(size_t n_left)
{
    HpTable table = {n_left, g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref)};
    return g_memdup2(&table, sizeof table);
}

void hp_table_free(HpTable *table)
{
    if (table)
        g_ptr_array_unref(table->rows);
    g_free(table);
}

void hp_table_add_row(HpTable *table)
{
    g_ptr_array_add(table->rows, g_ptr_array_new_with_free_func(g_free));
}

/* Long texts are mostly paths, which differ at their ends. */
void hp_table_add(HpTable *table, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    glong n_over = g_utf8_strlen(valid, -1) - MAX_CELL_LETTERS;
    char *cell = n_over > 0 ? g_strconcat("...", g_utf8_offset_to_pointer(valid, n_over + 3), NULL)
                            : g_strdup(valid);
    g_ptr_array_add(table->rows->pdata[table->rows->len - 1], g_strdelimit(cell, "\n\t", ' '));
}

void hp_table_add_headings(HpTable *table, const char *headings)
{
    g_auto(GStrv) words = g_strsplit(headings, "|", -1);
    hp_table_add_row(table);
    for (char **word = words; *word; word++)
        hp_table_add(table, "%s", *word);
}

static const char *cell_at(const HpTable *table, size_t row, size_t column)
{
    const GPtrArray *cells = table->rows->pdata[row];
    return column < cells->len ? cells->pdata[column] : "";
}

/* 0 for a column that is left out. */
static glong width_of(const HpTable *table, size_t column)
{
    glong width = 0;
    for (size_t row = 1; row < table->rows->len; row++)
        width = MAX(width, g_utf8_strlen(cell_at(table, row, column), -1));
    return width ? MAX(width, g_utf8_strlen(cell_at(table, 0, column), -1)) : 0;
}

void hp_table_print(const HpTable *table)
{
    size_t n_columns = ((const GPtrArray *)table->rows->pdata[0])->len;
    g_autofree glong *widths = g_new(glong, n_columns);
    for (size_t column = 0; column < n_columns; column++)
        widths[column] = width_of(table, column);
    putchar('\n');
    for (size_t row = 0; row < table->rows->len; row++) {
        g_autoptr(GString) line = g_string_new(NULL);
        for (size_t column = 0; column < n_columns; column++) {
            const char *cell = cell_at(table, row, column);
            int gap = (int)(widths[column] - g_utf8_strlen(cell, -1));
            int before = column < table->n_left ? 0 : gap;
            if (widths[column])
                g_string_append_printf(line, "%*s%s%*s", before, "", cell, gap - before + 2, "");
        }
        hp_print_text(stdout, "", line->str);
    }
}
