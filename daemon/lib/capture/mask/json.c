/*
 * This folder masks credentials in recorded text, and this file does so in JSON. The scan goes from string to
 * string and needs no parser. A string before a colon is a key, whose whole value is masked if the key names
 * a credential. Any other string is unescaped and searched for shapes.
 */
#include "daemon/lib/capture/mask/json.h"

#include "daemon/lib/capture/mask/keys.h"
#include "daemon/lib/capture/mask/policy.h"
#include "daemon/lib/capture/mask/shapes.h"

typedef struct JsonScan {
    const char *end;
    const char *copied; /* The text before this is in `masked` already. */
    GString *masked;
    GString *plain; /* The last string, unescaped. */
    KeyKind named;  /* The kind of credential that the last string value named, as "--password" does. */
} JsonScan;

static const char *skip_string(const char *at, const char *end) {
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at < end ? at + 1 : end;
}

static const char *skip_space(const char *at, const char *end) {
    while (at < end && g_ascii_isspace(*at))
        at++;
    return at;
}

static const char *skip_value(const char *at, const char *end) {
    for (size_t depth = 0; at < end && (depth > 0 || !strchr(",]} \t\r\n", *at));) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    return at;
}

/* A \u escape beyond ASCII is part of no shape, so it is kept, behind a byte that valid JSON cannot hold. */
#define KEPT_ESCAPE '\xff'

static void unescape(GString *plain, const char *at, const char *end) {
    static const char letters[] = "bfnrt", bytes[] = "\b\f\n\r\t";
    for (g_string_truncate(plain, 0); at < end; at++) {
        if (*at != '\\' || at + 1 == end) {
            g_string_append_c(plain, *at);
        } else if (*++at != 'u') {
            const char *letter = *at ? strchr(letters, *at) : NULL;
            g_string_append_c(plain, letter ? bytes[letter - letters] : *at);
        } else if (end - at > 4 && at[1] == '0' && at[2] == '0' && at[3] < '8') {
            g_string_append_c(plain, (char)(g_ascii_xdigit_value(at[3]) * 16 + g_ascii_xdigit_value(at[4])));
            at += 4;
        } else {
            g_string_append_c(plain, KEPT_ESCAPE);
        }
    }
}

static void replace(JsonScan *scan, const char *from, const char *to, const char *plain, size_t size) {
    GString *masked = scan->masked = scan->masked ?: g_string_new(NULL);
    g_string_append_c(g_string_append_len(masked, scan->copied, from - scan->copied), '"');
    for (size_t i = 0; i < size; i++)
        if (plain[i] == KEPT_ESCAPE)
            g_string_append(masked, "\\u");
        else if (plain[i] == '"' || plain[i] == '\\' || g_ascii_iscntrl(plain[i]))
            g_string_append_printf(masked, "\\u%04x", plain[i]);
        else
            g_string_append_c(masked, plain[i]);
    g_string_append_c(masked, '"');
    scan->copied = to;
}

static bool hide_value(JsonScan *scan, KeyKind key, const char *from, const char *to) {
    bool is_text = to - from >= 2 && *from == '"';
    bool is_number = from < to && (g_ascii_isdigit(*from) || *from == '-');
    const char *text = from + is_text;
    size_t size = to - is_text - text;
    if ((is_number && key < KEY_PASSWORD) || (!is_text && key < KEY_TOKEN) ||
        !key_hides_text(key, text, size))
        return false;
    mask_count(text, size);
    replace(scan, from, to, MASK, strlen(MASK));
    return true;
}

static const char *take_member(JsonScan *scan, const char *value) {
    KeyKind key = key_kind(scan->plain->str, scan->plain->len);
    /* As in {"name": "Authorization", "value": "..."}. */
    if (key == KEY_VALUE)
        key = scan->named;
    scan->named = KEY_PLAIN;
    const char *to = key >= KEY_TOKEN || (key == KEY_AMBIGUOUS && value < scan->end && *value == '"')
                         ? skip_value(value, scan->end)
                         : value;
    return hide_value(scan, key, value, to) ? to : value;
}

static const char *take_string(JsonScan *scan, const char *from) {
    const char *to = skip_string(from, scan->end), *next = skip_space(to, scan->end);
    unescape(scan->plain, from + 1, MAX(to - 1, from + 1));
    if (next < scan->end && *next == ':')
        return take_member(scan, skip_space(next + 1, scan->end));

    /* As in ["--password", "..."] and ["Authorization", "..."]. */
    const GString *plain = scan->plain;
    if (*plain->str == '-' || !hide_value(scan, scan->named, from, to)) {
        g_autoptr(GString) masked = mask_shapes(plain->str, plain->len, TEXT_VALUE);
        if (masked)
            replace(scan, from, to, masked->str, masked->len);
    }
    bool may_name = scan->copied != to && next < scan->end && *next == ',';
    scan->named = may_name ? key_kind_of_value(plain->str, plain->len) : KEY_PLAIN;
    return to;
}

GString *mask_json(const char *text, size_t size) {
    g_autoptr(GString) plain = g_string_new(NULL);
    JsonScan scan = { text + size, text, .plain = plain };
    for (const char *at = text; at < scan.end && (at = memchr(at, '"', scan.end - at));)
        at = take_string(&scan, at);
    return scan.masked ? g_string_append_len(scan.masked, scan.copied, scan.end - scan.copied) : NULL;
}
