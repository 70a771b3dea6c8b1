/* Reads root's grants (lib/config/grant.h) from sessions.d and from the folder that `start` writes to. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct GrantFile {
    uint64_t ticks; /* A --pid means the process that had the number at this time. */
    char *path;     /* This is NULL for a file of sessions.d. */
} GrantFile;

/* Returns a GrantFile for each grant (GBytes). A file that another user could have written is left out. */
GHashTable *grants_read(const char *sessions_folder);
