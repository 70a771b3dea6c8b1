/* How tracedctl talks to the person who runs it: messages on standard error,
 * and signals from the terminal. */
#pragma once

#include "daemon/lib/base/option.h"
#include "daemon/lib/base/printable.h"

/* The exit status after an error. A verb that gives 1 another meaning sets it first. */
extern int cli_failure_status;

/* Prints one line on standard error, after "tracedctl: ", with control characters made harmless. */
void cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
void cli_say_all(const char *prefix, char *const *lines, size_t n_lines);

/* Blocks SIGINT, SIGTERM, SIGHUP and, unless it is 0, `other`. Returns a signalfd for them. */
int cli_take_signals(int other);
