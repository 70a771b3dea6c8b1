/* What /proc tells of a running process. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

typedef enum Library {
    LIBRARY_UNKNOWN,
    LIBRARY_ABSENT,
    LIBRARY_WANTED,
    LIBRARY_LOADED,
} Library;

/* A file of its folder in /proc, or NULL. `ret_size` may be NULL. */
char *process_read(pid_t pid, const char *name, size_t *ret_size);
/* A path as the process would resolve it, in its own root and mounts. */
char *process_path(pid_t pid, const char *path);
Library process_find_library(pid_t pid);
