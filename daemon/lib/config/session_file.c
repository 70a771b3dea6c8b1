#include "daemon/lib/config/session_file.h"

#include <ini.h>
#include <sys/stat.h>

#define MAX_FILE_SIZE 65536

typedef struct Parse {
    GStrv lines;
    guint n_lines_read;
    SessionSpec spec;
    GPtrArray *pairs;
    GError *error;
    guint error_line;
} Parse;

/* Without its quotes or a comment after it. It comes from the whole line, of which inih sees 200 bytes. */
static char *bare_value(const char *line) {
    g_auto(GStrv) parts =
        g_regex_split_simple("^[^=:]*[=:]\\s*?(?|\"(.*)\"|'(.*)'|(\\S.*?|))(?:\\s+[#;].*)?$", line, 0, 0);
    return g_strdup(g_strv_length(parts) > 1 ? parts[1] : "");
}

static bool add_pair(Parse *parse, const char *section, const char *name, GError **error) {
    if (*section && g_ascii_strcasecmp(section, "session") != 0)
        return fail(error, "unknown section [%s]; the only one is [Session]", section);
    const Option *option = session_option_find(name + strspn(name, "-"));
    if (!option && g_regex_match_simple("^-*(sched|sample|probe.*|max.probes)$", name, G_REGEX_CASELESS, 0))
        return fail(
            error,
            "'%s' takes rights that the daemon lacks; give it to 'tracedctl start' instead, by hand or in the unit's ExecStartPost=",
            name);
    if (!option)
        return fail(error, "unknown key '%s'; the keys are the options of 'tracedctl start --help'", name);
    if (g_str_equal(option->name, "pid"))
        return fail(error, "a pid does not outlast its process; choose by 'unit' or 'name'");

    g_autofree char *bare = bare_value(parse->lines[parse->n_lines_read - 1]);
    if (!*bare)
        return fail(error, "'%s' has no value; give one, or remove the line", name);
    g_ptr_array_add(parse->pairs, g_strconcat(option->name, "=", bare, NULL));
    return option_set(option, &parse->spec, bare, error) && session_spec_check(&parse->spec, error);
}

static int on_pair(void *context, const char *section, const char *name, G_GNUC_UNUSED const char *value) {
    Parse *parse = context;
    if (!parse->error && !add_pair(parse, section, name, &parse->error))
        parse->error_line = parse->n_lines_read;
    return !parse->error;
}

/* Without its indent, or inih would read the line as more of the value before. */
static char *next_line(char *buffer, int size, void *context) {
    Parse *parse = context;
    char *line = parse->lines[parse->n_lines_read];
    if (!line || parse->error)
        return NULL;
    parse->n_lines_read++;
    bool is_comment = strchr("#;", *g_strstrip(line));
    g_strlcpy(buffer, is_comment ? "" : line, size - 2); /* a full buffer would ask for the rest */
    return buffer;
}

static char *read_text(const char *path, GError **error) {
    struct stat status;
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > MAX_FILE_SIZE)) {
        fail(error, "%s: a session's file must be a regular one of at most %d bytes", path, MAX_FILE_SIZE);
        return NULL;
    }
    g_autofree char *text = NULL;
    size_t size;
    if (!g_file_get_contents(path, &text, &size, error))
        return NULL;
    if (g_utf8_validate(text, (gssize)size, NULL))
        return g_steal_pointer(&text);
    fail(error, "%s: the file is not UTF-8 text; save it as UTF-8", path);
    return NULL;
}

GStrv session_file_read(const char *path, GError **error) {
    g_autofree char *text = read_text(path, error);
    if (!text)
        return NULL;
    /* Text pasted from a web page has no-break spaces. */
    g_autoptr(GString) spaced = g_string_new(text);
    g_string_replace(spaced, "\u00a0", " ", 0);
    g_auto(GStrv) lines = g_regex_split_simple("\r\n|\r|\n", spaced->str, 0, 0);
    g_autoptr(GPtrArray) pairs = g_ptr_array_new_with_free_func(g_free);
    Parse parse = { .lines = lines, .pairs = pairs };
    int bad_line = ini_parse_stream(next_line, &parse, on_pair, &parse);
    session_spec_clear(&parse.spec);
    g_autoptr(GError) cause = parse.error;

    g_auto(SessionSpec) whole = { 0 };
    if (bad_line > 0 && (!cause || (guint)bad_line < parse.error_line)) {
        fail(error, "%s:%d: expected 'key = value', such as 'all = yes'", path, bad_line);
    } else if (cause) {
        fail(error, "%s:%u: %s", path, parse.error_line, cause->message);
    } else if (!session_spec_parse(&whole, (char **)pairs->pdata, pairs->len, error)) {
        g_prefix_error(error, "%s: ", path);
    } else {
        session_pairs_imply_keep(pairs);
        g_ptr_array_add(pairs, NULL);
        return (GStrv)g_ptr_array_steal(pairs, NULL);
    }
    return NULL;
}
