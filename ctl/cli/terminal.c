#include "ctl/cli/terminal.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/lib/base/printable.h"

const Option time_unit_option[] = {
    { "time-unit", 0, OPTION_CHOICE, 0, "auto|ns|us|ms|s", "the unit of times in text (default: auto)" },
    { NULL },
};

unsigned terminal_width(void) {
    guint64 columns;
    if (g_ascii_string_to_unsigned(g_getenv("COLUMNS") ?: "", 10, 1, UINT_MAX, &columns, NULL))
        return columns;

    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : UINT_MAX;
}

static bool has_colour(void) {
    static int answer = -1;
    if (answer < 0)
        answer = isatty(STDOUT_FILENO) && !*(g_getenv("NO_COLOR") ?: "") &&
                 !g_str_equal(g_getenv("TERM") ?: "dumb", "dumb");
    return answer;
}

const char *style_on(Style style) {
    static const char *const codes[] = {
        [STYLE_PLAIN] = "",        [STYLE_BOLD] = "\033[1m",   [STYLE_DIM] = "\033[2m",
        [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m", [STYLE_YELLOW] = "\033[33m",
        [STYLE_CYAN] = "\033[36m",
    };
    return has_colour() ? codes[style] : "";
}

const char *style_off(Style style) {
    return style != STYLE_PLAIN && has_colour() ? "\033[0m" : "";
}

unsigned character_width(gunichar c) {
    if (c < 0x80)
        return 1;
    if (g_unichar_iszerowidth(c))
        return 0;
    return g_unichar_iswide(c) ? 2 : 1;
}

unsigned text_width(const char *text) {
    unsigned width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += character_width(g_utf8_get_char(text));
    return width;
}

void print_line(const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *line = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *printable = text_printable(line);
    puts(printable);
}
