/* The code that a running process has mapped, and the files behind that code. */
#pragma once

#include "daemon/lib/base/procfs.h"

typedef struct MappedCode {
    uint64_t start, end, offset, inode;
    dev_t device;
    char *path; /* The mark of a deleted file has been taken off. */
} MappedCode;

/* Returns the executable mappings (MappedCode) by rising address, or NULL with errno set. */
GArray *procfs_mappings(pid_t pid);
/* Opens the very file that is mapped, also from another mount namespace or after an upgrade replaced it. */
int procfs_open_mapped(pid_t pid, const MappedCode *code);

typedef enum Library {
    LIBRARY_UNKNOWN, /* We may not look into the process. */
    LIBRARY_ABSENT,
    LIBRARY_WANTED, /* The process has code that was built with TRACED_OPTIONAL, but no libtraced. */
    LIBRARY_LOADED,
} Library;

/* Tells whether the process has libtraced, linked dynamically or statically. */
Library procfs_find_library(pid_t pid);
