/*
 * The scheduler decides when each client is read, and nothing else reads a ring.
 *
 * Reading happens in rounds, from a timer. A round first reads the listed clients (round.h), and only then
 * runs callbacks, drops faulty clients and parks quiet ones. So no drain ever starts inside another, and
 * nothing is freed or reconfigured while rings are being read.
 *
 * A client with recent events is polled, faster the more it writes. A client that has been quiet for a second
 * is parked: its rings' spare pages are freed, and its next event wakes the daemon.
 *
 * Whoever needs all of a client's events asks for a sync. The scheduler then makes a pass: it loads the heads
 * of all rings, and reads up to them over as many rounds as that takes.
 */
#pragma once

#include "daemon/client/round.h"

typedef void ClientCallback(Client *client, void *context);

typedef struct Scheduler {
    /* The owner sets the fields up to `context`. No callback runs while rings are being read. */
    Loop *loop;
    bool can_park;
    void (*housekeep)(Client *client, int64_t now_ns);
    void (*drop)(Client *client); /* for its fault; this must call drain_forget() */
    void (*round_ended)(void *context, int64_t now_ns, bool is_idle);
    void *context;

    GPtrArray *listed; /* the clients that the next round visits */
    Rounds rounds;
    Timer timer;
    int64_t housekeeping_at_ns;
    bool is_reading;
} Scheduler;

void scheduler_init(Scheduler *scheduler);
void scheduler_clear(Scheduler *scheduler);

/* Has the client read soon, and polled from then on. */
void drain_poll(Client *client);
/* Calls back once all that the client has committed by now has been read, or the client is faulty or gone. */
void drain_sync(Client *client, ClientCallback *done, void *context);
/* The same, holding a reference to the latch until then. */
void drain_sync_latch(Client *client, Latch *latch);
/* Has the next round drop the client. */
void drain_report_fault(Client *client, Fault fault);
/* Takes a client that has ended off the list, and answers its syncs. */
void drain_forget(Client *client);
