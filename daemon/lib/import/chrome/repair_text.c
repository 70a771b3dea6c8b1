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

/* Judges by what follows whether a quote just before `at` ends its string. */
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

/* `at` is at the opening quote. Returns the place after the closing quote, or NULL. */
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

/* One impossible escape shows that the producer escaped nothing:
 * in "C:\src\new", "\n" is no newline either. */
static const char *repair_string(const char *at, const char *end, bool is_key, char container,
                                 GString *repaired) {
    bool raw = false;
    const char *after = find_string_end(at, end, is_key, container, &raw);
    if (!after)
        return end;

    g_string_append_c(repaired, '"');
    for (at++; at < after - 1; at++) {
        if (*at == '\\' && !raw)
            g_string_append_len(repaired, at++, 2);
        else if (*at == '\\' || *at == '"' || (unsigned char)*at < ' ')
            g_string_append_printf(repaired, "\\u%04x", (unsigned char)*at);
        else
            g_string_append_c(repaired, *at);
    }
    g_string_append_c(repaired, '"');
    return after;
}

/* Quotes a number that JSON has no word for. */
static const char *repair_word(const char *at, const char *end, GString *repaired) {
    const char *start = at, *letters = at + is_one_of(*at, "+-");
    for (at++; at < end && (g_ascii_isalnum(*at) || is_one_of(*at, "+-."));)
        at++;
    bool special = at - letters >= 3 &&
                   (!g_ascii_strncasecmp(letters, "nan", 3) || !g_ascii_strncasecmp(letters, "inf", 3));
    g_string_append_printf(repaired, special ? "\"%.*s\"" : "%.*s", (int)(at - start), start);
    return at;
}

size_t repair_event(const char *text, size_t size, GString *repaired) {
    g_autoptr(GString) open = g_string_new(NULL);
    const char *at = text, *end = text + size;
    for (char last = 0; at < end; last = repaired->str[repaired->len - 1]) {
        char container = open->len ? open->str[open->len - 1] : '{';
        if (*at == '"') {
            at = repair_string(at, end, container == '{' && last != ':', container, repaired);
        } else if (g_ascii_isalnum(*at) || is_one_of(*at, "+-")) {
            at = repair_word(at, end, repaired);
        } else if (is_one_of(*at, "}]")) {
            g_string_append_c(g_string_truncate(repaired, repaired->len - (last == ',')), *at++);
            if (g_string_truncate(open, open->len - 1)->len == 0)
                return at - text;
        } else {
            if (is_one_of(*at, "{["))
                g_string_append_c(open, *at);
            g_string_append_c(repaired, *at++);
        }
        at = skip_space(at, end);
    }
    return 0;
}
