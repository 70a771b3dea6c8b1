/* A traced process: one image's arena, from its hello to its death or exec. */
#pragma once

#include "daemon/client/arena_view.h"
#include "daemon/client/turn.h"
#include "daemon/daemon.h"
#include "daemon/lib/base/procfs.h"

/* The kernel's word on who is at the other end of a socket. */
typedef struct Peer {
    pid_t pid;
    uid_t uid;
    bool is_admin;
} Peer;

struct Client {
    Daemon *daemon;
    Peer peer;
    Hello hello;
    Lineage lineage;
    Process row;                 /* as the sessions' tables get it; its text points into this struct */
    uint64_t adopted_start_time; /* if it came from the descriptor store: whom the pid meant then */
    char name[THREAD_NAME_SIZE];
    bool identified, ended;

    ArenaView arena;
    Post *post;
    ControlPage *control;
    int pidfd;
    Watch *death_watch;
    Timer reaping_timer; /* runs once, if it has died and its status is not to be had yet */

    GPtrArray *rings;
    uint32_t last_ring;
    GPtrArray *members; /* one for each session that records it */
    const char *fault;  /* how it broke the protocol */

    Turn turn;
    bool has_had_turn; /* and waits until its user's other processes have */
    guint next_ring;   /* to read first, after a turn that ran out of time */
    uint64_t n_touched_bytes;

    bool is_polled, is_trimming, is_being_inspected;
    int64_t active_at_ns;
    int64_t inspect_at_ns, inspect_interval_ns;
    Charge process_charge, ring_charge, touched_charge;
};

/* Takes ownership of both descriptors; `pidfd` is -1 if the process is gone. */
void client_accept(Daemon *daemon, Peer peer, const Hello *hello, int arena_fd, int pidfd,
                   uint64_t adopted_start_time);
/* Jobs hold references. The arena stays mapped until the last is gone. */
Client *client_ref(Client *client);
void client_unref(Client *client);

/* Makes the control page say what the client's sessions want now. */
void client_publish(Client *client);
/* Charges its user for the pages of its arena, and for what the daemon holds on its behalf. */
void client_count_memory(Client *client);
/* Has the worker read its threads' names and see whether it is dead. */
void client_inspect(Client *client);
/* Drains it for the last time, and lets it go. */
void client_end(Client *client, Pb__Process__Ending ending, const int *status);
void client_end_with_wait_status(Client *client, int wait_status);
/* Turns it away, keeping what it had recorded. */
void client_drop(Client *client, const char *reason);
/* At shutdown: lets it go, for the next daemon to carry on with. */
void client_leave_behind(Client *client);
/* Its row, with its name in full. */
Process client_row(const Client *client);
