/*
 * The one way to report a failure: a GError whose message is a single line naming the cause and, where there
 * is one, the remedy. Library code returns it; tracedctl's main() or the daemon's log prints it, once.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define TRACED_ERROR traced_error_quark()
GQuark traced_error_quark(void);

typedef enum ErrorCode {
    ERROR_FAILED,    /* tracedctl exits with status 1. */
    ERROR_USAGE,     /* tracedctl exits with status 2. */
    ERROR_NO_DAEMON, /* Nothing listens on the socket. */
} ErrorCode;

/* Each returns false, so that a caller can write `return fail(error, ...)`. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool fail_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends ": " and the text of the error number. */
bool fail_errno(GError **error, int number, const char *format, ...) G_GNUC_PRINTF(3, 4);
