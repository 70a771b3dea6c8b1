/*
 * Each line is a section, a "key = value" pair, or empty. A comment starts at a '#' or ';' that begins the
 * line or follows a space, outside quotes. Comments are cut off first, so they may hold any bytes.
 */
#include "daemon/lib/config/session_file.h"

#include <sys/stat.h>

#include "daemon/lib/base/text_file.h"
#include "daemon/lib/config/rule.h"

#define MAX_FILE_SIZE 65536
#define SEPARATORS ",; \t"

typedef struct Parse {
    SessionSpec spec;
    GPtrArray *pairs;
} Parse;

/* Returns the closing quote, if `at` opens a quoted value. An apostrophe inside a word is no quote. */
static const char *find_closing_quote(const char *at) {
    if (*at != '"' && *at != '\'')
        return NULL;
    for (const char *end = at; (end = strchr(end + 1, *at));)
        if (strchr(SEPARATORS "#]", end[1]))
            return end;
    return NULL;
}

static char *cut_comment(char *line) {
    bool starts_word = true, may_start_comment = true;
    for (char *at = line; *at; at++) {
        const char *closing = starts_word ? find_closing_quote(at) : NULL;
        if (may_start_comment && (*at == '#' || (*at == ';' && (at == line || g_ascii_isspace(at[-1]))))) {
            *at = '\0';
            break;
        }
        at = (char *)closing ?: at;
        may_start_comment = closing || g_ascii_isspace(*at);
        starts_word = strchr(SEPARATORS "=:[", *at);
    }
    return g_strstrip(line);
}

static bool is_quoted(const char *value) {
    const char *closing = find_closing_quote(value);
    return closing && !closing[1];
}

/* Splits at commas, semicolons and spaces, except inside quotes. */
static void add_words(GPtrArray *items, const char *text) {
    for (const char *at = text; *(at += strspn(at, SEPARATORS));) {
        const char *closing = find_closing_quote(at);
        size_t length = closing ? (size_t)(closing - at) - 1 : strcspn(at, SEPARATORS);
        g_ptr_array_add(items, g_strndup(closing ? at + 1 : at, length));
        at = closing ? closing + 1 : at + length;
    }
}

/*
 * A process, category or span may have spaces in its name, so "a b" may be one name or two. Selecting all
 * three misses nothing. That fails only for "-a b", which may exclude one category and so must not include
 * "b" alone.
 */
static void add_names(GPtrArray *items, const char *text) {
    g_auto(GStrv) parts = g_strsplit_set(text, ",;", -1);
    for (char **part = parts; *part; part++) {
        bool has_space = strpbrk(g_strstrip(*part), " \t");
        if (has_space)
            g_ptr_array_add(items, g_strdup(*part));
        if (!has_space || **part != '-' || strstr(*part, " -"))
            add_words(items, *part);
    }
}

static bool is_key(const Option *option, const char *first, const char *second) {
    return g_str_equal(option->name, first) || g_strcmp0(option->name, second) == 0;
}

/* Returns the values that the text stands for: one, or the items of a list. */
static GPtrArray *split_value(const Option *option, char *text) {
    GPtrArray *items = g_ptr_array_new_with_free_func(g_free);
    bool is_list = option->type == OPTION_LIST;
    if (is_list && g_regex_match_simple("^\\[\\s*[\"'].*[\"'][\\s,]*\\]$", text, 0, 0)) {
        text[strlen(text) - 1] = '\0';
        add_words(items, text + 1);
    } else if (is_quoted(text)) {
        g_ptr_array_add(items, g_strndup(text + 1, strlen(text) - 2));
    } else if (is_key(option, "unit", "user-unit") || (is_list && find_closing_quote(text))) {
        add_words(items, text);
    } else if (is_key(option, "name", "category")) {
        add_names(items, text);
    } else if (is_key(option, "trigger", NULL)) {
        rules_split(text, items);
    } else if (is_list) {
        g_ptr_array_add(items, g_strdup(text));
        if (is_key(option, "filter", NULL) &&
            g_regex_match_simple("^(\\w[\\w.*:/-]*)([,;\\s]+(?1))+$", text, 0, 0))
            add_words(items, text);
    } else {
        /* No time, size or flag holds a '#', so here a comment needs no space before it. */
        g_ptr_array_add(items, g_strchomp(g_strndup(text, strcspn(text, "#"))));
    }
    return items;
}

static const Option *find_key(const char *name, GError **error) {
    const Option *option = session_option_find(name + strspn(name, "-"));
    if (!option)
        fail(error, "unknown key '%s'; the keys are the options of 'tracedctl start --help'", name);
    else if (g_str_equal(option->name, "pid"))
        fail(error, "a pid does not outlast its process; choose by 'unit' or 'name'");
    else
        return option;
    return NULL;
}

static bool add_pairs(Parse *parse, const char *name, char *value, GError **error) {
    const Option *option = find_key(name, error);
    if (!option)
        return false;
    g_autoptr(GPtrArray) items = split_value(option, value);
    for (guint i = 0; i < MAX(items->len, 1); i++) {
        if (items->len == 0 || !*(char *)items->pdata[i])
            return fail(error, "'%s' has no value; give one, or remove the line", name);
        g_ptr_array_add(parse->pairs, g_strconcat(option->name, "=", items->pdata[i], NULL));
        if (!session_option_set(option, &parse->spec, items->pdata[i], error))
            return false;
    }
    return session_spec_check(&parse->spec, error);
}

static bool parse_line(Parse *parse, char *line, GError **error) {
    if (!g_utf8_validate(line, -1, NULL))
        return fail(error, "the line is not UTF-8 text; save the file as UTF-8");
    if (*line == '[' && strchr(line, ']')) {
        *strchr(line, ']') = '\0';
        return g_ascii_strcasecmp(g_strstrip(line + 1), "session") == 0 ||
               fail(error, "unknown section [%s]; the only one is [Session]", line + 1);
    }
    char *sign = strpbrk(line, "=:");
    if (!sign)
        return !*line || fail(error, "expected 'key = value', such as 'all = yes'");
    *sign = '\0';
    return add_pairs(parse, g_strchomp(line), g_strchug(sign + 1), error);
}

static bool parse_text(Parse *parse, char *text, const char *path, GError **error) {
    unsigned number = 1;
    for (char *line; (line = strsep(&text, "\n")); number++)
        if (!parse_line(parse, cut_comment(line), error)) {
            g_prefix_error(error, "%s:%u: ", path, number);
            return false;
        }
    g_auto(SessionSpec) whole = { 0 };
    if (session_spec_parse(&whole, (char **)parse->pairs->pdata, parse->pairs->len, error))
        return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}

GStrv session_file_read(const char *path, GError **error) {
    /* Opening a named pipe would block the daemon. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        fail(error, "%s: a session's file must be a regular one", path);
        return NULL;
    }
    g_autofree char *text = text_file_read(path, MAX_FILE_SIZE, "split it into several sessions", error);
    g_autoptr(GPtrArray) pairs = g_ptr_array_new_with_free_func(g_free);
    Parse parse = { .pairs = pairs };
    bool is_sound = text && parse_text(&parse, text, path, error);
    session_spec_clear(&parse.spec);
    if (!is_sound)
        return NULL;
    session_pairs_imply_keep(pairs);
    g_ptr_array_add(pairs, NULL);
    return (GStrv)g_ptr_array_steal(pairs, NULL);
}
