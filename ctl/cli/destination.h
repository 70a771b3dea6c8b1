/* An output file that appears whole or not at all. "-", pipes and devices are written in place. */
#pragma once

#include "daemon/lib/base/error.h"

typedef struct Destination {
    int fd;
    char *path;
    char *temporary_path; /* the name before the commit; NULL when written in place */
    bool has_hidden_name;
} Destination;

Destination *destination_open(const char *path, GError **error);
/* Does the same, but refuses to put binary data on a terminal. */
Destination *destination_open_export(const char *path, bool is_binary, GError **error);
bool is_standard_output(const char *path);
/* Puts the file under its name, and on the disk. */
bool destination_commit(Destination *destination, GError **error);
/* Puts a file that was written in place on the disk, with its name.
 * With an `fd` of -1, syncs the name alone. */
bool sync_file(int fd, const char *path, GError **error);
/* Without a commit, leaves what was at the path as it was. */
void destination_free(Destination *destination);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Destination, destination_free)
