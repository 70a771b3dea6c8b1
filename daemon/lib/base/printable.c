#include "daemon/lib/base/printable.h"

#include <glib.h>
#include <stdbool.h>

char *text_printable(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *result = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == '\n')
            g_string_append(result, "\\n");
        else if (g_unichar_iscntrl(c))
            g_string_append_printf(result, "\\x%02x", c);
        else if ((c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069)) /* These reorder the line. */
            g_string_append_printf(result, "\\u%04x", c);
        else
            g_string_append_unichar(result, c);
    }
    return g_string_free(result, false);
}
