/*
 * This folder prints the verbs' results as text or JSON. This file prints the answers of `tracedctl query`.
 */
#include "ctl/view/answer.h"

#include <stdio.h>

#include "ctl/cli/cli.h"
#include "daemon/lib/capture/mask/policy.h"
#include "daemon/lib/json/json_text.h"

/* A table's widths depend on all its rows, so a long answer is printed as tables of this many. */
#define ROWS_PER_PAGE 10000

static char *text_of(const Value *cell) {
    if (cell->type == VALUE_STRING)
        return g_utf8_make_valid(cell->bytes, cell->size);
    GString *text = g_string_new(NULL);
    if (cell->type == VALUE_BYTES)
        append_hex(text, cell->bytes, cell->size);
    else
        json_append_value(text, cell);
    return g_string_free(text, false);
}

/* Text is quoted as in the CSV export,
 * where an apostrophe keeps a spreadsheet from running it as a formula. */
static void print_csv_text(const char *text) {
    fputs(*text && strchr("=+-@\t\r'", *text) ? "\"'" : "\"", stdout);
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    putchar('"');
}

static void print_csv_row(const AnswerPrinter *printer, const Value *const *cells) {
    for (unsigned i = 0; i < printer->n_columns; i++) {
        g_autofree char *text = cells[i] ? text_of(cells[i]) : NULL;
        if (text && cells[i]->type >= VALUE_STRING)
            print_csv_text(text);
        else if (text)
            fputs(text, stdout);
        putchar(i + 1 < printer->n_columns ? ',' : '\n');
    }
}

static void print_json_row(const AnswerPrinter *printer, const Value *const *cells) {
    json_open_array(printer->json, NULL);
    for (unsigned i = 0; i < printer->n_columns; i++) {
        g_autofree char *text = cells[i] && cells[i]->type >= VALUE_STRING ? text_of(cells[i]) : NULL;
        if (text || !cells[i])
            json_text(printer->json, NULL, text);
        else if (cells[i]->type == VALUE_INT)
            json_int(printer->json, NULL, cells[i]->integer);
        else
            json_double(printer->json, NULL, cells[i]->real);
    }
    json_close_array(printer->json);
}

static void print_page(AnswerPrinter *printer) {
    g_autoptr(GPtrArray) titles = g_ptr_array_new_with_free_func(g_free);
    g_autofree Column *columns = g_new0(Column, printer->n_columns + 1);
    for (unsigned i = 0; i < printer->n_columns; i++) {
        g_ptr_array_add(titles, text_printable(printer->columns[i]));
        columns[i] = (Column){ titles->pdata[i], printer->has_text[i] ? COLUMN_TEXT : COLUMN_NUMBER };
    }
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < printer->page->len; i++) {
        const char *text = printer->page->pdata[i];
        /* A table would hide a column of empty texts. */
        if (text && *text)
            table_add(table, STYLE_PLAIN, text);
        else
            table_add(table, STYLE_DIM, text ? "''" : "NULL");
    }
    table_print(table);
    g_ptr_array_set_size(printer->page, 0);
}

static void add_to_page(AnswerPrinter *printer, const Value *const *cells) {
    for (unsigned i = 0; i < printer->n_columns; i++) {
        printer->has_text[i] |= cells[i] && cells[i]->type >= VALUE_STRING;
        g_ptr_array_add(printer->page, cells[i] ? text_of(cells[i]) : NULL);
    }
    if (printer->n_rows % ROWS_PER_PAGE == 0)
        print_page(printer);
}

static void on_begin(AnswerSink *sink, const char *const *columns, unsigned n_columns) {
    AnswerPrinter *printer = (AnswerPrinter *)sink;
    printer->columns = columns;
    printer->n_columns = n_columns;
    printer->n_rows = 0;
    if (printer->n_answers++ > 0 && printer->format != ANSWER_JSON)
        putchar('\n');

    if (printer->format == ANSWER_JSON) {
        printer->json = json_begin(true);
        json_texts(printer->json, "columns", (char *const *)columns, n_columns);
        json_open_array(printer->json, "rows");
    } else if (printer->format == ANSWER_CSV) {
        for (unsigned i = 0; i < n_columns; i++) {
            print_csv_text(columns[i]);
            putchar(i + 1 < n_columns ? ',' : '\n');
        }
    } else {
        printer->page = g_ptr_array_new_with_free_func(g_free);
        printer->has_text = g_new0(bool, n_columns);
    }
}

static bool on_row(AnswerSink *sink, const Value *const *cells) {
    AnswerPrinter *printer = (AnswerPrinter *)sink;
    printer->n_rows++;
    if (printer->format == ANSWER_JSON)
        print_json_row(printer, cells);
    else if (printer->format == ANSWER_CSV)
        print_csv_row(printer, cells);
    else
        add_to_page(printer, cells);
    return !ferror(stdout);
}

static void on_end(AnswerSink *sink, bool is_whole) {
    AnswerPrinter *printer = (AnswerPrinter *)sink;
    if (printer->format == ANSWER_JSON) {
        json_close_array(printer->json);
        if (!is_whole)
            json_bool(printer->json, "incomplete", true);
        json_end(printer->json);
    } else if (printer->format == ANSWER_TABLE) {
        if (printer->page->len > 0)
            print_page(printer);
        g_ptr_array_unref(printer->page);
        g_free(printer->has_text);
    }
    fflush(stdout);
    g_autofree char *masked = mask_summary(false);
    if (is_whole && printer->n_rows == 0)
        cli_say("no rows match%s", masked ? "; credentials read as '" MASK "' unless --reveal is given" : "");
}

AnswerPrinter answer_printer(AnswerFormat format) {
    return (AnswerPrinter){ { on_begin, on_row, on_end }, format };
}
