/* What /proc knows of a process. These read files, so they run on a worker. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "ipc/hello.h"

/* A pid with its start time names one process for the length of a boot. */
typedef struct ProcessKey {
    pid_t pid;
    uint64_t start_time;
} ProcessKey;

typedef struct ProcessStat {
    ProcessKey key;
    pid_t parent;
    uid_t uid;
    char state;
    int wait_status; /* of a zombie; reads as 0 without the right to trace it */
} ProcessStat;

bool procfs_stat(pid_t pid, ProcessStat *ret);

typedef struct Lineage {
    uint64_t start_time; /* 0 if the process was gone */
    GArray *ancestors;   /* ProcessKey, nearest first */
    char *unit, *user_unit;
    bool units_are_hints;
} Lineage;

/* Takes from the hello what /proc no longer has, as far as it stays within `uid`. */
void procfs_lineage(pid_t pid, uid_t uid, const Hello *hello, Lineage *ret);
void lineage_clear(Lineage *lineage);

typedef struct TaskName {
    uint32_t tid, inner_tid;
    char name[THREAD_NAME_SIZE];
} TaskName;

/* TaskName for each live thread. */
GArray *procfs_tasks(pid_t pid, bool in_other_namespace);
/* How a dead process ended, where the kernel will say. */
bool procfs_wait_status(ProcessKey key, uid_t uid, int pidfd, int *ret);
char *procfs_boot_id(void);
