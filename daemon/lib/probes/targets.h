/* The running processes that a session's options select, as /proc shows them. */
#pragma once

#include "daemon/lib/base/procfs_maps.h"
#include "daemon/lib/config/session_spec.h"
#include "daemon/lib/probes/plan.h"

/* Returns their pids (pid_t), never this process's, and fails if there is none. --all stands for the
 * processes that have libtraced.
 */
GArray *targets_find(const SessionSpec *spec, GError **error);
typedef bool ThreadFollower(void *context, pid_t tid, GError **error);
/* Calls `follow` once for each thread of those processes, to open events that later threads inherit. Returns
 * the pids. */
GArray *targets_follow_threads(const SessionSpec *spec, ThreadFollower *follow, void *context,
                               GError **error);
/* Tells whether `pid` is this process or a child of it, which attaching to our own shell must not record. */
bool targets_own(pid_t pid);
/* Returns NULL if the process is gone. */
Pb__TargetProcess *target_describe(pid_t pid);
/* Opens the folder of the deepest cgroup that holds all of the processes. Returns -1 if that is the root. */
int targets_open_cgroup(const GArray *pids);
