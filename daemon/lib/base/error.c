/*
 * This folder has the utilities that know nothing of tracing: errors, I/O, units, options, limits, sorting
 * and /proc.
 */
#include "daemon/lib/base/error.h"

#include <errno.h>

/* G_DEFINE_QUARK caches its value without a lock, and errors arise on several threads. */
GQuark traced_error_quark(void) {
    return g_quark_from_static_string("traced-error");
}

bool fail(GError **error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(TRACED_ERROR, ERROR_FAILED, format, args));
    va_end(args);
    return false;
}

bool fail_usage(GError **error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(TRACED_ERROR, ERROR_USAGE, format, args));
    va_end(args);
    return false;
}

bool fail_errno(GError **error, int number, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *action = g_strdup_vprintf(format, args);
    va_end(args);

    const char *remedy = number == ENOSPC || number == EDQUOT ? "; free some space or write elsewhere" : "";
    return fail(error, "%s: %s%s", action, strerror(number), remedy);
}
