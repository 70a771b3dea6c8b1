/* What standard output can show, and times in the unit that the user chose. */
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

/* $COLUMNS, else the terminal's own width, else UINT_MAX: a file or a pipe gets whole lines. */
unsigned terminal_width(void);
/* The codes that start and end a style. Both are "" without a colour terminal, or with NO_COLOR. */
const char *style_on(Style style);
const char *style_off(Style style);
/* The cells that valid UTF-8 takes. */
unsigned text_width(const char *text);
unsigned character_width(gunichar c);

typedef enum TimeUnit {
    TIME_UNIT_AUTO,
    TIME_UNIT_NS,
    TIME_UNIT_US,
    TIME_UNIT_MS,
    TIME_UNIT_S,
} TimeUnit;

/* --time-unit, for a TimeUnit. */
extern const Option time_unit_option[];

ShortText format_time(int64_t ns, TimeUnit unit);
ShortText format_percent(double share); /* 0.125 is "12.5%" */
/* An offset from the capture's start, to the microsecond, in a form that --from takes: "1.204113s". */
ShortText format_offset(int64_t ns);
