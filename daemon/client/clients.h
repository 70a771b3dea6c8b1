/*
 * All the daemon's clients, and the life of each.
 *
 * A hello makes a client. A worker then looks it up in /proc, and the owner hears that it was added, which is
 * the time to subscribe. When the process dies or execs, the scheduler reads its rings one last time, and its
 * subscribers hear that it has ended. A client that breaks the protocol is dropped, and keeps what it had
 * recorded.
 */
#pragma once

#include "daemon/client/drain.h"

typedef struct ClientHandlers {
    void (*added)(void *context, Client *client);
    void (*refused)(void *context, Peer peer, const char *reason);
    void (*ended)(void *context);
    /* This comes about ten times a second while any client is polled, and once after the last is parked. */
    void (*housekeep)(void *context, int64_t now_ns, bool is_idle);
} ClientHandlers;

typedef struct Clients {
    Runtime *runtime;
    const ClientHandlers *handlers;
    void *context;
    /* The server sets these. The callback passes all hellos that wait in the socket to clients_accept(). */
    Callback *take_hellos;
    void *server;

    GHashTable *by_inode; /* of the arena; this has every client */
    GHashTable *by_pid;   /* the latest client of each pid, once it is identified */
    FutexWaiters *waiters;
    Scheduler scheduler;
    bool trusts_counter;
    int64_t check_clock_at_ns;
} Clients;

Clients *clients_new(Runtime *runtime, const ClientHandlers *handlers, void *context);
/* No client may be left. */
void clients_free(Clients *clients);
/* Goes on with the clients that the last daemon left in the descriptor store. */
void clients_adopt(Clients *clients);
/* At shutdown, reads every client for the last time and lets it go, for the next daemon to go on with. */
void clients_leave_behind(Clients *clients);

/*
 * Takes ownership of both descriptors. `pidfd` is -1 if the process is gone. Returns the new client, or
 * NULL if it is refused or known already.
 */
Client *clients_accept(Clients *clients, Peer peer, const Hello *hello, int arena_fd, int pidfd,
                       uint64_t adopted_start_time);
/* Logs why a process was turned away, and tells the owner. */
void clients_refuse(Clients *clients, Peer peer, const char *reason);
/* Accepts the hellos that wait in the socket. Each client is identified by a job on the proc worker. */
void clients_take_hellos(Clients *clients);
/* Calls back once the processes that have said hello by now are identified,
 * and earlier inspections are done. */
void clients_after_hellos(Clients *clients, Callback *done, void *context);
Client *clients_find(const Clients *clients, pid_t pid);

/* Tells the client what its subscribers want now, and has it polled. */
void clients_publish(Client *client);
/* Has a worker read the names of the client's threads, and see whether it is dead. */
void clients_inspect(Client *client);
/* Lets the client go once its rings have been read. `status` is -1 if it is not known. */
void clients_end(Client *client, Pb__Process__Ending ending, int status);
void clients_end_with_wait_status(Client *client, int wait_status);
