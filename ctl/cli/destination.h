/* An output file that appears whole or not at all. "-", pipes and devices are written in place. */
#pragma once

#include "daemon/lib/base/error.h"

typedef struct Destination {
    int fd;
    char *path;
    char *temporary_path; /* NULL when written in place */
} Destination;

Destination *destination_open(const char *path, GError **error);
/* Does the same, but refuses to put binary data on a terminal. */
Destination *destination_open_export(const char *path, bool is_binary, GError **error);
bool is_standard_output(const char *path);
/* For a verb with no signal handling of its own: an interrupt removes the unfinished file. */
void destination_discard_on_signal(const Destination *destination);
/* Puts the file under its name. */
bool destination_commit(Destination *destination, GError **error);
/* Without a commit, leaves what was at the path as it was. */
void destination_free(Destination *destination);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Destination, destination_free)
