/*
 * Finds out, just before a program is started, whether --functions, --calls or --python will miss it.
 * tracedctl checks its command, and libtraced-exec.so every program that the command starts in turn. A
 * warning is one line in a file, because the caller may be the child of a vfork(), which has no ring and must
 * not allocate.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define WARNINGS_VARIABLE "TRACED_WARNINGS"

typedef struct ExecCheck {
    bool functions, calls, python;
    char warnings_path[PATH_MAX];
} ExecCheck;

#pragma GCC visibility push(hidden)

/*
 * Learns from an environment which tracers are on, and where warnings go. Returns false if no tracer is on.
 */
bool exec_check_init(ExecCheck *check, char *const *environment);
/* Appends a warning if the program will not be traced. With `search`, a bare name is looked up in PATH. */
void exec_check(const ExecCheck *check, const char *path, bool search, char *const *arguments,
                char *const *environment);

#pragma GCC visibility pop
