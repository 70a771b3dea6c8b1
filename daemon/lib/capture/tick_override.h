/* Decides which ticks an override of a budget or log frequency applies to, for the daemon and tracedctl. */
#pragma once

#include "daemon/lib/capture/tables.h"
#include "proto/control.pb-c.h"

typedef Pb__TickOverride TickOverride;

/* The tick, thread and program of a loop.
 * The names are copies, since a session reuses the ids of its rows. */
typedef struct Ticker {
    char *tick, *thread, *process;
    char *service; /* see process_service() */
    int64_t pid, tid;
    uint32_t uid;
    uint64_t identity; /* of the process */
} Ticker;

/* Returns the unit that a process will have again after a restart, or "". */
const char *process_service(const Process *process);

/* Whether two names of threads or ticks are the same, in any letter case. */
bool tick_names_equal(const char *a, const char *b);
/* Matches by user, program, thread and tick. It ignores the pid and the tid, which a restart changes. */
bool tick_override_names(const TickOverride *override, const Ticker *who);
