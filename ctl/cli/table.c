#include "ctl/cli/table.h"

#include <stdio.h>

#include "ctl/cli/cli.h"

#define GUTTER 2
#define MAX_INDENTED_LEVEL 32
#define FAIR_TEXT_WIDTH 28
#define MIN_TEXT_WIDTH 8
#define ELISION ".."

typedef struct TableCell {
    const char *text;
    Style style;
    unsigned indent;
} TableCell;

struct Table {
    Column *columns;
    unsigned n_columns;
    unsigned *widths; /* of the widest cell in each column */
    GArray *cells;
    GStringChunk *texts;
};

Table *table_new(const Column *columns) {
    Table *table = g_new0(Table, 1);
    while (columns[table->n_columns].title)
        table->n_columns++;
    table->columns = g_memdup2(columns, table->n_columns * sizeof(Column));
    table->widths = g_new0(unsigned, table->n_columns);
    table->cells = g_array_new(false, false, sizeof(TableCell));
    table->texts = g_string_chunk_new(4096);
    return table;
}

void table_free(Table *table) {
    if (!table)
        return;
    g_free(table->columns);
    g_free(table->widths);
    g_array_unref(table->cells);
    g_string_chunk_free(table->texts);
    g_free(table);
}

static void add_cell(Table *table, Style style, unsigned indent, const char *text) {
    g_autofree char *printable = text_printable(text);
    TableCell cell = { *text ? g_string_chunk_insert(table->texts, printable) : "", style, indent };
    unsigned *width = &table->widths[table->cells->len % table->n_columns];
    *width = MAX(*width, indent + text_width(printable));
    g_array_append_val(table->cells, cell);
}

void table_add(Table *table, Style style, const char *text) {
    add_cell(table, style, 0, text);
}

void table_addf(Table *table, Style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    add_cell(table, style, 0, text);
}

void table_add_nested(Table *table, Style style, unsigned level, const char *text) {
    g_autofree char *numbered = level > MAX_INDENTED_LEVEL ? g_strdup_printf("(%u) %s", level, text) : NULL;
    add_cell(table, style, 2 * MIN(level, MAX_INDENTED_LEVEL), numbered ?: text);
}

/* A column whose width is 0 is not shown. */
static uint64_t line_width(const Table *table, const unsigned *widths, unsigned max_text_width) {
    uint64_t sum = 0;
    for (unsigned i = 0; i < table->n_columns; i++)
        if (widths[i] > 0)
            sum +=
                GUTTER + (table->columns[i].kind == COLUMN_TEXT ? MIN(widths[i], max_text_width) : widths[i]);
    return MAX(sum, GUTTER) - GUTTER;
}

static bool drop_a_column(const Table *table, unsigned *widths) {
    unsigned chosen = 0, highest = 0;
    for (unsigned i = 0; i < table->n_columns; i++)
        if (widths[i] > 0 && table->columns[i].optional >= highest) {
            chosen = i;
            highest = table->columns[i].optional;
        }
    if (highest > 0)
        widths[chosen] = 0;
    return highest > 0;
}

static unsigned *fit_widths(const Table *table, unsigned room) {
    unsigned *widths = g_new0(unsigned, table->n_columns);
    for (unsigned i = 0; i < table->n_columns; i++)
        if (table->widths[i] > 0 || table->cells->len == 0)
            widths[i] = MAX(table->widths[i], text_width(table->columns[i].title));
    if (line_width(table, widths, UINT_MAX) <= room)
        return widths;

    while (line_width(table, widths, FAIR_TEXT_WIDTH) > room && drop_a_column(table, widths))
        ;
    unsigned max_text_width = MIN_TEXT_WIDTH;
    while (max_text_width < MIN(room, G_MAXUINT16) && line_width(table, widths, max_text_width + 1) <= room)
        max_text_width++;
    for (unsigned i = 0; i < table->n_columns; i++)
        if (table->columns[i].kind == COLUMN_TEXT)
            widths[i] = MIN(widths[i], max_text_width);
    return widths;
}

/* Both ends of a name tell more than its start alone: "ns::Class<...>::method". */
static char *cut_middle(const char *text, unsigned width) {
    unsigned room = width - strlen(ELISION), used = 0;
    const char *head_end = text, *tail = text + strlen(text);
    for (; used + character_width(g_utf8_get_char(head_end)) <= (room + 1) / 2;
         head_end = g_utf8_next_char(head_end))
        used += character_width(g_utf8_get_char(head_end));
    for (const char *next;
         next = g_utf8_prev_char(tail), used + character_width(g_utf8_get_char(next)) <= room; tail = next)
        used += character_width(g_utf8_get_char(next));
    return g_strdup_printf("%.*s" ELISION "%s", (int)(head_end - text), text, tail);
}

/* Blanks are counted in `n_pending` and written only before the next text, so that no line ends in blanks. */
static void write_cell(const TableCell *cell, ColumnKind kind, unsigned width, unsigned *n_pending,
                       CellWriter *write, void *context) {
    unsigned indent = cell->indent, needed = text_width(cell->text);
    if (indent + needed > width)
        indent = MIN(indent, width - MIN(needed, MAX(width / 3, MIN_TEXT_WIDTH)));
    g_autofree char *cut = indent + needed > width ? cut_middle(cell->text, width - indent) : NULL;
    if (cut)
        needed = text_width(cut);

    unsigned before = kind == COLUMN_NUMBER ? width - needed : indent;
    *n_pending += before;
    if (*cell->text) {
        write(context, *n_pending, cell->style, cut ?: cell->text);
        *n_pending = 0;
    }
    *n_pending += width - needed - before + GUTTER;
}

static void write_row(const Table *table, const unsigned *widths, const TableCell *cells, CellWriter *write,
                      void *context) {
    unsigned n_pending = 0;
    for (unsigned i = 0; i < table->n_columns; i++)
        if (widths[i] > 0)
            write_cell(&cells[i], table->columns[i].kind, widths[i], &n_pending, write, context);
    write(context, 0, STYLE_PLAIN, NULL);
}

void table_write(const Table *table, unsigned room, unsigned first_row, unsigned max_rows, CellWriter *write,
                 void *context) {
    g_autofree unsigned *widths = fit_widths(table, room);
    g_autofree TableCell *titles = g_new(TableCell, table->n_columns);
    for (unsigned i = 0; i < table->n_columns; i++)
        titles[i] = (TableCell){ table->columns[i].title, STYLE_BOLD, 0 };

    write_row(table, widths, titles, write, context);
    uint64_t end = MIN(((uint64_t)first_row + max_rows) * table->n_columns, table->cells->len);
    for (uint64_t i = (uint64_t)first_row * table->n_columns; i + table->n_columns <= end && !ferror(stdout);
         i += table->n_columns)
        write_row(table, widths, &g_array_index(table->cells, TableCell, i), write, context);
}

static void print_cell(G_GNUC_UNUSED void *context, unsigned n_blanks, Style style, const char *text) {
    printf("%*s%s%s%s", (int)n_blanks, "", style_on(style), text ?: "\n", style_off(style));
}

void table_print(const Table *table) {
    table_write(table, terminal_width(), 0, UINT_MAX, print_cell, NULL);
}
