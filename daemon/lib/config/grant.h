/*
 * A grant is root's word that a session may have kernel events. The helper traced-privileged acts on nothing
 * else, so a daemon that has been taken over cannot make it watch what root did not ask for.
 *
 * A file in sessions.d is a grant. For a session that root starts by hand, tracedctl writes one into a folder
 * beside the daemon's socket. Like such a session, that folder does not outlast a reboot.
 */
#pragma once

#include "daemon/lib/config/session_spec.h"

/* Returns the session's name and those of its "name=value" pairs that choose processes or kernel events. */
GBytes *grant_new(const char *name, char *const *pairs, size_t n_pairs);
/* Returns the folder for the grants of `start`. It exists only where the helper runs. */
char *grant_folder(void);
bool grant_save(const char *name, char *const *pairs, size_t n_pairs, GError **error);
/* Returns NULL for a file that is no grant.
 * `ret_ticks` is the time of the grant, as a process's start time. */
GBytes *grant_load(const char *path, uint64_t *ret_ticks);
