/* The processes and threads of an import, known by the text of their ids. Only those with events get a row.
 */
#pragma once

#include "daemon/lib/capture/tables.h"

typedef enum LaneRole {
    LANE_SPANS, /* also a thread itself */
    LANE_GAPS,
    LANE_STATES,
    LANE_SAMPLES,
} LaneRole;

typedef struct RosterThread RosterThread;

typedef struct RosterProcess {
    Process *row; /* its id is 0 until it has an event */
    RosterThread *first_thread;
} RosterProcess;

struct RosterThread {
    Thread *row; /* likewise */
    RosterProcess *process;
    RosterThread *owner; /* itself, unless it is a lane of our own export */
    LaneRole role;

    int64_t min_ns;
    int64_t clock_ns; /* our own export: the latest time that was not explicit */
    int64_t edge_ns;  /* of its last B or E in the file; INT64_MAX after an X */
};

typedef struct Roster Roster;

Roster *roster_new(void);
void roster_free(Roster *roster);

RosterProcess *roster_process(Roster *roster, const char *pid);
RosterThread *roster_thread(Roster *roster, const char *pid, const char *tid);
bool roster_is_overfull(const Roster *roster);

/* Gives the thread an id, if it has none. Ids follow the order of these calls. */
uint32_t roster_enrol(Roster *roster, RosterThread *thread);
RosterThread *roster_by_id(const Roster *roster, uint32_t id);
void roster_store(const Roster *roster, Tables *tables);

/* Replaces a string of a row that protobuf-c is to free, unless the new one is empty. */
void row_set_text(char **field, const char *text);
