/* Turns a forked child into a helper that may outlive its parent, and that holds only what its job needs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Leaves the terminal's session and closes every descriptor but `kept` (int), which it sorts. */
void helper_process_detach(const char *name, GArray *kept);
/* Drops, for good, every capability that has no bit in `kept`. */
bool helper_process_drop_rights(uint64_t kept);
