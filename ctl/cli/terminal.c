#include "ctl/cli/terminal.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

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
    return c < 0x80 ? 1 : g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
}

unsigned text_width(const char *text) {
    unsigned width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += character_width(g_utf8_get_char(text));
    return width;
}

ShortText format_time(int64_t ns, TimeUnit unit) {
    static const struct {
        const char *name;
        double ns;
        int decimals;
    } units[] = {
        [TIME_UNIT_NS] = { "ns", 1, 0 },
        [TIME_UNIT_US] = { "us", 1e3, 3 },
        [TIME_UNIT_MS] = { "ms", 1e6, 3 },
        [TIME_UNIT_S] = { "s", 1e9, 6 },
    };
    if (unit == TIME_UNIT_AUTO)
        return format_duration(ns);

    ShortText result;
    snprintf(result.text, sizeof(result.text), "%.*f %s", units[unit].decimals, (double)ns / units[unit].ns,
             units[unit].name);
    return result;
}

ShortText format_percent(double share) {
    ShortText result;
    snprintf(result.text, sizeof(result.text), "%.1f%%", share * 100);
    return result;
}

ShortText format_offset(int64_t ns) {
    ShortText result;
    int64_t us = MAX(ns, 0) / NS_PER_US;
    snprintf(result.text, sizeof(result.text), "%" PRId64 ".%06" PRId64 "s", us / 1000000, us % 1000000);
    return result;
}
