#include "daemon/lib/import/chrome/escapes.h"

#include <glib.h>

#define UNICODE_ESCAPE_SIZE 6

static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";

/* Returns -1 unless a \u escape starts here. */
static int code_unit_at(const char *at) {
    int unit = at[0] == '\\' && at[1] == 'u' ? 0 : -1;
    for (int i = 2; unit >= 0 && i < UNICODE_ESCAPE_SIZE; i++)
        unit = g_ascii_isxdigit(at[i]) ? unit << 4 | g_ascii_xdigit_value(at[i]) : -1;
    return unit;
}

size_t escape_size(const char *at) {
    if (at[1] && strchr(letters, at[1]))
        return 2;
    return code_unit_at(at) >= 0 ? UNICODE_ESCAPE_SIZE : 0;
}

/* Returns how many bytes spell the character, or 0 if the escape spells none. */
static size_t read_escape(const char *at, gunichar *ret) {
    if (escape_size(at) == 2) {
        *ret = (guchar)meanings[strchr(letters, at[1]) - letters];
        return 2;
    }
    int high = code_unit_at(at);
    *ret = high;
    if (high < 0xd800 || high > 0xdfff)
        return high < 0 ? 0 : UNICODE_ESCAPE_SIZE;

    int low = code_unit_at(at + UNICODE_ESCAPE_SIZE);
    if (high >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
        return 0;
    *ret = 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
    return 2 * UNICODE_ESCAPE_SIZE;
}

size_t escapes_decode(char *text, size_t size, bool is_name) {
    char *to = text;
    for (const char *at = text; at < text + size;) {
        gunichar character = 0;
        size_t n_read = *at == '\\' ? read_escape(at, &character) : 0;
        if (n_read == 0 || (is_name && character == 0)) {
            *to++ = *at++;
        } else {
            to += g_unichar_to_utf8(character, to);
            at += n_read;
        }
    }
    *to = '\0';
    return to - text;
}
