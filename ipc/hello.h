/* The one packet that a client sends, with its arena's descriptor. The daemon answers in the control page. */
#pragma once

#include <errno.h>

#include "ipc/arena.h"

#define HELLO_MAGIC 0x6f6c6568U
/*
 * The version covers the hello, the arena and the records together. Each version is a superset of the one
 * before, and a reader must not depend on the number: an old copy of the library may send the hello for an
 * arena that a new copy in the same process writes to as well.
 */
#define HELLO_VERSION 2
#define HELLO_OLDEST_VERSION 1
#define HELLO_MAX_ANCESTORS 16

/* These values of `error` say why a process that has no arena to send is absent from the capture. */
#define HELLO_QUEUE_IS_FULL EAGAIN /* it keeps trying, so a hello with an arena may follow */
#define HELLO_IS_PRIVILEGED ENOKEY /* it runs set-uid, set-gid or with file capabilities */
#define HELLO_IS_CONFINED EXDEV    /* it cannot open the socket, and does not trust the side address */

/* Later clients may add fields at the end. */
typedef struct Hello {
    uint32_t magic;
    uint32_t version;
    uint32_t error;         /* if not 0, why the process has no arena to send */
    uint32_t uses_counter;  /* else its clock is CLOCK_MONOTONIC */
    uint32_t missed_events; /* it was forked, or has had events that no daemon saw */

    /* Hints, for a process that is gone from /proc before the daemon looks. Pids are of its own namespace. */
    uint32_t pid;
    uint32_t ancestors[HELLO_MAX_ANCESTORS]; /* nearest first, up to a 0 */
    uint32_t command_size;
    char name[THREAD_NAME_SIZE];
    char cgroup[512];
    char command[1024]; /* as in /proc/PID/cmdline */
} Hello;
