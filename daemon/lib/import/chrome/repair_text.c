#include "daemon/lib/import/chrome/repair_text.h"

#include <stdbool.h>

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static const char *skip_space(const char *at, const char *end) {
    while (at < end && g_ascii_isspace(*at))
        at++;
    return at;
}

/* Whether a quote just before `at` ends its string, to judge by what follows. */
static bool ends_string(const char *at, const char *end, bool is_key, char container) {
    if ((at = skip_space(at, end)) == end || is_key)
        return true;
    const char *next = skip_space(at + 1, end);
    if (*at == ',')
        return next == end || container == '[' || is_one_of(*next, "\"}");
    return *at == (container == '[' ? ']' : '}') && (next == end || is_one_of(*next, ",]}{"));
}

static bool is_escape(const char *at, const char *end) {
    if (end - at >= 6 && at[1] == 'u')
        return g_ascii_isxdigit(at[2]) && g_ascii_isxdigit(at[3]) && g_ascii_isxdigit(at[4]) &&
               g_ascii_isxdigit(at[5]);
    return end - at >= 2 && is_one_of(at[1], "\"\\/bfnrt");
}

/* From the opening quote to after the closing one. */
static const char *find_string_end(const char *at, const char *end, bool is_key, char container,
                                   bool *ret_raw) {
    for (at++; at < end; at++) {
        if (*at == '\\' && is_escape(at, end) && !(*ret_raw && at[1] == '"'))
            at++;
        else if (*at == '\\')
            *ret_raw = true;
        else if (*at == '"' && ends_string(at + 1, end, is_key, container))
            return at + 1;
    }
    return NULL;
}

/* One impossible escape shows that the producer escaped nothing: in "C:\src\new", "\n" is no newline either.
 */
static const char *mend_string(const char *at, const char *end, bool is_key, char container,
                               GString *mended) {
    bool raw = false;
    const char *after = find_string_end(at, end, is_key, container, &raw);
    if (!after)
        return end;

    g_string_append_c(mended, '"');
    for (at++; at < after - 1; at++) {
        if (*at == '\\' && !raw)
            g_string_append_len(mended, at++, 2);
        else if (*at == '\\' || *at == '"' || (unsigned char)*at < ' ')
            g_string_append_printf(mended, "\\u%04x", (unsigned char)*at);
        else
            g_string_append_c(mended, *at);
    }
    g_string_append_c(mended, '"');
    return after;
}

/* Quotes a number that JSON has no word for. */
static const char *mend_word(const char *at, const char *end, GString *mended) {
    const char *start = at, *letters = at + is_one_of(*at, "+-");
    for (at++; at < end && (g_ascii_isalnum(*at) || is_one_of(*at, "+-."));)
        at++;
    bool special = at - letters >= 3 &&
                   (!g_ascii_strncasecmp(letters, "nan", 3) || !g_ascii_strncasecmp(letters, "inf", 3));
    g_string_append_printf(mended, special ? "\"%.*s\"" : "%.*s", (int)(at - start), start);
    return at;
}

size_t mend_event(const char *text, size_t size, GString *mended) {
    g_autoptr(GString) open = g_string_new(NULL);
    const char *at = text, *end = text + size;
    for (char last = 0; at < end; last = mended->str[mended->len - 1]) {
        char container = open->len ? open->str[open->len - 1] : '{';
        if (*at == '"') {
            at = mend_string(at, end, container == '{' && last != ':', container, mended);
        } else if (g_ascii_isalnum(*at) || is_one_of(*at, "+-")) {
            at = mend_word(at, end, mended);
        } else if (is_one_of(*at, "}]")) {
            g_string_append_c(g_string_truncate(mended, mended->len - (last == ',')), *at++);
            if (g_string_truncate(open, open->len - 1)->len == 0)
                return at - text;
        } else {
            if (is_one_of(*at, "{["))
                g_string_append_c(open, *at);
            g_string_append_c(mended, *at++);
        }
        at = skip_space(at, end);
    }
    return 0;
}
