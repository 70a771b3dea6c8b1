#include "daemon/lib/base/globs.h"

#include <fnmatch.h>

bool glob_matches(const char *glob, const char *name) {
    return name && *name && (g_str_equal(glob, name) || fnmatch(glob, name, 0) == 0);
}

static char *unescape_unit(const char *unit) {
    GString *plain = g_string_new(NULL);
    for (const char *at = unit; *at; at++) {
        bool is_escape = g_str_has_prefix(at, "\\x") && g_ascii_isxdigit(at[2]) && g_ascii_isxdigit(at[3]);
        g_string_append_c(plain,
                          is_escape ? g_ascii_xdigit_value(at[2]) << 4 | g_ascii_xdigit_value(at[3]) : *at);
        at += is_escape ? 3 : 0;
    }
    return g_string_free(plain, false);
}

/* To fnmatch() a backslash quotes the next character, but in a unit's name it stands for itself. */
static bool whole_unit_matches(const char *glob, const char *unit) {
    g_autofree char *plain = unescape_unit(unit);
    return glob_matches(glob, unit) || fnmatch(glob, unit, FNM_NOESCAPE) == 0 || glob_matches(glob, plain);
}

bool unit_matches(const char *glob, const char *unit) {
    g_autofree char *service = g_strconcat(glob, ".service", NULL);
    g_autofree char *instances = g_strconcat(glob, "@*.service", NULL);
    return unit && *unit &&
           (whole_unit_matches(glob, unit) || whole_unit_matches(service, unit) ||
            whole_unit_matches(instances, unit));
}

bool any_unit_matches(const GPtrArray *globs, const char *unit) {
    for (guint i = 0; globs && i < globs->len; i++)
        if (unit_matches(globs->pdata[i], unit))
            return true;
    return false;
}
