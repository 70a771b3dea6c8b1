/* Shell patterns for the names of processes, threads and systemd units. An empty or NULL name matches
 * nothing. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A name also matches itself, whatever special characters it holds. */
bool glob_matches(const char *glob, const char *name);
/* The glob may leave out ".service", and may spell systemd's escapes either way: "a\x2db" or "a-b". */
bool unit_matches(const char *glob, const char *unit);
/* `globs` (char *) may be NULL. */
bool any_unit_matches(const GPtrArray *globs, const char *unit);
