/* A SOURCE operand: a file, a session or a snapshot. */
#pragma once

#include "daemon/lib/capture/capture.h"

#define DEFAULT_CAPTURE "capture.traced"

/* NULL means DEFAULT_CAPTURE, and "-" standard input. Shows progress on a terminal from here on. */
Capture *source_open(const char *source, GError **error);
/* Merges a NULL-terminated list; an empty one means DEFAULT_CAPTURE. */
Capture *source_open_all(char *const *sources, GError **error);
/* Prints the capture's warnings, then frees it. */
void source_close(Capture *capture);

typedef Capture Source;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_close)

/* Whether the operand names a session or a snapshot rather than a file. */
bool source_is_remote(const char *source);
/* Adds a hint to the failure of a remote source, if a file here has its name. */
void source_explain_failure(const char *source, GError **error);
/* A copy of the operands; with none, --unit means every session that holds something of the unit. */
char **source_choose(char **operands, const GPtrArray *units, GError **error);
