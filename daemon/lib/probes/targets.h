/* The running processes that a session's options select, as /proc shows them. */
#pragma once

#include <sys/types.h>

#include "daemon/lib/config/session_spec.h"
#include "daemon/lib/probes/plan.h"

/* Their pids (pid_t), never this process's. --all stands for the processes that have the library. */
GArray *targets_find(const SessionSpec *spec);
/* Whether it is this process or its private daemon, which attaching to our shell must not record. */
bool targets_own(pid_t pid);
bool targets_include(const GArray *pids, pid_t pid);
/* Every process's pid. */
GArray *targets_everyone(void);
/* The tids (pid_t); none if it is gone. */
GArray *target_threads(pid_t pid);
/* The pid, unless the main thread has ended before the others: /proc then shows memory and files under
 * theirs. */
pid_t target_living_thread(pid_t pid);
/* NULL if it is gone. */
Pb__TargetProcess *target_describe(pid_t pid);
/* The folder of the deepest cgroup that holds them all, or -1 if that is the root. */
int targets_open_cgroup(const GArray *pids);

typedef struct MappedCode {
    uint64_t start, end, offset, inode;
    dev_t device;
    char *path; /* without the mark of a deleted file */
} MappedCode;

/* Its executable mappings (MappedCode), or NULL with errno set. */
GArray *target_mappings(pid_t pid);
/* Opens the very file that is mapped, also from another mount namespace or after it was replaced. */
int target_open_mapped(pid_t pid, const MappedCode *code);
