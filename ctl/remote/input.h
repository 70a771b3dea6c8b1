/* An input is what a SOURCE operand names: a file, a session or a snapshot. */
#pragma once

#include "daemon/lib/capture/capture.h"

#define DEFAULT_CAPTURE "capture.traced"

/* NULL means DEFAULT_CAPTURE, and "-" standard input. */
Capture *input_open(const char *source, GError **error);
/* Merges a NULL-terminated list; an empty list means DEFAULT_CAPTURE. */
Capture *input_open_all(char *const *sources, GError **error);
/* Prints the capture's warnings, then frees it. */
void input_close(Capture *capture);

/* This name lets g_autoptr() close a capture with input_close(). */
typedef Capture Input;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Input, input_close)

/* Returns whether the operand names a session or a snapshot rather than a file. */
bool input_is_remote(const char *source);
bool input_is_all_snapshots(const char *source);
/* Adds a hint to the failure of a remote source, if a file here has its name. */
void input_explain_failure(const char *source, GError **error);
/*
 * Returns a copy of the operands, with the snapshots' numbers in place of @last and @all, so that each keeps
 * its meaning in a command that is printed. With no operands, --unit stands for every session that holds
 * something of the unit.
 */
char **input_choose(char **operands, const GPtrArray *units, GError **error);
