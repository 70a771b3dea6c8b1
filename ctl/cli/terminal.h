/* The width and the colours of standard output, and safe lines of text on it. */
#pragma once

#include "daemon/lib/base/option.h"
#include "daemon/lib/base/units.h"

typedef enum Style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_CYAN,
} Style;

/* Returns $COLUMNS, or else the terminal's width. A file or a pipe gets UINT_MAX, and so whole lines. */
unsigned terminal_width(void);
/* These return the codes that start and end a style, or "" without a colour terminal, or with NO_COLOR. */
const char *style_on(Style style);
const char *style_off(Style style);
/* Returns the number of terminal cells that valid UTF-8 takes. */
unsigned text_width(const char *text);
unsigned character_width(gunichar c);

/* Prints a line on standard output, with control characters made harmless. */
void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Does the same after a label, so that the values of several lines are aligned. */
#define print_field(label, format, ...) print_line("%-10s " format, label, __VA_ARGS__)

/* The option --time-unit, which sets a TimeUnit. */
extern const Option time_unit_option[];
