/*
 * The one reader of /proc; procfs_maps.h adds what a process has mapped. Any process may vanish between two
 * reads, so every function has an answer for that case. Reading can block, so the daemon calls these on a
 * worker.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "ipc/hello.h"

/* Returns a file of the folder /proc/PID, or NULL. A thread's id works as a pid. `ret_size` may be NULL. */
char *procfs_read(pid_t pid, const char *name, size_t *ret_size);
/* Returns a path that leads where `path` would lead the process, in its own root and mounts. */
char *procfs_path(pid_t pid, const char *path);
char *procfs_boot_id(void);
/* Returns what our time namespace adds to CLOCK_MONOTONIC. The times in perf records lack that. */
int64_t procfs_clock_offset_ns(void);

/* These return ids (pid_t): those of all processes, and those of one process's threads. */
GArray *procfs_pids(void);
GArray *procfs_tids(pid_t pid);
bool pids_contain(const GArray *pids, pid_t pid);
/* Returns the pid, unless the main thread has ended.
 * /proc then shows memory and files only under the others. */
pid_t procfs_living_thread(pid_t pid);

/* A pid with its start time names one process for the length of a boot. */
typedef struct ProcessKey {
    pid_t pid;
    uint64_t start_time;
} ProcessKey;

typedef struct ProcessStat {
    ProcessKey key;
    pid_t parent;
    pid_t group;     /* This is the pid of a thread's process. */
    pid_t inner_pid; /* The id inside the process's own pid namespace. */
    uid_t uid;
    char state;
    int wait_status; /* This is a zombie's status. It reads as 0 without the right to trace the process. */
    char name[THREAD_NAME_SIZE];
} ProcessStat;

/* Describes a process or a thread. */
bool procfs_stat(pid_t pid, ProcessStat *ret);
/* Gives only these two, at a third of the cost. */
bool procfs_parent(pid_t pid, ProcessKey *ret_key, pid_t *ret_parent);
/* Finds out how a dead process ended, where the kernel will say. */
bool procfs_wait_status(ProcessKey key, uid_t uid, int pidfd, int *ret);

static inline bool process_has_ended(const ProcessStat *stat) {
    return stat->state == 'Z' || stat->state == 'X';
}

/* Where a process comes from: its ancestors and its systemd units. */
typedef struct Lineage {
    uint64_t start_time; /* This is 0 if the process was gone. */
    GArray *ancestors;   /* ProcessKey, nearest first */
    char *unit, *user_unit;
    bool units_are_hints; /* The units are the process's own claim, since /proc no longer had them. */
} Lineage;

/* Takes from `hello`, which may be NULL, what /proc no longer has, as far as that stays within `uid`. */
void procfs_lineage(pid_t pid, uid_t uid, const Hello *hello, Lineage *ret);
void lineage_clear(Lineage *lineage);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lineage, lineage_clear)

typedef struct TaskName {
    uint32_t tid, inner_tid;
    char name[THREAD_NAME_SIZE];
} TaskName;

/* Returns a TaskName for each live thread. */
GArray *procfs_tasks(pid_t pid, bool in_other_namespace);
